"""A relation from users to items, in the forms that propagation needs."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.ranks import WHOLE, Ranks, Share
from torch_geometric_gcl.data.containers import Graph, as_hetero
from torch_geometric_gcl.data.degrees import degree, degree_power, inverse_sqrt
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    find_edge_type,
    own_pairs,
    pair_graph,
    relations,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.nn.adjacency import SYMMETRIC, both_ways, normalized_adjacency
from torch_geometric_gcl.nn.sort_cache import sorted_matrix
from torch_geometric_gcl.nn.triplets import Triplets, read_triplets
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.csr import bipartite, scaled
from torch_geometric_gcl.ops.dispatch import autocast


@dataclass(eq=False)
class PairGraph:
    """A model and its encoder share one, so that the matrix is built once."""

    pairs: Tensor
    size: tuple[int, int]
    edge_types: list[EdgeType]  # The relation, and then its known reverses.
    self_loops: bool = False
    weight: Tensor | None = None  # That of each pair.
    share: Share = WHOLE  # It may have only these users, with their pairs.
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

    def of_share(self, share: Share) -> Self:
        """Returns the graph of one rank's users and of all items."""
        pairs, weight = own_pairs(self.pairs, self.weight, share.ranks)
        pairs[0] //= share.ranks.size
        park(pairs)
        size = share.num_own, self.size[1]
        return replace(self, pairs=pairs, size=size, weight=weight, share=share)

    def spread(self, table: Tensor) -> Tensor:
        """Returns the rows of its users and of all items, in the type of any autocast,
        from a rank's table. That has only a share of the items."""
        if self.share.ranks.size == 1:
            return table
        items = Share(self.share.ranks, self.size[1])
        return _Spread.apply(table, self.size[0], items, autocast(table[:0]).dtype)

    def completed(self, x: Tensor) -> Tensor:
        """Adds up the items' rows over the ranks, whose users have each sent a part."""
        ranks = self.share.ranks
        return x if ranks.size == 1 else _SummedRows.apply(x, self.size[0], ranks)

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
        degrees = self.degree().to(device)
        target, source = (
            (inverse_sqrt(degrees) if x == 0.5 else degree_power(degrees, -x)).split(
                list(self.size)
            )
            for x in exponents
        )
        matrix = self.matrix(device)
        to_users = scaled(matrix, target[0], source[1])
        if exponents[0] == exponents[1]:
            return bipartite(to_users, to_users)
        return bipartite(to_users, scaled(matrix, source[0], target[1]))

    def _weights(self, device: torch.device) -> Tensor:
        if self.weight is None:
            return torch.ones(1, device=device).expand(self.pairs.size(1))
        return self.weight.to(device)

    def degree(self) -> Tensor:
        """Returns the degree of each user, and then of each item."""
        sides = zip(self.pairs, self.size, strict=True)
        user, item = (degree(x, self.weight, n) for x, n in sides)
        return torch.cat([user, self.share.ranks.sum(item)]) + self.self_loops

    def as_data(self, device: torch.device) -> HeteroData:
        return pair_graph(self.edge_types[0], self.pairs, self.size, self.weight).to(
            device
        )

    def triplets(self, batch: HeteroData, table: Tensor, whole: bool) -> Triplets:
        return read_triplets(batch, self.edge_types, table, self.size, whole)


class _Spread(torch.autograd.Function):
    """Fetches the items of the other ranks, and gives each owner the sum of all ranks'
    gradients."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, start: int, items: Share, dtype: torch.dtype
    ) -> Tensor:
        ctx.start, ctx.items, ctx.dtype = start, items, table.dtype
        x = new_empty((start + items.total, table.size(1)), table, dtype)
        x[:start] = table[:start]
        items.gather_into(x[start:], table[start:])
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        of_items = ctx.items.ranks.sum(_copy_of(grad[ctx.start :]))
        own = torch.cat([grad[: ctx.start], ctx.items.of(of_items)])
        return own.to(ctx.dtype), None, None, None


def _copy_of(x: Tensor) -> Tensor:
    return new_empty(x.shape, x).copy_(x)


class _SummedRows(torch.autograd.Function):
    """Sums the rows from `start` on over the ranks. Each rank's loss has a part in
    their gradient, so that is summed too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, start: int, ranks: Ranks) -> Tensor:
        ctx.start, ctx.ranks = start, ranks
        ranks.sum(x[start:])
        ctx.mark_dirty(x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        grad = _copy_of(grad)
        ctx.ranks.sum(grad[ctx.start :])
        return grad, None, None
