from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import in_float64
from torch_geometric_gcl.data.relations import target_edge_type


class ShuffledLoader:
    """An epoch is one shuffled pass over the columns of `_rows`, on their device.
    A subclass sets these, and turns some of them into a batch. With `_turns`, each
    column comes so many times, rounded up or down at random."""

    _rows: Tensor
    _turns: Tensor | None = None

    def __init__(
        self,
        data: HeteroData,
        batch_size: int,
        edge_type: EdgeType | str | None,
        generator: torch.Generator | None,
    ) -> None:
        self.batch_size = check.count('batch_size', batch_size)
        self.edge_type = target_edge_type(data, edge_type)
        self.generator = generator

    def __len__(self) -> int:
        return -(-self._count // self.batch_size)

    @cached_property
    def _count(self) -> int:
        turns = self._turns
        return (
            self._rows.size(-1) if turns is None else max(round(float(turns.sum())), 1)
        )

    def __iter__(self) -> Iterator[HeteroData]:
        options: dict[str, Any] = {
            'generator': self.generator,
            'device': self._rows.device,
        }
        order = torch.randperm(self._count, **options)
        if self._turns is not None:  # Evenly spaced marks on the columns, end to end.
            mixed = torch.randperm(len(self._turns), **options)
            ends = self._turns[mixed.to(self._turns.device)].cumsum(0)
            marks = in_float64(order) + in_float64(torch.rand(1, **options))
            at = torch.searchsorted(ends, marks * ends[-1] / self._count)
            order = mixed[at.clamp_(max=len(ends) - 1).to(mixed.device)]
        yield from map(self._batch, order.split(self.batch_size))

    def _batch(self, chosen: Tensor) -> HeteroData:
        raise NotImplementedError
