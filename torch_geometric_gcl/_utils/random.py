"""Generators in the workers of a `DataLoader`."""

from functools import cache

import torch
from torch.utils.data import get_worker_info


def for_this_worker(generator: torch.Generator | None) -> torch.Generator | None:
    """Every worker of every epoch is handed the same copy of a generator, and
    would repeat the others' draws. So each derives its own from it."""
    worker = get_worker_info()
    if generator is None or worker is None:
        return generator
    return _derived(generator, worker.seed)


@cache
def _derived(generator: torch.Generator, worker_seed: int) -> torch.Generator:
    own = int(torch.randint(2**62, (), generator=generator, device=generator.device))
    return torch.Generator(generator.device).manual_seed(own ^ worker_seed)
