"""Checks that a view makes a difference to the encoder."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import KEPT, Graph
from torch_geometric_gcl.nn.graph_contrast.rows import ORIGIN

#: What a transform may change or add although no encoder reads it.
RECORDS = {KEPT, ORIGIN, 'num_nodes', 'ptr', 'num_sampled_edges'}

IGNORED = (
    'The encoder returns the same rows for views that differ, so it does not use what '
    'they change'
)
NO_VIEW = "Without 'views', and with no dropout in the encoder, both sides are the same"
FIXED = (
    'The two views are always the same. To contrast a view that is not random with the '
    'graph itself, pass (None, view)'
)


def same(first: Any, second: Any) -> bool:
    """Returns whether two attributes, or two outputs of an encoder, are equal."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(
            same(first[k], second[k]) for k in first
        )
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        return False
    if (first.shape, first.layout) != (second.shape, second.layout):
        return False
    if first.layout == torch.strided:
        return first.equal(second)
    first, second = (x.to_sparse_coo().coalesce() for x in (first, second))
    return same(first.indices(), second.indices()) and same(
        first.values(), second.values()
    )


def _values(graph: Graph, name: str) -> dict[Any, Any]:
    return {store._key: store[name] for store in graph.stores if name in store}


def _names(graph: Graph) -> set[str]:
    """Returns those of the attributes that can be compared."""
    stores = (store.items() for store in graph.stores)
    return {k for items in stores for k, v in items if hasattr(v, 'dim')} - RECORDS


def differ(first: Graph, second: Graph, names: Collection[str] = ()) -> bool:
    """Returns whether two graphs differ in these attributes, or else in any."""
    names = set(names or _names(first) | _names(second))
    names |= {'src', 'dst'} if 'edge_index' in names else set()  # Those of events.
    edges_first = sorted(names, key=lambda name: 'edge' not in name)  # It is quicker.
    return not all(same(_values(first, x), _values(second, x)) for x in edges_first)


def check_reach(
    data: Graph, view: Graph, inputs: Collection[str], is_told: bool
) -> None:
    """Refuses a view whose changes the encoder does not get. Inputs that the user has
    named (`is_told`) may leave out what the view adds, if one of them has changed."""
    if view is data or not inputs:
        return
    if differ(data, view, inputs):
        added = _names(view) - _names(data) - {*inputs, 'edge_weight'}
        if is_told or not added:
            return
        cause = f'The view adds {sorted(added)}, which the encoder does not get'
    else:
        changed = [x for x in sorted(_names(view)) if differ(data, view, [x])]
        if not changed:
            return
        cause = (
            f'The view changes only {changed}, so no input of the encoder has changed'
        )
    raise InputError(
        f"{cause}. It gets {list(inputs)}: name what it takes in 'inputs', or choose "
        'another view'
    )
