"""Softmax over rows of entries, split and packed as in `product.py`. A set of
values is summed up as its peak, and its total of exp(value - peak)."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.tiles import cut_rows, loose_entries
from torch_geometric_gcl.ops.csr import CHUNK, Rows

LOWEST = constexpr(-3e38)  # A finite peak, so that -inf minus it is no NaN.
ROWS, ENTRIES, BLOCK = 32, 16, 512


@triton.jit
def _values(x: tensor, edge: tensor, entry: tensor, live: tensor, width: int) -> tensor:
    at = tl.load(edge + entry, mask=live, other=0).to(tl.int64) * width
    value = tl.load(x + at + tl.program_id(1), mask=live, other=0.0).to(tl.float32)
    return tl.where(live, value, -float('inf'))


@triton.jit
def _merge(peak: tensor, total: tensor, peaks: tensor, totals: tensor) -> tuple:
    """Adds a row of further sets to each set."""
    higher = tl.maximum(peak, tl.max(peaks, 1))
    further = tl.sum(totals * tl.exp(peaks - higher[:, None]), 1)
    return higher, total * tl.exp(peak - higher) + further


@runtime.kernel
def _sum_chunks(
    x: tensor,
    edge: tensor,
    width: int,
    partial: tensor,
    whole: tensor,
    CHUNK: constexpr,
) -> None:
    chunk = tl.program_id(0).to(tl.int64)
    if tl.load(whole + chunk) != 0:
        entry = chunk * CHUNK + tl.arange(0, CHUNK)
        value = _values(x, edge, entry, entry >= 0, width)
        peak = tl.maximum(tl.max(value), LOWEST)
        at = partial + 2 * (chunk * width + tl.program_id(1))
        tl.store(at, peak)
        tl.store(at + 1, tl.sum(tl.exp(value - peak)))


@runtime.kernel
def _sum_rows(
    x: tensor,
    edge: tensor,
    width: int,
    partial: tensor,
    ptr: tensor,
    order: tensor,
    sums: tensor,
    count: int,
    CHUNK: constexpr,
    ROWS: constexpr,
    ENTRIES: constexpr,
) -> None:
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    row = tl.load(order + i, mask=i < count, other=0).to(tl.int64)
    first, chunks, begin, loose = cut_rows(ptr, row, i < count, CHUNK)
    peak, total = tl.full((ROWS,), LOWEST, tl.float32), tl.zeros((ROWS,), tl.float32)
    for start in range(0, tl.max(loose), ENTRIES):
        j = start + tl.arange(0, ENTRIES)
        entry = loose_entries(first, chunks, begin, j, CHUNK)
        value = _values(x, edge, entry, j[None, :] < loose[:, None], width)
        peak, total = _merge(peak, total, value, 1.0)
    for start in range(0, tl.max(chunks), ENTRIES):
        j = start + tl.arange(0, ENTRIES)
        live = j[None, :] < chunks[:, None]
        at = partial + 2 * ((first[:, None] + j[None, :]) * width + tl.program_id(1))
        peaks = tl.load(at, mask=live, other=LOWEST)
        peak, total = _merge(peak, total, peaks, tl.load(at + 1, mask=live, other=0.0))
    to = sums + 2 * (row * width + tl.program_id(1))
    tl.store(to, peak, mask=i < count)
    tl.store(to + 1, total, mask=i < count)


@runtime.kernel
def _normalize(
    x: tensor,
    edge: tensor,
    width: int,
    row: tensor,
    sums: tensor,
    out: tensor,
    count: int,
    BLOCK: constexpr,
) -> None:
    entry = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live, head = entry < count, tl.program_id(1)
    at = sums + 2 * (tl.load(row + entry, mask=live, other=0) * width + head)
    value = tl.exp(_values(x, edge, entry, live, width) - tl.load(at))
    value /= tl.maximum(tl.load(at + 1), 1.0)
    to = tl.load(edge + entry, mask=live, other=0).to(tl.int64) * width + head
    tl.store(out + to, value.to(out.dtype.element_ty), mask=live)


def softmax(adj: Rows, x: Tensor) -> Tensor:
    out, (count, width) = x.new_empty(x.shape), x.shape
    partial = x.new_empty(len(adj.whole), width, 2, dtype=torch.float32)
    sums = partial.new_empty(len(adj.order), width, 2)
    shared = x.contiguous(), adj.edge, width
    runtime.launch(
        _sum_chunks, (len(partial), width), *shared, partial, adj.whole, CHUNK
    )
    runtime.launch(
        _sum_rows,
        (runtime.blocks(len(sums), ROWS), width),
        *(*shared, partial, adj.ptr, adj.order, sums, len(sums), CHUNK, ROWS, ENTRIES),
    )
    runtime.launch(
        _normalize,
        (runtime.blocks(count, BLOCK), width),
        *(*shared, adj.row_of_entries(), sums, out, count, BLOCK),
    )
    return out
