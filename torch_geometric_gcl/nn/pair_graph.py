"""A relation from users to items, in the forms that propagation needs."""

from dataclasses import dataclass, field
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    pair_graph,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.nn.adjacency import SYMMETRIC, both_ways, normalized_adjacency
from torch_geometric_gcl.nn.triplets import Triplets, read_triplets


@dataclass(eq=False)
class PairGraph:
    """A model and its encoder share one, so that the matrix is built once."""

    pairs: Tensor
    size: tuple[int, int]
    edge_types: list[EdgeType]  # The relation, and then its known reverses.
    self_loops: bool = False
    weight: Tensor | None = None  # That of each pair.
    _adjs: dict[tuple[float, float], ops.CSR] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: HeteroData, edge_type: EdgeType | str | None) -> Self:
        key = target_edge_type(data, edge_type)
        pairs, num_users, num_items = checked_pairs(data, key)
        keys = [key, *reverses(data, key)]
        return cls(pairs, (num_users, num_items), keys, False, pair_weights(data, key))

    def adjacency(
        self, device: torch.device, exponents: tuple[float, float] = SYMMETRIC
    ) -> ops.CSR:
        if exponents not in self._adjs or self._adjs[exponents].device != device:
            with torch.inference_mode(False):  # Training will use it too.
                loops, weight = sum(self.size) * self.self_loops, self.weight
                index = both_ways(self.pairs.to(device), self.size[0], loops)
                if weight is not None:
                    weight = F.pad(weight.to(device).repeat(2), (0, loops), value=1)
                self._adjs[exponents] = normalized_adjacency(
                    index, weight, sum(self.size), exponents
                )
        return self._adjs[exponents]

    def degree(self) -> Tensor:
        """Returns the degree of each user, and then of each item."""
        sides = zip(self.pairs, self.size, strict=True)
        return (
            torch.cat([degree(x, self.weight, n) for x, n in sides]) + self.self_loops
        )

    def as_data(self, device: torch.device) -> HeteroData:
        return pair_graph(self.edge_types[0], self.pairs, self.size, self.weight).to(
            device
        )

    def triplets(self, batch: HeteroData, table: Tensor, whole: bool) -> Triplets:
        return read_triplets(batch, self.edge_types, table, self.size, whole)
