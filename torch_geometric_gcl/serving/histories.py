"""Rows of items, packed end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Histories:
    """Row `n` has the items `item[ptr[n]:ptr[n + 1]]`. Without weights, each has 1."""

    ptr: np.ndarray
    item: np.ndarray
    weight: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> Self:
        lengths = [len(row) for row in rows]
        return cls(_to_ptr(lengths), np.concatenate([np.empty(0, np.int64), *rows]))

    @classmethod
    def grouped(
        cls, row: np.ndarray, item: np.ndarray, weight: np.ndarray | None, size: int
    ) -> Self:
        """Sorts entries into `size` rows, within which they keep their order."""
        order = np.argsort(row, kind='stable')
        ptr = _to_ptr(np.bincount(row, minlength=size))
        return cls(ptr, item[order], None if weight is None else weight[order])

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.ptr)

    @property
    def owner(self) -> np.ndarray:
        """Returns the row of each entry."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.item), 'f4') if self.weight is None else self.weight

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cuts a value for each entry into rows."""
        return np.split(values, self.ptr[1:-1])

    def take(self, rows: np.ndarray) -> Self:
        """Returns these rows. One beyond the last is empty."""
        start, stop = (self.ptr[np.minimum(x, len(self))] for x in (rows, rows + 1))
        ptr = _to_ptr(stop - start)
        at = np.arange(ptr[-1]) + np.repeat(start - ptr[:-1], stop - start)
        return self._at(ptr, at)

    def where(self, mask: np.ndarray) -> Self:
        """Keeps the marked entries."""
        return self._at(_to_ptr(mask)[self.ptr], mask)

    def distinct(self) -> Self:
        """Keeps the first entry of each item in a row."""
        first = np.unique(self.owner << 32 | self.item, return_index=True)[1]
        return self.where(np.bincount(first, minlength=len(self.item)) > 0)

    def then(self, other: 'Histories | None') -> Self:
        """Extends each row by the same row of `other`."""
        if other is None or not len(other.item):
            return self
        both = [(x.owner, x.item, x.weights) for x in (self, other)]
        row, item, weight = map(np.concatenate, zip(*both, strict=True))
        return self.grouped(row, item, weight, len(self))

    def _at(self, ptr: np.ndarray, at: np.ndarray) -> Self:
        weight = None if self.weight is None else self.weight[at]
        return type(self)(ptr, self.item[at], weight)


def _to_ptr(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
