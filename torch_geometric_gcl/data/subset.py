"""Parts of a graph. PyG's `subgraph` and `edge_subgraph` fail on an attribute that
is a list, as the texts of reviews and items are."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.relations import (
    count_nodes,
    first_occurrence,
    node_ids,
    pair_keys,
)


def select(value: Any, dim: int, index: Tensor) -> Any:
    """Does `index_select` on a tensor, an array or a list."""
    if isinstance(value, list | tuple):
        return type(value)(map(value.__getitem__, index.tolist()))
    if not isinstance(value, Tensor):
        return value.take(index.cpu().numpy(), axis=dim)
    if value.dim() == 2 and dim in (1, -1) and not isinstance(value, EdgeIndex):
        return value.gather(1, index.expand(len(value), -1))  # Beats `index_select`.
    return value.index_select(dim, index)


def select_edges(columns: dict[str, Any], rows: Tensor) -> dict[str, Any]:
    """Returns some rows, by index or by mask, of each attribute of a relation."""
    rows = rows.nonzero().view(-1) if rows.dtype == torch.bool else rows
    return {k: select(x, -('index' in k), rows) for k, x in columns.items()}


def edge_subset(data: HeteroData, masks: dict[EdgeType, Tensor]) -> HeteroData:
    """Returns the marked edges of these relations, and all of the others."""
    out = copy.copy(data)
    for relation, mask in masks.items():
        store, kept = data[relation], mask.nonzero().view(-1)
        for name in store.edge_attrs():
            dim = data.__cat_dim__(name, store[name], store)
            out[relation][name] = select(store[name], dim, kept)
    return out


def pair_subset(
    data: HeteroData, keys: Iterable[EdgeType], pairs: Tensor, last: bool = False
) -> HeteroData:
    """Keeps in these relations only the first edge in time of some pairs, or the
    last."""
    masks = {}
    for key in keys:
        own, time = pair_keys(data[key].edge_index), data[key].get('time')
        order = torch.arange(len(own)) if time is None else time.argsort(stable=True)
        order = order.flip(0) if last else order
        is_first = first_occurrence(own[order])[order.argsort()]
        masks[key] = is_first & torch.isin(own, pair_keys(pairs))
    return edge_subset(data, masks)


def node_subset(data: HeteroData, nodes: dict[str, Tensor]) -> HeteroData:
    """Keeps these nodes of some types in this order, with their ids and edges."""
    out, places = copy.copy(data), {}
    out.raw_ids = dict(getattr(data, 'raw_ids', {}))
    for name, kept in nodes.items():
        places[name] = torch.full((count_nodes(data, name),), -1)
        places[name][kept] = torch.arange(len(kept))
        for attribute in data[name].node_attrs():
            out[name][attribute] = select(data[name][attribute], 0, kept)
        out[name].num_nodes = len(kept)
        out.raw_ids[name] = select(node_ids(data, name), 0, kept)
    for relation, index in data.collect('edge_index').items():
        if places.keys().isdisjoint(relation[::2]):
            continue
        sides = zip(relation[::2], index, strict=True)
        index = torch.stack([places[n][x] if n in places else x for n, x in sides])
        out[relation].edge_index = index
        if (index < 0).any():
            out = edge_subset(out, {relation: (index >= 0).all(0)})
    return out
