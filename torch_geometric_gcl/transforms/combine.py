import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.transforms import BaseTransform, Compose

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.transforms.base import RandomTransform, ViewTransform
from torch_geometric_gcl.transforms.mixing import mixed

Transform = Callable[[Graph], Graph]


def _checked(transforms: Sequence[Transform]) -> list[Transform]:
    if not isinstance(transforms, Sequence) or not all(map(callable, transforms)):
        raise InputTypeError(
            f"'transforms' must be a list of them (got {transforms!r})"
        )
    if not transforms:
        raise InputError("'transforms' is empty")
    return list(transforms)


def _added_by(transform: Transform) -> set[str]:
    inner = getattr(transform, 'transforms', ())
    return set(getattr(transform, 'adds', ())).union(*map(_added_by, inner))


def _takes_batches(transform: Transform) -> bool:
    """Returns whether it is known to treat each graph of a batch as it would alone."""
    if isinstance(transform, Compose | RandomChoice):
        return all(map(_takes_batches, transform.transforms))
    return isinstance(transform, ViewTransform)


class RandomChoice(RandomTransform):
    r"""Applies :obj:`k` of several transforms, in the order given. They are drawn anew
    on each call, and for each graph of a batch. If any of them is not of this package,
    they get those graphs one by one.

    Args:
        transforms (List[callable]): The transforms.
        weights (List[float], optional): Their odds. (default: equal)
        k (int, optional): How many different ones to apply. (default: :obj:`1`)
        generator (torch.Generator, optional): The source of the choice.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        transforms: Sequence[Transform],
        weights: Sequence[float] | None = None,
        *,
        k: int = 1,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.transforms = _checked(transforms)
        weights = [1] * len(transforms) if weights is None else weights
        self.weights = [check.non_negative('weights', odds) for odds in weights]
        if len(weights) != len(transforms) or not any(weights):
            raise InputError("'weights' needs one entry per transform, not all zero")
        self.k = check.count('k', k)
        if k > (count := sum(map(bool, weights))):
            raise InputError(f"'k' is {k}, but only {count} transform(s) can be drawn")
        self.adds = tuple(sorted(set().union(*map(_added_by, transforms))))

    def forward(self, data: Graph) -> Graph:
        return super().forward(data) if isinstance(data, Batch) else self._view(data)

    def _goes_graph_by_graph(self, batch: Batch) -> bool:
        return not _takes_batches(self) or super()._goes_graph_by_graph(batch)

    def _view(self, data: Graph) -> Graph:
        is_batch = isinstance(data, Batch)
        is_chosen = self._choices(data.num_graphs if is_batch else 1)
        start = data
        for transform, own in zip(self.transforms, is_chosen.T, strict=True):
            if own.all():
                data = transform(data)
            elif own.any():
                view = self._with_weights(transform(start if self.k == 1 else data))
                data = mixed(self._with_weights(data), view, own)
        return self._with_weights(data)

    def _choices(self, count: int) -> Tensor:
        """Marks the transforms of each of so many graphs."""
        odds = torch.tensor(self.weights, dtype=torch.float64).repeat(count, 1)
        is_chosen = torch.zeros_like(odds, dtype=torch.bool)
        for _ in range(self.k):
            bounds = odds.masked_fill(is_chosen, 0).cumsum(1)
            draw = (
                self.draw(torch.rand, (count, 1), device=odds.device) * bounds[:, -1:]
            )
            is_chosen.scatter_(1, (bounds <= draw).sum(1, keepdim=True), True)
        return is_chosen

    def _with_weights(self, data: Graph) -> Graph:
        """Gives edges a weight if any view has one, since views must collate."""
        for store in data.edge_stores if 'edge_weight' in self.adds else ():
            if 'edge_index' in store and 'edge_weight' not in store:
                store.edge_weight = torch.ones_like(store.edge_index[0]).float()
        return data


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
