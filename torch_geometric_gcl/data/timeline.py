"""The rows of a graph in the order of their times, and how old each is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import as_sessions
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.interactions import (
    EVENT_SESSIONS,
    EVENT_TIMES,
    EVENT_WEIGHTS,
    EVENTS,
)
from torch_geometric_gcl.data.people import bounded, end_of, is_crowding, votes
from torch_geometric_gcl.data.relations import checked_pairs, first_of_each, pair_keys
from torch_geometric_gcl.data.sequences import time_order
from torch_geometric_gcl.data.visits import Visits
from torch_geometric_gcl.data.weights import checked_weights
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.trend import TREND, CountedRows, confirmed_rows, decay
from torch_geometric_gcl.serving.schema import Schema


@dataclass(frozen=True, eq=False)
class Timeline:
    """Holds every row on the CPU, oldest first and with any repeats.

    Attributes:
        future_from: The first time that counts as in the future. By default, today
            tells.
        session: The session of each row, if the log has any.
    """

    pairs: Tensor
    time: Tensor
    weight: Tensor | None
    clock: Clock
    future_from: float | None = None
    session: Tensor | None = None

    @classmethod
    def of(cls, data: HeteroData, key: EdgeType) -> Self:
        """Returns a relation's rows. It raises a `ValueError` if they have no times."""
        return once(data, ('timeline', key), lambda: cls._read(data, key))

    @classmethod
    def _read(cls, data: HeteroData, key: EdgeType) -> Self:
        store = data[key]
        if EVENT_TIMES in store:
            pairs, time = store[EVENTS], store[EVENT_TIMES]
            weight, session = store.get(EVENT_WEIGHTS), store.get(EVENT_SESSIONS)
        else:
            order, weight = time_order(data, key), checked_weights(data, key)
            pairs = checked_pairs(data, key, distinct=False)[0].int()[:, order]
            time, weight = store.time[order], None if weight is None else weight[order]
            session = as_sessions(store.get('session'))
            session = None if session is None else session[order]
        if getattr(data, 'is_anonymous', False):
            session = pairs[0]
        if hasattr(data, 'clock'):
            clock, time = Clock(data.clock), time.cpu()
        else:
            clock, time = Clock.read(time.cpu(), getattr(data, 'has_dates', None))
        weight = None if weight is None else weight.cpu()
        session, future_from = (
            None if session is None else session.cpu(),
            Schema.of(data).future_from,
        )
        rows = cls(pairs.cpu(), time, weight, clock, future_from, session)
        settled = getattr(data, 'timeline', {})
        if settled.get('size') == len(time):  # A saved graph or a shard settles them.
            vars(rows).update(settled)
        return rows

    @cached_property
    def present(self) -> float:
        """When the rows end."""
        future_from = self.future_from or self.clock.future_from(self.time)
        return end_of(self.time, self.pairs[0], future_from)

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
        age = self.age[~is_crowding(self.pairs[0])]
        past = age[: len(age) * 9 // 10 + 1]
        return float(past[past > 0][-1]) if past.any() else 1.0

    @cached_property
    def visits(self) -> Visits:
        session = None if self.session is None else self.session.numpy()
        return Visits.of(self.pairs[0].numpy(), self.time.numpy(), session, self.clock)

    def decay(self, half_life: float | None) -> Tensor:
        """Returns a factor for each row, which halves with every `half_life` of age."""
        return torch.from_numpy(decay(self.age.numpy(), half_life))

    def decayed(self, half_life: float | None) -> Tensor:
        """Returns each row's weight times its `decay`."""
        return self.decay(half_life) * (1 if self.weight is None else self.weight)

    def counted_rows(self, num_items: int) -> CountedRows:
        """Returns the rows in the form that a trend is counted from."""
        weight, own_votes = (
            None if x is None else x.numpy() for x in (self.weight, self.votes)
        )
        repeats = self.repeats and (self.repeats[0].numpy(), self.repeats[1].numpy())
        item = self.pairs[1].long().numpy()
        return CountedRows(
            item, self.age.numpy(), weight, own_votes, repeats, num_items
        )

    @cached_property
    def trend(self) -> np.ndarray:
        """How popular each item is now, up to the last one that has a row."""
        return self.counted_rows(0).popularity(TREND * self.period)

    @cached_property
    def usual_length(self) -> int:
        """The median number of a user's rows."""
        counts = self.pairs[0].bincount()
        return int(counts[counts > 0].median())

    @cached_property
    def confirmed(self) -> np.ndarray | None:
        """Marks the rows that are not those of their item's latest user."""
        return confirmed_rows(*self.pairs.long().numpy())

    @cached_property
    def votes(self) -> Tensor | None:
        """How much each row counts, unless all count in full."""
        found = votes(self.pairs[0])
        return None if (found == 1).all() else found

    @cached_property
    def repeats(self) -> tuple[Tensor, Tensor] | None:
        """The rows that repeat a pair, and the first row of each one's pair, if any
        do."""
        first = first_of_each(pair_keys(self.pairs))
        rows = (first != torch.arange(len(first))).nonzero().view(-1)
        return (rows, first[rows]) if len(rows) else None

    @cached_property
    def counted(self) -> Tensor | None:
        """The `votes` for a model that counts repeats too. A pair counts no more often
        than twice as much as a usual user's commonest one."""
        if self.repeats is None:
            return self.votes
        rows, first = self.repeats
        count = 1.0 + first.bincount(minlength=len(self.time))
        count[rows] = count[first]
        share = bounded(count, self.pairs[0]) / count
        return share if self.votes is None else share * self.votes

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
