"""Reading and editing the stores of `Data` and `HeteroData` alike.

Everything here assigns to the shallow copy that `BaseTransform` hands over, and
edits no tensor in place.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.containers import (
    KEPT,
    Graph,
    NodeType,
    check_graph,
    node_stores,
)
from torch_geometric_gcl.data.relations import (
    count_nodes,
    pair_keys,
    relations,
    with_reverses,
)
from torch_geometric_gcl.data.subset import select
from torch_geometric_gcl.ops.edges import marked_columns
from torch_geometric_gcl.transforms.ownership import edge_attributes

Sizes = dict[NodeType, int]


class Relation(NamedTuple):
    store: Any
    source: NodeType
    target: NodeType
    edge_index: Tensor  # Checked, and a plain tensor.


def find_relations(
    data: Graph, edge_type: EdgeType | str | None
) -> tuple[list[Relation], Sizes]:
    """Returns the named relation and its reverses, or else all; and their node
    counts."""
    if isinstance(data, HeteroData):
        keys = relations(data) if edge_type is None else with_reverses(data, edge_type)
        ends = [(data[key], key[0], key[2]) for key in keys]
        sizes = {name: count_nodes(data, name) for key in keys for name in key[::2]}
    elif edge_type is not None:
        raise InputError(f"'edge_type' {edge_type!r} is unknown: a Data has no types")
    elif 'edge_index' in data:
        ends, sizes = [(data.stores[0], None, None)], {None: data.num_nodes}
    else:
        ends = []
    if not ends:
        raise InputError("'data' has no 'edge_index'")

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
        raise InputError(
            f"'node_type' {node_type!r} is unknown. Choose from: {options}"
        )


def feature_stores(data: Graph, attr: str, node_type: NodeType) -> dict[NodeType, Any]:
    """Returns the stores of the named type, or else of all, that have the attribute."""
    check_graph(data)
    stores = node_stores(data)
    check_node_type(node_type, list(stores))
    chosen = {
        name: store
        for name, store in stores.items()
        if node_type in (None, name) and attr in store
    }
    if not chosen:
        owner = f'The node type {node_type!r}' if node_type else "'data'"
        raise InputError(f"{owner} has no node features '{attr}'")
    for x in (store[attr] for store in chosen.values()):
        if not isinstance(x, Tensor) or x.layout != torch.strided or x.dim() == 0:
            raise InputTypeError(f"'{attr}' must be a dense tensor, a row per node")
    return chosen


def in_one_numbering(relations: list[Relation], sizes: Sizes) -> list[Tensor]:
    """Returns each relation's edges, with the nodes of all types numbered in turn."""
    if len(sizes) == 1:
        return [relation.edge_index.long() for relation in relations]
    start = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    return [
        torch.stack([row.long() + start[source], col.long() + start[target]])
        for _, source, target, (row, col) in relations
    ]


def by_type(values: Tensor, sizes: Sizes) -> dict[NodeType, Tensor]:
    """Splits a value for each node of that one numbering."""
    return dict(zip(sizes, values.split(list(sizes.values())), strict=True))


def node_labels(
    data: Graph, node_type: NodeType, size: int, name: str, device: torch.device
) -> Tensor:
    """Returns each node's 'batch' or 'node_type', or zeros where there is none."""
    value = node_stores(data).get(node_type, {}).get(name)
    if isinstance(value, Tensor) and value.shape == (size,):
        return value.long()
    return torch.zeros(size, dtype=torch.long, device=device)


def node_groups(
    data: Graph, node_type: NodeType, size: int, device: torch.device
) -> Tensor:
    """Returns a number for each node, which the nodes of one graph and one 'node_type'
    share."""
    graph, kind = (
        node_labels(data, node_type, size, name, device)
        for name in ('batch', 'node_type')
    )
    return graph << 32 | kind


def is_undirected(index: Tensor, graph: Tensor) -> Tensor:
    """Marks the nodes whose graph has the reverse of each of its edges."""
    keys, back = (sorted_keys(pair_keys(x)) for x in (index, index.flip(0)))
    if keys.equal(back):
        return torch.ones_like(graph, dtype=torch.bool)
    at = torch.searchsorted(keys, back).clamp_(max=len(keys) - 1)
    lonely = graph[back[keys[at] != back] >> 32]
    return lonely.bincount(minlength=int(graph.max()) + 1)[graph] == 0


def mark_kept(data: Graph, kept: Mapping[NodeType, Tensor]) -> None:
    """Records which nodes are left, on the stores that keep such a record."""
    for name, store in node_stores(data).items():
        if KEPT in store and name in kept:
            store[KEPT] = store[KEPT] & kept[name]


def keep_edges(data: Graph, store: Any, mask: Tensor) -> None:
    """Keeps the marked edges, in order, with their attributes."""
    kept = cache(lambda: mask.nonzero().view(-1))
    for name, dim in edge_attributes(data, store).items():
        if isinstance(store[name], EdgeIndex):  # A mask keeps the record of its order.
            store[name] = store[name][:, mask]
        elif name == 'edge_index':
            store[name] = marked_columns(store[name], mask)
        else:
            store[name] = select(store[name], dim, kept())
    if 'num_sampled_edges' in store:
        hops = mask.split(list(store.num_sampled_edges))
        store.num_sampled_edges = [int(hop.sum()) for hop in hops]


def sort_edges(data: Graph, store: Any, keys: Tensor) -> None:
    """Sorts the edges by these keys, with their attributes."""
    if (keys.diff() < 0).any():
        order = keys.argsort(stable=True)
        for name, dim in edge_attributes(data, store).items():
            store[name] = select(store[name], dim, order)
        store.pop('num_sampled_edges', None)


def replace_edges(data: Graph, store: Any, index: Tensor, weight: Tensor) -> None:
    """Puts other edges in place of a store's, whose attributes go with them."""
    for name in edge_attributes(data, store) if 'edge_index' in store else ():
        del store[name]
    store.pop('num_sampled_edges', None)
    store.edge_index, store.edge_weight = index, weight
