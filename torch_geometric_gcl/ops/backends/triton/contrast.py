"""InfoNCE with an online log-sum-exp, as in flash attention.

One kernel streams keys past a tile of queries. Its softmax-weighted mean of the
keys is all that the queries' gradient needs. Another streams queries past a tile
of keys. Where one side is too short to fill the GPU, the streamed side is cut into
at most 32 shares, so memory stays linear in the rows. A small kernel after each
joins the shares. Logits are in bits: to base 2.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import Contrast
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.halves import (
    LIFT,
    MIN_NORM,
    blend,
    columns,
    gain,
    load_part,
    scores,
    split,
    stream_tile,
)
from torch_geometric_gcl.ops.backends.triton.tiles import load_rows, store_rows

KEPT = 64  # The rows that a program keeps.
OPTIONS = {'num_stages': 2}  # Of the two streaming kernels.
LOWEST = constexpr(-3e38)  # A finite peak, so that -inf minus it is no NaN.
ROUNDING = constexpr(2.0**-20)  # Of a logit, at most.
BITS = constexpr(1 / math.log(2))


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
    """Returns a tile's logits, and the same with -inf for the keys that do not count.
    The keys `k` lie along one of its axes, and the queries' positives `own` the
    other."""
    offset = tl.where(k_live, 0.0, -float('inf'))
    if bias is not None:
        offset += BITS * tl.load(bias + k, mask=k_live, other=0.0)
    if mask is not None:
        allowed = tl.load(mask + k, mask=k_live, other=0) != 0
        offset = tl.where(allowed, offset, -float('inf'))
    logits = raw * scale + offset
    counted = logits
    if group is not None:
        other = tl.load(group + k, mask=k_live, other=0) != tl.load(group + own)
        counted = tl.where(other | (k == own), counted, -float('inf'))
    if EXCLUDE:
        counted = tl.where(k != own, counted, -float('inf'))
    return logits, counted


@runtime.kernel
def _over_keys(
    query: tensor,
    query_reach: tensor,
    key: tensor,
    key_reach: tensor,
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
    PARTS: constexpr,
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
    EXCLUDE: constexpr,
) -> None:
    q, d = tl.program_id(0) * KEPT + tl.arange(0, KEPT), columns(2, WIDTH, COLS)
    q_live = q < num_queries
    own = tl.load(positive + q, mask=q_live, other=0).to(tl.int32)[:, None]
    scale = scale * BITS / gain(query_reach) / gain(key_reach)
    peak = tl.full((KEPT,), LOWEST, tl.float32)
    total, target = tl.zeros((KEPT,), tl.float32), tl.zeros((KEPT,), tl.float32)
    out = tl.zeros((KEPT, COLS), tl.float32)

    begin = tl.program_id(1) * share
    for start in range(begin, tl.minimum(begin + share, num_keys), STREAMED):
        k = start + tl.arange(0, STREAMED)
        k_live = k < num_keys
        raw = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PARTS)
        logits, counted = _logits(
            raw, k[None, :], k_live[None, :], own, scale, mask, bias, group, EXCLUDE
        )
        target += tl.sum(tl.where(k[None, :] == own, logits, 0.0), 1)
        higher = tl.maximum(peak, tl.max(counted, 1))
        decay, exp = tl.exp2(peak - higher), tl.exp2(counted - higher[:, None])
        peak, total = higher, total * decay + tl.sum(exp, 1)
        if mixed is not None:
            out *= decay[:, None]
            out = blend(out, exp * LIFT, key, k, k_live, d, WIDTH, PARTS)

    slot = tl.program_id(1).to(tl.int64) * num_queries + q
    if tl.program_id(2) == 0:
        tl.store(sums + 3 * slot, peak, mask=q_live)
        tl.store(sums + 3 * slot + 1, total, mask=q_live)
        tl.store(sums + 3 * slot + 2, target, mask=q_live)
    if mixed is not None:
        store_rows(mixed, slot, q_live, d, WIDTH, out)


@triton.jit
def _through_norm(
    grad: tensor, x: tensor, row: tensor, live: tensor, d: tensor, WIDTH: constexpr
) -> tensor:
    """Returns the gradient of x[row], from that of its unit rows."""
    value = load_rows(x, row, live, d, WIDTH).to(tl.float32)
    norm = tl.sqrt(tl.sum(value * value, 1))[:, None]
    factor = tl.where(norm <= MIN_NORM, 0.0, 1 / tl.maximum(norm, MIN_NORM))
    unit = value * factor
    return (grad - unit * tl.sum(grad * unit, 1)[:, None]) * factor


@runtime.kernel
def _finish_queries(
    sums: tensor,
    mixed: tensor,
    query: tensor,
    key: tensor,
    key_reach: tensor,
    positive: tensor,
    weight: tensor,
    scale: float,
    count: int,
    shares: int,
    loss: tensor,
    softmax: tensor,
    grad: tensor,
    WIDTH: constexpr,
    PARTS: constexpr,
    ROWS: constexpr,
    COLS: constexpr,
) -> None:
    """`softmax` gets three rows: the peaks, weight / total, and the weights."""
    q, d = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLS)
    live, slot = q < count, q.to(tl.int64)
    peak = tl.full((ROWS,), LOWEST, tl.float32)
    total, target = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    out = tl.zeros((ROWS, COLS), tl.float32)
    for _ in range(shares):
        other = tl.load(sums + 3 * slot, mask=live, other=0.0)
        higher = tl.maximum(peak, other)
        old, new = tl.exp2(peak - higher), tl.exp2(other - higher)
        total = total * old + new * tl.load(sums + 3 * slot + 1, mask=live, other=0.0)
        target += tl.load(sums + 3 * slot + 2, mask=live, other=0.0)
        if mixed is not None:
            rows = load_rows(mixed, slot, live, d, WIDTH)
            out = out * old[:, None] + rows * new[:, None]
        peak, slot = higher, slot + count

    factor = tl.load(weight + q, mask=live & (total != 0), other=0.0)
    total = tl.where(total == 0, 1.0, total)
    value = (peak - target + tl.log2(total)) / BITS
    tl.store(loss + q, tl.where(factor == 0, 0.0, value), mask=live)
    if mixed is not None:
        tl.store(softmax + q, peak, mask=live)
        tl.store(softmax + count + q, factor / total, mask=live)
        tl.store(softmax + count + count + q, factor, mask=live)
        out /= LIFT * total[:, None]
        own = tl.load(positive + q, mask=live, other=0)
        for part in tl.static_range(PARTS):
            out -= load_part(key, own, live, d, part, WIDTH, PARTS).to(tl.float32)
        out *= (factor * scale / gain(key_reach))[:, None]
        if key_reach is None:
            out = _through_norm(out, query, q, live, d, WIDTH)
        store_rows(grad, q, live, d, WIDTH, out)


@runtime.kernel
def _over_queries(
    query: tensor,
    query_reach: tensor,
    key: tensor,
    key_reach: tensor,
    positive: tensor,
    mask: tensor,
    bias: tensor,
    group: tensor,
    scale: float,
    num_queries: int,
    num_keys: int,
    share: int,
    softmax: tensor,
    weight_reach: tensor,
    mixed: tensor,
    WIDTH: constexpr,
    PARTS: constexpr,
    COLS: constexpr,
    KEPT: constexpr,
    STREAMED: constexpr,
    EXCLUDE: constexpr,
) -> None:
    k, d = tl.program_id(0) * KEPT + tl.arange(0, KEPT), columns(2, WIDTH, COLS)
    k_live, lift = k < num_keys, gain(weight_reach)
    to_bits = scale * BITS / gain(query_reach) / gain(key_reach)
    out = tl.zeros((KEPT, COLS), tl.float32)

    begin = tl.program_id(1) * share
    for start in range(begin, tl.minimum(begin + share, num_queries), STREAMED):
        q = start + tl.arange(0, STREAMED)
        q_live = q < num_queries
        own = tl.load(positive + q, mask=q_live, other=0).to(tl.int32)[None, :]
        raw = scores(key, k, k_live, query, q, q_live, WIDTH, COLS, PARTS)
        _, counted = _logits(
            raw, k[:, None], k_live[:, None], own, to_bits, mask, bias, group, EXCLUDE
        )
        peak = tl.load(softmax + q, mask=q_live, other=-LOWEST)
        pull = tl.load(softmax + num_queries + q, mask=q_live, other=0.0)
        push = tl.load(softmax + num_queries + num_queries + q, mask=q_live, other=0.0)
        # The peak came from the transposed product, which rounds otherwise. A large
        # logit must cancel against it all the same.
        gap = counted - peak[None, :]
        gap = tl.where(gap > -tl.abs(peak)[None, :] * ROUNDING, 0.0, gap)
        slope = tl.exp2(gap) * pull[None, :]
        slope -= tl.where(k[:, None] == own, push[None, :], 0.0)
        out = blend(out, slope * lift, query, q, q_live, d, WIDTH, PARTS)

    slot = tl.program_id(1).to(tl.int64) * num_keys + k
    store_rows(mixed, slot, k_live, d, WIDTH, out / lift * (scale / gain(query_reach)))


@runtime.kernel
def _finish_keys(
    mixed: tensor,
    key: tensor,
    count: int,
    shares: int,
    grad: tensor,
    WIDTH: constexpr,
    ROWS: constexpr,
    COLS: constexpr,
) -> None:
    k, d = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLS)
    out, slot = tl.zeros((ROWS, COLS), tl.float32), k.to(tl.int64)
    for _ in range(shares):
        out += load_rows(mixed, slot, k < count, d, WIDTH)
        slot += count
    if key is not None:
        out = _through_norm(out, key, k, k < count, d, WIDTH)
    store_rows(grad, k, k < count, d, WIDTH, out)


def info_nce(
    query: Tensor, key: Tensor, spec: Contrast, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    (num_queries, width), num_keys = query.shape, key.size(0)
    new = spec.weight.new_empty
    if num_queries == 0:
        return new(0), new(query.shape), new(key.shape).zero_()
    queries, keys = split(query, spec.normalize), split(key, spec.normalize)
    scale, layout = 1 / spec.temperature, (width, keys[0].size(1))
    cols, step = stream_tile(*layout)
    inputs = (
        *(*queries, *keys, spec.positive, spec.key_mask, spec.key_bias),
        *(spec.key_group, scale, num_queries, num_keys),
    )
    constants = *layout, cols, KEPT, step, spec.exclude_positive
    slices = runtime.blocks(width, cols) if with_grad else 1

    def plan(kept: int, streamed: int) -> tuple[tuple[int, int, int], int, int]:
        tiles = runtime.blocks(kept, KEPT)
        share = runtime.share(streamed, step, tiles * slices)
        shares = runtime.blocks(streamed, share)
        return (tiles, shares, slices), share, shares

    grid, share, shares = plan(num_queries, num_keys)
    loss, sums = new(num_queries), new(shares, num_queries, 3)
    mixed = softmax = query_grad = None
    if with_grad:
        mixed, softmax = new(shares, num_queries, width), new(3, num_queries)
        query_grad = new(num_queries, width)
    runtime.launch(_over_keys, grid, *inputs, share, sums, mixed, *constants, **OPTIONS)
    rows, *tile = runtime.whole_rows(num_queries, width)
    runtime.launch(
        _finish_queries,
        rows,
        *(sums, mixed, query, *keys, spec.positive, spec.weight, scale),
        *(num_queries, shares, loss, softmax, query_grad, *layout, *tile),
    )
    if not with_grad:
        return loss, None, None

    grid, share, shares = plan(num_keys, num_queries)
    mixed, key_grad = new(shares, num_keys, width), new(num_keys, width)
    reach = torch.linalg.vector_norm(spec.weight, torch.inf)
    runtime.launch(
        _over_queries,
        grid,
        *inputs,
        share,
        softmax,
        reach,
        mixed,
        *constants,
        **OPTIONS,
    )
    rows, *tile = runtime.whole_rows(num_keys, width)
    runtime.launch(
        _finish_keys,
        rows,
        *(mixed, key if spec.normalize else None, num_keys, shares, key_grad),
        *(width, *tile),
    )
    return loss, query_grad, key_grad
