"""What the rows before a cut say: which pairs are liked, how much, and which not."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.config import SplitConfig
from torch_geometric_gcl.data.event_kinds import (
    learned_weights,
    target_names,
    weights_of_events,
)
from torch_geometric_gcl.data.events import BARRED, TRAIN, EventLog
from torch_geometric_gcl.data.people import bounded, is_crowding
from torch_geometric_gcl.data.ratings import middle_of
from torch_geometric_gcl.serving.schema import RowRules
from torch_geometric_gcl.serving.spellings import folded

FLOOR = 1e-12  # No weight decays below this, so the powers of a degree stay finite.


class Snapshot(NamedTuple):
    """The tensors hold indices of the log's rows, oldest first.

    Attributes:
        events: The rows that count as likes.
        rows: One of the `events` for each pair.
        weight: The weight of each of those pairs, if anything weighs them.
        barred: One row for each pair that is never offered to its user.
        notes: Lines that count the rows that are no likes.
        event_weight: The weight of each of the `events`, if anything weighs them.
        rules: What the rows' ratings, kinds and weights have meant.
    """

    events: Tensor
    rows: Tensor
    weight: Tensor | None
    barred: Tensor
    notes: list[str]
    event_weight: Tensor | None = None
    rules: RowRules = RowRules()


def take_snapshot(log: EventLog, rows: Tensor, config: SplitConfig) -> Snapshot:
    """Reads these rows of the log, which are given oldest first, and no others."""
    notes: list[str] = []
    if 'edge_label' in log.columns:
        rows = rows[log.columns['edge_label'][rows] > 0]
    factors = _event_factors(log, rows, config, notes)
    lowest = _lowest(log, rows, config, notes)
    weight = _row_weights(log, rows, factors, notes)
    is_barred = _is_disliked(log, rows, lowest, notes)
    if BARRED in log.columns:
        is_barred |= log.columns[BARRED][rows]
    given = weight  # A weight of 0 bars a pair only if it is the user's own.
    if factors is not None and config.event_weights is None:
        given = _row_weights(log, rows, None, [])
    if given is not None and (count := int((given == 0).sum())):
        notes.append(f'{count:,} row(s) of weight 0 are neither learned nor offered')
        is_barred |= given == 0
    is_like = ~is_barred if weight is None else ~is_barred & (weight > 0)
    if (share := _share_kept(log, rows, notes)) is not None:
        is_like &= share > 0
        weight = None if weight is None else weight * share

    events, barred = marked(rows, is_like), marked(rows, is_barred)
    barred = barred[one_of_each(log, barred) & ~among(log, barred, events)]
    counts = one_of_each(log, events, last=config.repeats == 'last')
    pairs = marked(events, counts)
    rules = RowRules(
        lowest,
        dict(zip(log.context.event_kinds, factors, strict=False)) if factors else None,
        'edge_weight' in log.columns,
        1.0 if weight is None or not len(events) else float(weight[is_like].mean()),
        None if config.target_event is None else target_names(config.target_event),
    )
    if weight is None and config.half_life is None and config.repeats != 'sum':
        return Snapshot(events, pairs, None, barred, notes, None, rules)
    weight = (torch.ones(len(events)) if weight is None else weight[is_like]).double()
    if config.half_life is not None and len(events):
        age = log.end(events) - log.needed('time')[events].double()
        age /= log.clock.span(config.half_life)
        weight *= age.clamp(0, -math.log2(FLOOR)).neg().exp2()
    merged = weight
    if config.repeats == 'sum':
        total = weight.new_zeros(len(log)).index_add_(0, log.pair[events], weight)
        merged = _bounded(log, events, total[log.pair[events]], 'summed weight', notes)
    return Snapshot(events, pairs, merged[counts], barred, notes, weight.float(), rules)


def marked(rows: Tensor, mask: Tensor) -> Tensor:
    """Returns `rows[mask]`, which is no copy if all are marked. NumPy takes a third of
    torch's time."""
    if mask.all():
        return rows
    kept = torch.from_numpy(rows.numpy()[mask.numpy()])
    park(kept)
    return kept


def of_target_kind(log: EventLog, rows: Tensor, config: Any) -> Tensor:
    """Returns those of some rows whose event is a target. Unless the settings name
    a `target_event`, all are. So are those of a held-out file that has no events."""
    if (names := getattr(config, 'target_event', None)) is None:
        return rows
    event, kinds = log.needed('event')[rows], log.context.event_kinds
    wanted = target_names(names)
    codes = torch.tensor([n for n, x in enumerate(kinds) if folded(x) in wanted]).long()
    is_given = (event < 0) & (log.part[rows] > TRAIN) & bool(log.given_parts)
    return rows[torch.isin(event, codes) | is_given]


def without_crawlers(log: EventLog, rows: Tensor, events: Tensor) -> Tensor:
    """Returns those of some rows whose users do not crowd a period of the `events`."""
    if log.time is None or log.clock is Clock.ROW_ORDER:
        return rows
    user = log.pairs[0]
    crawlers = user[events[is_crowding(user[events])]].unique()
    return rows[~torch.isin(user[rows], crawlers)] if len(crawlers) else rows


def one_of_each(log: EventLog, rows: Tensor, last: bool = False) -> Tensor:
    """Marks the first of these rows of each pair, or the last."""
    if not log.has_repeats:
        return torch.ones(len(rows), dtype=torch.bool)
    is_repeated = log.is_repeated.gather(0, rows)
    place = is_repeated.nonzero().view(-1)
    pair = log.pair[rows[place]]
    chosen = place.new_empty(len(log)).scatter_reduce_(
        0, pair, place, 'amax' if last else 'amin', include_self=False
    )
    return (~is_repeated).index_put_((place,), chosen[pair] == place)


def among(log: EventLog, rows: Tensor, others: Tensor) -> Tensor:
    """Marks the `rows` whose pair one of the `others` has."""
    if not (len(rows) and len(others)):
        return torch.zeros(len(rows), dtype=torch.bool)
    has = torch.zeros(len(log), dtype=torch.bool)
    if log.has_repeats:
        rows, others = (log.pair.gather(0, x) for x in (rows, others))
    return has.index_fill_(0, others, True).gather(0, rows)


def _event_factors(
    log: EventLog, rows: Tensor, config: SplitConfig, notes: list[str]
) -> list[float] | None:
    """Returns the weight of each kind of event, and then of a row that has none."""
    kinds = getattr(log.context, 'event_kinds', None)
    if not kinds:
        return None
    if config.event_weights is not None or config.target_event is None:
        return [*weights_of_events(kinds, config.event_weights), 1]
    weights = learned_weights(log, rows, config.target_event)
    listed = ', '.join(
        f'{k[:40]}={x:.2g}' for k, x in zip(kinds[:20], weights, strict=False)
    )
    notes.append(
        f'By how often they lead to a target, the events weigh {listed} '
        '(--event-weights overrides)'
    )
    return [*weights, 1]


def _row_weights(
    log: EventLog, rows: Tensor, factors: list[float] | None, notes: list[str]
) -> Tensor | None:
    weight = None
    if 'edge_weight' in log.columns:
        weight = _bounded(log, rows, log.columns['edge_weight'][rows], 'weight', notes)
    if factors is None:
        return weight
    factor = torch.tensor(factors)[log.columns['event'][rows].long()].float()
    return factor if weight is None else factor * weight


def _bounded(
    log: EventLog, rows: Tensor, weight: Tensor, name: str, notes: list[str]
) -> Tensor:
    """Lowers the weights that are far above those of all other users, and says so."""
    lowered = bounded(weight, log.pairs[0, rows])
    if count := int((lowered < weight).sum()):
        notes.append(
            f"{count:,} row(s) have a {name} far above other users', and count as "
            f'{lowered.max():g}'
        )
    return lowered


def _lowest(
    log: EventLog, rows: Tensor, config: SplitConfig, notes: list[str]
) -> float | None:
    """Returns the lowest rating of a like, if ratings count."""
    if config.min_rating != 'middle':
        return config.min_rating
    if 'rating' not in (*log.columns, *getattr(log.context, 'unread', ())):
        return None
    rating = log.needed('rating')[rows].float()
    is_rated = ~rating.isnan()
    lowest = middle_of(rating[is_rated], log.pairs[0, rows[is_rated]])
    if lowest is None:
        notes.append(
            'The ratings look like counts, or are on no usual scale, so all rows count '
            'as positives (--min-rating overrides)'
        )
    return lowest


def _is_disliked(
    log: EventLog, rows: Tensor, lowest: float | None, notes: list[str]
) -> Tensor:
    """Marks each low rating, and all rows of a pair whose latest rating is low."""
    if lowest is None:
        return torch.zeros(len(rows), dtype=torch.bool)
    rating = log.needed('rating')[rows].float()
    is_rated = ~rating.isnan()
    is_low, rated = rating < lowest, rows[is_rated]
    final = rated[one_of_each(log, rated, last=True) & is_low[is_rated]]
    notes.append(
        f'{int(is_low.sum()):,} row(s) rated below {lowest:g} are no positives, and '
        f'{len(final):,} pair(s) whose latest rating is that low are never offered '
        '(--min-rating overrides)'
    )
    return is_low | among(log, rows, final)


def _share_kept(log: EventLog, rows: Tensor, notes: list[str]) -> Tensor | None:
    """Returns the share of each row that no later negative quantity has taken back.
    A return undoes the latest purchases of its pair, and never a later one."""
    if 'quantity' not in log.columns:
        return None
    quantity = log.columns['quantity'][rows].double().nan_to_num(0)
    if not (is_return := quantity < 0).any():
        return None
    at = among(log, rows, rows[is_return]).nonzero().view(-1)
    at = at[is_return[at].int().argsort(stable=True)]  # They follow rows of their time.
    if log.time is not None:
        at = at[log.time[rows[at]].argsort(stable=True)]
    pair, order = log.pair[rows[at]].sort(stable=True)
    amount = quantity[at := at[order]]

    # What is left of a purchase is how far the running total stays above its start.
    total = amount.cumsum(0)
    levels, rank = total.unique(return_inverse=True)
    lowest = (pair * len(at) + rank).flip(0).cummin(0).values.flip(0) % len(at)
    left = ((levels[lowest] - total + amount) / amount).where(amount != 0, 1)
    share = torch.ones(len(rows))
    share[at] = left.where((amount >= 0) & (left > 1e-6), 0).float()
    notes.append(
        f'{int(is_return.sum()):,} row(s) with a negative quantity take purchases '
        f'back, and undo {int(((share == 0) & ~is_return).sum()):,} row(s) entirely'
    )
    return share
