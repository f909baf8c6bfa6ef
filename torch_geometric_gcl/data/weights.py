"""The weights of a graph's edges, and of the kinds of event."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys, place_of


def checked_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """Returns the weight of each edge, if they have any."""
    store = data[key]
    if (weight := store.get('edge_weight')) is None:
        return None
    if isinstance(weight, Tensor):
        weight = weight.detach().float()
    check.tensor('edge_weight', weight, 'float', (store.edge_index.size(1),))
    if len(wrong := (~weight.isfinite() | (weight < 0)).nonzero()):
        raise InputError(
            f"'edge_weight' is negative or not finite for {len(wrong):,} edge(s); the "
            f'first is edge {int(wrong[0]):,}, with {float(weight[wrong[0]]):g}'
        )
    return weight


def pair_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """Returns the weight of each of the `checked_pairs`, or `None` if all are 1. As in
    PyG, the weights of a repeated edge add up."""
    return once(data, ('weights', key), lambda: _pair_weights(data, key))


def _pair_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    if (weight := checked_weights(data, key)) is None or (weight == 1).all():
        return None
    keys = pair_keys(data[key].edge_index)
    distinct = keys[first_occurrence(keys)]
    return degree(place_of(keys, distinct), weight, len(distinct))


def weights_of_events(events: Sequence[str], given: Any) -> list[float]:
    """`given` is a mapping, or text such as 'view=1,cart=3'."""
    if isinstance(given, str):
        entries = [entry.rpartition('=') for entry in given.split(',')]
        try:
            given = {name.strip(): float(value) for name, _, value in entries}
        except ValueError:
            given = None
    if not isinstance(given, Mapping):
        example = ','.join(f'{name}=1' for name in events[:8])
        raise InputError(
            f"'event_weights' (--event-weights) must weigh each event, as {example!r}"
        )
    weights = {
        str(name): check.non_negative(f'event_weights[{name}]', value)
        for name, value in given.items()
    }
    if missing := [name for name in events if name not in weights]:
        raise InputError(
            f"'event_weights' (--event-weights) lacks the log's event(s) "
            f'{str(missing)[1:-1][:200]}. A weight of 0 leaves an event unlearned'
        )
    return [weights[name] for name in events]
