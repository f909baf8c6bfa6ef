"""Device functions that several kernels share."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def load_rows(x: tensor, row: tensor, live: tensor, d: tensor, width: int) -> tensor:
    """Returns x[row, d], with zeros outside. Offsets are 64-bit."""
    at = x + row.to(tl.int64)[:, None] * width + d[None, :]
    return tl.load(at, mask=live[:, None] & (d < width)[None, :], other=0.0)


@triton.jit
def store_rows(
    x: tensor, row: tensor, live: tensor, d: tensor, width: int, value: tensor
) -> None:
    at = x + row.to(tl.int64)[:, None] * width + d[None, :]
    tl.store(
        at, value.to(x.dtype.element_ty), mask=live[:, None] & (d < width)[None, :]
    )


@triton.jit
def cut_rows(ptr: tensor, row: tensor, live: tensor, CHUNK: constexpr) -> tuple:
    """Cuts rows into the chunks that lie wholly inside them, which an earlier
    kernel has reduced, and fewer than 2 * CHUNK loose entries around those.

    Returns the first chunk and their number, then where the row begins and the
    number of loose entries."""
    begin = tl.load(ptr + row, mask=live, other=0)
    end = tl.load(ptr + row + 1, mask=live, other=0)
    first = (begin + CHUNK - 1) // CHUNK
    chunks = tl.maximum(end // CHUNK - first, 0)
    return (
        first,
        chunks.to(tl.int32),
        begin,
        (end - begin - chunks * CHUNK).to(tl.int32),
    )


@triton.jit
def loose_entries(
    first: tensor, chunks: tensor, begin: tensor, j: tensor, CHUNK: constexpr
) -> tensor:
    """Returns the position of each row's j-th loose entry."""
    entry = begin[:, None] + j[None, :]
    return entry + tl.where(entry >= first[:, None] * CHUNK, chunks[:, None] * CHUNK, 0)
