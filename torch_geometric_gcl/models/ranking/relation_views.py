"""Turning a graph's further relations into views of its users and of its items."""

import copy
from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import ModuleList
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data.degrees import normalized_pairs
from torch_geometric_gcl.data.further import Input, further_inputs, kinds_of
from torch_geometric_gcl.data.relations import checked_pairs, count_nodes, pair_keys
from torch_geometric_gcl.data.weights import checked_weights, pair_weights
from torch_geometric_gcl.models.ranking.nearest_pairs import nearest_pairs
from torch_geometric_gcl.nn.unit_rows import unit_rows

ENTITIES = 2  # The sides 0 and 1 are the users and the items.
FIRST_WEIGHT = 0.5
PACE = 4  # A dozen steps must move a view's weight, so it learns so much faster.


class Edges(NamedTuple):
    """Each pair is a node of the first side, and one of the second that it hears. The
    edges of a knowledge graph have a `kind`."""

    sides: tuple[int, int]
    pairs: Tensor
    weight: Tensor
    size: tuple[int, int]
    kind: Tensor | None = None

    def take(self, mask: Tensor) -> 'Edges':
        kind = None if self.kind is None else self.kind[mask]
        return self._replace(
            pairs=self.pairs[:, mask], weight=self.weight[mask], kind=kind
        )

    def flipped(self) -> 'Edges':
        return self._replace(
            sides=self.sides[::-1], pairs=self.pairs.flip(0), size=self.size[::-1]
        )


class RelationView(torch.nn.Module):
    """Sees the users, or the items, through one relation. It has no table, and passes
    on the rows of the target relation's view.

    Attributes:
        side: 0 if it is a view of the users, and 1 of the items.
        pairs: Each is a node of that side, and one that it hears.
    """

    pairs: Tensor
    edge_weight: Tensor

    def __init__(self, edges: Edges) -> None:
        super().__init__()
        (self.side, self._other), self._size = edges.sides, edges.size
        weight = normalized_pairs(edges.pairs, edges.size, edges.weight)
        self.register_buffer('pairs', edges.pairs, persistent=False)
        self.register_buffer('edge_weight', weight, persistent=False)
        self.growth = torch.nn.Parameter(weight.new_zeros(()))
        self._matrices: tuple[ops.CSR, ...] = ()

    def reset_parameters(self) -> None:
        torch.nn.init.zeros_(self.growth)

    @property
    def weight(self) -> Tensor:
        return FIRST_WEIGHT * (PACE * self.growth).exp()

    def matrices(self) -> tuple[ops.CSR, ...]:
        """Returns the relation, and a pair of each of its nodes with that same node."""
        if not self._matrices or self._matrices[0].device != self.pairs.device:
            with torch.inference_mode(False):  # Training will use them too.
                itself, count = self.pairs[0].unique().repeat(2, 1), self._size[0]
                self._matrices = (
                    ops.CSR(self.pairs, self.edge_weight, size=self._size),
                    ops.CSR(itself, size=(count, count)),
                )
        return self._matrices

    def forward(self, rows: list[Tensor]) -> Tensor:
        """Takes the rows of the users and of the items, and returns unit rows."""
        adj, own = self.matrices()[0], rows[self.side]
        if self._other == ENTITIES:
            return unit_rows(ops.spmm(adj, ops.spmm(adj.t(), own)))
        if self._other == self.side:
            return unit_rows(ops.spmm(adj, own + ops.spmm(adj, own)))
        return unit_rows(ops.spmm(adj, rows[self._other]))


Contrasted = tuple[Tensor, Tensor, RelationView]  # The target's rows, and a view's.


class Relation(ModuleList):
    """Holds the views of one relation, with their factor in the lists."""

    factor: Tensor

    def __init__(self, name: str, views: list[RelationView], factor: float) -> None:
        super().__init__(views)
        self.name = name
        self.register_buffer('factor', views[0].edge_weight.new_tensor(factor))

    def views(self) -> list[RelationView]:
        return cast(list[RelationView], [*self])

    def forward(self, own: list[Tensor]) -> list[tuple[RelationView, Tensor]]:
        """Returns each view with its rows."""
        return [(view, view(own)) for view in self.views()]

    def learned(self, own: list[Tensor], joined: list[Tensor]) -> list[Contrasted]:
        """Adds its views to the `joined` rows of the softmax, and returns what to
        contrast."""
        found = self(own)
        for view, rows in found:
            joined[view.side] = joined[view.side] + view.weight * rows
        return [(own[view.side], rows, view) for view, rows in found]


def viewed_inputs(data: HeteroData, key: EdgeType) -> dict[str, Input]:
    """Returns by name the inputs that reach a user or an item."""
    return {
        name: x
        for name, x in further_inputs(data, key).items()
        if {*x[::2]} & {*key[::2]} or _is_knowledge(data, key, x)
    }


def with_nearest(data: HeteroData, key: EdgeType, counts: Iterable[int]) -> HeteroData:
    """Returns the graph with the nearest rows of each of its vectors, for each of these
    numbers of neighbours. No model that is built on it searches for them again."""
    sources = [x for x in viewed_inputs(data, key).values() if len(x) == 2]
    found = dict(nearest_pairs(data, x, k) for k in counts for x in sources)
    if not found:
        return data
    data = copy.copy(data)
    data.nearest_pairs = {name: pairs.int().cpu() for name, pairs in found.items()}
    return data


def edges_of(
    data: HeteroData, key: EdgeType, source: Input, num_similar: int
) -> list[Edges]:
    """Returns those of one input, for each side that it has an edge of."""
    if len(source) == 2:
        side, size = key[::2].index(source[0]), len(data[source[0]][source[1]])
        pairs = nearest_pairs(data, source, num_similar)[1]
        found = [_unweighted((side, side), pairs, (size, size))]
    elif _is_knowledge(data, key, source):
        found = [_knowledge(data, key, source)]
    else:
        found = _directions(data, key, source)
    return [edges for edges in found if edges.pairs.numel()]


def _directions(data: HeteroData, key: EdgeType, relation: EdgeType) -> list[Edges]:
    first, second = ((*key[::2], name).index(name) for name in relation[::2])
    kind = _kinds(data, relation) if {first, second} == {1, ENTITIES} else None
    pairs, *size = checked_pairs(data, relation, distinct=kind is None)
    edges = _unweighted((first, second), pairs, (size[0], size[1]))._replace(kind=kind)
    weight = (pair_weights if kind is None else checked_weights)(data, relation)
    if weight is not None:
        edges = edges._replace(weight=weight.float()).take(weight > 0)
    if first != second:
        return [x for x in (edges, edges.flipped()) if x.sides[0] != ENTITIES]
    # A friendship counts once for both friends, however it is listed.
    both = torch.cat([edges.pairs, edges.pairs.flip(0)], 1)
    keys, at = pair_keys(both).unique(return_inverse=True)
    pairs = torch.stack([keys >> 32, keys & 2**32 - 1])
    weight = edges.weight.new_zeros(pairs.size(1))
    weight.scatter_reduce_(0, at, edges.weight.repeat(2), 'amax')
    return [edges._replace(pairs=pairs, weight=weight)]


def _kinds(data: HeteroData, relation: EdgeType) -> Tensor | None:
    """A saved run may have gone without them."""
    return None if getattr(data, 'skips_kinds', False) else kinds_of(data, relation)


def _is_knowledge(data: HeteroData, key: EdgeType, source: Input) -> bool:
    """Returns whether it joins the entities that the items name as their own."""
    joins_entities = len(source) == 3 and source[0] == source[-1] not in key[::2]
    return joins_entities and 'entity' in data[key[2]]


def _knowledge(data: HeteroData, key: EdgeType, relation: EdgeType) -> Edges:
    """Joins each item to the entities that share a triple with its own."""
    kind, entity = _kinds(data, relation), data[key[2]].entity
    triples, count, _ = checked_pairs(data, relation, distinct=False)
    item = (entity >= 0).nonzero().view(-1)
    item_of = entity.new_full((count,), -1).index_copy_(0, entity[item].long(), item)
    near, far = torch.cat([triples, triples.flip(0)], 1)
    ways = (
        torch.zeros_like(near) if kind is None else torch.cat([2 * kind, 2 * kind + 1])
    )
    links = torch.stack([item_of[near], far, ways])[:, item_of[near] >= 0].unique(dim=1)
    edges = _unweighted((1, ENTITIES), links[:2], (count_nodes(data, key[2]), count))
    return edges if kind is None else edges._replace(kind=links[2])


def _unweighted(sides: tuple[int, int], pairs: Tensor, size: tuple[int, int]) -> Edges:
    return Edges(sides, pairs, torch.ones_like(pairs[0], dtype=torch.float), size)
