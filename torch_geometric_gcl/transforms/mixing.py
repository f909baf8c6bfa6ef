"""Taking some graphs of a batch from a view of it, and the rest from the batch
itself."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import ends, node_stores
from torch_geometric_gcl.data.subset import select
from torch_geometric_gcl.transforms.ownership import edge_attributes


def mixed(batch: Batch, view: Batch, is_chosen: Tensor) -> Batch:
    """Returns the chosen graphs as the `view` has them, which has the same nodes. The
    edges are no longer grouped by graph."""
    out, nodes = copy.copy(view), node_stores(batch)
    before = {store._key: store for store in batch.stores}
    chosen = {
        k: is_chosen.to(x.batch.device)[x.batch]
        for k, x in nodes.items()
        if 'batch' in x
    }
    for store in out.stores:
        old = before.get(store._key, {})
        if odd := set(store).symmetric_difference(old):
            raise InputError(f'Only some views of the batch have {sorted(odd)}')
        names = {name for name in store if store[name] is not old[name]}
        if 'edge_index' in store and names:
            of_edges = edge_attributes(out, store)
            if names & of_edges.keys():
                _mix_edges(old, store, of_edges, chosen[ends(store)[0]])
            names -= of_edges.keys()
        for name in names - {'ptr'} if store._key in chosen else ():
            mask, x = chosen[store._key], store[name]
            if isinstance(x, Tensor) and x.shape[:1] == mask.shape:
                store[name] = x.where(mask.view(-1, *[1] * (x.dim() - 1)), old[name])
    return out


def _mix_edges(old: Any, new: Any, dims: dict[str, int], is_chosen: Tensor) -> None:
    """Gives the `new` store the old edges of each source that is not chosen."""
    stays = (~is_chosen.index_select(0, old.edge_index[0])).nonzero().view(-1)
    comes = is_chosen.index_select(0, new.edge_index[0]).nonzero().view(-1)
    for name, dim in dims.items():
        x, y = (
            z.as_tensor() if isinstance(z, EdgeIndex) else z
            for z in (old[name], new[name])
        )
        both = torch.cat([select(x, dim, stays), select(y, dim, comes)], dim)
        if isinstance(new[name], EdgeIndex):
            both = EdgeIndex(both, sparse_size=new[name].sparse_size())
        new[name] = both
