"""Tensors that are large and seldom read, which can wait in a temporary file."""

import ctypes
import math
import mmap
import os
import platform
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

LARGE = 2**25  # Bytes. A smaller tensor stays in memory.
PASS = 2**21  # Rows.

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == 'glibc' else None
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_is_open = ContextVar('parking', default=False)


@contextmanager
def parking() -> Iterator[None]:
    """Only within this context is anything parked. A run opens it, whose graphs nobody
    edits. What a block returns to its user stays in memory."""
    token = _is_open.set(hasattr(mmap, 'MADV_DONTNEED'))
    try:
        yield
    finally:
        _is_open.reset(token)


def park(*tensors: Tensor, parts: int = 1) -> None:
    """Moves the content of each large tensor to a file without a name, which the tensor
    then maps. The system reads pages back when they are used, and may drop them again
    at any time. Where the disk is full, the tensor stays as it is. One that is one of
    so many `parts` of a whole counts with the size of that."""
    for x in tensors:
        is_worth = x.is_contiguous() and _is_worth(parts * x.nbytes, x.device)
        if not is_worth or _is_parked(x):
            continue
        with suppress(OSError), TemporaryFile() as file:
            file.write(x.detach().view(-1).view(torch.uint8).numpy().data)
            x.data = _mapped(file, x.shape, x.dtype)
    drop_pages()


def new_parked(shape: Sequence[int], like: Tensor) -> Tensor:
    """Does what `like.new_empty` does, but parks the result. One who fills it should
    call `drop_pages` now and then."""
    size = math.prod(shape) * like.itemsize
    if _is_worth(size, like.device) and hasattr(os, 'posix_fallocate'):
        with suppress(OSError), TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, size)  # A full disk is no crash then.
            return _mapped(file, shape, like.dtype)
    return like.new_empty(shape)


def parked_array(count: int, dtype: Any) -> np.ndarray:
    """Does the same for a flat array. One of objects stays in memory."""
    dtype = np.dtype(dtype)
    if dtype.hasobject or not is_large(count * dtype.itemsize):
        return np.empty(count, dtype)
    like = torch.empty(0, dtype=torch.uint8, device='cpu')
    return new_parked([count * dtype.itemsize], like).numpy().view(dtype)


def parked_storage(storage: Any, _: str) -> Any:
    """Serves `torch.load` as a `map_location`, which parks each tensor as it comes."""
    content = torch.empty(0, dtype=torch.uint8, device='cpu').set_(storage)
    if _is_worth(content.nbytes, content.device):
        park(content)
    return content.untyped_storage()


def in_passes(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yields views of the same rows of some tensors, which may be parked. The pages
    of each pass leave the memory before the next."""
    for blocks in zip(*(x.split(PASS) for x in tensors), strict=True):
        yield blocks
        drop_pages()


def any_parked() -> bool:
    return bool(_maps)


def drop_pages() -> None:
    """Takes what has been read of the parked tensors out of this process's memory."""
    for content in [*_maps]:
        content.madvise(mmap.MADV_DONTNEED)
    if _maps:
        trim_heap()


def trim_heap() -> None:
    """Asks glibc to return the gaps in its heap, which it would keep."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)


def is_large(size: int) -> bool:
    """Returns whether a tensor of so many bytes would be parked now."""
    return _is_open.get() and size >= LARGE


def _is_worth(size: int, device: torch.device) -> bool:
    return device.type == 'cpu' and is_large(size)


def _mapped(file: IO[bytes], shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    file.flush()
    _maps.add(content := mmap.mmap(file.fileno(), 0))
    return torch.frombuffer(content, dtype=dtype).view(shape)


def _is_parked(x: Tensor) -> bool:
    starts = (torch.frombuffer(m, dtype=torch.uint8).data_ptr() for m in [*_maps])
    return x.untyped_storage().data_ptr() in starts
