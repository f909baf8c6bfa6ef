"""The rows of a graph in the order of their times, and how old each is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.interactions import EVENT_TIMES, EVENT_WEIGHTS, EVENTS
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.sequences import time_order
from torch_geometric_gcl.data.weights import checked_weights
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.readings import MOST_HALVINGS


@dataclass(frozen=True, eq=False)
class Timeline:
    """Holds every row on the CPU, oldest first and with any repeats."""

    pairs: Tensor
    time: Tensor
    weight: Tensor | None
    clock: Clock

    @classmethod
    def of(cls, data: HeteroData, key: EdgeType) -> Self:
        """Returns a relation's rows. It raises a `ValueError` if they have no times."""
        return once(data, ('timeline', key), lambda: cls._read(data, key))

    @classmethod
    def _read(cls, data: HeteroData, key: EdgeType) -> Self:
        store = data[key]
        if EVENT_TIMES in store:
            pairs, time = store[EVENTS], store[EVENT_TIMES]
            weight = store.get(EVENT_WEIGHTS)
        else:
            order, weight = time_order(data, key), checked_weights(data, key)
            pairs = checked_pairs(data, key, distinct=False)[0].int()[:, order]
            time, weight = store.time[order], None if weight is None else weight[order]
        if hasattr(data, 'clock'):
            clock, time = Clock(data.clock), time.cpu()
        else:
            clock, time = Clock.read(time.cpu(), getattr(data, 'has_dates', None))
        return cls(pairs.cpu(), time, None if weight is None else weight.cpu(), clock)

    @cached_property
    def present(self) -> float:
        return self.clock.end(self.time)

    @cached_property
    def age(self) -> Tensor:
        return self.age_at(self.present)

    def age_at(self, present: float) -> Tensor:
        return (present - self.time.double()).clamp(min=0).float()

    @cached_property
    def period(self) -> float:
        """Returns the time that the latest tenth of the rows has taken, or if those
        share one time, the time since the rows before them. It is the scale of the log
        that half-lives are multiples of."""
        past = self.age[: len(self.age) * 9 // 10 + 1]
        return float(past[past > 0][-1]) if past.any() else 1.0

    def decayed(self, half_life: float | None) -> Tensor:
        """Returns each row's weight, which halves with every `half_life` of its age."""
        halvings = (self.age / (half_life or torch.inf)).clamp(max=MOST_HALVINGS)
        return (-halvings).exp2() * (1 if self.weight is None else self.weight)

    def by_user(self, present: float | None = None) -> Histories:
        """Returns the rows of each user, with their ages at some `present`. They end
        with the last user who has any."""
        if present is None or present == self.present:
            return self._by_user
        return self._grouped(self.age_at(present))

    @cached_property
    def _by_user(self) -> Histories:
        return self._grouped(self.age)

    def _grouped(self, age: Tensor) -> Histories:
        user, item = self.pairs.numpy()
        weight = None if self.weight is None else self.weight.numpy()
        return Histories.grouped(user, item, 0, weight, age.numpy())


def has_times(data: HeteroData, key: EdgeType) -> bool:
    return EVENT_TIMES in data[key] or isinstance(data[key].get('time'), Tensor)
