"""Negative sampling without rejection: a binary search per sample."""

import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.csr import Rows

BLOCK = 128


@runtime.kernel
def _nth_absent(
    ptr: tensor,
    col: tensor,
    rows: tensor,
    ranks: tensor,
    out: tensor,
    count: int,
    BLOCK: constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(rows + i, mask=i < count, other=0)
    rank = tl.load(ranks + i, mask=i < count, other=0)
    begin = tl.load(ptr + row)
    low, high = begin, tl.load(ptr + row + 1)
    while tl.max(high - low) > 0:
        # Below a row's j-th entry lie `col - j` absent columns.
        middle = (low + high) // 2
        held = tl.load(col + middle, mask=low < high, other=0)
        below = (held - (middle - begin) <= rank) & (low < high)
        low, high = tl.where(below, middle + 1, low), tl.where(below, high, middle)
    tl.store(out + i, rank + low - begin, mask=i < count)


def nth_absent(adj: Rows, rows: Tensor, rank: Tensor) -> Tensor:
    out, grid = rank.new_empty(len(rows)), (runtime.blocks(len(rows), BLOCK),)
    runtime.launch(
        _nth_absent, grid, adj.ptr, adj.col, rows, rank, out, len(out), BLOCK
    )
    return out
