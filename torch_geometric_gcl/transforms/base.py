import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.transforms import BaseTransform

from torch_geometric_gcl._utils.random import for_this_worker


class RandomTransform(BaseTransform):
    """Its draws come from `generator`, or else from PyTorch's."""

    def __init__(self, generator: torch.Generator | None) -> None:
        if not isinstance(generator, torch.Generator | None):
            raise TypeError(
                f"'generator' must be a torch.Generator (got {generator!r})"
            )
        self.generator = generator

    def draw(
        self, function: Callable, *args: Any, device: torch.device, **options: Any
    ) -> Tensor:
        """Calls `torch.rand` or its like, wherever the generator lives."""
        generator = for_this_worker(self.generator)
        home = device if generator is None else generator.device
        return function(*args, generator=generator, device=home, **options).to(device)

    def __repr__(self) -> str:
        shown = (
            f'{name}={getattr(self, name)!r}'
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if parameter.kind is not parameter.KEYWORD_ONLY
        )
        return f'{type(self).__name__}({", ".join(shown)})'
