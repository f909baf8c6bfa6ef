"""Scores that are dot products of vectors, and the search for the nearest ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.base import Lazy, Query, Scorer, Scores, resolved
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.kernels import Array, Kernels, Order, Ranked, as_numpy

DEVIATIONS = 4.0  # A user's top score lies about so many above their mean.
MIN_NORM = 1e-12


class Index:
    """Searches some keys exactly. It holds them in the order of a tie, which also puts
    the likely winners first, so that few scores enter a list only to leave it."""

    def __init__(self, kernels: Kernels, keys: Array, ties: Order) -> None:
        self._kernels, self._ties = kernels, ties
        self._keys = keys[kernels.array(ties.items)]
        self._has_served = False

    def search(
        self, query: Array, k: int, barred: Histories, mask: np.ndarray | None
    ) -> Ranked:
        barred = barred.rising(self._ties.place)
        mask = None if mask is None else mask[self._ties.items]
        repays_sketch = len(query) > 1 or self._has_served
        sketch, self._has_served = self._sketch if repays_sketch else None, True
        score, places = self._kernels.top_k(query, self._keys, k, barred, mask, sketch)
        return score, self._ties.at(places)

    @cached_property
    def _sketch(self) -> Any:
        return self._kernels.sketch(self._keys)


@dataclass(frozen=True, eq=False, kw_only=True)
class Vectors(Scorer):
    """Scores by the dot product of a user's vector and an item's. A history's vector is
    the weighted sum of its items' rows of `history`, over a power of its weight.

    Attributes:
        history: Without it, the model cannot score a history.
    """

    kind: ClassVar[str | None] = 'vectors'

    users: Lazy[Array]
    items: Array
    history: Lazy[Array] | None
    exponent: float = 0.5

    def __call__(self, query: Query) -> 'VectorScores':
        if query.users is not None:
            return VectorScores(self, self._users[self.kernels.array(query.users)])
        return VectorScores(self, self.fold_in(query.histories))

    def fold_in(self, rows: Histories) -> Array:
        """Returns a vector for each history."""
        total = rows.sums(rows.weights)
        scale = np.where(total > 0, total, np.inf) ** -np.float32(self.exponent)
        return self._pooled(rows) * self.kernels.array(scale)[:, None]

    @property
    def takes_histories(self) -> bool:
        return self.history is not None

    @property
    def knows_users(self) -> bool:
        return True

    @property
    def needs_torch(self) -> bool:
        return self.kind is None or self.history is None

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        scale = history.weights / history.weights.sum() ** self.exponent
        return self._rows(history) @ as_numpy(self.keys[item]) * scale

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> Ranked:
        """Lists the other items of largest cosine."""
        if not self.takes_histories:
            raise InputError(f'{self.name} has no similar items')

        def top(at: np.ndarray) -> Ranked:
            query = self._directions[self.kernels.array(items[at])]
            return self._by_cosine.search(query, k, Histories.singles(items[at]), mask)

        return self._lists(top, len(items), k)

    def _grown(self, size: int) -> dict[str, Any]:
        return {
            'items': padded(self.items, size),
            'history': padded(self._history, size),
        }

    @cached_property
    def keys(self) -> Array:
        keys = self.kernels.array(self.items)
        if self.known is None:
            return keys
        return keys * self.kernels.array(self.known)[:, None]

    @cached_property
    def index(self) -> Index:
        return Index(self.kernels, self.keys, self.ties)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean key (F, 1), and the keys' covariance (F, F)."""
        keys = as_numpy(self.keys)
        mean = keys.mean(0, dtype=float).astype(np.float32)
        centred = keys - mean
        covariance = centred.T @ centred / np.float32(len(keys))
        return self.kernels.array(mean[:, None]), self.kernels.array(covariance)

    @cached_property
    def _users(self) -> Array:
        return self.kernels.array(resolved(self.users))

    @cached_property
    def _history(self) -> Array:
        if self.history is None:
            raise InputError(f'{self.name} cannot score a bare history')
        return self.kernels.array(resolved(self.history))

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.keys)

    @cached_property
    def _by_cosine(self) -> Index:
        return Index(self.kernels, self._directions, self.ties)

    def _pooled(self, rows: Histories) -> Array:
        return self.kernels.spmm(
            self.kernels.matrix(rows, self.num_items), self._history
        )

    def _rows(self, history: Histories) -> np.ndarray:
        return as_numpy(self._history[self.kernels.array(history.item)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Cosines(Vectors):
    """Scores by a cosine over a temperature, plus a bias. That is the last column of
    the items, where the users have ones."""

    kind, num_nominees = 'cosines', 130

    temperature: float

    def fold_in(self, rows: Histories) -> Array:
        query = self.kernels.zeros(len(rows), self.items.shape[1]) + 1
        query[:, :-1] = unit_rows(self._pooled(rows)) / self.temperature
        return query

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns shares that bear the bias by their weights, and sum to the score."""
        weights, key = history.weights, as_numpy(self.keys[item])
        rows = self._rows(history) * weights[:, None]
        length = max(float(np.linalg.norm(rows.sum(0))), MIN_NORM) * self.temperature
        return rows @ key[:-1] / length + key[-1] * weights / weights.sum()

    def popularity_of(self, item: int) -> float:
        return float(self.keys[item, -1])

    def leaning_to(self, prior: np.ndarray) -> 'Cosines':
        """Returns a scorer whose bias is higher by a `prior` of each item."""
        items = self.keys + 0
        items[:, -1] += self.kernels.array(prior)
        return replace(self, items=items, known=None)

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.keys[:, :-1])


@dataclass(frozen=True)
class VectorScores(Scores):
    scorer: Vectors
    query: Array

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        return self.scorer.index.search(self.query, k, barred, mask)

    def at(self, items: np.ndarray) -> Array:
        return self.scorer.kernels.dots(self.query, self.scorer.keys, items)

    def dense(self) -> Array:
        return self.scorer.kernels.matmul(self.scorer.keys, self.query.T).T

    def span(self, is_exact: bool) -> tuple[Array, Array]:
        kernels, (centre, covariance) = self.scorer.kernels, self.scorer.moments
        mean = kernels.matmul(self.query, centre)
        if is_exact:
            top = self.top(1, Histories.empty(len(mean)), None)[0]
            return mean, kernels.array(top)
        variance = (kernels.matmul(self.query, covariance) * self.query).sum(1)
        return mean, mean + DEVIATIONS * variance.clip(min=0)[:, None] ** 0.5


def unit_rows(x: Array) -> Array:
    length = (x * x).sum(1) ** 0.5
    return x / length.clip(min=MIN_NORM)[:, None]
