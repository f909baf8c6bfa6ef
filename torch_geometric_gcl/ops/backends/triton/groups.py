"""The log-sum-exp within groups. One kernel streams a group's keys past a tile of its
queries, with an online softmax. Another streams its queries past a tile of its keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import Groups
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.tiles import load_rows, scores, store_rows

KEPT, STREAMED, MAX_COLS = 64, 32, 64  # A tile's rows on each side, and its columns.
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
    key: tensor,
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
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
    PRECISION: constexpr,
) -> None:
    tiles = tl.cdiv(num_queries, KEPT)
    group, first = tl.program_id(0) // tiles, tl.program_id(0) % tiles * KEPT
    q, q_live = _members(query_groups, group, num_queries, first, KEPT)
    d = tl.program_id(1) * COLS + tl.arange(0, COLS)
    peak, total = tl.full((KEPT,), LOWEST, tl.float32), tl.zeros((KEPT,), tl.float32)
    out = tl.zeros((KEPT, COLS), tl.float32)
    for start in range(0, num_keys, STREAMED):
        k, k_live = _members(key_groups, group, num_keys, start, STREAMED)
        raw = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PRECISION)
        logits = raw * scale + _offsets(bias, k, k_live)[None, :]
        higher = tl.maximum(peak, tl.max(logits, 1))
        decay, exp = tl.exp(peak - higher), tl.exp(logits - higher[:, None])
        peak, total = higher, total * decay + tl.sum(exp, 1)
        if grad is not None:
            rows = load_rows(key, k, k_live, d, WIDTH)
            out = out * decay[:, None] + tl.dot(exp, rows, input_precision=PRECISION)

    q_live, total = q_live & (total != 0), tl.where(total == 0, 1.0, total)
    if tl.program_id(1) == 0:
        tl.store(value + q, peak + tl.log(total), mask=q_live)
    if grad is not None:
        factor = tl.load(weight + q, mask=q_live, other=0.0) * scale / total
        store_rows(grad, q, q_live, d, WIDTH, out * factor[:, None])


@runtime.kernel
def _over_group_queries(
    query: tensor,
    key: tensor,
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
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
    PRECISION: constexpr,
) -> None:
    tiles = tl.cdiv(num_keys, KEPT)
    group, first = tl.program_id(0) // tiles, tl.program_id(0) % tiles * KEPT
    k, k_live = _members(key_groups, group, num_keys, first, KEPT)
    d, offset = tl.program_id(1) * COLS + tl.arange(0, COLS), _offsets(bias, k, k_live)
    out = tl.zeros((KEPT, COLS), tl.float32)
    for start in range(0, num_queries, STREAMED):
        q, q_live = _members(query_groups, group, num_queries, start, STREAMED)
        raw = scores(key, k, k_live, query, q, q_live, WIDTH, COLS, PRECISION)
        whole = tl.load(value + q, mask=q_live, other=-LOWEST)
        # The values came from the transposed product, which rounds otherwise.
        gap = tl.minimum(raw * scale + offset[:, None] - whole[None, :], 0.0)
        slope = tl.exp(gap) * tl.load(weight + q, mask=q_live, other=0.0)[None, :]
        rows = load_rows(query, q, q_live, d, WIDTH)
        out += tl.dot(slope, rows, input_precision=PRECISION)
    store_rows(grad, k, k_live, d, WIDTH, out * scale)


def group_logsumexp(
    query: Tensor, key: Tensor, spec: Groups, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    (count, queries), keys = spec.queries.shape, spec.keys.size(1)
    width, value = query.size(1), torch.zeros_like(spec.weight)
    cols = runtime.tile(width, 16, MAX_COLS)
    grads = [value.new_zeros(x.shape) if with_grad else None for x in (query, key)]
    inputs = (
        *(query.float(), key.float(), spec.queries, spec.keys, spec.weight),
        *(spec.key_bias, 1 / spec.temperature, queries, keys, value),
    )
    constants = width, cols, KEPT, STREAMED, runtime.dot_precision()
    slices = runtime.blocks(width, cols) if with_grad else 1
    grid = count * runtime.blocks(queries, KEPT), slices
    runtime.launch(_over_group_keys, grid, *inputs, grads[0], *constants, num_stages=2)
    if with_grad:
        grid = count * runtime.blocks(keys, KEPT), slices
        runtime.launch(
            _over_group_queries, grid, *inputs, grads[1], *constants, num_stages=2
        )
    return value, grads[0], grads[1]
