"""The lists that a task has made, so that none is made twice."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.serving.lists import Lists


class UserLists(NamedTuple):
    """Holds some rising users, and the items of each one's list."""

    users: np.ndarray
    ranked: np.ndarray


class KeptLists:
    """Keeps a model's lists for as long as its scorer lives. That ends when a weight
    changes, so they are never stale."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Scorer, dict[tuple, UserLists]]
        self._kept = WeakKeyDictionary()

    def of(
        self,
        lists: Lists,
        part: str,
        users: np.ndarray,
        rank: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Returns these users' lists. It has `rank` make those that it lacks."""
        kept = self.at(lists, part)
        missing = users if kept is None else users[~np.isin(users, kept.users)]
        if kept is None or len(missing):
            kept = self.add(lists, part, UserLists(missing, rank(missing)))
        return kept.ranked[np.searchsorted(kept.users, users)].astype(np.int64)

    def at(self, lists: Lists, part: str) -> UserLists | None:
        return self._kept.get(lists.scorer, {}).get((part, lists.reading))

    def add(self, lists: Lists, part: str, new: UserLists) -> UserLists:
        """Keeps further lists, and returns all."""
        both = [x for x in (self.at(lists, part), new) if x is not None]
        users, ranked = map(np.concatenate, zip(*both, strict=True))
        users, first = np.unique(users, return_index=True)
        kept = UserLists(users, ranked[first].astype(np.int32))
        self._kept.setdefault(lists.scorer, {})[part, lists.reading] = kept
        return kept
