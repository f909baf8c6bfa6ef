"""Dense products of float32 precision, at the speed of float16 tensor cores.

A row is stored as two float16 parts: its rounded values, and what the rounding
lost. Together they hold 22 bits, and three products of parts stand for one of
float32. A power of two, the gain, first lifts the matrix to the top of float16's
narrow range.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends import reference
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.tiles import load_rows, store_rows

LIFT = constexpr(2.0**14)  # The gain of numbers below 2.
MIN_NORM = constexpr(reference.MIN_NORM)


@triton.jit
def gain(reach: tensor) -> tensor:
    """Returns the gain for a matrix whose largest magnitude is at `reach`, or for unit
    rows."""
    out = LIFT
    if reach is not None:
        bits = tl.maximum(tl.load(reach).to(tl.float32), 1e-30).to(tl.int32, None, True)
        out = LIFT / (bits & 0x7F800000).to(tl.float32, None, True)
    return out


@runtime.kernel
def _split(
    x: tensor,
    reach: tensor,
    out: tensor,
    count: int,
    WIDTH: constexpr,
    PARTS: constexpr,
    ROWS: constexpr,
    COLS: constexpr,
) -> None:
    i, d = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLS)
    value = load_rows(x, i, i < count, d, WIDTH).to(tl.float32)
    if reach is None:
        value /= tl.maximum(tl.sqrt(tl.sum(value * value, 1)), MIN_NORM)[:, None]
    value *= gain(reach)
    for part in tl.static_range(PARTS):
        store_rows(
            out + part * WIDTH, PARTS * i.to(tl.int64), i < count, d, WIDTH, value
        )
        value -= value.to(out.dtype.element_ty).to(tl.float32)


def reach_of(x: Tensor) -> Tensor:
    """Returns the largest finite magnitude. A NaN thus spoils its own row alone."""
    return torch.linalg.vector_norm(x.nan_to_num(0, 0, 0), torch.inf)


def stream_tile(width: int, parts: int) -> tuple[int, int]:
    """Returns the columns of a tile, and how many rows stream past it at a time. Its
    sums span the whole width if they fit the registers, since each further slice of
    columns has to compute all logits again."""
    cols = runtime.tile(width, 16, 256 // parts)
    return cols, 32 if cols * parts == 256 else 64


def split(x: Tensor, normalize: bool) -> tuple[Tensor, Tensor | None]:
    """Returns the parts `[rows, parts, width]`, and the `reach` for `gain`. One part is
    enough for half precision, and where the user allows PyTorch to use TF32."""
    rounded = x.itemsize == 2 or torch.backends.cuda.matmul.fp32_precision == 'tf32'
    (count, width), parts = x.shape, 1 if rounded else 2
    out = x.new_empty(count, parts, width, dtype=torch.float16)
    reach = None if normalize else reach_of(x)
    grid, *tile = runtime.whole_rows(count, width)
    runtime.launch(_split, grid, x, reach, out, count, width, parts, *tile)
    return out, reach


@triton.jit
def load_part(
    x: tensor,
    row: tensor,
    live: tensor,
    d: tensor,
    part: constexpr,
    WIDTH: constexpr,
    PARTS: constexpr,
) -> tensor:
    return load_rows(x + part * WIDTH, PARTS * row.to(tl.int64), live, d, WIDTH)


@triton.jit
def scores(
    a: tensor,
    a_row: tensor,
    a_live: tensor,
    b: tensor,
    b_row: tensor,
    b_live: tensor,
    WIDTH: constexpr,
    COLS: constexpr,
    PARTS: constexpr,
) -> tensor:
    """Returns a[a_row] @ b[b_row].T, times both gains."""
    out = tl.zeros((a_row.shape[0], b_row.shape[0]), tl.float32)
    for start in range(0, WIDTH, COLS):
        d = start + tl.arange(0, COLS)
        left = load_part(a, a_row, a_live, d, 0, WIDTH, PARTS)
        right = tl.trans(load_part(b, b_row, b_live, d, 0, WIDTH, PARTS))
        if PARTS == 2:
            left_rest = load_part(a, a_row, a_live, d, 1, WIDTH, PARTS)
            right_rest = tl.trans(load_part(b, b_row, b_live, d, 1, WIDTH, PARTS))
            out = tl.dot(left, right_rest, tl.dot(left_rest, right, out))
        out = tl.dot(left, right, out)
    return out


@triton.jit
def blend(
    total: tensor,
    weight: tensor,
    x: tensor,
    row: tensor,
    live: tensor,
    d: tensor,
    WIDTH: constexpr,
    PARTS: constexpr,
) -> tensor:
    """Adds weight @ x[row, d], times the gain of `x`. The caller lifts `weight`."""
    left, right = weight.to(tl.float16), load_part(x, row, live, d, 0, WIDTH, PARTS)
    if PARTS == 1:
        total = tl.dot(left, right, total)
    else:  # Tensor cores round towards zero, which would bias a long sum of 22 bits.
        out = tl.dot(left, load_part(x, row, live, d, 1, WIDTH, PARTS))
        out = tl.dot((weight - left.to(tl.float32)).to(tl.float16), right, out)
        total += tl.dot(left, right, out)
    return total


@triton.jit
def columns(AXIS: constexpr, WIDTH: constexpr, COLS: constexpr) -> tensor:
    """Returns a program's slice. If that spans the width, it is known at compile time,
    and the rows that a program keeps are loaded once."""
    d = tl.arange(0, COLS)
    if WIDTH > COLS:
        d += tl.program_id(AXIS) * COLS
    return d
