"""Large tensors on the CPU, whose memory is used again."""

import math
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils.parking import any_parked, drop_pages, trim_heap

HUGE_PAGE = 2**21  # Bytes.
MANY_STEPS = 50
MAX_SPARE = 2**27  # Bytes of the largest block that is kept for reuse.

_spare: deque[np.ndarray] = deque(maxlen=6)
_has_many_steps = False


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Returns an uninitialised tensor.

    A large one costs more in page faults than a product costs in arithmetic.
    So it comes from NumPy, which asks Linux for huge pages. Up to a size, its memory
    is used again once the last tensor that views it has gone.
    """
    size = dtype.itemsize * math.prod(shape)
    if size < HUGE_PAGE:
        return torch.empty(shape, dtype=dtype, device='cpu')
    block = _take_block((size // HUGE_PAGE + 2) * HUGE_PAGE)
    start = -block.ctypes.data % HUGE_PAGE
    array = block[start : start + size].view(f'i{dtype.itemsize}').reshape(shape)
    if size <= MAX_SPARE and (_has_many_steps or not any_parked()):
        weakref.finalize(array, _spare.append, block)
    return torch.from_numpy(array).view(dtype)


@contextmanager
def stepping(count: int) -> Iterator[None]:
    """A graph that is large enough to be parked has better uses for the memory of spare
    blocks, unless many steps are going to use them."""
    global _has_many_steps
    _has_many_steps = count >= MANY_STEPS
    try:
        yield
    finally:
        _has_many_steps = False
        if any_parked():
            release_spare()


def release_spare() -> None:
    """Frees the spare blocks before work of other shapes, which could not use them.
    The pages of parked tensors go too, and the gaps that glibc would keep."""
    _spare.clear()
    drop_pages()
    trim_heap()


def _take_block(size: int) -> np.ndarray:
    # Only atomic deque operations: other threads and finalizers come between.
    for _ in range(len(_spare)):
        try:
            block = _spare.pop()
        except IndexError:
            break
        if block.size == size:
            return block
        _spare.appendleft(block)
    return np.empty(size, dtype=np.uint8)


def new_empty(
    shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None
) -> Tensor:
    """Does what `like.new_empty` does, but takes the memory from `empty` where that
    applies. Small tensors would crowd the tables' blocks out of the spare ones."""
    dtype = dtype or like.dtype
    if like.is_cpu and not torch.compiler.is_compiling() and math.prod(shape) >= 2**21:
        return empty(*shape, dtype=dtype)
    return like.new_empty(shape, dtype=dtype)


def as_type(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Does what `x.to(dtype)` does, into `new_empty`. Rows are gathered much more
    quickly from huge pages."""
    return x if x.dtype == dtype else new_empty(x.shape, x, dtype).copy_(x)
