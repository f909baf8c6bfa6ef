"""The visits of a log: its sessions or baskets, or else the runs of a user's rows."""

from typing import NamedTuple, Self

import numpy as np

from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.scoring.histories import stable_order
from torch_geometric_gcl.scoring.questions import VISIT_GAP


class Visits(NamedTuple):
    """Holds an `order` of some rows that lists them visit by visit, each oldest first,
    and the `number` of the visit at each place of it."""

    order: np.ndarray
    number: np.ndarray

    @classmethod
    def of(
        cls,
        user: np.ndarray,
        time: np.ndarray,
        session: np.ndarray | None,
        clock: Clock,
    ) -> Self:
        """Takes rows that are oldest first. Those without a session are parted by a
        silence, or if the unit of the times is unknown, by any gap."""
        if session is None:
            session, order = np.full(len(user), -1), stable_order(user)
        else:
            order = stable_order(_small(session))
            order = order[stable_order(user[order])]
        user, time, session = user[order], time[order], session[order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = (np.diff(user) != 0) | (np.diff(session) != 0)
        is_first[1:] |= (session[1:] < 0) & (np.diff(time) > gap_on(clock))
        return cls(order, np.cumsum(is_first, dtype=np.int32) - 1)

    @property
    def by_row(self) -> np.ndarray:
        """The visit of each row."""
        number = np.empty_like(self.number)
        number[self.order] = self.number
        return number


def gap_on(clock: Clock) -> float:
    """Returns the longest silence within a visit."""
    return VISIT_GAP * (clock.ticks or 0)


def _small(session: np.ndarray) -> np.ndarray:
    """Renumbers the sessions if they do not fit in 32 bits."""
    if np.abs(session).max(initial=0) < 2**31:
        return session
    return np.unique(session, return_inverse=True)[1]
