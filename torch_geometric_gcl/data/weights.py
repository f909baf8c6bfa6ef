"""The weights of a log's rows, and the one weight that a pair gets from its rows."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys, place_of
from torch_geometric_gcl.data.sequences import one_of_each

REPEATS = ('first', 'last', 'sum', 'error')
SECONDS = {'s': 1, 'min': 60, 'h': 3600, 'd': 86_400, 'w': 604_800, 'y': 31_557_600}
FLOOR = 1e-12  # Of a decayed weight, so that the powers of a degree stay finite.
#: Where the graph `known` of a split keeps the log's rows, for a warm start.
ROWS = ('row_edge_label_index', 'row_edge_label_weight', 'row_edge_label_time')


def checked_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """That of each edge, if they have any."""
    store = data[key]
    if (weight := store.get('edge_weight')) is None:
        return None
    if isinstance(weight, Tensor):
        weight = weight.detach().float()
    check.tensor('edge_weight', weight, 'float', (store.edge_index.size(1),))
    if len(wrong := (~weight.isfinite() | (weight < 0)).nonzero()):
        raise ValueError(
            f"'edge_weight' is negative or not finite for {len(wrong):,} edge(s); the "
            f'first is edge {int(wrong[0]):,}, with {float(weight[wrong[0]]):g}'
        )
    return weight


def pair_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """That of each of the `checked_pairs`, or `None` if all are 1. As in PyG, the
    weights of a repeated edge add up."""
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
        raise ValueError(
            f"'event_weights' (--event-weights) must weigh each event, as {example!r}"
        )
    weights = {
        str(name): check.non_negative(f'event_weights[{name}]', value)
        for name, value in given.items()
    }
    if missing := [name for name in events if name not in weights]:
        raise ValueError(
            f"'event_weights' (--event-weights) lacks the log's event(s) "
            f'{str(missing)[1:-1][:200]}. A weight of 0 leaves an event unlearned'
        )
    return [weights[name] for name in events]


def half_life_in_units(half_life: float | str, has_dates: bool) -> float:
    """A span such as '30d' is in seconds, and a number in the times' own unit."""
    text = str(half_life).strip()
    if span := re.fullmatch(rf'(\d*\.?\d+) ?({"|".join(SECONDS)})', text):
        return check.positive('half_life', float(span[1]) * SECONDS[span[2]])
    if has_dates or not re.fullmatch(r'[-+]?[\d.]+(e[-+]?\d+)?', text):
        raise ValueError(
            f"'half_life' (--half-life) needs one of the units {', '.join(SECONDS)}, "
            f"as '30d' (got {half_life!r})"
        )
    return check.positive('half_life', float(text))


class Rows(NamedTuple):
    """The rows of a log, in which a pair may repeat."""

    pairs: Tensor
    weight: Tensor | None
    time: Tensor | None

    @classmethod
    def of(cls, data: HeteroData, key: EdgeType) -> Self:
        store = data[key]
        pairs, time = store.edge_index, store.get('time')
        is_timed = isinstance(time, Tensor) and time.shape == pairs.shape[1:]
        pairs = pairs.as_tensor() if hasattr(pairs, 'as_tensor') else pairs
        return cls(pairs.long(), checked_weights(data, key), time if is_timed else None)

    def at(self, index: Tensor) -> Self:
        weight, time = (x if x is None else x[index] for x in self[1:])
        return type(self)(self.pairs[:, index], weight, time)

    def then(self, later: 'Rows') -> Self:
        """If one side has no weights, it gets the other's mean. If one has no times,
        it gets the other's nearest."""
        if not (self.pairs.numel() and later.pairs.numel()):
            return self if self.pairs.numel() else type(self)(*later)

        def joined(first: Any, second: Any, *fills: Any) -> Tensor | None:
            if first is None and second is None:
                return None
            if first is None:
                first = fills[0](second).expand(self.pairs.size(1))
            if second is None:
                second = fills[1](first).expand(later.pairs.size(1))
            return torch.cat([first, second])

        return type(self)(
            torch.cat([self.pairs, later.pairs], 1),
            joined(self.weight, later.weight, torch.mean, torch.mean),
            joined(self.time, later.time, torch.min, torch.max),
        )

    def merged(
        self, pairs: Tensor, repeats: str, half_life: float | None
    ) -> Tensor | None:
        """The weight of each of some distinct pairs, scaled to a mean of 1, or `None`
        if nothing weighs them."""
        if self.weight is None and half_life is None and repeats != 'sum':
            return None
        keys = pair_keys(self.pairs)
        place = place_of(keys, pair_keys(pairs))
        counts = place >= 0
        if repeats != 'sum':
            counts &= one_of_each({'time': self.time}, keys, last=repeats == 'last')
        _, weight, time = self.at(counts)
        weight = (torch.ones_like(keys[counts]) if weight is None else weight).double()
        if half_life is not None and time is not None:
            age = (time.max() - time).double() / half_life
            weight = weight * age.clamp(max=-math.log2(FLOOR)).neg().exp2()
        total = degree(place[counts], weight, pairs.size(1))
        if not total.any():
            raise ValueError('Every training pair has the weight 0')
        return (total / total.mean()).float()
