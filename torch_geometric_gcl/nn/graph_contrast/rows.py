"""Which row of an encoded view belongs to which node and to which graph."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import HeteroData, TemporalData
from torch_geometric.utils import scatter

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import (
    KEPT,
    Graph,
    NodeType,
    counts_nodes,
    node_stores,
)
from torch_geometric_gcl.data.link_batches import seed_nodes
from torch_geometric_gcl.data.relations import place_of
from torch_geometric_gcl.nn.softmax_terms import is_pairs

#: Each node's number before the view, from 1, since PyG fills in 0 for a new node.
ORIGIN = 'node_origin'

Chosen: TypeAlias = Tensor | Sequence[Tensor] | Mapping[str, Tensor] | None


class Encoded(NamedTuple):
    """Holds the encoder's output for one type of the nodes of a view."""

    x: Tensor
    origin: Tensor | None  # The node of each row, if the view has renumbered them.
    graph: Tensor | None  # The graph of each node, in a batch.
    kept: Tensor | None

    def places(self, nodes: Tensor) -> Tensor:
        """Returns the rows of some nodes, and -1 for one that the view has removed."""
        return nodes if self.origin is None else place_of(nodes, self.origin)

    def rows(self, nodes: Tensor | None) -> Tensor:
        return self.x if nodes is None else self.x.index_select(0, self.places(nodes))

    def members(self, nodes: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns the rows of those of the nodes that are left, and their graphs."""
        rows = torch.arange(len(self.x), device=self.x.device)
        if nodes is not None:
            rows = (places := self.places(nodes))[places >= 0]
        if self.kept is not None:
            rows = rows[self.kept[rows]]
        return rows, torch.zeros_like(rows) if self.graph is None else self.graph[rows]

    def pooled(
        self, readout: str | Callable, count: int, nodes: Tensor | None
    ) -> Tensor:
        """Returns a row for each of `count` graphs."""
        if self.graph is not None and len(self.x) == count != len(self.graph):
            return self.x  # The encoder has pooled them.
        self.check_nodes()
        rows, graph = self.members(nodes)
        x = self.x.index_select(0, rows)
        if isinstance(readout, str):
            return scatter(x, graph, 0, count, readout)
        if (graph.diff() < 0).any():
            graph, order = graph.sort(stable=True)
            x = x[order]
        return readout(x, graph, dim_size=count)

    def check_nodes(self) -> None:
        for known in (self.origin, self.graph, self.kept):
            if known is not None and len(known) != len(self.x):
                raise InputError(
                    f'The encoder must return a row for each of the {len(known)} nodes '
                    f'of the view (got {len(self.x)})'
                )


def numbered(data: Graph, marks_kept: bool) -> Graph:
    """Returns a copy whose nodes carry their numbers through any transform."""
    data = copy.copy(data)
    for name, store in (
        {} if isinstance(data, TemporalData) else node_stores(data).items()
    ):
        tensors = [x for s in data.stores for x in s.values() if isinstance(x, Tensor)]
        if tensors and (counts_nodes(store) or name is None):
            size, device = store.num_nodes or 0, tensors[0].device
            store[ORIGIN] = torch.arange(1, size + 1, device=device)
            if marks_kept and KEPT not in store:
                store[KEPT] = torch.ones(size, dtype=torch.bool, device=device)
    return data


def without_dropped(view: Graph) -> Graph:
    """Removes the nodes that a view marks as dropped, unless their graph would then
    have none."""
    masks = {}
    for name, store in node_stores(view).items():
        if KEPT in store and 'batch' in store and not store[KEPT].all():
            is_empty = scatter(store[KEPT].long(), store.batch)[store.batch] == 0
            masks[name] = store[KEPT] | is_empty
    if not masks:
        return view
    view = view.subgraph(masks if isinstance(view, HeteroData) else masks[None])
    for store in node_stores(view).values():
        store.pop(KEPT, None)
    return view


def located(output: Any, view: Graph, data: Graph) -> dict[NodeType, Encoded]:
    """Returns the encoder's output by node type."""
    if isinstance(view, HeteroData) and not isinstance(output, Mapping):
        seeds = [name for name, s in node_stores(data).items() if 'batch_size' in s]
        output = {seeds[0] if seeds else None: output}
    found = {}
    for name, x in output.items() if isinstance(output, Mapping) else [(None, output)]:
        if x is None:
            continue
        check.tensor("the encoder's output", x, 'float', getattr(x, 'shape', ()))
        new, old = (node_stores(graph).get(name, {}) for graph in (view, data))
        origin = _origin(new, old)
        found[name] = Encoded(x, origin, new.get('batch'), new.get(KEPT))
        if origin is not None and new.get('batch') is None:
            found[name].check_nodes()
    return found


def _origin(new: Any, old: Any) -> Tensor | None:
    if ORIGIN not in old:
        return None
    own = new.get(ORIGIN, old[ORIGIN])
    sizes = {len(own), *(len(new[x]) for x in ('x',) if x in new), new.num_nodes}
    if len(sizes) > 1:
        raise InputError(
            'The view renumbers the nodes, but does not take their other attributes '
            "along, so its rows cannot be matched: make it by 'data.subgraph'"
        )
    return None if own is old[ORIGIN] or own.equal(old[ORIGIN]) else own - 1


def num_nodes(data: Graph, name: NodeType, side: Encoded) -> int:
    """Returns the number of a type's nodes before the view."""
    return len(side.x if side.origin is None else node_stores(data)[name][ORIGIN])


def groups(
    data: Graph, nodes: Chosen, encoded: Mapping[NodeType, Encoded]
) -> list[tuple[NodeType, Tensor | None]]:
    """Returns the types and the distinct nodes of the groups that are contrasted apart.
    `None` stands for all nodes."""
    if nodes is None:
        seeds = [
            (name, index.to(encoded[name].x.device))
            for name, index in seed_nodes(data).items()
            if name in encoded
        ]
        return [*seeds] or [(name, None) for name in encoded]
    if isinstance(nodes, Mapping) or None not in encoded:
        if not isinstance(nodes, Mapping) or not nodes.keys() <= encoded.keys():
            raise InputError(f"'nodes' must map some of {list(encoded)} to indices")
        given: list[tuple[NodeType, Any]] = list(nodes.items())
    else:
        given = [
            (None, x) for x in (nodes if isinstance(nodes, list | tuple) else [nodes])
        ]
    found: list[tuple[NodeType, Tensor | None]] = []
    for name, index in given:
        side = encoded[name]
        size = num_nodes(data, name, side)
        if index is not None:
            is_mask = getattr(index, 'dtype', None) == torch.bool
            kind, shape = ('bool', size) if is_mask else ('index', None)
            check.tensor('nodes', index, kind, (shape,), side.x.device)
            index = index.nonzero().view(-1) if is_mask else index.long().unique()
            check.in_range('nodes', index, size)
        found.append((name, index))
    return found


def at_most(
    count: int | None, nodes: Tensor | None, side: Encoded, size: int
) -> Tensor | None:
    """Returns a random `count` of a group of some `size` nodes, if it has more."""
    size = size if nodes is None else len(nodes)
    if count is None or size <= count:
        return nodes
    drawn = torch.randperm(size, device=side.x.device)[:count].sort().values
    return drawn if nodes is None else nodes[drawn]


def shared_nodes(sides: Sequence[Encoded], nodes: Tensor | None) -> Tensor | None:
    """Returns those of the nodes that all views have."""
    for side in (side for side in sides if side.origin is not None):
        side.check_nodes()
        assert side.origin is not None
        nodes = side.origin[side.origin >= 0].unique() if nodes is None else nodes
        had, nodes = len(nodes), nodes[side.places(nodes) >= 0]
        if had and not len(nodes):
            raise InputError('The views renumber the nodes, and have none in common')
    return nodes


def among(positives: Tensor, nodes: Tensor | None, size: int) -> Tensor:
    """Returns the labels or the pairs of some of `size` nodes, numbered by their
    places."""
    if nodes is None:
        return positives
    if not is_pairs(positives, size, nodes.device):
        return positives[nodes]
    pairs = place_of(positives.long().contiguous(), nodes)
    return pairs[:, (pairs >= 0).all(0)]
