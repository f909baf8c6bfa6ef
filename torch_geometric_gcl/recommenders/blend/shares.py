"""Choosing fixed shares on validation, for a saved blend that was begun so."""

from itertools import product

import torch

from torch_geometric_gcl.models import Blend
from torch_geometric_gcl.tasks import Task


def choose_shares(blend: Blend, task: Task) -> None:
    """Takes the best, in tenths, or beyond three members in quarters. A tie goes to the
    more even mix."""
    count = len(blend.members)
    steps = 10 if count <= 3 else 4
    grid = [x for x in product(range(steps + 1), repeat=count) if sum(x) == steps]

    def value(parts: tuple[int, ...]) -> float:
        blend.shares.copy_(torch.tensor(parts) / steps)
        return task.validation_score(blend)

    blend.serve()
    value(max(sorted(grid, key=max), key=value))
