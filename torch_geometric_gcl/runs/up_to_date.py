"""The lists of a baseline that goes on counting while the later rows come."""

from typing import NamedTuple

import numpy as np

from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.runs.export import trend_of
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import empty_lists
from torch_geometric_gcl.serving.feed import Feed, NewRows
from torch_geometric_gcl.serving.lists import Request

STEPS = 10  # The baseline takes in the rows so many times.


class TimedLikes(NamedTuple):
    """Holds the later likes in a fit's numbers, oldest first."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    weight: np.ndarray | None

    def between(self, start: int, stop: int, present: float) -> NewRows:
        users, place = np.unique(self.user[start:stop], return_inverse=True)
        weight = None if self.weight is None else self.weight[start:stop]
        age = (present - self.time[start:stop]).astype(np.float32)
        likes = Histories.grouped(place, self.item[start:stop], len(users), weight, age)
        nothing = Histories.empty(len(users))
        return NewRows(users, likes, nothing, nothing)


def up_to_date_lists(
    baseline: Fit, likes: TimedLikes, users: np.ndarray, k: int
) -> np.ndarray:
    """Returns the list that each of some users would have got shortly before their
    first later row."""
    lists, present = baseline.lists(), baseline.task.lists.present
    feed = Feed(lists, present, lists.events, trend_of(baseline, lists.scorer))
    every, first = np.unique(likes.user, return_index=True)
    rows_before = np.searchsorted(
        likes.time, likes.time[first[every.searchsorted(users)]]
    )
    num_items = max(lists.num_items, int(likes.item.max()) + 1)

    ranked, taken = empty_lists(len(users), k)[1], 0
    for at in np.array_split(rows_before.argsort(), min(STEPS, len(users))):
        if (due := rows_before[at[0]]) > taken:
            feed, taken = (
                feed.taking(likes.between(taken, due, present), num_items),
                due,
            )
        ranked[at] = feed.lists.rank(users[at], Request(k))[1]
    return ranked
