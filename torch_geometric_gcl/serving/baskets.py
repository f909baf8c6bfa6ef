"""A history as a caller gives it: items, with any times and further columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.dates import TICKS
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.questions import VISIT_GAP
from torch_geometric_gcl.scoring.readings import MOMENT
from torch_geometric_gcl.serving.catalogue import (
    as_id,
    as_number,
    is_collection,
    is_missing,
    listed,
)
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import folded
from torch_geometric_gcl.serving.times import time_on_clock


class Basket(NamedTuple):
    """Holds one history, oldest first.

    Attributes:
        in_visit: A mask of the rows of the visit that is going on.
        barred: The items that are not to be offered.
        targets: The items that a row of a target event has made no longer new.
    """

    items: list[str]
    age: np.ndarray
    weight: np.ndarray | None
    in_visit: np.ndarray
    barred: Sequence[str]
    targets: Sequence[str]


def basket_of(history: Any, schema: Schema, present: float) -> Basket:
    """Reads items, pairs of an item and its time, or a dictionary of such times. The
    ages count from the `present`, at which the model's rows end. The items of a set are
    of one time."""
    entries: Any = history.items() if isinstance(history, Mapping) else history
    entries = entries.tolist() if hasattr(entries, 'tolist') else entries
    entries = [*entries] if is_collection(entries) else listed(entries)
    if not any(map(is_collection, entries)):
        if not isinstance(history, Set):
            return basket_of_rows({'item': entries}, schema, present)
        basket = basket_of_rows({'item': sorted(listed(entries))}, schema, present)
        return basket._replace(age=np.full_like(basket.age, -MOMENT))
    if not all(is_collection(entry) and len(entry) == 2 for entry in entries):
        raise InputError("A 'history' has items, or else only (item, time) pairs")
    items, times = zip(*entries, strict=True)
    return basket_of_rows({'item': items, 'time': times}, schema, present)


def basket_of_rows(
    columns: Mapping[str, Sequence], schema: Schema, present: float
) -> Basket:
    """Reads one user's rows as the log's were read. A low rating or a weight of 0 bars
    an item, and a negative quantity takes purchases back."""
    items, rules = listed(columns['item']), schema.rules
    if 'time' in columns:
        age = np.array(
            [present - time_on_clock(x, schema) for x in columns['time']], float
        )
    else:
        age = -MOMENT * np.arange(1, len(items) + 1)
    # Of the rows of one time, a return comes last, and so does the lower rating.
    ties = [
        -_numbers(columns[x], schema) for x in ('quantity', 'rating') if x in columns
    ]
    order = np.lexsort((*ties, -age))
    rows = {name: [values[n] for n in order] for name, values in columns.items()}
    items, weight = listed(rows['item']), _weights(rows, schema)

    is_like = np.ones(len(items), bool) if weight is None else weight > 0
    if 'rating' in rows and rules.min_rating is not None:
        rating = _numbers(rows['rating'], schema)
        latest = {x: r for x, r in zip(items, rating, strict=True) if not np.isnan(r)}
        final = np.array([latest.get(item, np.nan) for item in items])
        is_like &= ~(rating < rules.min_rating) & ~(final < rules.min_rating)
    barred = {*items} - {*compress(items, is_like)}
    if 'quantity' in rows:
        is_like &= _is_kept(items, _numbers(rows['quantity'], schema))
    is_target = is_like
    if 'event' in rows and rules.target_events is not None:
        is_target = is_like & [
            folded(str(x)) in rules.target_events for x in rows['event']
        ]
    return Basket(
        [*compress(items, is_like)],
        age[order][is_like].astype(np.float32),
        None if weight is None else weight[is_like].astype(np.float32),
        _in_visit(rows, age[order], schema)[is_like],
        sorted(barred),
        [*compress(items, is_target)],
    )


def _in_visit(
    rows: Mapping[str, Sequence], age: np.ndarray, schema: Schema
) -> np.ndarray:
    """Marks the rows of the latest session. Without sessions, those are the rows after
    the last silence, unless the log has gone on for longer than one since."""
    if not len(age):
        return np.zeros(0, bool)
    if 'session' in rows and not is_missing(rows['session'][-1]):
        return np.array(listed(rows['session'])) == as_id(rows['session'][-1])
    if 'time' not in rows:
        return np.ones(len(age), bool)
    gap = VISIT_GAP * TICKS.get(schema.clock or 'date', 0)
    visit = np.cumsum(np.diff(age, prepend=age[0]) < -gap)
    return (visit == visit[-1]) & (age[-1] <= gap)


def _weights(rows: Mapping[str, Sequence], schema: Schema) -> np.ndarray | None:
    factors, rules = [], schema.rules
    if 'weight' in rows and rules.reads_weights:
        factors.append(_numbers(rows['weight'], schema))
        if not (factors[0] >= 0).all():
            raise InputError("A history's weights must be numbers from 0 on")
    if 'event' in rows and rules.event_weights is not None:
        known = {folded(k): x for k, x in rules.event_weights.items()}
        kinds = [folded(str(kind)) for kind in rows['event']]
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


def _numbers(cells: Sequence, schema: Schema) -> np.ndarray:
    """Reads numbers, and texts with the log's decimal mark. A missing one is NaN."""
    texts = [*map(str, cells)]
    if schema.decimal_mark == ',':
        texts = [x.replace('.', '').replace(',', '.') if ',' in x else x for x in texts]
    return np.array([*map(as_number, texts)], float)
