"""The three views of MCCLK as its authors' code computes them."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_gcl import ops
from torch_geometric_gcl.nn import dropout_entries
from torch_geometric_gcl.nn.layers import mean, total
from torch_geometric_gcl.transforms import SimilarityGraph

GRAPH_DROPOUT, DROPOUT = 0.5, 0.1


def entity_layers(
    x: Tensor,
    relation: Tensor,
    triples: ops.CSR,
    types: ops.CSR,
    count: int,
    training: bool,
) -> list[Tensor]:
    """`triples` has a row for each head, and `types` pairs each triple's type with its
    head. A triple's logit is |x_h * e_r|^2 |x_t * e_r|^2."""
    (head, tail), kind, layers = triples.index, types.index[0], [x]
    is_dropped = torch.zeros_like(kind, dtype=torch.bool)
    if training:
        is_dropped = torch.rand(len(kind), device=x.device) < GRAPH_DROPOUT
    for _ in range(count):
        norms = (layers[-1].square() @ relation.square().T).flatten()
        left, right = (
            norms.index_select(0, ends * len(relation) + kind) for ends in (head, tail)
        )
        share = ops.softmax(triples, (left * right).masked_fill(is_dropped, -torch.inf))
        out = ops.relational_spmm(
            triples.with_weight(share), types, layers[-1], relation
        )
        layers.append(F.normalize(F.dropout(out, DROPOUT, training)))
    return layers


def structural_users(
    user: Tensor,
    items: list[Tensor],
    relation: Tensor,
    average: ops.CSR,
    training: bool,
) -> Tensor:
    """`average` takes the mean of each user's items."""
    layers, average = [user], dropout_entries(average, GRAPH_DROPOUT * training)
    for item in items[:-1]:
        interest = (layers[-1] @ relation.T).softmax(1) @ relation
        out = ops.spmm(average, item) * (1 + interest)
        layers.append(F.normalize(F.dropout(out, DROPOUT, training)))
    return total(layers)


def collaborative(
    user: Tensor, item: Tensor, average: ops.CSR, count: int
) -> tuple[Tensor, Tensor]:
    """An edge weighs the inverse of its user's degree, in both directions."""
    users, items = [user], [item]
    for layer in range(count):
        users.append(ops.spmm(average, items[layer]))
        items.append(ops.spmm(average.t(), users[layer]))
    return mean(users), mean(items)


def neighbors(similarity: SimilarityGraph, *tables: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the edges and weights of the mean of each table's graph."""
    graphs = [similarity(Data(x)) for x in tables]
    weight = torch.cat([graph.edge_weight for graph in graphs]) / len(graphs)
    return torch.cat([graph.edge_index for graph in graphs], dim=1), weight
