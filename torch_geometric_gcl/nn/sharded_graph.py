"""One rank's share of a relation from users to items."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.data.shards import own_pairs
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.ops.sharded import ShardedMatrix

Sides = tuple[ShardedMatrix, ShardedMatrix]


@dataclass(eq=False, kw_only=True)
class ShardedGraph(PairGraph):
    """Has the pairs of this rank's users, with the numbers of the whole graph. Its
    `size` counts this rank's users and items, and a table has their rows alone.

    Attributes:
        degrees: Those of all users, and of all items.
    """

    ranks: Ranks
    degrees: tuple[Tensor, ...]
    _sharded: ShardedMatrix | None = field(default=None, init=False)
    _layers: dict[tuple[float, float], Sides] = field(default_factory=dict, init=False)

    @classmethod
    def among(cls, ranks: Ranks, graph: PairGraph, degrees: tuple[Tensor, ...]) -> Self:
        """Takes a graph that has at least the pairs of this rank's users."""
        users, items = (Share(ranks, size).num_own for size in graph.size)
        return cls(
            *(graph.pairs, (users, items), graph.edge_types, False, graph.weight),
            ranks=ranks,
            degrees=degrees,
        )

    @property
    def shares(self) -> tuple[Share, Share]:
        users, items = (Share(self.ranks, len(x)) for x in self.degrees)
        return users, items

    def degrees_by_type(self) -> tuple[Tensor, ...]:
        return self.degrees

    def degree(self) -> Tensor:
        sides = zip(self.shares, self.degrees, strict=True)
        return torch.cat([share.of(degrees) for share, degrees in sides])

    def matrix(self, device: torch.device, keep: bool = False) -> ops.CSR:
        raise RuntimeError('No rank has the whole graph while they share out the users')

    def sharded(self, device: torch.device, keep: bool = False) -> ShardedMatrix:
        if self._sharded is None or self._sharded.device != device:
            with torch.inference_mode(False):
                self._sharded = self._sorted(device)
            self._sharded.park()
            self._layers.clear()
        return self._sharded

    def layer(self, x: Tensor, exponents: tuple[float, float]) -> Tensor:
        matrix = self.sharded(x.device)
        if exponents not in self._layers:
            with torch.inference_mode(False):
                sides = self._sides(matrix.scaled, x.device, exponents)
            for side in sides:
                side.park()
            self._layers[exponents] = sides
        to_users, to_items = self._layers[exponents]
        user, item = x.split(list(self.size))
        return torch.cat([to_users.times(item), to_items.transposed_times(user)])

    def _sorted(self, device: torch.device) -> ShardedMatrix:
        pairs, weight = own_pairs(self.pairs, self.weight, self.ranks)
        pairs[0] //= self.ranks.size
        if weight is None:
            weight = torch.ones(1, device=device).expand(pairs.size(1))
        return ShardedMatrix.of(pairs.to(device), weight.to(device), *self.shares)
