"""The rows of a graph in the order of their times, and how old each is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.interactions import EVENT_TIMES, EVENT_WEIGHTS, EVENTS
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.sequences import time_order
from torch_geometric_gcl.data.weights import checked_weights
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.readings import MOST_HALVINGS


@dataclass(frozen=True, eq=False)
class Timeline:
    """Holds every row on the CPU, oldest first and with any repeats."""

    pairs: Tensor
    time: Tensor
    weight: Tensor | None
    clock: Clock

    @classmethod
    def of(cls, data: HeteroData, key: EdgeType) -> Self:
        """Raises a `ValueError` if the rows have no times."""
        store = data[key]
        if EVENT_TIMES in store:
            pairs, time = store[EVENTS].long(), store[EVENT_TIMES]
            weight = store.get(EVENT_WEIGHTS)
        else:
            order, weight = time_order(data, key), checked_weights(data, key)
            pairs = checked_pairs(data, key, distinct=False)[0][:, order]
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

    def by_user(self, num_users: int, present: float | None = None) -> Histories:
        """Returns the rows of each user, with their ages at some `present`."""
        user, order = self.pairs[0].sort(stable=True)
        age = self.age if present is None else self.age_at(present)
        return Histories(
            torch.searchsorted(user, torch.arange(num_users + 1)).numpy(),
            self.pairs[1, order].int().numpy(),
            None if self.weight is None else self.weight[order].numpy(),
            age[order].numpy(),
        )


def has_times(data: HeteroData, key: EdgeType) -> bool:
    return EVENT_TIMES in data[key] or isinstance(data[key].get('time'), Tensor)
