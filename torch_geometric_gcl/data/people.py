"""Rules that count people, so that no one user or row decides for everyone."""

import math

import torch
from torch import Tensor

from torch_geometric_gcl.data.quantiles import ENOUGH, usual_top

TENTHS = 10
MARGIN = 2  # A user may have so many times what is usual, and still counts in full.
CROWDING = 0.05  # From this share of a tenth on, a user's rows can move a cut.
WINDOW = 10  # The last rows may take as long as so many times their number took before.


def bounded(values: Tensor, user: Tensor) -> Tensor:
    """Returns some values of rows, of which none is far above the largest that a usual
    user has."""
    tops = by_user(values, user, 'amax')
    tops = tops[tops > 0]
    return values.clamp(max=MARGIN * usual_top(tops)) if len(tops) >= ENOUGH else values


def by_user(values: Tensor, user: Tensor, reduce: str) -> Tensor:
    """Reduces the values of each user who has any to one."""
    count = user.bincount()
    out = values.new_zeros(len(count))
    return out.scatter_reduce_(0, user.long(), values, reduce, include_self=False)[
        count > 0
    ]


def votes(user: Tensor) -> Tensor:
    """Returns for each of some rows, oldest first, how much it counts, up to 1. A
    user's busiest tenth of the rows counts for no more than twice a usual user's."""
    peak, limit = _peaks(user)
    return (limit / peak).clamp(max=1)[user]


def most_rows(user: Tensor) -> float:
    """Returns how many rows of a tenth give a user all the `votes` that one can
    have."""
    return _peaks(user)[1]


def is_crowding(user: Tensor) -> Tensor:
    """Marks those of some rows, oldest first, whose user has far more of some tenth of
    them than anyone else, as a crawler does."""
    peak, limit = _peaks(user)
    is_large = peak > max(limit, CROWDING * len(user) / TENTHS)
    return (
        is_large[user] if is_large.any() else torch.zeros(len(user), dtype=torch.bool)
    )


def end_of(time: Tensor, user: Tensor, future_from: float) -> float:
    """Returns when a log ends, given its rows oldest first. Rows in the future do not
    count. Neither do those after a long silence, if they are one user's or very few."""
    is_real = (time.double() < future_from) & ~is_crowding(user)
    if is_real.any() and not is_real.all():
        time, user = time[is_real], user[is_real]
    others, latest = time[user != user[-1]], math.inf
    if len(others) >= ENOUGH:
        for count in (len(others) // 1000, len(others) // 100):
            before = min((WINDOW + 1) * max(count, 1), len(others) - 1)
            late, earlier = float(others[-1 - count]), float(others[-1 - before])
            latest = min(latest, 2 * late - earlier)
    return float(time[time.double() <= latest][-1])


def _peaks(user: Tensor) -> tuple[Tensor, float]:
    """Returns the most rows that each user has in any tenth, and the limit to those."""
    size = int(user.max()) + 1 if len(user) else 0
    counts = [part.bincount(minlength=size) for part in user.tensor_split(TENTHS)]
    peak = torch.stack(counts).amax(0)
    active = peak[peak > 0]
    return peak, MARGIN * usual_top(active) if len(active) >= ENOUGH else math.inf
