"""The search along one setting."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar('T')


def climb(value: Callable[[T], float], rungs: Sequence[T], start: int) -> T:
    """Goes up from the rung `start` while the value rises, or else down."""
    best, at = value(rungs[start]), start
    for step in (1, -1):
        while 0 <= at + step < len(rungs) and (found := value(rungs[at + step])) > best:
            best, at = found, at + step
        if at != start:
            break
    return rungs[at]
