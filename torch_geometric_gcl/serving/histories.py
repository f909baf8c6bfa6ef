"""Rows of items, packed end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Histories:
    """Row `n` has the items `item[ptr[n]:ptr[n + 1]]`. Without weights, each has 1.
    Entries with an `age`, in the unit of the log's times, are oldest first."""

    ptr: np.ndarray
    item: np.ndarray
    weight: np.ndarray | None = None
    age: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> Self:
        lengths = [len(row) for row in rows]
        return cls(_to_ptr(lengths), np.concatenate([np.empty(0, np.int64), *rows]))

    @classmethod
    def grouped(cls, row: np.ndarray, item: np.ndarray, size: int) -> Self:
        """Sorts entries into `size` rows, within which they keep their order."""
        ptr = _to_ptr(np.bincount(row, minlength=size))
        return cls(ptr, item[np.argsort(row, kind='stable')])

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

    def has(self, other: 'Histories') -> np.ndarray:
        """Marks the entries of `other` whose item the same row has here."""
        return np.isin(other.owner << 32 | other.item, self.owner << 32 | self.item)

    def then(self, other: 'Histories | None') -> Self:
        """Extends each row by the same row of `other`. If both have ages, those decide
        the order."""
        if other is None or not len(other.item):
            return self
        both = [(x.owner, x.item, x.weights) for x in (self, other)]
        row, item, weight = map(np.concatenate, zip(*both, strict=True))
        age, order = None, np.argsort(row, kind='stable')
        if self.age is not None and other.age is not None:
            age = np.concatenate([self.age, other.age])
            order = np.lexsort((-age, row))
        ptr = _to_ptr(np.bincount(row, minlength=len(self)))
        return type(self)(ptr, item, weight, age)._at(ptr, order)

    def padded(self) -> np.ndarray:
        """Returns the items as a matrix, whose shorter rows end in -1."""
        out = np.full((len(self), self.lengths.max(initial=0)), -1)
        out[np.arange(out.shape[1]) < self.lengths[:, None]] = self.item
        return out

    def _at(self, ptr: np.ndarray, at: np.ndarray) -> Self:
        more = (None if x is None else x[at] for x in (self.weight, self.age))
        return type(self)(ptr, self.item[at], *more)


def _to_ptr(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
