"""The uneven rates of GCA, under which what is central is dropped more rarely."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.containers import Graph, node_stores
from torch_geometric_gcl.transforms.kept import kept
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    in_one_numbering,
    node_labels,
)

KINDS = ('degree', 'pagerank', 'eigenvector')
MOST, DAMPING, STEPS = 0.7, 0.85, 50

T = TypeVar('T')


class Centrality(NamedTuple):
    """Holds a graph in one numbering of its nodes."""

    score: Tensor  # Of each node.
    graph: Tensor  # Each node's place in a batch.


def check_kind(kind: str | None) -> str | None:
    return kind if kind is None else check.choice('centrality', kind, KINDS)


def for_graph(
    data: Graph,
    relations: list[Relation],
    sizes: Sizes,
    name: str,
    settings: Hashable,
    compute: Callable[[], T],
) -> T:
    """Computes something of these edges, unless it is known for the unchanged graph."""
    stores = node_stores(data).values()
    labels = [x.batch for x in stores if isinstance(x.get('batch'), Tensor)]
    inputs = [*(x.edge_index for x in relations), *labels]
    layout = [x[1:3] for x in relations], sizes
    return kept(
        relations[0].store.edge_index, name, (settings, repr(layout)), inputs, compute
    )


def find_centrality(
    data: Graph, relations: list[Relation], sizes: Sizes, kind: str
) -> Centrality:
    """Edges count in both directions, and without their weights. A score is known up to
    a factor for each graph of a batch, which changes no rate."""
    compute = partial(_centrality, data, relations, sizes, kind)
    return for_graph(data, relations, sizes, 'centrality', kind, compute)


def _centrality(
    data: Graph, relations: list[Relation], sizes: Sizes, kind: str
) -> Centrality:
    edges = in_one_numbering(relations, sizes)
    index = torch.cat([*edges, *(index.flip(0) for index in edges)], dim=1)
    graph = torch.cat(
        [node_labels(data, *x, 'batch', index.device) for x in sizes.items()]
    )
    degree = index[0].bincount(minlength=len(graph)).float().unsqueeze(1)
    if kind == 'degree' or not index.numel():
        return Centrality(degree.view(-1), graph)
    adj, score = ops.CSR(index, size=(len(graph), len(graph))), torch.ones_like(degree)
    for _ in range(STEPS):
        if kind == 'pagerank':
            score = 1 - DAMPING + DAMPING * ops.spmm(adj, score / degree.clamp(min=1))
        else:  # Without the added score, a bipartite graph's would swing for ever.
            score = ops.spmm(adj, score) + 2 * score
            score = (score / scatter(score, graph, reduce='max')[graph]).clamp(min=1e-8)
    return Centrality(score.view(-1), graph)


def uneven_rates(p: float, weight: Tensor, graph: Tensor) -> Tensor:
    """Returns a rate for each of some logarithms of weights, which is `p` at their
    graph's mean and 0 at its largest. Where all are equal, all are `p`."""
    gaps = scatter(weight, graph, reduce='max')[graph] - weight
    return rates_by_gap(p, gaps, scatter(gaps, graph, reduce='mean')[graph])


def rates_by_gap(p: float, gaps: Tensor, mean: Tensor) -> Tensor:
    """Does the same, given how far each lies below the largest, and the mean of
    that."""
    return (p * (gaps / mean).where(mean > 1e-5, 1)).clamp(max=max(MOST, p))
