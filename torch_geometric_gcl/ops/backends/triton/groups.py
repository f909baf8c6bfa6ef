"""The log-sum-exp within groups. One kernel streams a group's keys past a tile of its
queries, with an online softmax. Another streams its queries past a tile of its keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import Groups
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.halves import (
    LIFT,
    blend,
    columns,
    gain,
    reach_of,
    scores,
    split,
    stream_tile,
)
from torch_geometric_gcl.ops.backends.triton.tiles import store_rows

KEPT = 64  # The rows that a program keeps.
LOWEST = constexpr(-3e38)  # A finite peak, so that -inf minus it is no NaN.


@triton.jit
def _members(
    groups: tensor, group: tensor, size: int, start: tensor, COUNT: constexpr
) -> tuple:
    """Returns some rows of a group, and which of them are no padding."""
    place = start + tl.arange(0, COUNT)
    row = tl.load(groups + group.to(tl.int64) * size + place, place < size, other=-1)
    return row, row >= 0


@triton.jit
def _offsets(bias: tensor, k: tensor, k_live: tensor) -> tensor:
    offset = tl.where(k_live, 0.0, -float('inf'))
    if bias is not None:
        offset += tl.load(bias + k, mask=k_live, other=0.0)
    return offset


@runtime.kernel
def _over_group_keys(
    query: tensor,
    query_reach: tensor,
    key: tensor,
    key_reach: tensor,
    query_groups: tensor,
    key_groups: tensor,
    weight: tensor,
    bias: tensor,
    scale: float,
    num_queries: int,
    num_keys: int,
    value: tensor,
    grad: tensor,
    WIDTH: constexpr,
    PARTS: constexpr,
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
) -> None:
    tiles = tl.cdiv(num_queries, KEPT)
    group, first = tl.program_id(0) // tiles, tl.program_id(0) % tiles * KEPT
    q, q_live = _members(query_groups, group, num_queries, first, KEPT)
    d, to_logit = columns(1, WIDTH, COLS), scale / gain(query_reach) / gain(key_reach)
    peak, total = tl.full((KEPT,), LOWEST, tl.float32), tl.zeros((KEPT,), tl.float32)
    out = tl.zeros((KEPT, COLS), tl.float32)
    for start in range(0, num_keys, STREAMED):
        k, k_live = _members(key_groups, group, num_keys, start, STREAMED)
        raw = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PARTS)
        logits = raw * to_logit + _offsets(bias, k, k_live)[None, :]
        higher = tl.maximum(peak, tl.max(logits, 1))
        decay, exp = tl.exp(peak - higher), tl.exp(logits - higher[:, None])
        peak, total = higher, total * decay + tl.sum(exp, 1)
        if grad is not None:
            out *= decay[:, None]
            out = blend(out, exp * LIFT, key, k, k_live, d, WIDTH, PARTS)

    q_live, total = q_live & (total != 0), tl.where(total == 0, 1.0, total)
    if tl.program_id(1) == 0:
        tl.store(value + q, peak + tl.log(total), mask=q_live)
    if grad is not None:
        factor = tl.load(weight + q, mask=q_live, other=0.0) * scale / total
        store_rows(
            grad, q, q_live, d, WIDTH, out * (factor / LIFT / gain(key_reach))[:, None]
        )


@runtime.kernel
def _over_group_queries(
    query: tensor,
    query_reach: tensor,
    key: tensor,
    key_reach: tensor,
    query_groups: tensor,
    key_groups: tensor,
    weight: tensor,
    bias: tensor,
    scale: float,
    num_queries: int,
    num_keys: int,
    value: tensor,
    weight_reach: tensor,
    grad: tensor,
    WIDTH: constexpr,
    PARTS: constexpr,
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
) -> None:
    tiles = tl.cdiv(num_keys, KEPT)
    group, first = tl.program_id(0) // tiles, tl.program_id(0) % tiles * KEPT
    k, k_live = _members(key_groups, group, num_keys, first, KEPT)
    d, to_logit = columns(1, WIDTH, COLS), scale / gain(query_reach) / gain(key_reach)
    offset, lift = _offsets(bias, k, k_live), gain(weight_reach)
    out = tl.zeros((KEPT, COLS), tl.float32)
    for start in range(0, num_queries, STREAMED):
        q, q_live = _members(query_groups, group, num_queries, start, STREAMED)
        raw = scores(key, k, k_live, query, q, q_live, WIDTH, COLS, PARTS)
        whole = tl.load(value + q, mask=q_live, other=-LOWEST)
        # The values came from the transposed product, which rounds otherwise.
        gap = tl.minimum(raw * to_logit + offset[:, None] - whole[None, :], 0.0)
        factor = tl.load(weight + q, mask=q_live, other=0.0) * lift
        slope = tl.exp(gap) * factor[None, :]
        out = blend(out, slope, query, q, q_live, d, WIDTH, PARTS)
    store_rows(grad, k, k_live, d, WIDTH, out / lift * (scale / gain(query_reach)))


def group_logsumexp(
    query: Tensor, key: Tensor, spec: Groups, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    (count, queries), keys = spec.queries.shape, spec.keys.size(1)
    width, value = query.size(1), torch.zeros_like(spec.weight)
    stored = torch.bfloat16 if query.dtype == torch.bfloat16 else torch.float32
    grads = [
        x.new_zeros(x.shape, dtype=stored) if with_grad else None for x in (query, key)
    ]
    if not (spec.queries.numel() and spec.keys.numel() and len(query) and len(key)):
        return value, grads[0], grads[1]
    inputs = (
        *(*split(query, False), *split(key, False), spec.queries, spec.keys),
        *(spec.weight, spec.key_bias, 1 / spec.temperature, queries, keys, value),
    )
    cols, step = stream_tile(width, parts := inputs[0].size(1))
    constants = width, parts, cols, KEPT, step
    slices = runtime.blocks(width, cols) if with_grad else 1
    grid = count * runtime.blocks(queries, KEPT), slices
    runtime.launch(_over_group_keys, grid, *inputs, grads[0], *constants, num_stages=2)
    if with_grad:
        runtime.launch(
            _over_group_queries,
            (count * runtime.blocks(keys, KEPT), slices),
            *(*inputs, reach_of(spec.weight), grads[1], *constants),
            num_stages=2,
        )
    return value, grads[0], grads[1]
