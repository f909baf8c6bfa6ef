import copy
from collections.abc import Callable, Sequence

import torch
from torch_geometric.transforms import BaseTransform

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.stores import Graph

Transform = Callable[[Graph], Graph]


def _checked(transforms: Sequence[Transform]) -> list[Transform]:
    if not isinstance(transforms, Sequence) or not all(map(callable, transforms)):
        raise TypeError(f"'transforms' must be a list of them (got {transforms!r})")
    if not transforms:
        raise ValueError("'transforms' is empty")
    return list(transforms)


class RandomChoice(RandomTransform):
    r"""Applies one of several transforms, drawn anew on each call.

    Args:
        transforms (List[callable]): The transforms.
        weights (List[float], optional): Their odds. (default: equal)
        generator (torch.Generator, optional): The source of the choice.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        transforms: Sequence[Transform],
        weights: Sequence[float] | None = None,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.transforms = _checked(transforms)
        weights = [1] * len(transforms) if weights is None else weights
        self.weights = [check.non_negative('weights', odds) for odds in weights]
        if len(weights) != len(transforms) or not any(weights):
            raise ValueError("'weights' needs one entry per transform, not all zero")

    def forward(self, data: Graph) -> Graph:
        bounds = torch.tensor(self.weights, dtype=torch.float64).cumsum(0)
        draw = self.draw(torch.rand, (), device=bounds.device) * bounds[-1]
        return self.transforms[int((bounds <= draw).sum())](data)


class MultiView(BaseTransform):
    r"""Returns a tuple of views of one graph, one from each transform. Put it
    last in a :class:`~torch_geometric.transforms.Compose`.

    .. code-block:: python

        first, second = MultiView([EdgeDropout(0.2)] * 2)(data)

    Args:
        transforms (List[callable]): The transform of each view.
    """

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = _checked(transforms)

    def forward(self, data: Graph) -> tuple[Graph, ...]:
        return tuple(transform(copy.copy(data)) for transform in self.transforms)

    def __repr__(self) -> str:
        return f'{type(self).__name__}({self.transforms})'
