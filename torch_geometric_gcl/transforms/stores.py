"""Reading and editing the stores of `Data` and `HeteroData` alike.

Everything here assigns to the shallow copy that `BaseTransform` hands over, and
edits no tensor in place. The one node type of a `Data` is `None`.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import count_nodes, relations, with_reverses
from torch_geometric_gcl.data.subset import select
from torch_geometric_gcl.ops.edges import marked_columns

Graph: TypeAlias = Data | HeteroData
NodeType = str | None

# What a loader or a split asks the model about. These may happen to be as long
# as the edges, which is all that PyG goes by.
SUPERVISION = (
    'edge_label',
    'input_id',
    'seed_time',
    'src_index',
    'dst_pos_index',
    'dst_neg_index',
    'num_sampled',
)


class Relation(NamedTuple):
    store: Any
    source: NodeType
    target: NodeType
    edge_index: Tensor  # Checked, and a plain tensor.


def check_graph(data: Graph) -> None:
    if not isinstance(data, Data | HeteroData):
        raise TypeError(f"'data' must be a Data or HeteroData (got {type(data)})")


def find_relations(
    data: Graph, edge_type: EdgeType | str | None
) -> tuple[list[Relation], dict[NodeType, int]]:
    """Returns the named relation and its reverses, or else all; and their node
    counts."""
    check_graph(data)
    if isinstance(data, HeteroData):
        keys = relations(data) if edge_type is None else with_reverses(data, edge_type)
        ends = [(data[key], key[0], key[2]) for key in keys]
        sizes = {name: count_nodes(data, name) for key in keys for name in key[::2]}
    elif edge_type is not None:
        raise ValueError(f"'edge_type' {edge_type!r} is unknown: a Data has no types")
    elif 'edge_index' in data:
        data.num_nodes = data.num_nodes  # Dropping edges must not change it.
        ends, sizes = [(data.stores[0], None, None)], {None: data.num_nodes}
    else:
        ends = []
    if not ends:
        raise ValueError("'data' has no 'edge_index'")

    found = []
    for store, source, target in ends:
        index = store.edge_index
        check.tensor('edge_index', index, 'index', (2, None))
        index = index.as_tensor() if isinstance(index, EdgeIndex) else index
        check.in_range('edge_index[0]', index[0], sizes[source])
        check.in_range('edge_index[1]', index[1], sizes[target])
        found.append(Relation(store, source, target, index))
    return found, sizes


def check_node_type(node_type: NodeType, known: Sequence[NodeType]) -> None:
    if node_type is not None and node_type not in known:
        options = [name for name in known if name is not None]
        raise ValueError(
            f"'node_type' {node_type!r} is unknown. Choose from: {options}"
        )


def feature_stores(data: Graph, attr: str, node_type: NodeType) -> dict[NodeType, Any]:
    """Returns the stores of the named type, or else of all, that have the attribute."""
    check_graph(data)
    stores = dict(data.node_items()) if isinstance(data, HeteroData) else {None: data}
    check_node_type(node_type, list(stores))
    chosen = {
        name: store
        for name, store in stores.items()
        if node_type in (None, name) and attr in store
    }
    if not chosen:
        owner = f'The node type {node_type!r}' if node_type else "'data'"
        raise ValueError(f"{owner} has no node features '{attr}'")
    for x in (store[attr] for store in chosen.values()):
        if not isinstance(x, Tensor) or x.layout != torch.strided or x.dim() == 0:
            raise TypeError(f"'{attr}' must be a dense tensor, a row per node")
    return chosen


def edge_attributes(data: Graph, store: Any) -> dict[str, int]:
    """Returns the names of the values per edge, with the dimension that runs over
    them."""
    return {
        name: data.__cat_dim__(name, store[name], store)
        for name in store.edge_attrs()
        if not any(word in name for word in SUPERVISION)
    }


def keep_edges(data: Graph, store: Any, mask: Tensor) -> None:
    """Keeps the marked edges, in order, with their attributes."""
    kept = cache(lambda: mask.nonzero().view(-1))
    for name, dim in (attributes := edge_attributes(data, store)).items():
        if isinstance(store[name], EdgeIndex):  # A mask keeps the record of its order.
            store[name] = store[name][:, mask]
        elif name == 'edge_index':
            store[name] = marked_columns(store[name], mask)
        else:
            store[name] = select(store[name], dim, kept())
    if 'num_sampled_edges' in store:
        hops = mask.split(list(store.num_sampled_edges))
        store.num_sampled_edges = [int(hop.sum()) for hop in hops]
    if isinstance(data, Batch):
        slices = _own_table(data, '_slice_dict', store)
        ptr = torch.searchsorted(kept(), slices['edge_index'].to(mask.device)).cpu()
        slices.update({name: ptr for name in attributes if name in slices})


def set_edge_attribute(data: Graph, store: Any, name: str, value: Tensor) -> None:
    store[name] = value
    if isinstance(data, Batch):
        slices = _own_table(data, '_slice_dict', store)
        slices[name] = slices['edge_index']
        _own_table(data, '_inc_dict', store)[name] = None


def _own_table(batch: Batch, name: str, store: Any) -> dict[str, Any]:
    """Returns a store's part of the tables by which a batch comes apart again, no
    longer shared with the input."""
    table = copy.copy(getattr(batch, name))
    setattr(batch, name, table)
    if isinstance(batch, HeteroData):
        table[store._key] = copy.copy(table[store._key])
        return table[store._key]
    return table


def graph_by_graph(batch: Batch, transform: Callable[[Graph], Graph]) -> Batch:
    """Refuses a batch, for transforms that must not reach from one graph into
    another."""
    out = Batch.from_data_list([transform(graph) for graph in batch.to_data_list()])
    stores = {store._key: store for store in out.stores}
    for old in batch.stores:  # What was added to the batch as a whole.
        sliced = batch._slice_dict if old._key is None else batch._slice_dict[old._key]
        new = stores[old._key]
        new.update({k: v for k, v in old.items() if k not in new and k not in sliced})
    return out
