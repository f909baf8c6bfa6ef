import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType
from torch_geometric.utils import add_remaining_self_loops, coalesce, to_undirected

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.data.relations import with_reverses
from torch_geometric_gcl.transforms.base import ViewTransform
from torch_geometric_gcl.transforms.blocks import stacks_of
from torch_geometric_gcl.transforms.kept import kept
from torch_geometric_gcl.transforms.shares import Graphs
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    find_relations,
    is_undirected,
    replace_edges,
)

DENSE = 4096  # Up to so many nodes, the whole matrix is computed.
TAIL = 0.01  # The share of PageRank's series that is left out above that.
LEAST = 1e-7  # A smaller entry is no edge.

Edges = tuple[Tensor, Tensor]  # An index and its weights.


class Diffusion(ViewTransform):
    r"""Replaces the edges by a sparse `graph diffusion
    <https://arxiv.org/abs/1911.05485>`_, the second view of `MVGRL
    <https://arxiv.org/abs/2006.05582>`_. With :math:`\mathbf{\hat{A}}` the matrix of a
    GCN, normalised and with self-loops:

    .. math::
        \mathbf{S} = \sum_{t \ge 0} \theta_t \mathbf{\hat{A}}^t, \qquad
        \theta_t = \alpha (1 - \alpha)^t

    Each node gets an edge from the :obj:`k` nodes with its largest entries, which
    become the :obj:`edge_weight`. An undirected graph also gets the reverses of those.
    Other attributes of the edges are removed. A relation between two types is diffused
    as a bipartite graph, and keeps the edges that join the two.

    Up to 4,096 nodes, the matrix is that of :class:`~torch_geometric.transforms.GDC`.
    On a larger graph each row is cut to :obj:`k` entries after every term, so time and
    memory grow with the edges. The view is not random. It is computed once for a graph
    that stays the same.

    Args:
        alpha (float, optional): The probability :math:`\alpha` that personalised
            PageRank returns to its start. (default: :obj:`0.2`)
        k (int, optional): The entries of each node. (default: :obj:`32`)
        coefficients (List[float], optional): Other :math:`\theta_t`, such as equal ones
            for a Markov diffusion. (default: :obj:`None`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            replace, with its reverse. (default: all)
    """

    dense_limit, adds = DENSE, ('edge_weight',)

    def __init__(
        self,
        alpha: float = 0.2,
        k: int = 32,
        *,
        coefficients: Sequence[float] | None = None,
        edge_type: EdgeType | str | None = None,
    ) -> None:
        self.alpha = check.positive('alpha', check.rate('alpha', alpha))
        self.k = check.count('k', k)
        self.coefficients = None
        if coefficients is not None:
            numbers = check.numbers('coefficients', coefficients)
            self.coefficients = [check.non_negative('coefficients', x) for x in numbers]
        self.edge_type = edge_type

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        new: dict[EdgeType, Edges] = {}
        for relation in relations:
            if (key := relation.store._key) not in new:
                index, weight = new[key] = self._once(data, relation, sizes)
                back = (
                    with_reverses(data, key)[1:] if isinstance(data, HeteroData) else []
                )
                new |= dict.fromkeys(back, (index.flip(0), weight))
        for relation in relations:
            replace_edges(data, relation.store, *new[relation.store._key])
        return data

    def _once(self, data: Graph, relation: Relation, sizes: Sizes) -> Edges:
        store, source, target, index = relation
        weight = store.get('edge_weight', torch.ones_like(index[0])).detach().float()
        check.tensor('edge_weight', weight, 'float', (index.size(1),))
        check.holds((weight >= 0).all(), "'edge_weight' must not be negative")
        own = {source: sizes[source], target: sizes[target]}
        graph = Graphs.of_nodes(data, own, index.device).of
        if graph is None:
            graph = index.new_zeros(sum(own.values()), dtype=torch.long)

        def diffuse() -> Edges:
            if source == target:
                return self._within(index.long(), weight, graph)
            return self._between(index.long(), weight, graph, sizes[source])

        settings = self.alpha, self.k, repr(self.coefficients), repr(own)
        found = kept(
            store.edge_index, 'diffusion', settings, (index, weight, graph), diffuse
        )
        return found[0].clone(), found[1].clone()

    def _between(
        self, index: Tensor, weight: Tensor, graph: Tensor, start: int
    ) -> Edges:
        """Diffuses a relation whose targets are the nodes from `start` on."""
        shift = index.new_tensor([[0], [start]])
        index, weight = to_undirected(index + shift, weight, len(graph))
        index, weight = self._within(index, weight, graph)
        crosses = (index[0] < start) & (index[1] >= start)
        return index[:, crosses] - shift, weight[crosses]

    def _within(self, index: Tensor, weight: Tensor, graph: Tensor) -> Edges:
        """Diffuses the edges among some nodes, given the graph of each."""
        if not (size := len(graph)):
            return index, weight
        is_mirrored = is_undirected(index, graph)
        index, weight = add_remaining_self_loops(index.flip(0), weight, 1, size)
        weight = normalized_weight(index, weight, (size, size), bipartite=False)
        if graph.bincount().max() <= DENSE:
            index, weight = self._exact(index, weight, graph)
        else:
            index, weight = _entries(*self._pruned(index, weight, size))
        index, weight = index[:, weight > LEAST], weight[weight > LEAST]
        twice = is_mirrored[index[0]]
        index = torch.cat([index.flip(0), index[:, twice]], dim=1)
        return coalesce(index, torch.cat([weight, weight[twice]]), size, 'max')

    def _exact(self, index: Tensor, weight: Tensor, graph: Tensor) -> Edges:
        found = []
        for stack in stacks_of(graph):
            matrix = stack.dense(index, weight, len(graph))
            identity = torch.eye(matrix.size(1), device=matrix.device)
            if self.coefficients is None:
                total = self.alpha * (identity - (1 - self.alpha) * matrix).inverse()
            else:
                total = torch.zeros_like(matrix)
                for theta in reversed(self.coefficients):
                    total = matrix @ total + theta * identity
            found.append(stack.best(total, self.k))
        entries, values = zip(*found, strict=True)
        return torch.cat(entries, 1), torch.cat(values)

    def _pruned(
        self, index: Tensor, weight: Tensor, size: int
    ) -> tuple[Tensor, Tensor]:
        """Sums the series by Horner's rule, from its last term to its first."""
        rest = max(1 - self.alpha, TAIL)
        count = math.ceil(math.log(TAIL, rest))
        series = self.coefficients or [self.alpha * rest**t for t in range(count)]
        rows = torch.arange(size, device=index.device)
        ones = weight.new_ones(size)
        left = torch.cat([index, torch.stack([rows, rows + size])], dim=1)
        so_far, values = index[:, :0], weight[:0]
        for theta in reversed(series):  # The product of [A, theta I] and [S; I].
            right = torch.cat([so_far, torch.stack([rows + size, rows])], dim=1)
            best = ops.top_k_of_product(
                ops.CSR(left, torch.cat([weight, theta * ones]), size=(size, 2 * size)),
                ops.CSR(right, torch.cat([values, ones]), size=(2 * size, size)),
                self.k,
            )
            so_far, values = _entries(*best)
        return best


def _entries(value: Tensor, column: Tensor) -> Edges:
    """Returns those of each row's best entries that are above 0."""
    row, rank = (value > 0).nonzero().T
    return torch.stack([row, column[row, rank]]), value[row, rank]
