"""A relation from users to items, in the forms that propagation needs."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    pair_graph,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.nn.adjacency import bipartite_adjacency
from torch_geometric_gcl.nn.triplets import Triplets, read_triplets


@dataclass(eq=False)
class PairGraph:
    """A model and its encoder share one, so that the matrix is built once."""

    pairs: Tensor
    size: tuple[int, int]
    edge_types: list[EdgeType]  # The relation, and then its known reverses.
    self_loops: bool = False
    _adj: ops.CSR | None = field(default=None, init=False)

    @classmethod
    def of(cls, data: HeteroData, edge_type: EdgeType | str | None) -> Self:
        key = target_edge_type(data, edge_type)
        pairs, num_users, num_items = checked_pairs(data, key)
        return cls(pairs, (num_users, num_items), [key, *reverses(data, key)])

    def adjacency(self, device: torch.device) -> ops.CSR:
        if self._adj is None or self._adj.device != device:
            with torch.inference_mode(False):  # Training will use it too.
                self._adj = bipartite_adjacency(
                    self.pairs.to(device), self.size, self_loops=self.self_loops
                )
        return self._adj

    def as_data(self, device: torch.device) -> HeteroData:
        return pair_graph(self.edge_types[0], self.pairs.to(device), self.size)

    def triplets(self, batch: HeteroData, table: Tensor, whole: bool) -> Triplets:
        return read_triplets(batch, self.edge_types, table, self.size, whole)
