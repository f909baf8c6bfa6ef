"""Telling the scale of some ratings, by what most of their users give."""

from torch import Tensor

from torch_geometric_gcl.data.people import by_user, votes
from torch_geometric_gcl.data.quantiles import ENOUGH, usual_bottom, usual_top

SCALES = 1, 5, 7, 10, 20, 100  # These are the usual tops of a rating scale.
NOISE = 0.02  # A share of counts that fall may still rise by so much.


def middle_of(rating: Tensor, user: Tensor) -> float | None:
    """Returns the middle of the smallest usual scale that holds the ratings of nearly
    all users. Counts have none. The rows are oldest first."""
    if not len(rating):
        return None
    vote, low = votes(user), usual_bottom(by_user(rating, user, 'amin'))
    high = min(usual_top(by_user(rating, user, 'amax')), _quantile(rating, vote, 0.99))
    if low < 0 and (high <= 0 or 0.5 <= -low / high <= 2):
        return 0.0
    top = top_of_scale(high)
    if top is None or _are_counts(rating, vote, top):
        return None
    if low < 0:  # Such a value is a code for something else, and not the scale's foot.
        is_rated = rating >= 0
        low = usual_bottom(by_user(rating[is_rated], user[is_rated], 'amin'))
    return 0.5 if top == 1 else (min(low, 1) + top) / 2


def top_of_scale(high: float) -> int | None:
    return next((top for top in SCALES if high <= top), None)


def _are_counts(rating: Tensor, vote: Tensor, top: int) -> bool:
    """Returns whether the numbers crowd at the foot of a wide range, or fall steadily
    from the smallest. Ratings do neither."""
    if top > 5 and _quantile(rating, vote, 0.5) <= top / 4:
        return True
    is_level = (rating >= 0) & (rating <= top) & (rating == rating.round())
    if len(rating) < ENOUGH or top == 1 or vote[is_level].sum() < 0.9 * vote.sum():
        return False
    shares = rating[is_level].long().bincount(vote[is_level], top + 1) / vote.sum()
    smallest = 0 if shares[0] >= shares[1] else 1
    first, second, third, *rest = shares[smallest:].tolist()
    starts_high = first >= max(0.4, 1.5 * second)
    return starts_high and second >= third > 0 and max(rest) <= third + NOISE


def _quantile(values: Tensor, vote: Tensor, share: float) -> float:
    levels, level = values.unique(return_inverse=True)
    total = level.bincount(vote.double()).cumsum(0)
    return float(levels[(total < share * total[-1] - 1e-9).sum()])
