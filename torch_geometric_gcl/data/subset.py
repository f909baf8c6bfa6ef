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
    for node_type, mask in masks.items():
        place, kept = mask.cumsum(0) - 1, mask.nonzero().view(-1)
        for relation in out.collect('edge_index'):
            for side in (0, 1):
                if relation[2 * side] == node_type:
                    stays = mask[out[relation].edge_index[side]]
                    out = edge_subset(out, {relation: stays})
                    ends = [*out[relation].edge_index]
                    ends[side] = place[ends[side]]
                    out[relation].edge_index = torch.stack(ends)
        for name in data[node_type].node_attrs():
            out[node_type][name] = select(data[node_type][name], 0, kept)
        out[node_type].num_nodes = len(kept)
    return out
