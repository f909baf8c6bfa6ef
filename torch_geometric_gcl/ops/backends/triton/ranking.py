"""Scoring, masking and top-k in one kernel. Each query's best keys stay in
registers, and most tiles of scores are dismissed by one comparison."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends import reference
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.halves import gain, scores, split
from torch_geometric_gcl.ops.backends.triton.tiles import store_rows

QUERIES, KEYS, MAX_COLS = 64, 32, 128  # Of a tile. A larger one spills registers.
MAX_K = 128  # Longer lists do not fit the registers, and take the reference.
NO_KEY = constexpr(2**31 - 1)


@triton.jit
def _skip_to(barred: tensor, low: tensor, high: tensor, key: int) -> tensor:
    """Returns the first position in [low, high) whose key is not below `key`."""
    while tl.max(high - low) > 0:
        middle = (low + high) // 2
        below = tl.load(barred + middle, mask=low < high, other=NO_KEY) < key
        low, high = tl.where(below, middle + 1, low), tl.where(below, high, middle)
    return low


@triton.jit
def _admit(tile: tensor, k: tensor, best: tensor, index: tensor) -> tuple:
    """Moves scores from the tile to the lists, best first, while any beats the
    worst of its list. Of equal scores, the higher key is the worse."""
    top, worst = tl.max(tile, 1), tl.min(best, 1)
    while tl.max((top > worst).to(tl.int32)) > 0:
        winner = tl.min(tl.where(tile == top[:, None], k[None, :], NO_KEY), 1)
        loser = tl.max(tl.where(best == worst[:, None], index, -NO_KEY), 1)
        swap = (index == loser[:, None]) & (top > worst)[:, None]
        best = tl.where(swap, top[:, None], best)
        index = tl.where(swap, winner[:, None], index)
        tile = tl.where(k[None, :] == winner[:, None], -float('inf'), tile)
        top, worst = tl.max(tile, 1), tl.min(best, 1)
    return best, index


@runtime.kernel
def _top_k(
    query: tensor,
    query_reach: tensor,
    key: tensor,
    key_reach: tensor,
    factor: tensor,
    bias: tensor,
    barred: tensor,
    barred_begin: tensor,
    barred_end: tensor,
    mask: tensor,
    out_score: tensor,
    out_index: tensor,
    num_queries: int,
    num_keys: int,
    share: int,
    length: int,
    WIDTH: constexpr,
    PARTS: constexpr,
    COLS: constexpr,
    QUERIES: constexpr,
    KEYS: constexpr,
    SLOTS: constexpr,
) -> None:
    q = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    q_live, slot = q < num_queries, tl.arange(0, SLOTS)
    # Empty slots have distinct negative keys; surplus ones can never lose.
    index = tl.zeros((QUERIES, SLOTS), tl.int32) - 1 - slot[None, :]
    best = tl.where(index >= -length, -float('inf'), float('inf'))
    begin = tl.program_id(1) * share
    query_scale, key_scale = 1 / gain(query_reach), 1 / gain(key_reach)
    if bias is not None:
        own = tl.load(factor + q, mask=q_live, other=0.0)
    if barred is not None:
        end = tl.load(barred_end + q, mask=q_live, other=0)
        at = _skip_to(
            barred, tl.load(barred_begin + q, mask=q_live, other=0), end, begin
        )
        upcoming = tl.load(barred + at, mask=at < end, other=NO_KEY)

    for start in range(begin, tl.minimum(begin + share, num_keys), KEYS):
        k = start + tl.arange(0, KEYS)
        k_live = k < num_keys
        if mask is not None:
            k_live = tl.load(mask + k, mask=k_live, other=0) != 0
        tile = scores(query, q, q_live, key, k, k_live, WIDTH, COLS, PARTS)
        tile = tile * query_scale * key_scale
        if bias is not None:
            tile += own[:, None] * tl.load(bias + k, mask=k_live, other=0.0)[None, :]
        allowed = q_live[:, None] & k_live[None, :] & (tile == tile)
        tile = tl.where(allowed, tile, -float('inf'))
        if barred is not None:
            while tl.min(upcoming) < start + KEYS:
                tile = tl.where(k[None, :] == upcoming[:, None], -float('inf'), tile)
                at += (upcoming < start + KEYS).to(tl.int64)
                upcoming = tl.load(barred + at, mask=at < end, other=NO_KEY)
        best, index = _admit(tile, k, best, index)

    row = q.to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    store_rows(out_score, row, q_live, slot, length, best)
    store_rows(out_index, row, q_live, slot, length, index)


def top_k(
    query: Tensor,
    key: Tensor,
    k: int,
    barred: tuple[Tensor, Tensor, Tensor] | None,
    key_mask: Tensor | None,
) -> tuple[Tensor, Tensor]:
    if k > MAX_K:
        return reference.top_k(query, key, k, barred, key_mask)
    # A model's bias is one further column, which should not cost sixteen.
    has_bias = query.size(1) % 16 == 1 and query.size(1) > 1
    sides = [x[:, :-1] if has_bias else x for x in (query, key)]
    queries, keys = (split(runtime.padded(x), False) for x in sides)
    last = [x[:, -1].float() if has_bias else None for x in (query, key)]
    (_, parts, width), slots = keys[0].shape, runtime.tile(k, 2, MAX_K)
    is_short = slots <= 32  # Longer lists leave room for fewer queries and columns.
    height = QUERIES if is_short else QUERIES // 2
    cols = runtime.tile(width, 16, MAX_COLS if is_short and width <= MAX_COLS else 32)
    tiles = runtime.blocks(len(query), height)
    share = runtime.share(len(key), KEYS, tiles)
    shares = runtime.blocks(len(key), share)
    score = query.new_empty(len(query), shares * k, dtype=torch.float32)
    index = torch.empty_like(score, dtype=torch.int64)
    runtime.launch(
        _top_k,
        (tiles, shares),
        *(*queries, *keys, *last, *(barred or (None, None, None)), key_mask),
        *(score, index, len(query), len(key), share, k, width, parts),
        *(cols, height, KEYS, slots),
        num_stages=2,
        num_warps=4 if is_short else 8,
    )
    index, order = index.sort(dim=1)
    score, order = score.gather(1, order).sort(dim=1, descending=True, stable=True)
    return score[:, :k].contiguous(), index.gather(1, order[:, :k]).clamp_(min=-1)
