"""Tensors that are large and seldom read, which can wait in a temporary file."""

import mmap
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from tempfile import TemporaryFile

import torch
from torch import Tensor

LARGE = 2**25  # Bytes. A smaller tensor stays in memory.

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


def park(*tensors: Tensor) -> None:
    """Moves the content of each large tensor to a file without a name, which the tensor
    then maps. The system reads pages back when they are used, and may drop them again
    at any time. Where the disk is full, the tensor stays as it is."""
    for x in tensors if _is_open.get() else ():
        is_large = x.is_cpu and x.is_contiguous() and x.nbytes >= LARGE
        if not is_large or _is_parked(x):
            continue
        with suppress(OSError), TemporaryFile() as file:
            file.write(x.detach().view(-1).view(torch.uint8).numpy().data)
            file.flush()
            _maps.add(content := mmap.mmap(file.fileno(), x.nbytes))
            x.data = torch.frombuffer(content, dtype=x.dtype).view(x.shape)
    drop_pages()


def drop_pages() -> None:
    """Takes what has been read of the parked tensors out of this process's memory."""
    for content in [*_maps]:
        content.madvise(mmap.MADV_DONTNEED)


def _is_parked(x: Tensor) -> bool:
    starts = (torch.frombuffer(m, dtype=torch.uint8).data_ptr() for m in [*_maps])
    return x.untyped_storage().data_ptr() in starts
