"""The ways to turn a user's rows into one weight for each of their items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories

MOST_HALVINGS = 40  # No weight decays further, so that none becomes zero.
MOMENT = 1e-30  # Items without times follow the end of the log, so far apart.


@dataclass(frozen=True)
class Reading:
    """Says how fast a row loses weight. Rows of one time lose it together, so their
    order in a file has no effect.

    Attributes:
        rows: So many later rows of its user halve the weight.
        age: So does this age, in the unit of the log's times.
        from_latest: Whether the age counts from the user's latest row, and not from the
            end of the log.
        sums: Whether the rows of an item add up. If not, its heaviest counts.
        of_visit: Whether only the rows of the present visit count, or only the earlier
            ones. By default both do.
    """

    rows: float | None = None
    age: float | None = None
    from_latest: bool = False
    sums: bool = False
    of_visit: bool | None = None

    def __call__(self, events: Histories) -> Histories:
        items, [weight] = read(events, [self])
        return replace(items, weight=weight)

    def _weights(self, events: Histories) -> np.ndarray:
        halvings = np.zeros(len(events.item), np.float32)
        if self.rows is not None:
            halvings += _later_rows(events) / self.rows
        if self.age is not None and events.age is not None:
            age = events.age.clip(min=0)
            if self.from_latest:
                age = age - age[events.ptr[events.owner + 1] - 1]
            halvings += age / self.age
        weights = events.weights * np.exp2(-halvings.clip(max=MOST_HALVINGS))
        if self.of_visit is None:
            return weights
        return weights * (in_visit(events) == self.of_visit)


def read(
    events: Histories, readings: Sequence[Reading]
) -> tuple[Histories, list[np.ndarray]]:
    """Returns the distinct items of each row, and their weights under each reading."""
    keys, pair = np.unique(events.keys, return_inverse=True)
    weights = [np.zeros(len(keys), np.float32) for _ in readings]
    for reading, weight in zip(readings, weights, strict=True):
        (np.add if reading.sums else np.maximum).at(
            weight, pair, reading._weights(events).astype(np.float32)
        )
    ptr = np.searchsorted(keys, np.arange(len(events) + 1) << 32)
    return Histories(ptr, keys.astype(np.int32)), weights


def ends_a_visit(events: Histories) -> np.ndarray:
    """Marks the last of each user's rows of one time."""
    if events.age is None:
        return np.ones(len(events.item), bool)
    marks = np.diff(events.age, append=np.nan) != 0
    marks[events.ptr[1:][events.lengths > 0] - 1] = True
    return marks


def without_times(rows: Histories) -> Histories:
    """Gives the entries of each row ages that keep them in order, just after the end of
    the log."""
    return as_visit(rows, np.arange(len(rows.item)) - rows.ptr[rows.owner])


def as_visit(rows: Histories, step: np.ndarray) -> Histories:
    """Gives each entry the age of its step in the present visit, counted from 0."""
    return replace(rows, age=visit_ages(step))


def visit_ages(step: np.ndarray) -> np.ndarray:
    return (-MOMENT * (step + 1)).astype(np.float32)


def in_visit(events: Histories) -> np.ndarray:
    """Marks the rows of the present visit, which follow the end of the log."""
    return np.zeros(len(events.item), bool) if events.age is None else events.age < 0


def _later_rows(events: Histories) -> np.ndarray:
    is_end = ends_a_visit(events)
    end = np.flatnonzero(is_end)[np.cumsum(is_end) - is_end]
    return events.ptr[events.owner + 1] - 1 - end
