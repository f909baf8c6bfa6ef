"""Scores that are the same for every user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.base import Query, Scorer, Scores
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.kernels import Array, Order, Ranked


@dataclass(frozen=True, eq=False, kw_only=True)
class Shared(Scorer):
    """Lists the first items of one ranking. The time of a list does not follow the
    number of items.

    Attributes:
        scores: The score of each item.
    """

    kind: ClassVar[str | None] = 'shared'
    num_nominees, has_logits = 30, False

    scores: np.ndarray

    def __call__(self, query: Query) -> Scores:
        return SharedScores(self, len(query))

    @property
    def block(self) -> int:
        return self.most_users

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        return np.zeros(len(history.item), np.float32)

    def popularity_of(self, item: int) -> float:
        return float(self.values[item])

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> NoReturn:
        raise InputError(f'{self.name} has no similar items')

    def _grown(self, size: int) -> dict[str, Any]:
        return {'scores': padded(self.scores, size)}

    @cached_property
    def values(self) -> np.ndarray:
        scores = self.scores.astype(np.float32, copy=False)
        return scores if self.known is None else scores * self.known

    @cached_property
    def ranking(self) -> Order:
        by_score = np.argsort(-self.values[self.order], kind='stable')
        return Order.of(self.order[by_score])


@dataclass(frozen=True)
class SharedScores(Scores):
    scorer: Shared
    count: int

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        items, place = self.scorer.ranking
        if mask is not None:
            is_open = mask[items]
            items = items[is_open]
            place = np.where(mask, (np.cumsum(is_open) - 1)[place], -1)
        places = _first_free(barred.rising(place), k)
        index = np.append(items[: places.max() + 1], np.int64(-1))
        index = index[places.clip(max=len(index) - 1)]
        return np.where(index >= 0, self.scorer.values[index], -np.inf), index

    def at(self, items: np.ndarray) -> Array:
        return self.scorer.kernels.array(self.scorer.values[items])

    def dense(self) -> Array:
        kernels = self.scorer.kernels
        return kernels.xp.tile(kernels.array(self.scorer.values), (self.count, 1))


def _first_free(taken: Histories, k: int) -> np.ndarray:
    """Returns the first `k` places that each row, whose places rise, does not hold."""
    row = taken.owner
    free_before = taken.item - (np.arange(len(row)) - taken.ptr[row])
    cells = (row * k + free_before)[free_before < k]
    skipped = np.bincount(cells, minlength=len(taken) * k).reshape(-1, k)
    return np.arange(k) + skipped.cumsum(1)
