"""The extremes of some values, which a few strays cannot move."""

from torch import Tensor

ENOUGH = 20  # Among fewer values than this, none can be called a stray.


def num_strays(count: int) -> int:
    """Returns how many of so many values may be strays: a hundredth, and at least one
    if there are enough."""
    return 0 if count < ENOUGH else max(count // 100, 1)


def usual_top(values: Tensor) -> float:
    """Returns the largest value that is no stray."""
    return float(values.kthvalue(len(values) - num_strays(len(values))).values)


def usual_bottom(values: Tensor) -> float:
    """Returns the smallest value that is no stray."""
    return float(values.kthvalue(1 + num_strays(len(values))).values)
