"""The few operations that scoring spends its time in, in plain NumPy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl.scoring import network
from torch_geometric_gcl.scoring.histories import Histories, stable_order

Array = Any  # A NumPy array, or a tensor on the device of the kernels.
Ranked = tuple[np.ndarray, np.ndarray]  # Scores and indices. A short list ends in -1.

TERMS = 2**22  # The entries of the largest temporary.


class Order(NamedTuple):
    """Holds the items in the order of a tie, and each item's place in it."""

    items: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, items: np.ndarray) -> 'Order':
        place = np.empty(len(items), np.int32)
        place[items] = np.arange(len(items))
        return cls(items.astype(np.int32), place)

    def at(self, places: np.ndarray) -> np.ndarray:
        """Returns the items at some places, and keeps each -1."""
        return np.where(places >= 0, self.items[places], np.int64(-1))


class Norms(NamedTuple):
    """An entry of a product is divided by `row * column + shrinkage`, in float64."""

    row: np.ndarray
    column: np.ndarray
    shrinkage: float


class Kernels:
    """Defines what each kernel returns, and serves where the C++ core is not built.

    The rows of `barred` hold the items that each list leaves out, and a `mask` marks
    the only items that any may hold. A score of NaN or -inf is never listed.

    Attributes:
        xp: The module of its arrays.
        block: So many users are scored at a time.
        dense_block: So many scores of dense rows are made at a time.
    """

    xp: Any = np
    block, dense_block = 300, 2**21

    def num_threads(self) -> int:
        """Returns how many blocks may be scored side by side."""
        return 1

    def array(self, x: Any) -> Array:
        """Takes an array or a tensor."""
        return as_numpy(x)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def gather(self, scores: Array, items: np.ndarray) -> Array:
        """Returns each row's scores at its own columns."""
        return np.take_along_axis(scores, items, 1)

    def matrix(self, rows: Histories, width: int) -> Any:
        """Returns a sparse matrix in the form that `spmm` takes."""
        item = rows.item.astype(np.int32, copy=False)
        return Histories(rows.ptr, item, rows.weights.astype(np.float32, copy=False))

    def spmm(self, matrix: Any, x: Array) -> Array:
        """Multiplies a sparse matrix with a dense one."""
        out = self.zeros(len(matrix), x.shape[1])
        for at in _parts(matrix.lengths * x.shape[1]):
            rows = matrix.take(at[matrix.lengths[at] > 0])
            terms = x[rows.item] * rows.weights[:, None]
            out[at[matrix.lengths[at] > 0]] = np.add.reduceat(terms, rows.ptr[:-1])
        return out

    def matmul(self, a: Array, b: Array) -> Array:
        """Multiplies two dense matrices, of which the second has few columns."""
        return a @ b

    def dots(self, query: Array, key: Array, items: np.ndarray) -> Array:
        """Returns the dot product of each query with the keys of its row of items."""
        return (key[self.array(items)] @ query[:, :, None])[:, :, 0]

    def network(self, *inputs: Array) -> Array:
        """Takes the arguments of `network.forward`."""
        return network.forward(*inputs)

    def top_k(
        self,
        query: Array,
        key: Array,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        sketch: Any = None,
    ) -> Ranked:
        """Finds the keys of largest dot product, with the help of any `sketch` of them.
        A tie goes to the lower index."""
        order = Order.of(np.arange(len(key)))
        return joined(
            self.best_of(query[at] @ key.T, k, barred.take(at), mask, order)
            for at in _parts(np.full(len(query), len(key)))
        )

    def best_of(
        self,
        scores: Array,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        order: Order,
    ) -> Ranked:
        """Finds the best of given scores of all items."""
        is_listed = scores > -np.inf
        is_listed[barred.owner, barred.item] = False
        scores = np.where(
            is_listed if mask is None else is_listed & mask, scores, -np.inf
        )
        last = max(scores.shape[1] - k, 0)
        least = np.partition(scores, last, axis=1)[:, last, None]
        row, item = np.nonzero((scores >= least) & (scores > -np.inf))
        entries = Histories.grouped(row, item, len(scores), scores[row, item])
        return best_entries(entries, k, order.place[entries.item])

    def best_candidates(self, items: np.ndarray, scores: Array, k: int) -> Ranked:
        """Lists the best of each row of items, but no -1. A tie goes to the earlier."""
        scores = self.xp.where(self.array(items >= 0), scores, -np.inf)
        by_place = Order.of(np.arange(items.shape[1]))
        nothing = Histories.empty(len(items))
        score, place = self.best_of(scores, k, nothing, None, by_place)
        return score, np.where(place >= 0, np.take_along_axis(items, place, 1), place)

    def product_top_k(
        self,
        left: Histories,
        right: Histories,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        order: Order,
        *,
        norms: Norms | None = None,
        num_threads: int = 1,
    ) -> Ranked:
        """Finds the best entries of each row of a sparse product, zeros among them."""
        listable = order.items if mask is None else order.items[mask[order.items]]
        terms = left.sums(right.lengths[left.item]).astype(np.int64)
        # So many of the first items hold enough zeros, or entries that are better.
        counts = k + barred.lengths
        if (left.weights < 0).any() or (right.weights < 0).any():
            counts = counts + terms
        lists = []
        for at in _parts(terms + counts):
            own = barred.take(at)
            zeros = Histories.of([listable[:count] for count in counts[at]])
            entries = _product(left.take(at), right, zeros)
            sums = entries.weights
            if norms is not None:
                scale = norms.row[at][entries.owner] * norms.column[entries.item]
                sums = sums / (scale + norms.shrinkage)
            entries = replace(entries, weight=sums.astype(np.float32))
            entries = entries.where(~own.has(entries) & (sums > -np.inf))
            entries = entries if mask is None else entries.where(mask[entries.item])
            lists.append(best_entries(entries, k, order.place[entries.item]))
        return joined(lists)

    def product_at(
        self, left: Histories, right: Histories, width: int, items: np.ndarray
    ) -> np.ndarray:
        """Returns each row of a sparse product at its own columns."""
        out = np.empty(items.shape, np.float32)
        for at in _parts(left.sums(right.lengths[left.item]) + items.shape[1]):
            wanted = Histories(
                np.arange(len(at) + 1) * items.shape[1], items[at].ravel()
            )
            entries = _product(left.take(at), right, wanted)
            found = entries.weights[np.searchsorted(entries.keys, wanted.keys)]
            out[at] = found.reshape(len(at), -1)
        return out

    def sketch(self, key: Array) -> Any:
        """Returns what makes `top_k` quicker on these keys, if there is anything."""
        return None


def as_numpy(x: Any) -> np.ndarray:
    return x if isinstance(x, np.ndarray) else x.detach().cpu().numpy()


def empty_lists(count: int, k: int) -> Ranked:
    return np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)


def joined(blocks: Any) -> Ranked:
    """Joins the lists of some blocks of users."""
    scores, indices = zip(*blocks, strict=True)
    return np.concatenate(scores), np.concatenate(indices)


def best_entries(entries: Histories, k: int, ties: np.ndarray) -> Ranked:
    """Lists each row's items by their weights. A tie goes to the lower of `ties`."""
    row = entries.owner
    bits = (0 - entries.weights.astype(np.float32)).view(np.int32)
    falling = bits ^ (bits >> 31 & 2**31 - 1)  # These sort as the negated weights do.
    order = np.argsort(falling.astype(np.int64) << 32 | ties)
    order = order[stable_order(row[order])]
    rank = np.arange(len(row)) - entries.ptr[row]
    cell, order = (row[rank < k], rank[rank < k]), order[rank < k]
    score, index = empty_lists(len(entries), k)
    score[cell], index[cell] = entries.weights[order], entries.item[order]
    return score, index


def _parts(work: np.ndarray) -> Iterator[np.ndarray]:
    """Yields runs of rows that have about `TERMS` of work together."""
    part = np.cumsum(work) // TERMS
    yield from np.split(np.arange(len(work)), np.flatnonzero(np.diff(part)) + 1)


def _product(left: Histories, right: Histories, zeros: Histories) -> Histories:
    """Returns the sorted entries of a product. It has those of `zeros` in any case."""
    terms = right.take(left.item)
    factor = np.repeat(left.weights.astype(float), terms.lengths)
    keys = np.repeat(left.owner, terms.lengths) << 32 | terms.item
    keys, entry = np.unique(np.concatenate([keys, zeros.keys]), return_inverse=True)
    sums = np.bincount(entry[: len(factor)], factor * terms.weights, len(keys))
    ptr = np.searchsorted(keys, np.arange(len(left) + 1) << 32)
    return Histories(ptr, keys.astype(np.int32), sums.astype(float))
