from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check
from torch_geometric_gcl.data.relations import target_edge_type


class ShuffledLoader:
    """An epoch is one shuffled pass over the columns of `_rows`, on their device.
    A subclass sets these, and turns some of them into a batch."""

    _rows: Tensor

    def __init__(
        self,
        data: HeteroData,
        batch_size: int,
        edge_type: EdgeType | str | None,
        generator: torch.Generator | None,
    ) -> None:
        self.batch_size = _check.count('batch_size', batch_size)
        self.edge_type = target_edge_type(data, edge_type)
        self.generator = generator

    def __len__(self) -> int:
        return -(-self._rows.size(-1) // self.batch_size)

    def __iter__(self) -> Iterator[HeteroData]:
        order = torch.randperm(
            self._rows.size(-1), generator=self.generator, device=self._rows.device
        )
        yield from map(self._batch, order.split(self.batch_size))

    def _batch(self, chosen: Tensor) -> HeteroData:
        raise NotImplementedError
