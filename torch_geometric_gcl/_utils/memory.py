"""Refusing sizes that cannot fit, by the name of their setting."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from torch_geometric_gcl._utils.errors import InputError

SMALL = 2**28  # Bytes that are not worth a look at the machine.
MEMBERSHIP, GROUPS = Path('/proc/self/cgroup'), Path('/sys/fs/cgroup')
LIMITS = {'': 'memory.max', 'memory': 'memory.limit_in_bytes'}  # Versions 2 and 1.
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
    return min(x for x in (total, limit, *_container_limits()) if x > 0)


def headroom(device: torch.device | str) -> float:
    """Returns how many more it could hold. A container is killed at its limit, without
    an error that could be caught."""
    kind = torch.device(device).type
    if kind == 'cuda' and torch.cuda.is_available():  # Others may share the card.
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + spare
    return capacity(device) - (kind == 'cpu') * psutil.Process().memory_info().rss


def _container_limits() -> Iterator[int]:
    """Yields the limits of this process's control groups, and of those above them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(':', 2)
        if controllers not in LIMITS:
            continue
        own = Path(path.lstrip('/'))
        for folder in (own, *own.parents):
            file = GROUPS / controllers / folder / LIMITS[controllers]
            with suppress(OSError, ValueError):  # No limit is no file, or 'max'.
                yield int(file.read_text())


def check_fits(
    name: str, value: object, size: float, device: torch.device | str = 'cpu'
) -> None:
    """`size` is the least number of bytes that the setting needs."""
    if torch.compiler.is_compiling() or size < SMALL:
        return
    if size > (most := capacity(device)):
        raise InputError(
            f"'{name}' is too large (got {value}): it needs at least {size / 1e9:,.1f} "
            f"GB, and the device '{device}' has {most / 1e9:,.1f} GB"
        )


def is_out_of_memory(error: Exception) -> bool:
    """torch's allocator on the CPU raises a plain `RuntimeError`."""
    is_named = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_named or 'allocate memory' in str(error) or 'bad_alloc' in str(error)


@contextmanager
def naming_sizes(settings: Mapping[str, Any]) -> Iterator[None]:
    """Turns an allocator's failure into advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sizes = (f"'{k}' ({settings[k]})" for k in SIZES if settings.get(k))
        raise OutOfMemory(
            f'The memory has run out. Lower one of {", ".join(sizes)}'
        ) from error


class OutOfMemory(MemoryError, torch.OutOfMemoryError):
    """Those who catch either allocator's error catch this one too."""
