"""Working through large tensors in blocks of rows."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

BLOCK = 2**17  # The entries of a block, for each thread.


def in_blocks(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Yields views of the same rows of each tensor. On the CPU they fit the cache, so
    a chain of ops reads the memory once, and its results need no fresh pages. Any other
    device gets all rows at once."""
    first = tensors[0]
    if not first.is_cpu or torch.compiler.is_compiling():
        return [tensors]
    width = max(math.prod(first.shape[1:]), 1)
    size = max(BLOCK * torch.get_num_threads() // width, 1)
    return zip(*(x.split(size) for x in tensors), strict=True)
