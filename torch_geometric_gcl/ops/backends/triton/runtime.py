"""Launching kernels, and sizing their tiles."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor

PROGRAMS = 512  # Enough to fill a large GPU a few times over.


#: Sizes that change from call to call. Triton would compile a kernel again whenever
#: one of them became 1, or a multiple of 16.
VARYING = (
    *('count', 'num_queries', 'num_keys', 'shares', 'length'),
    *('stream', 'before', 'after'),
)


def kernel(function: Callable) -> Any:
    """Applies `triton.jit`, for a function that the host launches."""
    names = [name for name in signature(function).parameters if name in VARYING]
    return triton.jit(function, do_not_specialize=names)


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **options: Any) -> None:
    """Runs a kernel on the device of its first argument."""
    if 0 in grid:
        return
    dense = [arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args]
    with torch.cuda.device_of(args[0]):
        kernel[grid](*dense, enable_fp_fusion=True, **options)


# Triton's own `cdiv` and `next_power_of_2` take microseconds on the host.
def blocks(count: int, block: int) -> int:
    """Returns how many blocks cover `count`."""
    return -(-count // block)


def tile(size: int, low: int, high: int) -> int:
    """Returns the power of two in [low, high] that covers `size` best."""
    return min(max(1 << (size - 1).bit_length(), low), high)


def whole_rows(count: int, width: int) -> tuple[tuple[int], int, int]:
    """Returns the grid, and the rows and columns of a tile that spans the width."""
    cols = tile(width, 16, 2**20)
    rows = max(512 // cols, 1)
    return (blocks(count, rows),), rows, cols


def share(count: int, block: int, programs: int) -> int:
    """Returns how many of `count` rows a program should loop over, in whole blocks,
    given that the rest of the grid has only `programs` programs."""
    parts = min(max(PROGRAMS // max(programs, 1), 1), 32)
    return max(blocks(count, parts * block), 4) * block


def padded(x: Tensor) -> Tensor:
    """Adds columns of zeros up to a multiple of 16. Only then can Triton tell that each
    row is aligned, and load 16 bytes at a time."""
    return F.pad(x, (0, -x.size(1) % 16)) if x.size(1) % 16 else x
