"""The ways to choose the rows of a log that a part holds out.

A splitter gets the `rows` that could be targets, oldest first, and marks rows of the
whole log: its targets, and those that must go with them.
"""

import math

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sort import rising, stable_argsort
from torch_geometric_gcl.data.events import PINNED, EventLog
from torch_geometric_gcl.data.relations import first_occurrence, last_occurrence
from torch_geometric_gcl.data.snapshot import among


def by_time(log: EventLog, rows: Tensor, ratio: float) -> Tensor:
    """Cuts between two different times, as near to the ratio as it can, and after the
    last row that must be trained on."""
    time = log.needed('time')
    times = time[rows]
    cuts = times.diff().nonzero().view(-1) + 1
    start = int((times.double() <= _pinned_end(log)).sum())
    if len(cuts := cuts[cuts >= start]) == 0:
        raise InputError(
            f'The {len(times) - start:,} pairs that are left to hold out all have one '
            "time, so they cannot be split by time: set 'valid_ratio' or 'test_ratio' "
            "to 0, or 'split' to 'random'"
        )
    wanted = start + round((len(times) - start) * (1 - ratio))
    return time >= times[cuts[(cuts - wanted).abs().argmin()]]


def by_horizon(log: EventLog, rows: Tensor, horizon: float | str) -> Tensor:
    """Cuts so long before the end of the rows, and after the last row that must be
    trained on."""
    time, end = log.needed('time').double(), log.end(rows)
    if (cut := end - log.clock.span(horizon, 'horizon')) < time[rows[0]]:
        left = log.clock.spell_span(end - float(time[rows[0]]))
        raise InputError(
            f"A 'horizon' (--horizon) of {horizon} leaves nothing to train on: the "
            f'rows that are left to hold it out of span {left}'
        )
    return time > max(cut, _pinned_end(log))


def leave_one_out(log: EventLog, rows: Tensor, order: Tensor) -> Tensor:
    """Cuts each history before its last target, unless that is its only one. `order`
    lists all rows of the log, oldest first."""
    user, place = log.pairs[0], order.argsort()
    last = rows[last_occurrence(user[rows]) & ~first_occurrence(user[rows])]
    last = last[~log.flag(PINNED)[last]]
    cut = torch.full((int(user.max()) + 1,), len(log))
    return place >= cut.index_copy_(0, user[last], place[last])[user]


def at_random(
    log: EventLog, rows: Tensor, ratio: float, generator: torch.Generator, by_row: bool
) -> Tensor:
    """Takes a share of each user's targets, rounded up or down at random, and leaves
    each user one. Unless it goes `by_row`, all rows of a pair stay together."""
    rows = rising(rows)
    user = log.pairs[0].int().index_select(0, rows)
    count = user.bincount()
    quota = count * ratio + torch.rand(len(count), generator=generator)
    quota = quota.long().minimum(count - 1)
    order = torch.randperm(len(user), generator=generator, dtype=torch.int32)
    pinned = log.flag(PINNED).index_select(0, rows)
    by_user = stable_argsort(user.mul_(2).add_(pinned).index_select(0, order))
    # Each user's first rows in that order are taken.
    skipped = (count - quota.clamp_(min=0)).cumsum(0) - (count - quota)
    places = torch.arange(int(quota.sum())) + skipped.repeat_interleave(quota)
    taken = order[by_user[places]]
    held = rows[taken][~pinned[taken]]
    if by_row or not log.has_repeats:
        return torch.zeros(len(log), dtype=torch.bool).index_fill_(0, held, True)
    return among(log, torch.arange(len(log)), held)


def across_users(
    log: EventLog, rows: Tensor, ratio: float, generator: torch.Generator, spares: bool
) -> Tensor:
    """Takes a share of all pairs at random. If it `spares` them, each user and each
    item keeps a pair."""
    rows = rows.sort().values[torch.randperm(len(rows), generator=generator)]
    is_held = torch.arange(len(rows)) >= round(len(rows) * (1 - ratio))
    for side in log.pairs if spares else ():
        is_held &= ~first_occurrence(side[rows])
    return among(log, torch.arange(len(log)), rows[is_held])


def _pinned_end(log: EventLog) -> float:
    """Returns when the rows end that must be trained on."""
    rows = log.flag(PINNED).nonzero().view(-1)
    if not len(rows):
        return -math.inf
    return log.end(rows[log.needed('time')[rows].argsort(stable=True)])
