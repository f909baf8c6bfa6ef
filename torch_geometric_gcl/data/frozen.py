"""Working out each fact about a run's graph once, for all of its models."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.data import HeteroData

T = TypeVar('T')

_facts: WeakIdKeyDictionary = WeakIdKeyDictionary()  # They go with their graph.


def freeze(*graphs: HeteroData | None) -> None:
    """Promises that these graphs will not be edited. That does not hold for a copy."""
    for graph in graphs:
        if graph is not None:
            _facts.setdefault(graph, {})


def once(graph: HeteroData, name: Hashable, compute: Callable[[], T]) -> T:
    """Returns a fact about a graph. It is kept only if the graph is frozen."""
    facts = _facts.get(graph, {})
    if name not in facts:
        facts[name] = compute()
    return facts[name]
