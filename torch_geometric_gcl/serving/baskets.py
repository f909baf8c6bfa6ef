"""A history as a caller gives it: items, each with or without a time."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from torch_geometric_gcl.serving.catalogue import is_collection, listed
from torch_geometric_gcl.serving.histories import Histories

MOMENT = 1e-30  # Items without times follow the end of the log, so far apart.


class Calendar(NamedTuple):
    """Relates a caller's times to those of a log.

    Attributes:
        present: The time at which the model's rows end.
        ticks: How many of the log's units make a second, if that is known.
        zone: The zone of a date that names none. The default is UTC.
    """

    present: float = 0.0
    ticks: int | None = 1
    zone: str | None = None

    def age(self, time: Any) -> float:
        """Takes a date, as an object or in ISO 8601, or a number of the log's."""
        text = str(time).strip()
        is_compact = text.isdigit() and len(text) == 8 and self.ticks is not None
        try:
            if not is_compact and (isinstance(time, Real) or _is_number(text)):
                number = float(text)
            elif self.ticks is None:
                raise ValueError("the log's times are plain numbers")
            else:
                moment = datetime.fromisoformat(text)
                if moment.tzinfo is None:
                    zone = ZoneInfo(self.zone) if self.zone else UTC
                    moment = moment.replace(tzinfo=zone)
                number = moment.timestamp() * self.ticks
            if not np.isfinite(number):
                raise ValueError('it is missing')
        except ValueError as error:
            raise ValueError(
                f'Cannot read the time {time!r} of a history ({error}): give a date '
                "such as '2024-05-31 14:00', or a number in the log's own unit"
            ) from None
        return self.present - number


def with_ages(history: Any, calendar: Calendar) -> tuple[list[str], np.ndarray]:
    """Returns the items of a history, oldest first, and their ages."""
    entries: Any = history.items() if isinstance(history, Mapping) else history
    entries = entries.tolist() if hasattr(entries, 'tolist') else entries
    entries = [*entries] if is_collection(entries) else listed(entries)
    if not any(map(is_collection, entries)):
        rows = without_times(Histories.of([np.arange(len(entries))]))
        return listed(entries), np.asarray(rows.age)
    if not all(is_collection(entry) and len(entry) == 2 for entry in entries):
        raise ValueError("A 'history' has items, or else only (item, time) pairs")
    age = np.array([calendar.age(time) for _, time in entries])
    order = np.argsort(-age, kind='stable')
    return listed(entries[n][0] for n in order), age[order].astype(np.float32)


def without_times(rows: Histories) -> Histories:
    """Gives the entries of each row ages that keep them in order, just after the end of
    the log."""
    position = np.arange(len(rows.item)) - rows.ptr[rows.owner]
    return replace(rows, age=(-MOMENT * (position + 1)).astype(np.float32))


def _is_number(text: str) -> bool:
    return text.removeprefix('-').replace('.', '', 1).isdigit()
