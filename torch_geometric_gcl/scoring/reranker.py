"""A blend with learned weights. Its members name candidates, and a network ranks those
by signals that are computed for these pairs alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.base import (
    Lazy,
    Query,
    Reasons,
    Scorer,
    Scores,
    resolved,
    summing_to,
)
from torch_geometric_gcl.scoring.dense import DenseScores, dense_block
from torch_geometric_gcl.scoring.evidence import (
    Evidence,
    Mixer,
    context_of,
    relative_to,
    visit_context,
)
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import (
    Array,
    Ranked,
    as_numpy,
    joined,
)
from torch_geometric_gcl.scoring.mixture import Mixture
from torch_geometric_gcl.scoring.network import Weights
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import Reading, without_times
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.scoring.trend import prior_of
from torch_geometric_gcl.scoring.vectors import Cosines, VectorScores

STEPS = 16  # An explanation raises each signal from nothing in so many steps.
ACTIVITY = 8.0  # In periods, the half-life of a row in a user's recent activity.


class Nominator(NamedTuple):
    """Names so many candidates, or as many as a list is long, by one signal. The
    columns of the table are numbered after the personal signals. Several signals are
    cosines of one member, and their mean makes one search, which leans to the prior."""

    signals: Sequence[int]
    length: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Reranker(Mixture):
    """Scores a pair by the logarithm of how much likelier than chance it is.

    Attributes:
        table: The signals that are the same for all users (I, T).
        prior: The logarithm of each item's trend, times its weight in a search.
        alike: The signals that say which items are like one.
        period: The scale of the log's times, if it reads any.
        weights: The network, with the scales of its inputs.
        has_exact_spans: Whether a user's top score under a signal is searched for.
        is_calibrated: If not, its scores have no meaning across users and histories, so
            an audience goes by them alone, and an explanation by leaving items out.
        question: What it has learned to answer.
        trend_column: Where the trend starts in the table, if that has one.
        num_counters: So many of its last members are a blend's own counts of visits.
        heads: The reranker for each further question, on the same members.
    """

    kind = 'reranker'

    table: np.ndarray
    prior: np.ndarray | None
    nominators: Sequence[Nominator]
    alike: Sequence[int]
    period: float | None
    weights: Weights
    has_exact_spans: bool
    is_calibrated: bool
    question: str = Question.PERIOD.value
    trend_column: int | None = None
    num_counters: int = 0
    heads: Mapping[str, Lazy[Scorer]] = field(default_factory=dict)

    def __call__(self, query: Query) -> 'RerankedScores':
        rows = self.rows_of(query)
        return RerankedScores(self, self.personal(query.users, rows), rows)

    @property
    def takes_histories(self) -> bool:
        return any(member.takes_histories for member in self.members)

    @property
    def questions(self) -> list[Question]:
        return [
            Question(x) for x in (self.question, *self.heads) if x != Question.PERIOD
        ]

    def asked(self, question: Question) -> Scorer:
        return resolved(self.heads.get(question, self))

    def for_strangers(self) -> np.ndarray:
        """Returns each item's score for a user without any."""
        nobody = Query(rows=without_times(Histories.empty(1)))
        return as_numpy(self.dense(nobody))[0]

    def with_trend(self, trend: np.ndarray) -> Self:
        """Returns the reranker whose table has other columns of the trend."""
        assert self.trend_column is not None
        table = self.table.copy()
        table[:, self.trend_column : self.trend_column + trend.shape[1]] = trend
        heads = {k: resolved(x).with_trend(trend) for k, x in self.heads.items()}
        return replace(self, table=table, prior=prior_of(trend), heads=heads)

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> Ranked:
        """Lists by the mean of the members' scores for one item, each within its span.
        What is popular is like nothing, so the network has no say."""
        if not self.alike:
            raise InputError('No member of this blend has similar items')
        own = replace(self, signals=[self.signals[n] for n in self.alike])
        members = [self.members[signal.member] for signal in own.signals]
        is_dense = sum(member.longest_row == 0 for member in members) > 1

        def top(at: np.ndarray) -> Ranked:
            alone = without_times(Histories.singles(items[at]))
            signals = own.personal(None, alone)
            if not is_dense:
                return self._most_alike(signals, k, alone, mask)
            relative = (
                relative_to(self.kernels, x.dense(), *x.span(True)) for x in signals
            )
            return DenseScores(self, sum(relative) / len(signals)).top(k, alone, mask)

        size = min(self.block, dense_block(self)) if is_dense else self.block
        return joined(self.in_blocks(top, np.arange(len(items)), size))

    def explain(self, query: Query, item: int) -> Reasons:
        """Raises the personal signals from nothing to their values, and credits each
        with its gains. Its items share those as they share the signal. The score that
        the item started from is due to its popularity."""
        if not self.is_calibrated:
            return super().explain(query, item)
        rows, size = query.histories, len(self.signals)
        found = self(query).evidence(np.array([[item]]))
        value = as_numpy(found.values)[0, :, 0]
        start = np.array([self.members[n].popularity_of(item) for n, _ in self.signals])
        is_raised = np.tile(np.eye(size, dtype=int), STEPS)
        progress = np.pad(is_raised.cumsum(1), ((0, 0), (1, 0))) / STEPS
        path = (start[:, None] + (value - start)[:, None] * progress).astype(np.float32)
        items = np.full((1, path.shape[1]), item)
        found = found._replace(items=items, values=self.kernels.array(path[None]))
        scores = as_numpy(self.mixer.scores(found))[0].astype(float)

        distinct = np.unique(rows.item)
        shares, gains = np.zeros(len(distinct)), is_raised @ np.diff(scores)
        for n, asked in enumerate(self.queries(query.users, rows)):
            if gains[n] and value[n] != start[n]:
                own = self._signal_shares(n, asked, rows, item, value[n] - start[n])
                place = np.searchsorted(distinct, own.items)
                slope = gains[n] / (value[n] - start[n])
                shares += slope * np.bincount(place, own.shares, len(distinct))
        return Reasons(distinct, summing_to(gains.sum(), shares), scores[0])

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        if not self.is_calibrated:
            return super().contributions(history, item)
        _, group, count = np.unique(history.item, False, True, True)
        return (self.explain(Query(rows=history), item).shares / count)[group]

    def merged(self, nominees: Sequence[np.ndarray]) -> np.ndarray:
        """Returns each user's nominees once, in the order of a tie."""
        none = self.num_items
        named = np.concatenate(nominees, axis=1)
        places = np.sort(np.where(named >= 0, self.ties.place[named], none), axis=1)
        places[:, 1:][places[:, 1:] == places[:, :-1]] = none
        places.sort(axis=1)
        places = places[:, : (places < none).sum(1).max(initial=1)]
        return self.ties.at(np.where(places < none, places, -1)).astype(np.int32)

    @cached_property
    def mixer(self) -> Mixer:
        weights = {name: self.kernels.array(x) for name, x in self.weights.items()}
        return Mixer(self.kernels, self.kernels.array(self.table), weights)

    @cached_property
    def columns(self) -> dict[int, Shared]:
        """The columns of the table that name candidates, by their signal."""
        start = len(self.signals)
        return {
            n: Shared(
                kernels=self.kernels,
                name=self.name,
                order=self.order,
                scores=self.table[:, n - start],
            )
            for (n, *_), _ in self.nominators
            if n >= start
        }

    @cached_property
    def leaning(self) -> dict[int, Cosines]:
        """The members that search with the prior, by their first signal."""
        found = {}
        for (n, *more), _ in self.nominators:
            if more:
                member = cast(Cosines, self.members[self.signals[n].member])
                found[n] = (
                    member if self.prior is None else member.leaning_to(self.prior)
                )
        return found

    def _grown(self, size: int) -> dict[str, Any]:
        """A further item has the usual value of each column."""
        usual = np.tile(np.median(self.table, axis=0), (size - self.num_items, 1))
        return super()._grown(size) | {
            'table': np.vstack([self.table, usual]),
            'heads': {k: resolved(x).grown(size) for k, x in self.heads.items()},
        }

    def _most_alike(
        self, signals: list[Scores], k: int, alone: Histories, mask: np.ndarray | None
    ) -> Ranked:
        """Is exact if at most one signal is not sparse. The others name all of their
        entries, and any further item lies behind that one's best."""
        nominees, spans, nothing = [], [], Histories.empty(len(alone))
        for n, scores in zip(self.alike, signals, strict=True):
            member = self.members[self.signals[n].member]
            score, index = scores.top(max(k + 1, member.longest_row), nothing, mask)
            nominees.append(index)
            mean, top = scores.span(is_exact=mask is not None)
            spans.append(
                (mean, self.kernels.array(score[:, :1]) if mask is None else top)
            )
        items = self.merged(nominees)
        relative = sum(
            relative_to(self.kernels, scores.at(items.clip(min=0)), *span)
            for scores, span in zip(signals, spans, strict=True)
        )
        items[items == alone.item[:, None]] = -1
        return self.kernels.best_candidates(items, relative / len(signals), k)

    def _signal_shares(
        self, signal: int, asked: Query, rows: Histories, item: int, total: float
    ) -> Reasons:
        """Shares out one signal's `total`, without its popularity, among the items."""
        member = self.members[self.signals[signal].member]
        own = asked.rows if asked.rows is not None else Reading()(rows)
        if not member.takes_histories:
            return Reasons(own.item, np.full(len(own.item), total / len(own.item)))
        borne = member.popularity_of(item) * own.weights / own.weights.sum()
        shares = member.contributions(own, item) - borne
        return Reasons(own.item, summing_to(total, shares))


@dataclass(frozen=True, eq=False)
class RerankedScores(Scores):
    scorer: Reranker
    signals: list[Scores]
    rows: Histories

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        items = self.scorer.merged(self.nominees(k, barred, mask))
        return self.scorer.kernels.best_candidates(items, self.at(items), k)

    def at(self, items: np.ndarray) -> Array:
        return self.scorer.mixer.scores(self.evidence(items))

    def dense(self) -> Array:
        every = np.arange(self.scorer.num_items, dtype=np.int32)
        return self.at(np.tile(every, (len(self.rows), 1)))

    def demand(self, items: np.ndarray) -> Array:
        """Adds the logarithm of each user's recent activity, since a score is only
        about an item's share in whatever its user takes."""
        own, rows = self.scorer, self.rows
        if not own.is_calibrated:
            return self.at(items)
        weights = np.ones(len(rows.item), np.float32)
        if own.period is not None and rows.age is not None:
            weights = np.exp2(-rows.age.clip(min=0) / (ACTIVITY * own.period))
        activity = np.log(rows.sums(weights) + 0.01)
        return self.at(items) + own.kernels.array(activity[:, None])

    def nominees(
        self, k: int, barred: Histories, mask: np.ndarray | None
    ) -> list[np.ndarray]:
        """Returns the items that each nominator names."""
        own = self.scorer
        return [
            self._naming(signals).top(min(max(k, length), own.num_items), barred, mask)[
                1
            ]
            for signals, length in own.nominators
        ]

    def evidence(self, items: np.ndarray) -> Evidence:
        """Computes the signals of each user's row of items. A score of -inf counts as
        the user's mean."""
        own, wanted, size = self.scorer, items.clip(min=0), len(self.signals)
        values = own.kernels.zeros(len(items), size, items.shape[1])
        mean, top = (own.kernels.zeros(len(items), size, 1) for _ in range(2))
        for n, scores in enumerate(self.signals):
            mean[:, n], top[:, n] = scores.span(own.has_exact_spans)
            values[:, n] = scores.at(wanted)
        values = own.kernels.xp.where(values > -np.inf, values, mean)
        context = context_of(self.rows, own.period)
        if own.question != Question.PERIOD:
            context = np.hstack([context, visit_context(self.rows, own.period is None)])
        return Evidence(items, values, mean, top, own.kernels.array(context))

    def _naming(self, signals: Sequence[int]) -> Scores:
        own, first = self.scorer, signals[0]
        if first in own.columns:
            return own.columns[first](Query(rows=self.rows))
        if first not in own.leaning:
            return self.signals[first]
        queries = [cast(VectorScores, self.signals[n]).query for n in signals]
        return VectorScores(own.leaning[first], sum(queries) / len(queries))
