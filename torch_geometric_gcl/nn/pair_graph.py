"""A relation from users to items, in the forms that propagation needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.ranks import ALONE
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.data.containers import Graph, as_hetero
from torch_geometric_gcl.data.degrees import degree, degree_power, inverse_sqrt
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    find_edge_type,
    pair_graph,
    relations,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.nn.adjacency import SYMMETRIC, both_ways, normalized_adjacency
from torch_geometric_gcl.nn.sort_cache import sorted_matrix
from torch_geometric_gcl.nn.triplets import Triplets, read_triplets
from torch_geometric_gcl.ops.csr import bipartite, scaled
from torch_geometric_gcl.ops.sharded import ShardedMatrix

Matrix = TypeVar('Matrix')


@dataclass(eq=False)
class PairGraph:
    """A model and its encoder share one, so that the matrix is built once."""

    pairs: Tensor
    size: tuple[int, int]
    edge_types: list[EdgeType]  # The relation, and then its known reverses.
    self_loops: bool = False
    weight: Tensor | None = None  # That of each pair.
    _adjs: dict[tuple[float, float], ops.CSR] = field(default_factory=dict, init=False)
    _matrix: ops.CSR | None = field(default=None, init=False)

    @classmethod
    def of(cls, data: HeteroData, edge_type: EdgeType | str | None) -> Self:
        return cls._of(data, target_edge_type(data, edge_type))

    @classmethod
    def of_links(cls, data: Graph, edge_type: EdgeType | str | None) -> Self:
        """Does what `of` does, also for a relation within one node type."""
        data = as_hetero(data)
        if edge_type is not None:
            return cls._of(data, find_edge_type(data, edge_type))
        keys = relations(data)
        return cls._of(data, keys[0] if len(keys) == 1 else target_edge_type(data))

    @classmethod
    def _of(cls, data: HeteroData, key: EdgeType) -> Self:
        pairs, num_users, num_items = checked_pairs(data, key)
        keys = [key, *reverses(data, key)]
        return cls(pairs, (num_users, num_items), keys, False, pair_weights(data, key))

    @property
    def shares(self) -> tuple[Share, Share]:
        """The users, and the items, whose rows this process has."""
        return Share(ALONE, self.size[0]), Share(ALONE, self.size[1])

    def matrix(self, device: torch.device, keep: bool = False) -> ops.CSR:
        """Returns the weights, with a row for each user and a column for each item. One
        who needs them in every step has them kept, which spares the others a sort."""
        if self._matrix is not None and self._matrix.device == device:
            return self._matrix
        if torch.compiler.is_compiling():
            matrix = sorted_matrix([self.pairs], self.pairs.to(device), self.size)
            return matrix.with_weight(self._weights(device))
        with torch.inference_mode(False):  # Training will use it too.
            matrix = ops.CSR(
                self.pairs.to(device), self._weights(device), size=self.size
            )
        if keep:
            self._matrix = matrix
            park(*matrix._rows, *matrix._cols)
        return matrix

    def sharded(self, device: torch.device, keep: bool = False) -> ShardedMatrix:
        """Returns this process's part of the `matrix`."""
        return ShardedMatrix.whole(self.matrix(device, keep))

    def layer(self, x: Tensor, exponents: tuple[float, float]) -> Tensor:
        """Returns the product of the `adjacency` with a table."""
        return ops.spmm(self.adjacency(x.device, exponents), x)

    def adjacency(
        self, device: torch.device, exponents: tuple[float, float] = SYMMETRIC
    ) -> ops.CSR:
        if exponents not in self._adjs or self._adjs[exponents].device != device:
            with torch.inference_mode(False):
                self._adjs[exponents] = self._normalized(device, exponents)
            park(*self._adjs[exponents]._tensors())
        return self._adjs[exponents]

    def _normalized(
        self, device: torch.device, exponents: tuple[float, float]
    ) -> ops.CSR:
        if self.self_loops:
            pairs, weight = self.pairs.to(device), self._weights(device)
            index = both_ways(pairs, self.size[0], loops := sum(self.size))
            weight = F.pad(weight.repeat(2), (0, loops), value=1)
            return normalized_adjacency(index, weight, loops, exponents)
        scale = partial(scaled, self.matrix(device))
        return bipartite(*self._sides(scale, device, exponents))

    def _sides(
        self,
        scale: Callable[[Tensor, Tensor], Matrix],
        device: torch.device,
        exponents: tuple[float, float],
    ) -> tuple[Matrix, Matrix]:
        """Returns the normalised matrix of the messages to users, and that of the
        messages to items. `scale` multiplies the rows and the columns."""
        degrees = self.degree().to(device)
        target, source = (
            (inverse_sqrt(degrees) if x == 0.5 else degree_power(degrees, -x)).split(
                list(self.size)
            )
            for x in exponents
        )
        to_users = scale(target[0], source[1])
        if exponents[0] == exponents[1]:
            return to_users, to_users
        return to_users, scale(source[0], target[1])

    def _weights(self, device: torch.device) -> Tensor:
        if self.weight is None:
            return torch.ones(1, device=device).expand(self.pairs.size(1))
        return self.weight.to(device)

    def degrees_by_type(self) -> tuple[Tensor, ...]:
        """Returns the sum of the weights of all users, and of all items."""
        sides = zip(self.pairs, self.size, strict=True)
        return tuple(degree(x, self.weight, n) for x, n in sides)

    def degree(self) -> Tensor:
        """Returns the degree of each row of a table."""
        return torch.cat(self.degrees_by_type()) + self.self_loops

    def as_data(self, device: torch.device) -> HeteroData:
        return pair_graph(self.edge_types[0], self.pairs, self.size, self.weight).to(
            device
        )

    def triplets(self, batch: HeteroData, table: Tensor, whole: bool) -> Triplets:
        return read_triplets(batch, self.edge_types, table, self.size, whole)
