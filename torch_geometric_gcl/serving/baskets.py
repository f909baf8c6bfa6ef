"""A history as a caller gives it: items, with any times and further columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.readings import MOMENT
from torch_geometric_gcl.serving.catalogue import as_number, is_collection, listed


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
                raise InputError("the log's times are plain numbers")
            else:
                moment = datetime.fromisoformat(text)
                if moment.tzinfo is None:
                    zone = ZoneInfo(self.zone) if self.zone else UTC
                    moment = moment.replace(tzinfo=zone)
                number = moment.timestamp() * self.ticks
            if not np.isfinite(number):
                raise InputError('it is missing')
        except ValueError as error:
            raise InputError(
                f'Cannot read the time {time!r} of a history ({error}): give a date '
                "such as '2024-05-31 14:00', or a number in the log's own unit"
            ) from None
        return self.present - number


class RowRules(NamedTuple):
    """Says what a log's further columns have meant, so that a history's mean the same.

    Attributes:
        min_rating: An item that is rated lower is no like.
        event_weights: The weight of each kind of event.
        reads_weights: Whether the log has had a column of weights.
        mean_weight: That of the log's likes, which a model knows as 1.
    """

    min_rating: float | None = None
    event_weights: Mapping[str, float] | None = None
    reads_weights: bool = False
    mean_weight: float = 1.0


class Basket(NamedTuple):
    """Holds one history, oldest first, and the items that it bars."""

    items: list[str]
    age: np.ndarray
    weight: np.ndarray | None = None
    barred: Sequence[str] = ()


def basket_of(history: Any, calendar: Calendar) -> Basket:
    """Reads items, pairs of an item and its time, or a dictionary of such times."""
    entries: Any = history.items() if isinstance(history, Mapping) else history
    entries = entries.tolist() if hasattr(entries, 'tolist') else entries
    entries = [*entries] if is_collection(entries) else listed(entries)
    if not any(map(is_collection, entries)):
        return basket_of_rows({'item': entries}, calendar, RowRules())
    if not all(is_collection(entry) and len(entry) == 2 for entry in entries):
        raise InputError("A 'history' has items, or else only (item, time) pairs")
    items, times = zip(*entries, strict=True)
    return basket_of_rows({'item': items, 'time': times}, calendar, RowRules())


def basket_of_rows(
    columns: Mapping[str, Sequence], calendar: Calendar, rules: RowRules
) -> Basket:
    """Reads one user's rows as the log's were read. A low rating or a weight of 0 bars
    an item, and a negative quantity takes purchases back."""
    items = listed(columns['item'])
    if 'time' in columns:
        age = np.array([calendar.age(time) for time in columns['time']], float)
    else:
        age = -MOMENT * np.arange(1, len(items) + 1)
    order = np.argsort(-age, kind='stable')
    rows = {name: [values[n] for n in order] for name, values in columns.items()}
    items, weight = listed(rows['item']), _weights(rows, rules)

    is_like = np.ones(len(items), bool) if weight is None else weight > 0
    if 'rating' in rows and rules.min_rating is not None:
        rating = _numbers(rows['rating'])
        latest = {x: r for x, r in zip(items, rating, strict=True) if not np.isnan(r)}
        final = np.array([latest.get(item, np.nan) for item in items])
        is_like &= ~(rating < rules.min_rating) & ~(final < rules.min_rating)
    barred = {*items} - {*compress(items, is_like)}
    if 'quantity' in rows:
        is_like &= _is_kept(items, _numbers(rows['quantity']))
    return Basket(
        [*compress(items, is_like)],
        age[order][is_like].astype(np.float32),
        None if weight is None else weight[is_like].astype(np.float32),
        sorted(barred),
    )


def _weights(rows: Mapping[str, Sequence], rules: RowRules) -> np.ndarray | None:
    factors = []
    if 'weight' in rows and rules.reads_weights:
        factors.append(_numbers(rows['weight']))
        if not (factors[0] >= 0).all():
            raise InputError("A history's weights must be numbers from 0 on")
    if 'event' in rows and rules.event_weights is not None:
        known = {k.strip().casefold(): x for k, x in rules.event_weights.items()}
        kinds = [str(kind).strip().casefold() for kind in rows['event']]
        unknown = sorted({*kinds} - known.keys())
        if unknown:
            raise InputError(
                f"A history has the event {unknown[0][:100]!r}, and the log's are "
                f'{", ".join(map(repr, known))[:200]}'
            )
        factors.append(np.array([known[kind] for kind in kinds]))
    return np.prod(factors, axis=0) / rules.mean_weight if factors else None


def _is_kept(items: list[str], quantity: np.ndarray) -> np.ndarray:
    """Marks the purchases that later returns have not taken back in full."""
    returned: dict[str, float] = defaultdict(float)
    is_kept = np.ones(len(items), bool)
    for n in reversed(range(len(items))):
        if quantity[n] < 0 or quantity[n] > 0:
            is_kept[n] = quantity[n] > returned[items[n]]
            returned[items[n]] = max(returned[items[n]] - quantity[n], 0)
    return is_kept


def _numbers(cells: Sequence) -> np.ndarray:
    return np.array([as_number(str(cell)) for cell in cells])


def _is_number(text: str) -> bool:
    return text.removeprefix('-').replace('.', '', 1).isdigit()
