"""Numbering nodes so that neighbours' rows lie close together in memory."""

import copy
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.relations import checked_pairs, node_ids
from torch_geometric_gcl.data.subset import select

NUM_ROUNDS = 5


def _commonest(node: Tensor, label: Tensor, size: int) -> Tensor:
    """The label that each node has most often; of equals, the largest."""
    keys, count = sorted_keys(node << 32 | label).unique_consecutive(return_counts=True)
    votes = count << 32 | keys & 2**32 - 1
    return (
        keys.new_zeros(size).scatter_reduce_(0, keys >> 32, votes, 'amax') & 2**32 - 1
    )


def locality_order(pairs: Tensor, size: Sequence[int]) -> list[Tensor]:
    """The users and the items by community, and within one by falling degree. The
    communities come from label propagation (Raghavan et al., 2007)."""
    user, item = pairs
    labels = [user, torch.arange(size[1], device=item.device)]
    for _ in range(NUM_ROUNDS):
        labels[0] = _commonest(user, labels[1][item], size[0])
        labels[1] = _commonest(item, labels[0][user], size[1])
    return [
        ((label << 32) - side.bincount(minlength=len(label))).argsort(stable=True)
        for label, side in zip(labels, pairs, strict=True)
    ]


def reordered(graphs: Sequence[HeteroData | None], key: EdgeType) -> list:
    """Renumbers the graphs of a split by the first alone, since the numbers break
    ties in a ranking. Its `raw_ids` follow."""
    train: HeteroData = graphs[0]
    pairs, *size = checked_pairs(train, key)
    orders = dict(zip(key[::2], locality_order(pairs, size), strict=True))
    places = {name: order.argsort() for name, order in orders.items()}

    @cache  # Graphs that share a tensor go on sharing it.
    def renumber(index: Tensor, ends: tuple[str, str]) -> Tensor:
        index = torch.stack([*index]).long()
        for side, name in zip(index, ends, strict=True):
            if (place := places.get(name)) is not None:  # An unseen id has no node.
                side.copy_(side.where(side >= len(place), place[side % len(place)]))
        return index

    def apply(graph: HeteroData) -> HeteroData:
        graph = copy.copy(graph)
        for relation, store in graph.edge_items():
            for name in store:
                if name.endswith(('edge_index', 'edge_label_index')):
                    store[name] = renumber(store[name], relation[::2])
        for node_type, order in orders.items():
            for name in graph[node_type].node_attrs():
                graph[node_type][name] = select(graph[node_type][name], 0, order)
        return graph

    out = [None if graph is None else apply(graph) for graph in graphs[1:]]
    first = apply(train)
    first.raw_ids = dict(getattr(train, 'raw_ids', {}))
    for node_type, order in orders.items():
        ids = node_ids(train, node_type)
        first.raw_ids[node_type] = [ids[n] for n in order.tolist()]
    return [first, *out]
