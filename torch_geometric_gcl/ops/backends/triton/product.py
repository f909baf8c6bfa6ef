"""Sparse products, balanced for power-law degrees.

Long rows are split: one kernel sums each chunk of entries that lies inside a
row. Short rows are packed: a second kernel takes several rows of like length at
once, and adds their loose entries to their chunks' sums, in a fixed order.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import Factor, Noise
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.noise import add_noise
from torch_geometric_gcl.ops.backends.triton.tiles import (
    cut_rows,
    load_rows,
    loose_entries,
    store_rows,
)
from torch_geometric_gcl.ops.csr import CHUNK, Rows

TILE = 4096  # Floats that a program gathers at a time: 32 per thread.
ENTRIES = 8  # Of each row at a time.


@triton.jit
def _gather(x: tensor, row: tensor, live: tensor, d: tensor, width: int) -> tensor:
    """Returns x[row, d] in float32, for a matrix of rows."""
    at = x + row.to(tl.int64)[:, :, None] * width + d[None, None, :]
    mask = live[:, :, None] & (d < width)[None, None, :]
    return tl.load(at, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _messages(
    col: tensor,
    value: tensor,
    x: tensor,
    x_slot: tensor,
    table: tensor,
    index: tensor,
    entry: tensor,
    live: tensor,
    d: tensor,
    width: int,
) -> tensor:
    source = tl.load(col + entry, mask=live, other=0)
    if x_slot is not None:
        source = tl.load(x_slot + source, mask=live, other=-1)
        live = source >= 0
    weight = tl.load(value + entry, mask=live, other=0.0).to(tl.float32)
    out = weight[:, :, None] * _gather(x, source, live, d, width)
    if table is not None:
        out *= _gather(
            table, tl.load(index + entry, mask=live, other=0), live, d, width
        )
    return out


@runtime.kernel
def _sum_chunks(
    col: tensor,
    value: tensor,
    x: tensor,
    x_slot: tensor,
    table: tensor,
    index: tensor,
    partial: tensor,
    width: int,
    whole: tensor,
    CHUNK: constexpr,
    ENTRIES: constexpr,
    COLS: constexpr,
) -> None:
    if tl.load(whole + tl.program_id(0)) != 0:
        chunk = tl.program_id(0).to(tl.int64) + tl.arange(0, 1)
        d = tl.program_id(1) * COLS + tl.arange(0, COLS)
        total = tl.zeros((1, ENTRIES, COLS), tl.float32)
        for start in range(0, CHUNK, ENTRIES):
            entry = chunk[:, None] * CHUNK + start + tl.arange(0, ENTRIES)[None, :]
            total += _messages(
                col, value, x, x_slot, table, index, entry, entry >= 0, d, width
            )
        store_rows(partial, chunk, chunk >= 0, d, width, tl.sum(total, 1))


@runtime.kernel
def _sum_rows(
    col: tensor,
    value: tensor,
    x: tensor,
    x_slot: tensor,
    table: tensor,
    index: tensor,
    partial: tensor,
    width: int,
    ptr: tensor,
    order: tensor,
    rows: tensor,
    add: tensor,
    add_slot: tensor,
    length: float,
    seed: tensor,
    stream: int,
    before: int,
    after: int,
    out: tensor,
    count: int,
    CHUNK: constexpr,
    ROWS: constexpr,
    ENTRIES: constexpr,
    COLS: constexpr,
) -> None:
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    d = tl.program_id(1) * COLS + tl.arange(0, COLS)
    if rows is None:
        row = tl.load(order + i, mask=i < count, other=-1)
        target = row
    else:
        row = tl.load(rows + i, mask=i < count, other=-1)
        target = i
    first, chunks, begin, loose = cut_rows(ptr, row, row >= 0, CHUNK)

    total = tl.zeros((ROWS, ENTRIES, COLS), tl.float32)
    for start in range(0, tl.max(loose), ENTRIES):
        j = start + tl.arange(0, ENTRIES)
        entry = loose_entries(first, chunks, begin, j, CHUNK)
        live = j[None, :] < loose[:, None]
        total += _messages(col, value, x, x_slot, table, index, entry, live, d, width)
    for start in range(0, tl.max(chunks), ENTRIES):
        j = start + tl.arange(0, ENTRIES)
        live = j[None, :] < chunks[:, None]
        total += _gather(partial, first[:, None] + j[None, :], live, d, width)

    result = tl.sum(total, 1)
    if seed is not None:
        result = add_noise(result, row, d, width, length, seed, stream, before, after)
    if add is not None:
        slot = row
        if add_slot is not None:
            slot = tl.load(add_slot + row, mask=row >= 0, other=-1)
        result += load_rows(add, slot, slot >= 0, d, width).to(tl.float32)
    store_rows(out, target, i < count, d, width, result)


def product(
    adj: Rows,
    x: Tensor,
    rows: Tensor | None = None,
    x_slot: Tensor | None = None,
    add: Tensor | None = None,
    add_slot: Tensor | None = None,
    noise: Noise | None = None,
    factor: Factor | None = None,
) -> Tensor:
    count, width = len(adj.order if rows is None else rows), x.size(1)
    if width > 16 and width % 16 and add is None and not (noise or factor):
        return product(adj, runtime.padded(x), rows, x_slot)[:, :width].contiguous()
    out = x.new_empty(count, width)
    partial = x.new_empty(len(adj.whole), width, dtype=torch.float32)
    cols = runtime.tile(width, 4, 128)
    while cols > 32 and -width % cols > width // 4:  # The last slice would be idle.
        cols //= 2
    slices, height = runtime.blocks(width, cols), min(TILE // (ENTRIES * cols), 64)
    table, index = factor or (None, None)
    shared = adj.col, adj.value, x.contiguous(), x_slot, table, index, partial, width
    runtime.launch(
        _sum_chunks,
        (len(partial), slices),
        *(*shared, adj.whole, CHUNK, min(TILE // cols, CHUNK), cols),
    )
    runtime.launch(
        _sum_rows,
        (runtime.blocks(count, height), slices),
        *(*shared, adj.ptr, adj.order, rows, add, add_slot),
        *(noise or (0.0, None, 0, 0, 0)),
        *(out, count, CHUNK, height, ENTRIES, cols),
    )
    return out


def scaled_product(adj: Rows, x: Tensor, factor: Factor) -> Tensor:
    return product(adj, x, factor=factor)


@runtime.kernel
def _edge_dot(
    row: tensor,
    col: tensor,
    edge: tensor,
    a: tensor,
    b: tensor,
    table: tensor,
    index: tensor,
    out: tensor,
    count: int,
    width: int,
    ENTRIES: constexpr,
    COLS: constexpr,
) -> None:
    entry = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    live = entry < count
    i = tl.load(row + entry, mask=live, other=0)
    j = tl.load(col + entry, mask=live, other=0)
    total = tl.zeros((ENTRIES, COLS), tl.float32)
    for start in range(0, width, COLS):
        d = start + tl.arange(0, COLS)
        left = load_rows(a, i, live, d, width).to(tl.float32)
        if table is not None:
            k = tl.load(index + entry, mask=live, other=0)
            left *= load_rows(table, k, live, d, width).to(tl.float32)
        total += left * load_rows(b, j, live, d, width).to(tl.float32)
    target = out + tl.load(edge + entry, mask=live, other=0)
    tl.store(target, tl.sum(total, 1).to(out.dtype.element_ty), mask=live)


def edge_dot(adj: Rows, a: Tensor, b: Tensor, factor: Factor | None = None) -> Tensor:
    out, cols = a.new_empty(len(adj.col)), runtime.tile(a.size(1), 4, 128)
    entries = TILE // (2 * cols)
    runtime.launch(
        _edge_dot,
        (runtime.blocks(len(out), entries),),
        *(
            adj.row_of_entries(),
            adj.col,
            adj.edge,
            a,
            b,
            *(factor or (None, None)),
            out,
        ),
        *(len(out), a.size(1), entries, cols),
    )
    return out
