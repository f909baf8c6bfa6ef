"""The uneven rates of GCA, under which what is central is dropped more rarely."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    in_one_numbering,
    node_labels,
)

KINDS = ('degree', 'pagerank', 'eigenvector')
MOST, DAMPING, STEPS = 0.7, 0.85, 50


class Centrality(NamedTuple):
    """Holds a graph in one numbering of its nodes."""

    edges: list[Tensor]  # Of each relation.
    score: Tensor  # Of each node.
    graph: Tensor  # Each node's place in a batch.


def check_kind(kind: str | None) -> str | None:
    return kind if kind is None else check.choice('centrality', kind, KINDS)


def find_centrality(
    data: Graph, relations: list[Relation], sizes: Sizes, kind: str
) -> Centrality:
    """Edges count in both directions, and without their weights. A score is known up to
    a factor for each graph of a batch, which changes no rate."""
    edges = in_one_numbering(relations, sizes)
    index = torch.cat([*edges, *(index.flip(0) for index in edges)], dim=1)
    graph = torch.cat(
        [node_labels(data, *x, 'batch', index.device) for x in sizes.items()]
    )
    degree = index[0].bincount(minlength=len(graph)).float().unsqueeze(1)
    if kind == 'degree' or not index.numel():
        return Centrality(edges, degree.view(-1), graph)
    adj, score = ops.CSR(index, size=(len(graph), len(graph))), torch.ones_like(degree)
    for _ in range(STEPS):
        if kind == 'pagerank':
            score = 1 - DAMPING + DAMPING * ops.spmm(adj, score / degree.clamp(min=1))
        else:  # Without the added score, a bipartite graph's would swing for ever.
            score = ops.spmm(adj, score) + 2 * score
            score = (score / scatter(score, graph, reduce='max')[graph]).clamp(min=1e-8)
    return Centrality(edges, score.view(-1), graph)


def uneven_rates(p: float, weight: Tensor, graph: Tensor) -> Tensor:
    """Returns a rate for each of some logarithms of weights, which is `p` at their
    graph's mean and 0 at its largest. Where all are equal, all are `p`."""
    top = scatter(weight, graph, reduce='max')[graph]
    gap = scatter(top - weight, graph, reduce='mean')[graph]
    return (p * ((top - weight) / gap).where(gap > 1e-5, 1)).clamp(max=max(MOST, p))
