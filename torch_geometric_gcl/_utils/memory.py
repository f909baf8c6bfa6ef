"""Refusing sizes that cannot fit, by the name of their setting."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psutil
import torch

SMALL = 2**28  # Bytes that are not worth a look at the machine.
SIZES = (
    *('embedding_dim', 'hidden_dims', 'num_layers', 'batch_size', 'num_negatives'),
    *('cutoffs', 'rank', 'max_length', 'num_keys', 'num_clusters', 'num_similar'),
)


def capacity(device: torch.device | str) -> float:
    """Returns the most bytes that this process could ever hold there."""
    device = torch.device(device)
    if device.type == 'cuda' and torch.cuda.is_available():
        return torch.cuda.get_device_properties(device).total_memory
    if device.type != 'cpu':
        return math.inf
    total = psutil.virtual_memory().total + psutil.swap_memory().total
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return min(total, limit) if limit > 0 else total


def check_fits(
    name: str, value: object, size: float, device: torch.device | str = 'cpu'
) -> None:
    """`size` is the least number of bytes that the setting needs."""
    if torch.compiler.is_compiling() or size < SMALL:
        return
    if size > (most := capacity(device)):
        raise ValueError(
            f"'{name}' is too large (got {value}): it needs at least {size / 1e9:,.1f} "
            f"GB, and the device '{device}' has {most / 1e9:,.1f} GB"
        )


@contextmanager
def naming_sizes(settings: Mapping[str, Any]) -> Iterator[None]:
    """Turns an allocator's failure into advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (
            isinstance(error, MemoryError | torch.OutOfMemoryError)
            or 'allocate memory' in str(error)
            or 'bad_alloc' in str(error)
        ):
            raise
        sizes = (f"'{k}' ({settings[k]})" for k in SIZES if settings.get(k))
        raise OutOfMemory(
            f'The memory has run out. Lower one of {", ".join(sizes)}'
        ) from error


class OutOfMemory(MemoryError, torch.OutOfMemoryError):
    """Those who catch either allocator's error catch this one too."""
