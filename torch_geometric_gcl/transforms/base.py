import inspect
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, TemporalData
from torch_geometric.transforms import BaseTransform

from torch_geometric_gcl._utils.errors import InputTypeError
from torch_geometric_gcl._utils.random import for_this_worker
from torch_geometric_gcl.data.containers import (
    KEPT,
    Graph,
    check_graph,
    counts_nodes,
    node_stores,
)
from torch_geometric_gcl.transforms.batches import (
    graph_by_graph,
    lists_edges_by_graph,
    reslice,
)
from torch_geometric_gcl.transforms.blocks import has_large_graph
from torch_geometric_gcl.transforms.forms import (
    events_as_graph,
    graph_as_events,
    pack_matrices,
    unpack_matrices,
)
from torch_geometric_gcl.transforms.stores import Relation, Sizes


class ViewTransform(BaseTransform):
    """Takes every container of PyG's, so that `_view` needs to know only a `Data` and a
    `HeteroData` with an `edge_index`."""

    #: `_view` takes a batch as dense matrices, unless a graph has more nodes than this.
    dense_limit: int | None = None
    #: The attributes that a view may have although its graph has not.
    adds: Collection[str] = ()

    def forward(self, data: Graph) -> Graph:
        check_graph(data)
        if isinstance(data, TemporalData):
            return graph_as_events(self.forward(events_as_graph(data)), data)
        if KEPT in self.adds:
            start_marking(data)
        size = _unrecorded_size(data)
        if size is not None:
            data.num_nodes = size
        matrices = unpack_matrices(data)
        is_batch = isinstance(data, Batch)
        if is_batch and self._goes_graph_by_graph(data):
            view = graph_by_graph(data, self._view)
        else:
            view = self._view(data)
            if is_batch:
                reslice(view)
        pack_matrices(view, matrices)
        if is_batch and matrices:
            reslice(view)
        if size is not None:
            _keep_size(view, size)
        return view

    def _view(self, data: Graph) -> Graph:
        raise NotImplementedError

    def _goes_graph_by_graph(self, batch: Batch) -> bool:
        limit = self.dense_limit
        is_large = limit is not None and has_large_graph(batch, limit)
        return is_large or lists_edges_by_graph(batch)

    def __repr__(self) -> str:
        shown = (
            f'{name}={getattr(self, name)!r}'
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if parameter.kind is not parameter.KEYWORD_ONLY
        )
        return f'{type(self).__name__}({", ".join(shown)})'


def start_marking(data: Graph) -> None:
    """Gives a batch a mask of its kept nodes. A single graph gets none, since it could
    then no longer be collated with graphs that have none."""
    for store in node_stores(data).values() if isinstance(data, Batch) else ():
        if KEPT not in store and 'batch' in store:
            store[KEPT] = torch.ones_like(store.batch, dtype=torch.bool)


def _unrecorded_size(data: Graph) -> int | None:
    """Returns the number of nodes of a graph that only its edges tell."""
    names = set(data.keys())
    is_unrecorded = isinstance(data, Data) and not counts_nodes(names)
    return (
        data.num_nodes
        if is_unrecorded and names & {'edge_index', 'adj', 'adj_t'}
        else None
    )


def _keep_size(view: Data, size: int) -> None:
    """An `EdgeIndex` holds the size where the last node has lost its edges. A
    `num_nodes` would keep the view from being collated with its graph."""
    del view.num_nodes
    index = view.stores[0].get('edge_index')
    if type(index) is Tensor and size and not (index == size - 1).any():
        view.edge_index = EdgeIndex(index.contiguous(), sparse_size=(size, size))


class RandomTransform(ViewTransform):
    """Its draws come from `generator`, or else from PyTorch's."""

    def __init__(self, generator: torch.Generator | None) -> None:
        if not isinstance(generator, torch.Generator | None):
            raise InputTypeError(
                f"'generator' must be a torch.Generator (got {generator!r})"
            )
        self.generator = generator

    def draw(
        self, function: Callable, *args: Any, device: torch.device, **options: Any
    ) -> Tensor:
        """Calls `torch.rand` or its like, wherever the generator lives."""
        generator = for_this_worker(self.generator)
        home = device if generator is None else generator.device
        return function(*args, generator=generator, device=home, **options).to(device)

    def draw_longs(self, count: int, device: torch.device) -> Tensor:
        """Draws numbers that are uniform over all of int64."""
        span = torch.iinfo(torch.int64).min, torch.iinfo(torch.int64).max
        return self.draw(torch.randint, *span, (count,), device=device)

    def draw_odd(
        self,
        sizes: Sizes,
        device: torch.device,
        shape: tuple[int, ...] = (),
        dtype: torch.dtype = torch.int32,
    ) -> dict[Any, Tensor]:
        """Draws an odd number for each node. The product of two, which wraps around, is
        uniform, and is the same from either end of an edge: nothing needs sorting."""
        span = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        return {
            name: self.draw(
                torch.randint, *span, (size, *shape), dtype=dtype, device=device
            )
            | 1
            for name, size in sizes.items()
        }

    def draw_by_pair(
        self, relations: list[Relation], sizes: Sizes, shape: tuple[int, ...] = ()
    ) -> list[Tensor]:
        """Returns for each edge numbers in [0, 1), which all edges between the same two
        nodes share."""
        odd = self.draw_odd(sizes, relations[0].edge_index.device, shape)
        return [
            (odd[source][row] * odd[target][col] >> 8) / 2**24 + 0.5
            for _, source, target, (row, col) in relations
        ]
