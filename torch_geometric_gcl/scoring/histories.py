"""Rows of items, packed end to end: users' histories, and any sparse matrix."""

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
    def empty(cls, size: int) -> Self:
        return cls(np.zeros(size + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def singles(cls, item: np.ndarray, weight: np.ndarray | None = None) -> Self:
        """Gives each item a row of its own."""
        return cls(np.arange(len(item) + 1), item, weight)

    @classmethod
    def grouped(
        cls,
        row: np.ndarray,
        item: np.ndarray,
        size: int,
        weight: np.ndarray | None = None,
        age: np.ndarray | None = None,
    ) -> Self:
        """Sorts entries into `size` rows, within which they keep their order."""
        ptr = _to_ptr(np.bincount(row, minlength=size))
        return cls(ptr, item, weight, age)._at(ptr, stable_order(row))

    @classmethod
    def of_table(cls, item: np.ndarray, weight: np.ndarray) -> Self:
        """Keeps the entries of two matrices whose weight is above 0."""
        is_entry = weight > 0
        return cls(_to_ptr(is_entry.sum(1)), item[is_entry], weight[is_entry])

    @classmethod
    def joined(cls, parts: Sequence['Histories']) -> Self:
        """Returns the items that each row has in any of the parts."""
        first, *others = [x for x in parts if len(x.item)] or parts[:1]
        if not others:
            return cls(first.ptr, first.item)
        row = np.concatenate([x.owner for x in parts])
        return cls.grouped(row, np.concatenate([x.item for x in parts]), len(first))

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.ptr[1:] - self.ptr[:-1]

    @property
    def owner(self) -> np.ndarray:
        """Returns the row of each entry."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.item), 'f4') if self.weight is None else self.weight

    @property
    def keys(self) -> np.ndarray:
        """Returns one integer for the row and the item of each entry."""
        return self.owner << 32 | self.item

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Adds up a value of each entry by row."""
        out, has_entries = np.zeros(len(self), np.float32), self.lengths > 0
        starts = self.ptr[:-1][has_entries]
        out[has_entries] = np.add.reduceat(values, starts, dtype=np.float32)
        return out

    def take(self, rows: np.ndarray) -> Self:
        """Returns these rows. One beyond the last is empty."""
        if len(rows) == 1 and rows[0] < len(self):  # A lone user should not wait.
            ends = self.ptr[rows[0] : rows[0] + 2]
            return self._at(ends - ends[0], slice(*ends))
        start, stop = (self.ptr[np.minimum(x, len(self))] for x in (rows, rows + 1))
        return self._at(*spans(start, stop))

    def where(self, mask: np.ndarray) -> Self:
        """Keeps the marked entries."""
        if mask.all():
            return self
        return self._at(_to_ptr(mask)[self.ptr], mask)

    def distinct(self) -> Self:
        """Keeps the first entry of each item in a row."""
        first = np.unique(self.keys, return_index=True)[1]
        return self.where(np.bincount(first, minlength=len(self.item)) > 0)

    def has(self, other: 'Histories') -> np.ndarray:
        """Marks the entries of `other` whose item the same row has here."""
        return self.has_keys(other.keys)

    def has_keys(self, wanted: np.ndarray) -> np.ndarray:
        """Marks those of some `keys` that are entries here."""
        keys = np.append(np.sort(self.keys), np.iinfo(np.int64).max)
        return keys[np.searchsorted(keys, wanted)] == wanted

    def rising(self, place: np.ndarray | None = None) -> Self:
        """Returns each row's distinct items in rising order, without their weights.
        They are first renumbered by any `place`, where -1 drops an item."""
        item = self.item if place is None else place[self.item]
        keys = np.sort((self.owner << 32 | item)[item >= 0])
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        keys = keys[is_first]
        ptr = _to_ptr(np.bincount(keys >> 32, minlength=len(self)))
        return type(self)(ptr, keys.astype(np.int32))

    def transposed(self, width: int) -> Self:
        return self.grouped(self.item, self.owner.astype(np.int32), width, self.weight)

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

    def with_rows(self, rows: np.ndarray, new: 'Histories') -> Self:
        """Puts `new` rows in the place of some distinct ones, which may lie beyond the
        last. They keep only the kinds of value that these have."""
        size = max(len(self), rows.max(initial=-1) + 1)
        ptr = padded(self.ptr, size + 1, self.ptr[-1])
        start, stop = ptr[:-1].copy(), ptr[1:].copy()
        start[rows], stop[rows] = (x + ptr[-1] for x in (new.ptr[:-1], new.ptr[1:]))
        values = zip((self.weight, self.age), (new.weights, new.age), strict=True)
        more = (None if a is None else np.concatenate([a, b]) for a, b in values)
        item = np.concatenate([self.item, new.item], dtype=np.int32, casting='unsafe')
        return type(self)(ptr, item, *more)._at(*spans(start, stop))

    def padded(self) -> np.ndarray:
        """Returns the items as a matrix, whose shorter rows end in -1."""
        out = np.full((len(self), self.lengths.max(initial=1)), -1, np.int32)
        out[np.arange(out.shape[1]) < self.lengths[:, None]] = self.item
        return out

    def _at(self, ptr: np.ndarray, at: np.ndarray | slice) -> Self:
        more = (None if x is None else x[at] for x in (self.weight, self.age))
        return type(self)(ptr, self.item[at], *more)


def padded(x: np.ndarray, size: int, value: float = 0) -> np.ndarray:
    """Returns a copy with further rows of one value, up to a size."""
    out = np.full((max(size, len(x)), *x.shape[1:]), value, x.dtype)
    out[: len(x)] = x
    return out


def spans(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `ptr` of some spans that are put end to end, and their places."""
    ptr = _to_ptr(stop - start)
    return ptr, np.arange(ptr[-1]) + np.repeat(start - ptr[:-1], stop - start)


def stable_order(index: np.ndarray) -> np.ndarray:
    """Returns a stable argsort of some indices. Each carries its place in its low bits,
    since NumPy's plain sort is many times as fast as its stable one."""
    keys = index.astype(np.int64) << 32
    keys |= np.arange(len(index))
    keys.sort()
    keys &= 2**32 - 1
    return keys


def _to_ptr(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
