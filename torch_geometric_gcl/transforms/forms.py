"""Other forms of edges, as an `edge_index` and back: sparse matrices and events."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, TemporalData
from torch_geometric.typing import SparseTensor
from torch_geometric.utils import coalesce, is_sparse, to_edge_index

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.containers import SIZED, Graph, counts_nodes
from torch_geometric_gcl.data.relations import occurrences, pair_keys, place_of
from torch_geometric_gcl.transforms.ownership import OWNERS, length_of
from torch_geometric_gcl.transforms.stores import sort_edges


class Matrix(NamedTuple):
    """Remembers a sparse matrix while its values are an attribute of the edges."""

    key: Any  # Of its store.
    name: str
    old: Any
    is_alone: bool  # Whether the store had no `edge_index`.

    @property
    def attribute(self) -> str:
        return f'edge_weight_of_{self.name}'

    def turned(self, index: Tensor) -> Tensor:
        return index.flip(0) if self.name == 'adj_t' else index


def unpack_matrices(data: Graph) -> list[Matrix]:
    """Replaces each `adj_t` and `adj` by edges and their values."""
    found = []
    for store in data.edge_stores:
        for name in [name for name in ('adj_t', 'adj') if name in store]:
            matrix = Matrix(store._key, name, store[name], 'edge_index' not in store)
            if not is_sparse(matrix.old):
                raise InputTypeError(
                    f"'{name}' must be sparse, or it cannot follow the edges"
                )
            is_coo = getattr(matrix.old, 'layout', None) == torch.sparse_coo
            index, value = to_edge_index(
                matrix.old.coalesce() if is_coo else matrix.old
            )
            if matrix.is_alone:
                store.edge_index = matrix.turned(index)
            else:
                value = _by_edge(name, matrix.turned(store.edge_index), index, value)
            store[matrix.attribute] = value
            del store[name]
            found.append(matrix)
    return found


def _by_edge(name: str, edges: Tensor, index: Tensor, value: Tensor) -> Tensor:
    """Returns each edge's value in a matrix. Repeated edges share theirs."""
    index, value = coalesce(index, value)
    place = place_of(keys := pair_keys(edges), pair_keys(index))
    if (place < 0).any() or len(place.unique()) != len(value):
        raise InputError(
            f"'{name}' and 'edge_index' hold different edges, so they cannot change "
            'together: delete one of them'
        )
    return (value[place].movedim(0, -1) / occurrences(keys)).movedim(-1, 0)


def pack_matrices(view: Graph, matrices: list[Matrix]) -> None:
    """Makes each matrix anew from the view's edges, in the form that it had."""
    stores = {store._key: store for store in view.edge_stores}
    for matrix in reversed(matrices):
        store, old = stores[matrix.key], matrix.old
        if matrix.is_alone:  # The other attributes follow the matrix's order.
            sort_edges(view, store, pair_keys(matrix.turned(store.edge_index)))
        index = matrix.turned(store.edge_index).long()
        value = store.pop(matrix.attribute, store.get('edge_weight'))
        if isinstance(old, SparseTensor):
            new = SparseTensor.from_edge_index(index, value, old.sparse_sizes())
        else:
            shape = *old.shape[:2], *value.shape[1:]
            new = torch.sparse_coo_tensor(index, value, shape, check_invariants=False)
            new = new.coalesce().to_sparse(layout=old.layout)
        store[matrix.name] = new
        if matrix.is_alone:
            del store.edge_index


def events_as_graph(events: TemporalData) -> Data:
    """Returns a graph with an edge for each event. Its `node_type` tells the sources
    from the targets."""
    if isinstance(events, Batch):
        raise InputTypeError('Transform each TemporalData before it joins a Batch')
    for name in ('src', 'dst'):
        check.tensor(name, events.stores[0].get(name), 'index', (None,))
    graph = Data.from_dict(events.to_dict())
    graph.edge_index = index = torch.stack([graph.pop('src'), graph.pop('dst')])
    store = graph.stores[0]
    owners = {
        name: name not in SIZED
        and 'node' not in name
        and length_of(graph, store, name)[0] == len(events)
        for name in store
    }
    setattr(store, OWNERS, owners)
    if 'node_type' not in graph:
        is_sized = counts_nodes(set(store) - {'n_id'})
        size = int(index.max()) + 1 if index.numel() else 0
        graph.pop(
            'n_id', None
        )  # A loader lists the nodes there, but does not renumber.
        roles = index.new_zeros(2, graph.num_nodes if is_sized else size)
        for role, side in zip(roles, index, strict=True):
            check.in_range('src and dst', side, len(role))
            role[side] = 1
        graph.node_type = roles[0] + 2 * roles[1]
    return graph


def graph_as_events(view: Data, events: TemporalData) -> TemporalData:
    """Returns the events that the edges of a view of `events_as_graph` stand for."""
    if lost := set(events.keys()) - {*view.keys(), 'src', 'dst', 'n_id'}:
        raise InputTypeError(
            f'This transform makes edges that have no {sorted(lost)}, so it cannot '
            'take a TemporalData'
        )
    if 't' in view and view.num_edges > len(events):
        sort_edges(view, view.stores[0], view.t)
    out = copy.copy(events)
    out.src, out.dst = view.edge_index
    for name, value in view.items():
        if name in events or name not in ('edge_index', 'node_type'):
            out[name] = value
    return out
