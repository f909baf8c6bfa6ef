"""The trend of an export, which goes on counting as rows come."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from torch_geometric_gcl.scoring import trend
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.scoring.shared import Shared


@dataclass(frozen=True, eq=False)
class LiveTrend:
    """Only the items that get a row are counted again. The others just grow older.

    Attributes:
        rows: Each user's rows, with their ages when the run's log ended.
        votes: How much each user's rows count.
        most_rows: A user with more rows in one period counts as no more.
        usual_length: The median number of a user's rows.
        half_life: That of `popularity`.
        num_usual: The number of items that a blend has learned its scales on.
        visit_gap: The longest silence within a visit, if one can tell.
        elapsed: The time since the run's log ended.
    """

    rows: Histories
    votes: np.ndarray
    most_rows: float | None
    usual_length: int
    period: float
    half_life: float | None
    num_usual: int
    visit_gap: float | None
    elapsed: float = 0.0
    tallies: np.ndarray | None = None
    popularity: np.ndarray | None = None

    def taking(
        self, users: np.ndarray, new: Histories, elapsed: float, num_items: int
    ) -> Self:
        """Returns the trend after the new rows of some users."""
        own = self.rows.take(users).then(new)
        rows = self.rows.with_rows(users, own)
        votes = padded(self.votes, len(rows), 1)
        if self.most_rows is not None and own.age is not None:
            recent = own.sums(own.age + elapsed <= self.period).clip(min=1)
            votes[users] = np.minimum(votes[users], self.most_rows / recent)
        after = replace(self, rows=rows, votes=votes, elapsed=elapsed)
        if self.tallies is None or self.popularity is None:
            tallies, popularity = after._counted(np.ones(num_items, bool))
            return replace(after, tallies=tallies, popularity=popularity)

        has_row = np.bincount(new.item, minlength=num_items) > 0
        tallies, popularity = after._counted(has_row)
        passed, at = (
            elapsed - self.elapsed,
            np.flatnonzero(~has_row[: len(self.tallies)]),
        )
        tallies[at] = trend.aged(self.tallies[at], passed / self.period)
        popularity[at] = self.popularity[at] * 2 ** -(
            passed / (self.half_life or np.inf)
        )
        return replace(after, tallies=tallies, popularity=popularity)

    def renewed(self, scorer: Scorer) -> Scorer:
        """Returns a scorer that goes by this trend, and has room for all its items."""
        assert self.tallies is not None and self.popularity is not None
        scorer = scorer.grown(len(self.popularity))
        if isinstance(scorer, Reranker):
            return scorer.with_trend(trend.table_of(self.tallies, self.num_usual))
        if isinstance(scorer, Shared):
            scorer = replace(scorer, scores=self.popularity)
        by_trend = np.argsort(-self.popularity[scorer.order], kind='stable')
        return replace(scorer, order=scorer.order[by_trend])

    def _counted(self, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the tallies and the popularity that the rows of some items give."""
        rows = self.rows.where(is_wanted[self.rows.item])
        assert rows.age is not None
        order = np.argsort(-rows.age, kind='stable')
        user, item = rows.owner[order], rows.item[order]
        _, first, pair = np.unique(user << 32 | item, True, True)
        repeats = np.flatnonzero(first[pair] != np.arange(len(item)))
        counted = trend.CountedRows(
            item,
            (rows.age[order] + np.float32(self.elapsed)).clip(min=0),
            None if rows.weight is None else rows.weight[order],
            self.votes[user],
            (repeats, first[pair[repeats]]),
            len(is_wanted),
        )
        share = 1 / self.rows.lengths[user].clip(min=self.usual_length)
        tallies = counted.tallies(self.period, share, trend.confirmed_rows(user, item))
        return tallies, counted.popularity(self.half_life)
