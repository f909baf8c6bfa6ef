"""Exported models, in the form that the list policy asks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torch_geometric_gcl.serving import scorers
from torch_geometric_gcl.serving.blending import (
    Mixer,
    relative_to,
    shares_by_omission,
    summing_to,
)
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Exclusions, Ranked
from torch_geometric_gcl.serving.readings import Reading, read
from torch_geometric_gcl.serving.scorers import Query, State, best


@dataclass(frozen=True)
class ArrayRanker:
    """Asks an exported model about one user at a time. It has learned the `rows`."""

    model: State
    rows: Histories

    @property
    def knows_users(self) -> bool:
        return self.model['kind'] in ('vectors', 'cosines', 'blend', 'learned blend')

    def trained(self, users: np.ndarray) -> Histories:
        return self.rows.take(users)

    def top_k(
        self,
        histories: Histories | None,
        k: int,
        exclude: Exclusions,
        mask: np.ndarray | None,
    ) -> Ranked:
        barred, lists = exclude.rows(), []
        for n, items in enumerate(barred.split(barred.item)):
            allowed = self._allowed(items, mask)
            lists.append(
                self._list(*self._who(histories, exclude.users, n), k, allowed)
            )
        score, index = (
            zip(*lists, strict=True) if lists else np.empty((2, 1, 0, k), int)
        )
        return np.concatenate(score), np.concatenate(index)

    def scores(
        self, histories: Histories | None, users: np.ndarray, items: Histories
    ) -> np.ndarray:
        rows = enumerate(items.split(items.item))
        return np.concatenate(
            [self._scores(*self._who(histories, users, n), own) for n, own in rows]
        )

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        return scorers.contributions(self.model, _query(None, history), item)

    def similar(self, item: int, k: int, mask: np.ndarray | None) -> Ranked:
        return self._best(self._similarities(item), k, self._allowed([item], mask))

    def _who(
        self, histories: Histories | None, users: np.ndarray, n: int
    ) -> tuple[int | None, Histories]:
        if histories is None:
            return int(users[n]), self.trained(users[n : n + 1])
        return None, histories.take(np.array([n]))

    def _allowed(
        self, barred: np.ndarray | list, mask: np.ndarray | None
    ) -> np.ndarray:
        every = np.ones(len(self.model['priority']), bool)
        allowed = every if mask is None else mask.copy()
        allowed[barred] = False
        return allowed

    def _best(self, scores: np.ndarray, k: int, allowed: np.ndarray) -> Ranked:
        found = best(np.where(allowed, scores, -np.inf), k, self.model['priority'])
        score, index = np.full((1, k), -np.inf, np.float32), np.full((1, k), -1)
        score[0, : len(found)], index[0, : len(found)] = scores[found], found
        return score, index

    def _list(
        self, user: int | None, rows: Histories, k: int, allowed: np.ndarray
    ) -> Ranked:
        return self._best(self._score_all(user, rows), k, allowed)

    def _scores(
        self, user: int | None, rows: Histories, items: np.ndarray
    ) -> np.ndarray:
        return self._score_all(user, rows)[items]

    def _score_all(self, user: int | None, rows: Histories) -> np.ndarray:
        return scorers.score(self.model, _query(user, rows))

    def _similarities(self, item: int) -> np.ndarray:
        return scorers.similarities(self.model, item)


class BlendRanker(ArrayRanker):
    """Scores as a `models.Blend` with fixed shares does."""

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        if history.age is not None:
            return self._by_omission(history, item)
        weight, mean = self._moments(signals := self._signals(None, history), history)
        own = [
            scorers.contributions(m, _query(None, history), item) * m['listable'][item]
            for m in self.model['members']
        ]
        score = weight @ (np.stack(signals)[:, item] - mean)
        return summing_to(score, weight @ np.stack(own))

    def _by_omission(self, history: Histories, item: int) -> np.ndarray:
        def score(rows: Histories) -> np.ndarray:
            items = Histories.of([np.array([item])] * len(rows))
            return self.scores(rows, np.arange(len(rows)), items)

        return shares_by_omission(score, history)

    def _signals(self, user: int | None, rows: Histories) -> list[np.ndarray]:
        """A signal without a reading is its member's own score."""
        signals, members = self._readings, self.model['members']
        items, weights = read(rows, [reading or Reading() for _, reading in signals])
        return [
            scorers.score(members[n], Query(None if reading else user, items.item, x))
            * members[n]['listable']
            for (n, reading), x in zip(signals, weights, strict=True)
        ]

    @cached_property
    def _readings(self) -> list[tuple[int, Reading | None]]:
        return [(n, own and Reading(**own)) for n, own in self.model['signals']]

    def _moments(
        self, signals: list[np.ndarray], rows: Histories
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each member's share over its deviation, and its mean."""
        scores, first = np.stack(signals), signals[0].copy()
        first[rows.item] = -np.inf
        if not len(short := best(first, self.model['num_candidates'])):
            return np.zeros(len(scores)), np.zeros(len(scores))
        mean, spread = scores[:, short].mean(1), scores[:, short].std(1)
        weight, size = np.zeros(len(scores)), np.maximum(scores.max(1), abs(mean))
        np.divide(self.model['shares'], spread, weight, where=spread > 1e-6 * size)
        return weight, mean

    def _score_all(self, user: int | None, rows: Histories) -> np.ndarray:
        weight, mean = self._moments(signals := self._signals(user, rows), rows)
        return (weight[:, None] * (np.stack(signals) - mean[:, None])).sum(0)

    def _similarities(self, item: int) -> np.ndarray:
        return self._score_all(None, Histories.of([np.array([item])]))


class LearnedBlendRanker(BlendRanker):
    """Ranks as a `models.Blend` with learned weights does."""

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        return self._by_omission(history, item)

    @cached_property
    def _mixer(self) -> Mixer:
        return Mixer(**self.model['mixer'], priority=self.model['priority'])

    @cached_property
    def _orders(self) -> dict[int, np.ndarray]:
        """Returns the items in the order of each signal that all users share."""
        mixer = self._mixer
        return {
            n: np.lexsort((-mixer.priority, -mixer.table[:, n - mixer.num_personal]))
            for n in mixer.nominators
            if n >= mixer.num_personal
        }

    def _list(
        self, user: int | None, rows: Histories, k: int, allowed: np.ndarray
    ) -> Ranked:
        signals = self._signals(user, rows)
        found = _Signals(signals, self._orders, self._mixer.priority, allowed)
        return self._mixer.top_k(found, rows, k)

    def _scores(
        self, user: int | None, rows: Histories, items: np.ndarray
    ) -> np.ndarray:
        signals = _Signals(self._signals(user, rows), {}, self._mixer.priority, None)
        return self._mixer.scores(signals, rows, items[None])[0]

    def _similarities(self, item: int) -> np.ndarray:
        if not (alike := self.model['alike']):
            raise ValueError('No member of this blend has similar items')
        signals = self._signals(None, Histories.of([np.array([item])]))
        own = (signals[n] for n in alike)
        return np.mean([relative_to(x, x.mean(), x.max()) for x in own], axis=0)


@dataclass(frozen=True)
class _Signals:
    """Holds the signals of one user."""

    personal: list[np.ndarray]
    orders: dict[int, np.ndarray]
    priority: np.ndarray
    allowed: np.ndarray | None

    def best(self, signal: int, count: int) -> np.ndarray:
        assert self.allowed is not None
        if (order := self.orders.get(signal)) is not None:
            found = order[self.allowed[order]][:count]
        else:
            scores = np.where(self.allowed, self.personal[signal], -np.inf)
            found = best(scores, count, self.priority)
        return np.append(found, np.full(count - len(found), -1))[None]

    def at(self, signal: int, items: np.ndarray) -> np.ndarray:
        return self.personal[signal][items]

    def mean_and_top(self, signal: int) -> tuple[np.ndarray, np.ndarray]:
        return self.personal[signal].mean(), self.personal[signal].max()


def ranker_of(model: State, rows: Histories) -> ArrayRanker:
    kinds = {'blend': BlendRanker, 'learned blend': LearnedBlendRanker}
    return kinds.get(model['kind'], ArrayRanker)(model, rows)


def _query(user: int | None, rows: Histories) -> Query:
    return Query(user, rows.item, rows.weights)
