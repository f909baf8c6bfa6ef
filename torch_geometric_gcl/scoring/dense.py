"""Models that are dense by nature, and score all items to know any."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from torch_geometric_gcl.scoring.base import HistoryScorer, Query, Scorer, Scores
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.kernels import Array, Ranked

LEAST_BLOCK = 64  # Fewer users would not repay a pass over the model's matrices.


@dataclass(frozen=True)
class DenseScores(Scores):
    scorer: Scorer
    scores: Array

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        own = self.scorer
        return own.kernels.best_of(self.scores, k, barred, mask, own.ties)

    def at(self, items: np.ndarray) -> Array:
        return self.scorer.kernels.gather(self.scores, items)

    def dense(self) -> Array:
        return self.scores

    def span(self, is_exact: bool) -> tuple[Array, Array]:
        """An item that scores -inf counts in neither."""
        xp, scores = self.scorer.kernels.xp, self.scores
        mean, top = scores.mean(1), xp.amax(scores, 1)
        if not xp.isfinite(mean).all():
            counts = xp.isfinite(scores)
            mean = xp.where(counts, scores, 0).sum(1) / counts.sum(1).clip(min=1)
            top = xp.where(xp.isfinite(top), top, 0)
        return mean[:, None], top[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(HistoryScorer):
    """Makes a row of all scores for each user."""

    has_logits = False

    @abstractmethod
    def _scores(self, query: Query) -> Array:
        """Returns the scores (B, I)."""

    def __call__(self, query: Query) -> Scores:
        scores = self._scores(query)
        if self.known is not None:
            scores = self.kernels.xp.where(self.kernels.array(self.known), scores, 0)
        return DenseScores(self, scores)

    @property
    def block(self) -> int:
        return dense_block(self)

    @property
    def most_users(self) -> int:
        return self.block

    def _columns(self, rows: Histories, weights: np.ndarray) -> Array:
        """Returns the rows as the columns of a dense matrix, with these weights."""
        keys, entry = np.unique(rows.keys, return_inverse=True)
        sums = np.bincount(entry, weights, len(keys)).astype(np.float32)
        array, out = self.kernels.array, self.kernels.zeros(self.num_items, len(rows))
        out[array(keys & 2**32 - 1), array(keys >> 32)] = array(sums)
        return out

    def _weighted_sum(self, rows: Histories, factor: np.ndarray, x: Array) -> Array:
        """Sums for each row its items' rows of `x`, each with a factor."""
        scaled = Histories(rows.ptr, rows.item, rows.weights * factor[rows.item])
        return self.kernels.spmm(self.kernels.matrix(scaled, self.num_items), x)

    def _both_ways(self, matrix: Histories) -> tuple[Any, Any]:
        """Returns a matrix of users and items and its transpose, for `spmm`."""
        transposed = matrix.transposed(self.num_items)
        return (
            self.kernels.matrix(matrix, self.num_items),
            self.kernels.matrix(transposed, len(matrix)),
        )


def dense_block(scorer: Scorer) -> int:
    """Returns the number of users whose dense rows are made at a time."""
    fitting = scorer.kernels.dense_block // scorer.num_items // 16 * 16
    return min(max(fitting, LEAST_BLOCK), 2 * scorer.kernels.block)


@dataclass(frozen=True, eq=False, kw_only=True)
class Filter(Dense):
    """Scores as `nn.GraphFilter` does, whose docstring has the formula and its names.

    Attributes:
        matrix: The normalised matrix of users and items.
    """

    kind = 'filter'

    matrix: Histories
    degree: np.ndarray
    basis: Array
    p: Sequence[float]
    q: Sequence[float]
    alpha: float
    beta: float
    gamma: float

    def _scores(self, query: Query) -> Array:
        kernels, rows = self.kernels, self.rows_of(query)
        before, into_basis, after_basis, after = self._factors
        signals = [self._columns(rows, rows.weights * before[rows.item])]
        polynomials = [self.p]
        if self.basis.shape[1]:
            weights = self._weighted_sum(rows, into_basis, self._basis)
            low_rank = kernels.matmul(self._basis, weights.T)
            low_rank *= kernels.array(after_basis)[:, None]
            signals.append(low_rank)
            polynomials.append(self.q)
        forth, back = self._matrices
        y = horner(
            lambda x: kernels.spmm(back, kernels.spmm(forth, x)), signals, polynomials
        )
        y *= kernels.array(after)[:, None]
        return y.T

    def _grown(self, size: int) -> dict[str, Any]:
        return {'degree': padded(self.degree, size), 'basis': padded(self.basis, size)}

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        def power(exponent: float) -> np.ndarray:
            out = np.full(self.num_items, exponent == 0, np.float32)
            return np.power(self.degree, exponent, out=out, where=self.degree > 0)

        return [
            power(-self.beta),
            self.alpha * power(-self.gamma),
            power(self.gamma - self.beta),
            power(self.beta),
        ]

    @cached_property
    def _basis(self) -> Array:
        return self.kernels.array(self.basis)

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        return self._both_ways(self.matrix)


def horner(
    step: Callable[[Array], Array],
    signals: Sequence[Array],
    polynomials: Sequence[Sequence[float]],
) -> Array:
    """Returns the sum of some polynomials in a linear `step`, each applied to its own
    signal. They share every step."""
    y = None
    for factors in reversed([*zip_longest(*polynomials, fillvalue=0)]):
        y = None if y is None else step(y)
        for signal, factor in zip(signals, factors, strict=True):
            if factor and y is None:
                y = signal * factor
            elif factor:
                y += signal if factor == 1 else signal * factor
    return signals[0] * 0 if y is None else y


@dataclass(frozen=True, eq=False, kw_only=True)
class Inverse(Dense):
    """Scores as `models.EASE` does.

    Attributes:
        inverse: It is over the items, or if there is a `matrix`, over the users.
        diagonal: That of the inverse over the items.
        weight: The factor of each item in a history.
    """

    kind = 'inverse'

    inverse: Array
    matrix: Histories | None
    diagonal: np.ndarray
    weight: np.ndarray
    self_weight: float

    def _scores(self, query: Query) -> Array:
        kernels, rows = self.kernels, self.rows_of(query)
        if self.matrix is None:
            y = self._weighted_sum(rows, self.weight, self._inverse).T
        else:
            forth, back = self._matrices
            y = self._columns(rows, rows.weights * self.weight[rows.item])
            y -= kernels.spmm(
                back, kernels.matmul(self._inverse, kernels.spmm(forth, y))
            )
        scores = self._columns(rows, (1 + self.self_weight) * rows.weights)
        scores -= y / kernels.array(self.weight * self.diagonal)[:, None]
        return scores.T

    def _grown(self, size: int) -> dict[str, Any]:
        inverse, more = self.inverse, size - self.num_items
        if self.matrix is None:
            inverse = np.pad(inverse, (0, more))
            inverse[-more:, -more:] = np.eye(more)
        ones = {
            name: padded(getattr(self, name), size, 1)
            for name in ('diagonal', 'weight')
        }
        return ones | {'inverse': inverse}

    @cached_property
    def _inverse(self) -> Array:
        return self.kernels.array(self.inverse)

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        assert self.matrix is not None
        return self._both_ways(self.matrix)
