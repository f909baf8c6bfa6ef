"""What the rows before a cut say: which pairs are liked, how much, and which not."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import SplitConfig
from torch_geometric_gcl.data.events import BARRED, TRAIN, EventLog
from torch_geometric_gcl.data.weights import weights_of_events
from torch_geometric_gcl.serving.baskets import RowRules

SCALES = 1, 5, 7, 10, 20, 100  # These are the usual tops of a rating scale.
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
    factors = _event_factors(log, rows, config)
    lowest = _lowest(log, rows, config, notes)
    weight = _row_weights(log, rows, factors)
    is_barred = log.flag(BARRED)[rows] | _is_disliked(log, rows, lowest, notes)
    if weight is not None and (count := int((weight == 0).sum())):
        notes.append(f'{count:,} row(s) of weight 0 are neither learned nor offered')
        is_barred |= weight == 0
    is_like = ~is_barred
    if (share := _share_kept(log, rows, notes)) is not None:
        is_like &= share > 0
        weight = None if weight is None else weight * share

    events, barred = (rows if is_like.all() else rows[is_like]), rows[is_barred]
    barred = barred[one_of_each(log, barred) & ~among(log, barred, events)]
    counts = one_of_each(log, events, last=config.repeats == 'last')
    pairs = events if counts.all() else events[counts]
    rules = RowRules(
        lowest,
        dict(zip(log.context.event_kinds, factors, strict=False)) if factors else None,
        'edge_weight' in log.columns,
        1.0 if weight is None or not len(events) else float(weight[is_like].mean()),
    )
    if weight is None and config.half_life is None and config.repeats != 'sum':
        return Snapshot(events, pairs, None, barred, notes, None, rules)
    weight = (torch.ones(len(events)) if weight is None else weight[is_like]).double()
    if config.half_life is not None and len(events):
        time = log.needed('time')[events]
        age = (log.clock.present(time) - time).double()
        age /= log.clock.span(config.half_life)
        weight *= age.clamp(0, -math.log2(FLOOR)).neg().exp2()
    merged = weight
    if config.repeats == 'sum':
        total = weight.new_zeros(len(log)).index_add_(0, log.pair[events], weight)
        merged = total[log.pair[events]]
    return Snapshot(events, pairs, merged[counts], barred, notes, weight.float(), rules)


def of_target_kind(log: EventLog, rows: Tensor, config: Any) -> Tensor:
    """Returns those of some rows whose event is a target. Unless the settings name
    a `target_event`, all are. So are those of a held-out file that has no events."""
    if (names := getattr(config, 'target_event', None)) is None:
        return rows
    event, kinds = log.needed('event')[rows], log.context.event_kinds
    plain = [kind.strip().casefold() for kind in kinds]
    wanted = [name.strip().casefold() for name in names.split(',')]
    if not set(wanted) & set(plain):
        raise InputError(
            f"'target_event' (--target-event) is {names!r}, and the log's events are "
            f'{str(kinds)[1:-1][:200]}'
        )
    codes = torch.tensor([n for n, kind in enumerate(plain) if kind in wanted])
    is_given = (event < 0) & (log.part[rows] > TRAIN) & bool(log.given_parts)
    return rows[torch.isin(event, codes) | is_given]


def one_of_each(log: EventLog, rows: Tensor, last: bool = False) -> Tensor:
    """Marks the first of these rows of each pair, or the last."""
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
    has.index_fill_(0, log.pair.gather(0, others), True)
    return has.gather(0, log.pair.gather(0, rows))


def _event_factors(
    log: EventLog, rows: Tensor, config: SplitConfig
) -> list[float] | None:
    """Returns the weight of each kind of event, and then of a row that has none."""
    kinds = getattr(log.context, 'event_kinds', None)
    if not kinds:
        return None
    if config.event_weights is not None or config.target_event is None:
        return [*weights_of_events(kinds, config.event_weights), 1]
    event = log.columns['event'][rows].long()
    count = (event % (len(kinds) + 1)).bincount(minlength=len(kinds) + 1)
    return (count.max() / count.clamp(min=1)).sqrt().tolist()  # A rare one says more.


def _row_weights(
    log: EventLog, rows: Tensor, factors: list[float] | None
) -> Tensor | None:
    weight = log.columns['edge_weight'][rows] if 'edge_weight' in log.columns else None
    if factors is None:
        return weight
    factor = torch.tensor(factors)[log.columns['event'][rows].long()].float()
    return factor if weight is None else factor * weight


def _lowest(
    log: EventLog, rows: Tensor, config: SplitConfig, notes: list[str]
) -> float | None:
    """Returns the lowest rating of a like, if ratings count."""
    if config.min_rating != 'middle':
        return config.min_rating
    if 'rating' not in (*log.columns, *getattr(log.context, 'unread', ())):
        return None
    rating = log.needed('rating')[rows].float()
    lowest = _middle(rating[~rating.isnan()])
    if lowest is None:
        notes.append('The ratings are on no usual scale, so all rows count as likes')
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
        f'{int(is_low.sum()):,} row(s) rated below {lowest:g} are no likes, and '
        f'{len(final):,} pair(s) whose latest rating is that low are never offered '
        '(--min-rating overrides)'
    )
    return is_low | among(log, rows, final)


def _middle(rating: Tensor) -> float | None:
    """Returns the middle of the smallest usual scale that holds nearly all ratings.
    Numbers that crowd at the foot of a wide range are counts, and have none."""
    if not len(rating):
        return None
    if (low := float(rating.min())) < 0:
        return 0.0
    high = float(rating.kthvalue(math.ceil(0.99 * len(rating))).values)
    top = next((top for top in SCALES if high <= top), None)
    if top is None or (top > 5 and rating.median() <= top / 4):
        return None
    return 0.5 if top == 1 else (min(low, 1) + top) / 2


def _share_kept(log: EventLog, rows: Tensor, notes: list[str]) -> Tensor | None:
    """Returns the share of each row that no later negative quantity has taken back.
    A return undoes the latest purchases of its pair, and never a later one."""
    if 'quantity' not in log.columns:
        return None
    quantity = log.columns['quantity'][rows].double().nan_to_num(0)
    if not (is_return := quantity < 0).any():
        return None
    at = among(log, rows, rows[is_return]).nonzero().view(-1)
    if log.time is None:  # Without times, the order of a file means nothing.
        at = at[is_return[at].int().argsort(stable=True)]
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
