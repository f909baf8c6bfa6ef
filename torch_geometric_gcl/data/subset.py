"""Parts of a graph. PyG's `subgraph` and `edge_subgraph` fail on an attribute that
is a list, as the texts of reviews and items are."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType


def select(value: Any, dim: int, index: Tensor) -> Any:
    """`index_select` for a tensor, an array or a list."""
    if isinstance(value, list | tuple):
        return type(value)(map(value.__getitem__, index.tolist()))
    if not isinstance(value, Tensor):
        return value.take(index.cpu().numpy(), axis=dim)
    if value.dim() == 2 and dim in (1, -1) and not isinstance(value, EdgeIndex):
        return value.gather(1, index.expand(len(value), -1))  # Beats `index_select`.
    return value.index_select(dim, index)


def edge_subset(data: HeteroData, masks: dict[EdgeType, Tensor]) -> HeteroData:
    """The marked edges of these relations, and all of the others."""
    out = copy.copy(data)
    for relation, mask in masks.items():
        store, kept = data[relation], mask.nonzero().view(-1)
        for name in store.edge_attrs():
            dim = data.__cat_dim__(name, store[name], store)
            out[relation][name] = select(store[name], dim, kept)
    return out


def node_subset(data: HeteroData, masks: dict[str, Tensor]) -> HeteroData:
    """The marked nodes of these types, numbered anew, and the edges among them."""
    out = copy.copy(data)
    places = {
        name: (mask.cumsum(0) - 1).where(mask, -1) for name, mask in masks.items()
    }
    for relation, index in data.collect('edge_index').items():
        if places.keys().isdisjoint(relation[::2]):
            continue
        sides = zip(relation[::2], index, strict=True)
        index = torch.stack(
            [places[n][end] if n in places else end for n, end in sides]
        )
        out[relation].edge_index = index
        out = edge_subset(out, {relation: (index >= 0).all(0)})
    for node_type, mask in masks.items():
        kept = mask.nonzero().view(-1)
        for name in data[node_type].node_attrs():
            out[node_type][name] = select(data[node_type][name], 0, kept)
        out[node_type].num_nodes = len(kept)
    return out
