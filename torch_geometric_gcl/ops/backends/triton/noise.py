"""The noise of `reference.perturb`, number for number."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from torch_geometric_gcl.ops.backends.reference import Noise
from torch_geometric_gcl.ops.backends.triton import runtime
from torch_geometric_gcl.ops.backends.triton.tiles import load_rows, store_rows


@triton.jit
def _mix(h: tensor) -> tensor:
    h = (h ^ (h >> 16)) * tl.full((1,), 0x7FEB352D, tl.uint32)
    h = (h ^ (h >> 15)) * tl.full((1,), 0x846CA68B, tl.uint32)
    return h ^ (h >> 16)


@triton.jit
def _delta(key: tensor, d: tensor, width: int) -> tensor:
    step = d.to(tl.uint32) * tl.full((1,), 0x9E3779B9, tl.uint32)
    value = (_mix(key[:, None] + step[None, :]) >> 9).to(tl.float32) + 0.5
    return tl.where((d < width)[None, :], value, 0.0)


@triton.jit
def add_noise(
    x: tensor,
    row: tensor,
    d: tensor,
    width: int,
    length: float,
    seed: tensor,
    stream: int,
    before: int,
    after: int,
) -> tensor:
    """`x` holds the columns `d` of the rows `row`. The norm of the noise does
    not depend on `x`, so a tile of columns needs no other tile."""
    zero = tl.zeros((1,), tl.int64)
    base = _mix((tl.load(seed) + zero).to(tl.uint32)) + (zero + stream).to(tl.uint32)
    key = _mix(_mix(base) ^ _mix(row.to(tl.uint32)))
    square = tl.zeros(x.shape, tl.float32)
    whole = before + width + after
    for start in range(0, whole, x.shape[1]):
        delta = _delta(key, start + tl.arange(0, x.shape[1]), whole)
        square += delta * delta
    scale = length / tl.sqrt(tl.sum(square, 1))
    step = _delta(key, before + d, whole) * scale[:, None]
    return x + tl.where(x > 0, step, tl.where(x < 0, -step, 0.0))


@runtime.kernel
def _perturb(
    x: tensor,
    rows: tensor,
    out: tensor,
    count: int,
    width: int,
    length: float,
    seed: tensor,
    stream: int,
    before: int,
    after: int,
    ROWS: constexpr,
    COLS: constexpr,
) -> None:
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    d = tl.program_id(1) * COLS + tl.arange(0, COLS)
    row = i
    if rows is not None:
        row = tl.load(rows + i, mask=i < count, other=0)
    value = load_rows(x, i, i < count, d, width).to(tl.float32)
    value = add_noise(value, row, d, width, length, seed, stream, before, after)
    store_rows(out, i, i < count, d, width, value)


def perturb(x: Tensor, noise: Noise, rows: Tensor | None = None) -> Tensor:
    out, cols = x.new_empty(x.shape), runtime.tile(x.size(1), 8, 128)
    height = 2048 // cols
    grid = runtime.blocks(len(x), height), runtime.blocks(x.size(1), cols)
    runtime.launch(_perturb, grid, x, rows, out, *x.shape, *noise, height, cols)
    return out
