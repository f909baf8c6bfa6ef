"""Keeping a `Batch` able to come apart.

PyG's transforms leave a batch's tables of slices stale, but its `batch` vectors right.
So the tables are made anew from those.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch
from torch_geometric.utils import cumsum

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph, counts_nodes, ends, node_stores
from torch_geometric_gcl.transforms.ownership import (
    OWNERS,
    edge_attributes,
    is_listed_by_graph,
    length_of,
    slices_of,
)
from torch_geometric_gcl.transforms.stores import sort_edges


def reslice(batch: Batch) -> bool:
    """Groups the edges by graph, and renews the tables. Returns whether that could be
    done, which it cannot where the graphs are no longer apart."""
    nodes = {name: s for name, s in node_stores(batch).items() if 'batch' in s}
    if any((store.batch.diff() < 0).any() for store in nodes.values()):
        return False
    graphs = {}
    for store in (store for store in batch.edge_stores if 'edge_index' in store):
        if not nodes.keys() >= set(ends(store)):
            return False
        rows = zip(ends(store), store.edge_index, strict=True)
        graphs[store._key], other = (
            nodes[name].batch.index_select(0, row) for name, row in rows
        )
        if not graphs[store._key].equal(other):
            return False

    def starts(graph: Tensor) -> Tensor:
        return cumsum(graph.bincount(minlength=batch.num_graphs)).cpu()

    ptr = {name: starts(store.batch) for name, store in nodes.items()}
    slices: dict[Any, dict[str, Tensor]] = {store._key: {} for store in batch.stores}
    offsets = {}
    for store in batch.edge_stores:
        if not ptr.keys() >= set(ends(store)):
            continue
        own, sides = slices[store._key], torch.stack([ptr[x] for x in ends(store)], 1)
        own |= {'adj': sides, 'adj_t': sides.flip(1)}
        if store._key in graphs:
            sort_edges(batch, store, graphs[store._key])
            edges = starts(graphs[store._key])
            own |= dict.fromkeys(edge_attributes(batch, store), edges)
            offsets[store._key] = sides[:-1, :, None] if store._key else sides[:-1, 0]
    for name, store in nodes.items():
        old, size = slices_of(batch, store), len(store.batch)
        for key in store:
            is_stale = key not in old or _total(old[key]) not in (None, size)
            if is_stale and length_of(batch, store, key)[0] == size:
                slices[name].setdefault(key, ptr[name])
        store.ptr = ptr[name].to(store.batch.device)
        if 'num_nodes' in store or not counts_nodes(set(store) - {'batch'}):
            store._num_nodes = ptr[name].diff().tolist()
    _write_tables(batch, slices, offsets)
    return True


def _total(slices: Any) -> int | None:
    return int(slices[-1]) if isinstance(slices, Tensor) and slices.dim() == 1 else None


def _write_tables(batch: Batch, new: dict[Any, dict], offsets: dict) -> None:
    """The old tables are shared with the input, and so stay as they are."""
    slices: dict[Any, Any] = {}
    incs: dict[Any, Any] = {}
    old_incs = getattr(batch, '_inc_dict', {})
    for store in batch.stores:
        key, found = store._key, slices_of(batch, store) | new[store._key]
        for name in [name for name in found if f'{name}_ptr' in store]:
            if isinstance(found[name], Tensor):
                store[f'{name}_ptr'] = found[name].to(store[f'{name}_ptr'].device)
        made = {'batch', 'ptr'} | {f'{x}_{y}' for x in store for y in ('batch', 'ptr')}
        own = {
            name: found[name] for name in found if name in store and name not in made
        }
        old = old_incs if key is None else old_incs.get(key, {})
        own_incs = {name: old.get(name) for name in own}
        if key in offsets:
            own_incs['edge_index'] = offsets[key]
        slices |= own if key is None else {key: own}
        incs |= own_incs if key is None else {key: own_incs}
    batch._slice_dict, batch._inc_dict = slices, incs


def lists_edges_by_graph(batch: Batch) -> bool:
    """Returns whether some values per edge can be reached only graph by graph."""
    return any(
        is_listed_by_graph(batch, store, name) and (store._key or 'edge' in name)
        for store in batch.edge_stores
        for name in store
    )


def graph_by_graph(batch: Batch, transform: Callable[[Graph], Graph]) -> Batch:
    """Applies a transform to each graph apart."""
    if not reslice(batch):
        raise InputError(
            "This transform takes a batch's graphs one by one, but an edge joins two "
            "of them, or their nodes are mixed: see 'batch' and 'edge_index'"
        )
    sizes = {}
    for store in batch.edge_stores:
        if isinstance(index := store.get('edge_index'), EdgeIndex):
            store.edge_index, sizes[store._key] = index.as_tensor(), index.sparse_size()
    graphs = batch.to_data_list()
    for graph in graphs:
        _pass_owners(batch, graph)
    followed = [x for store in batch.stores for x in store if f'{x}_batch' in store]
    views = [transform(graph) for graph in graphs]
    _check_alike(views)
    out = Batch.from_data_list(views, followed)
    _pass_owners(views[0], out)
    stores = {store._key: store for store in out.stores}
    for old in batch.stores:
        new, sliced = stores[old._key], slices_of(batch, old)
        # This was added to the batch as a whole.
        new.update({k: v for k, v in old.items() if k not in new and k not in sliced})
        if old._key in sizes and out.num_nodes == batch.num_nodes:
            new.edge_index = EdgeIndex(new.edge_index, sparse_size=sizes[old._key])
    return out


def _check_alike(views: list[Graph]) -> None:
    """PyG would drop an attribute that the first graph lacks."""
    names = [{x for store in view.stores for x in store} for view in views]
    if odd := set.union(*names) - set.intersection(*names):
        raise InputError(f'Only some views of the batch have {sorted(odd)}')


def _pass_owners(source: Graph, target: Graph) -> None:
    owners = {store._key: getattr(store, OWNERS, {}) for store in source.edge_stores}
    for store in target.edge_stores:
        setattr(store, OWNERS, owners.get(store._key, {}))
