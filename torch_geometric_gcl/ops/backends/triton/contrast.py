"""InfoNCE with an online log-sum-exp, as in flash attention.

The first kernel streams keys past a tile of queries. Its softmax-weighted mean
of the keys is all that the queries' gradient needs. The second streams queries
past a tile of keys. Where one side is too short to fill the GPU, the streamed
side is cut into at most 32 shares, so memory stays linear in the rows.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import (
    Contrast,
    unit_rows,
    unit_rows_grad,
)
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.tiles import load_rows, scores, store_rows

BLOCK = 64  # Queries and keys of a tile.
LOWEST = constexpr(-3e38)  # A finite peak, so that -inf minus it is no NaN.
HEADROOM = 4096.0  # Lifts the softmax of many keys above float16's subnormals.


@triton.jit
def _logits(
    raw: tensor,
    k: tensor,
    k_live: tensor,
    own: tensor,
    scale: float,
    mask: tensor,
    bias: tensor,
    group: tensor,
    EXCLUDE: constexpr,
) -> tuple:
    """A tile's logits, and the same with -inf for the keys that do not count.
    `k` are the keys, and `own` is a column of the queries' positives."""
    k, k_live = k[None, :], k_live[None, :]
    logits, counts = raw * scale, k_live
    if bias is not None:
        logits += tl.load(bias + k, mask=k_live, other=0.0)
    if mask is not None:
        counts = counts & (tl.load(mask + k, mask=k_live, other=0) != 0)
    if group is not None:
        other = tl.load(group + k, mask=k_live, other=0) != tl.load(group + own)
        counts = counts & (other | (k == own))
    if EXCLUDE:
        counts = counts & (k != own)
    return logits, tl.where(counts, logits, -float('inf'))


@triton.jit
def _over_keys(
    query: tensor,
    key: tensor,
    positive: tensor,
    mask: tensor,
    bias: tensor,
    group: tensor,
    scale: float,
    num_queries: int,
    num_keys: int,
    share: int,
    sums: tensor,
    mixed: tensor,
    WIDTH: constexpr,
    COLS: constexpr,
    BLOCK: constexpr,
    EXCLUDE: constexpr,
    PRECISION: constexpr,
) -> None:
    q = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.program_id(2) * COLS + tl.arange(0, COLS)
    q_live = q < num_queries
    own = tl.load(positive + q, mask=q_live, other=0).to(tl.int32)[:, None]
    peak = tl.full((BLOCK,), LOWEST, tl.float32)
    total, target = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    blend = tl.zeros((BLOCK, COLS), tl.float32)

    begin = tl.program_id(1) * share
    for start in range(begin, tl.minimum(begin + share, num_keys), BLOCK):
        k = start + tl.arange(0, BLOCK)
        k_live = k < num_keys
        raw = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PRECISION)
        logits, counted = _logits(
            raw, k, k_live, own, scale, mask, bias, group, EXCLUDE
        )
        target += tl.sum(tl.where(k[None, :] == own, logits, 0.0), 1)
        higher = tl.maximum(peak, tl.max(counted, 1))
        decay, exp = tl.exp(peak - higher), tl.exp(counted - higher[:, None])
        peak, total = higher, total * decay + tl.sum(exp, 1)
        if mixed is not None:
            rows = load_rows(key, k, k_live, d, WIDTH)
            blend *= decay[:, None]
            blend = tl.dot(exp.to(rows.dtype), rows, blend, input_precision=PRECISION)

    slot = tl.program_id(1).to(tl.int64) * num_queries + q
    if tl.program_id(2) == 0:
        tl.store(sums + 3 * slot, peak, mask=q_live)
        tl.store(sums + 3 * slot + 1, total, mask=q_live)
        tl.store(sums + 3 * slot + 2, target, mask=q_live)
    if mixed is not None:
        store_rows(mixed, slot, q_live, d, WIDTH, blend)


@triton.jit
def _over_queries(
    query: tensor,
    key: tensor,
    positive: tensor,
    mask: tensor,
    bias: tensor,
    group: tensor,
    scale: float,
    num_queries: int,
    num_keys: int,
    share: int,
    peak: tensor,
    total: tensor,
    weight: tensor,
    grad: tensor,
    WIDTH: constexpr,
    COLS: constexpr,
    BLOCK: constexpr,
    EXCLUDE: constexpr,
    PRECISION: constexpr,
) -> None:
    k = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.program_id(2) * COLS + tl.arange(0, COLS)
    k_live = k < num_keys
    out = tl.zeros((BLOCK, COLS), tl.float32)

    begin = tl.program_id(1) * share
    for start in range(begin, tl.minimum(begin + share, num_queries), BLOCK):
        q = start + tl.arange(0, BLOCK)
        q_live = q < num_queries
        own = tl.load(positive + q, mask=q_live, other=0).to(tl.int32)[:, None]
        # The first kernel's very product: rounded otherwise, a large logit would
        # no longer cancel against its peak.
        raw = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PRECISION)
        _, counted = _logits(raw, k, k_live, own, scale, mask, bias, group, EXCLUDE)
        factor = tl.load(weight + q, mask=q_live, other=0.0)[:, None]
        shift = tl.load(peak + q, mask=q_live, other=-LOWEST)[:, None]
        divisor = tl.load(total + q, mask=q_live, other=1.0)[:, None]
        slope = tl.exp(counted - shift) * (factor / divisor)
        slope -= tl.where(k[None, :] == own, factor, 0.0)
        rows = load_rows(query, q, q_live, d, WIDTH)
        slope = tl.trans(slope.to(rows.dtype))
        out = tl.dot(slope, rows, out, input_precision=PRECISION)

    store_rows(
        grad, tl.program_id(1).to(tl.int64) * num_keys + k, k_live, d, WIDTH, out
    )


def info_nce(
    query: Tensor, key: Tensor, spec: Contrast, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    dtype, (num_queries, width), num_keys = query.dtype, query.shape, len(key)
    if num_queries == 0:
        zeros = [torch.zeros_like(x, dtype=torch.float32) for x in (query, key)]
        return spec.weight.new_zeros(0), zeros[0], zeros[1]
    if spec.normalize:
        (query, query_factor), (key, key_factor) = unit_rows(query), unit_rows(key)
    scale, cols = 1 / spec.temperature, runtime.tile(width, 16, 64)
    inputs = (
        *(query.to(dtype).contiguous(), key.to(dtype).contiguous(), spec.positive),
        *(spec.key_mask, spec.key_bias, spec.key_group, scale, num_queries, num_keys),
    )
    constants = width, cols, BLOCK, spec.exclude_positive, runtime.dot_precision()
    slices = triton.cdiv(width, cols) if with_grad else 1

    def plan(kept: int, streamed: int) -> tuple[tuple[int, int, int], int]:
        tiles = triton.cdiv(kept, BLOCK)
        share = runtime.share(streamed, BLOCK, tiles * slices)
        return (tiles, triton.cdiv(streamed, share), slices), share

    grid, share = plan(num_queries, num_keys)
    sums = spec.weight.new_empty(grid[1], num_queries, 3)
    mixed = sums.new_empty(grid[1], num_queries, width) if with_grad else None
    runtime.launch(
        _over_keys, grid, *inputs, share, sums, mixed, *constants, num_stages=2
    )
    peaks, totals, targets = sums.unbind(2)
    peak = peaks.amax(0)
    decay = (peaks - peak).exp()
    total = (totals * decay).sum(0)
    weight = spec.weight.masked_fill(total == 0, 0)
    total = total.clamp(min=1)  # The peak's own term is 1, if there is a key.
    loss = (peak - targets.sum(0) + total.log()).masked_fill(weight == 0, 0)
    if mixed is None:
        return loss, None, None

    blend = (mixed * (decay / total).unsqueeze(2)).sum(0)
    query_grad = (blend - inputs[1][spec.positive]) * (scale * weight).unsqueeze(1)
    grid, share = plan(num_keys, num_queries)
    parts = sums.new_empty(grid[1], num_keys, width)
    unit = weight.abs().amax().clamp(min=1e-30) / HEADROOM
    runtime.launch(
        _over_queries,
        grid,
        *(*inputs, share, peak, total, weight / unit, parts, *constants),
        num_stages=2,
    )
    key_grad = (parts[0] if len(parts) == 1 else parts.sum(0)).mul_(scale * unit)
    if spec.normalize:
        query_grad = unit_rows_grad(query_grad, query, query_factor)
        key_grad = unit_rows_grad(key_grad, key, key_factor)
    return loss, query_grad, key_grad
