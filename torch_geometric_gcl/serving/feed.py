"""Taking the rows that came after a run into the lists of its export."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.live_rules import recounted
from torch_geometric_gcl.serving.live_trend import LiveTrend


class NewRows(NamedTuple):
    """Holds a row of each kind for some distinct users.

    Attributes:
        likes: Their ages count from the end of the run's log, and so are below 0.
        seen: The items that are no longer new to them.
        barred: The items that they are never to be offered.
    """

    users: np.ndarray
    likes: Histories
    seen: Histories
    barred: Histories


@dataclass(frozen=True, eq=False)
class Feed:
    """Holds some lists with what it takes to renew them. Nothing is edited in place.

    Attributes:
        origin: The time at which the run's log ended.
        events: Each user's rows with their ages at that time, if the model reads those.
        trend: If the model has one, it can also list new items.
        elapsed: How far the present is past the origin.
        latest: The user who is furthest past it, and how far.
    """

    lists: Lists
    origin: float
    events: Histories | None
    trend: LiveTrend | None
    elapsed: float = 0.0
    latest: tuple[int, float] = (-1, 0.0)

    def taking(self, new: NewRows, num_items: int) -> Self:
        new = new._replace(likes=self._unknown(new.users, new.likes))
        after = self._advanced(new)
        lists, trend = self.lists, self.trend
        if trend is not None:
            trend = trend.taking(new.users, new.likes, after.elapsed, num_items)
            lists = _with_trend(lists, trend, _with_previous(new, trend))
        return replace(after, lists=lists, trend=trend)._with_histories(new)

    def _unknown(self, users: np.ndarray, likes: Histories) -> Histories:
        """Leaves out the rows that it has already, so that a retry changes nothing."""
        known = self.events if self.trend is None else self.trend.rows
        if known is None:
            return likes
        own = known.take(users)
        rows = {*_described(own.where(likes.has(own)))}
        return likes.where(np.array([x not in rows for x in _described(likes)], bool))

    def _advanced(self, new: NewRows) -> Self:
        """Moves the present to the latest time that two users have reached. One stray
        row then cannot make everything else look old."""
        assert new.likes.age is not None
        has_rows = new.likes.lengths > 0
        ahead = -new.likes.age[new.likes.ptr[1:][has_rows] - 1]
        reached = dict(zip(new.users[has_rows].tolist(), ahead.tolist(), strict=True))
        user, time = self.latest
        reached[user] = max(reached.get(user, time), time)
        first, *others = sorted(reached.items(), key=lambda entry: -entry[1])
        elapsed = max(self.elapsed, others[0][1]) if others else self.elapsed
        return replace(self, elapsed=elapsed, latest=first)

    def _with_histories(self, new: NewRows) -> Self:
        """A blend that reads rows gets the new ones beside a user's trained vector. Any
        other model folds in each user who has some."""
        lists, users = self.lists, new.users
        likes = new.likes.where(new.likes.item < lists.num_items)
        barred = lists.barred.take(users)
        barred = Histories.joined([barred.where(~likes.has(barred)), new.barred])

        def joined(
            rows: Histories, more: Histories, has_repeats: bool = False
        ) -> Histories:
            own = rows.take(users).then(more.where(more.item < lists.num_items))
            own = own.where(~new.barred.has(own))
            return rows.with_rows(users, own if has_repeats else own.distinct())

        events = None if self.events is None else joined(self.events, likes, True)
        lists = replace(
            lists,
            known=joined(lists.known, likes),
            seen=None if lists.seen is None else joined(lists.seen, new.seen),
            barred=lists.barred.with_rows(users, barred),
        )
        if events is None or events.age is None:
            is_trained = lists.is_trained.copy()
            changed = users[(likes.lengths > 0) | (new.barred.lengths > 0)]
            is_trained[changed[changed < len(is_trained)]] = False
            return replace(self, lists=replace(lists, is_trained=is_trained))
        now = replace(events, age=(events.age + np.float32(self.elapsed)).clip(min=0))
        has_later_rows = lists.scorer.reads_events
        lists = replace(lists, events=now, trained=now, has_later_rows=has_later_rows)
        return replace(self, lists=lists, events=events)


def _with_previous(new: NewRows, trend: LiveTrend) -> np.ndarray:
    """Returns the items of the new rows, and that of each user's row before those."""
    own = trend.rows.take(new.users)
    from_end = own.ptr[own.owner + 1] - np.arange(len(own.item))
    previous = own.item[from_end == new.likes.lengths[own.owner] + 1]
    return np.union1d(new.likes.item, previous)


def _with_trend(lists: Lists, trend: LiveTrend, items: np.ndarray) -> Lists:
    """Returns lists that go by a trend, in which some items have got rows."""
    scorer = trend.renewed(lists.scorer)
    if isinstance(scorer, Reranker) and len(items):
        scorer = recounted(scorer, trend, items)
    listable = padded(lists.listable, scorer.num_items, False)
    listable[items] = True
    scores = (
        scorer.for_strangers() if isinstance(scorer, Reranker) else trend.popularity
    )
    assert scores is not None
    popular = replace(lists.popular, order=scorer.order, scores=scores)
    return replace(lists, scorer=scorer, popular=popular, listable=listable)


def _described(rows: Histories) -> list[tuple]:
    assert rows.age is not None
    columns = rows.keys, rows.age, rows.weights.round(4)
    return [*zip(*(x.tolist() for x in columns), strict=True)]
