"""Finds, loads and calls the compiled core."""

import ctypes
import importlib.util
import math
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

SUPPORTED = {
    'AVX512': ('avx512', 'avx2', 'portable'),
    'AVX2': ('avx2', 'portable'),
}
HUGE_PAGE = 2**21  # Bytes.
MAX_SPARE = 2**27  # Bytes of the largest block that is kept for reuse.

_spare: deque[np.ndarray] = deque(maxlen=6)


def _path(instruction_set: str) -> str | None:
    spec = importlib.util.find_spec(f'{__package__}._core_{instruction_set}')
    return spec.origin if spec else None


@cache
def instruction_sets() -> tuple[str, ...]:
    """Returns the builds that this CPU can run, fastest first."""
    names = SUPPORTED.get(torch.backends.cpu.get_cpu_capability(), ('portable',))
    return tuple(name for name in names if _path(name))


@cache
def load(instruction_set: str) -> ctypes.CDLL:
    # torch has loaded its OpenMP runtime by now, so both share one thread pool.
    return ctypes.CDLL(_path(instruction_set))


def core() -> ctypes.CDLL:
    return load(instruction_sets()[0])


def call(name: str, *args: Tensor | int | float | None) -> int:
    """Calls a kernel. Tensors go as pointers, integers as int64, floats as
    doubles and `None` as a null pointer."""
    function = getattr(core(), f'gcl_{name}')
    function.restype = ctypes.c_int64
    dense = [arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args]
    if (result := function(*map(_to_c, dense))) < 0:
        raise MemoryError(f"The kernel '{name}' has run out of memory")
    return result


def _to_c(arg: Tensor | int | float | None) -> object:
    if arg is None or isinstance(arg, Tensor):
        return ctypes.c_void_p(None if arg is None else arg.data_ptr())
    return ctypes.c_double(arg) if isinstance(arg, float) else ctypes.c_int64(arg)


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
    if size <= MAX_SPARE:
        weakref.finalize(array, _spare.append, block)
    return torch.from_numpy(array).view(dtype)


def release_spare() -> None:
    """Frees the spare blocks before work of other shapes, which could not use them."""
    _spare.clear()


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


def new_empty(shape: Sequence[int], like: Tensor) -> Tensor:
    """Does what `like.new_empty` does, but takes the memory from `empty` where that
    applies. Small tensors would crowd the tables' blocks out of the spare ones."""
    is_plain = like.is_cpu and like.dtype == torch.float32
    if is_plain and not torch.compiler.is_compiling() and math.prod(shape) >= 2**21:
        return empty(*shape)
    return like.new_empty(shape)
