"""Scores from a sparse matrix of each item's nearest items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.base import HistoryScorer, Query, Scores
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.kernels import Array, Ranked


@dataclass(frozen=True, eq=False, kw_only=True)
class Neighbors(HistoryScorer):
    """Scores a history by the weighted sum of its items' rows. The time of a list is
    the length of the history times that of a row.

    Attributes:
        neighbors: A row for each item, whose weights are above 0.
    """

    kind, num_nominees, has_logits = 'neighbors', 30, False

    neighbors: Histories

    def __call__(self, query: Query) -> Scores:
        return SparseScores(self, self.rows_of(query))

    def _grown(self, size: int) -> dict[str, Any]:
        ptr = self.neighbors.ptr
        return {
            'neighbors': replace(self.neighbors, ptr=padded(ptr, size + 1, ptr[-1]))
        }

    @cached_property
    def longest_row(self) -> int:
        return int(self.matrix.lengths.max(initial=1))

    @cached_property
    def matrix(self) -> Histories:
        rows = self.neighbors
        return rows if self.known is None else rows.where(self.known[rows.item])

    @cached_property
    def row_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The sum of each row's weights, and that of their squares."""
        weights = self.matrix.weights
        return self.matrix.sums(weights), self.matrix.sums(weights**2)


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts(Neighbors):
    """Scores each item of a history by its weight, so an item is its own neighbour."""

    kind, num_nominees = 'counts', 80

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> NoReturn:
        raise InputError(f'{self.name} has no similar items')

    def _grown(self, size: int) -> dict[str, Any]:
        return {'neighbors': identity(size), 'known': None}


def identity(size: int) -> Histories:
    return Histories.singles(np.arange(size, dtype=np.int32), np.ones(size, np.float32))


@dataclass(frozen=True)
class SparseScores(Scores):
    scorer: Neighbors
    rows: Histories

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        own = self.scorer
        return own.kernels.product_top_k(
            self.rows, own.matrix, k, barred, mask, own.ties
        )

    def at(self, items: np.ndarray) -> Array:
        own = self.scorer
        found = own.kernels.product_at(self.rows, own.matrix, own.num_items, items)
        return own.kernels.array(found)

    def dense(self) -> Array:
        every = np.arange(self.scorer.num_items, dtype=np.int32)
        return self.at(np.tile(every, (len(self.rows), 1)))

    def span(self, is_exact: bool) -> tuple[Array, Array]:
        """The rough top is the length that the scores would have as a vector, if no two
        items of the history shared a neighbour."""
        own, rows = self.scorer, self.rows
        sums, squares = (x[rows.item] for x in own.row_sums)
        mean = rows.sums(rows.weights * sums)[:, None] / own.num_items
        if is_exact:
            top = self.top(1, Histories.empty(len(rows)), None)[0]
        else:
            top = np.sqrt(rows.sums(rows.weights**2 * squares))[:, None]
        return own.kernels.array(mean), own.kernels.array(top)
