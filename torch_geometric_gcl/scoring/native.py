"""The kernels of scoring on the C++ core, which takes NumPy arrays as they are."""

from collections.abc import Callable

import numpy as np

from torch_geometric_gcl._utils import native
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import (
    Kernels,
    Norms,
    Order,
    Ranked,
    empty_lists,
)

LANES = 16  # A dense product's columns are padded to a multiple of these.
NO_NOISE = 0.0, 0, 0, 0, 0


class NativeKernels(Kernels):
    """Each kernel takes one thread, and blocks of users are scored side by side. So a
    server that forks never meets OpenMP."""

    def __init__(self, num_threads: Callable[[], int]) -> None:
        self._num_threads = num_threads

    def num_threads(self) -> int:
        return self._num_threads()

    def spmm(self, matrix: Histories, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(matrix), x.shape[1]), np.float32)
        native.call(
            'product',
            *(*_sparse(matrix), 1, len(matrix.item), False, _floats(x), x.shape[1]),
            *(None, None, None, None, *NO_NOISE, out, len(out), 1),
        )
        return out

    def matmul(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        width = b.shape[1]
        if width == 1:  # Padding would multiply the work.
            every = np.arange(len(a))[None]
            return self.dots(b.T, a, every).T
        padded = self.zeros(len(b), width + -width % LANES)
        padded[:, :width] = b
        out = np.empty((len(a), padded.shape[1]), np.float32)
        native.call('matmul', _floats(a), *a.shape, padded, padded.shape[1], out)
        return out[:, :width]

    def dots(self, query: np.ndarray, key: np.ndarray, items: np.ndarray) -> np.ndarray:
        out = np.empty(items.shape, np.float32)
        native.call(
            'dots',
            *(_floats(query), len(query), _floats(key), key.shape[1]),
            *(_indices(items), items.shape[1], out),
        )
        return out

    def network(self, *inputs: np.ndarray) -> np.ndarray:
        features, *weights = map(_floats, inputs)
        out = np.empty(features.shape[::2], np.float32)
        units = len(weights[-1])
        native.call('network', features, *features.shape, *weights, units, out)
        return out

    def top_k(
        self,
        query: np.ndarray,
        key: np.ndarray,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        sketch: np.ndarray | None = None,
    ) -> Ranked:
        score, index = empty_lists(len(query), k)
        native.call(
            'top_k',
            *(_floats(query), len(query), _floats(key), *key.shape, sketch, k),
            *(_indices(barred.item), barred.ptr[:-1], barred.ptr[1:]),
            *(mask, score, index, 1),
        )
        return score, index

    def best_of(
        self,
        scores: np.ndarray,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        order: Order,
    ) -> Ranked:
        (count, width), scores = scores.shape, _floats(scores)
        is_by_item = abs(scores.strides[0]) < abs(scores.strides[1])
        layout = (1, count) if is_by_item else (width, 1)
        place = order.place if mask is None else np.where(mask, order.place, -1)
        barred = barred.rising()
        score, places = empty_lists(count, k)
        native.call(
            'best_of',
            *(scores.T if is_by_item else scores, count, width, *layout, k),
            *(barred.ptr, barred.item, _indices(place), score, places),
        )
        return score, order.at(places)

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
        score, places = empty_lists(len(left), k)
        native.call(
            'product_top_k',
            *(*_sparse(left), *_sparse(right), len(left), len(order.items), *order),
            *(mask, barred.ptr, _indices(barred.item), *(norms or (None, None, 0.0))),
            *(k, score, places, num_threads),
        )
        return score, order.at(places)

    def product_at(
        self, left: Histories, right: Histories, width: int, items: np.ndarray
    ) -> np.ndarray:
        out = np.empty(items.shape, np.float32)
        native.call(
            'product_at',
            *(*_sparse(left), *_sparse(right), len(left), width),
            *(_indices(items), items.shape[1], out),
        )
        return out

    def sketch(self, key: np.ndarray) -> np.ndarray:
        size = native.call('sketch_size', *key.shape)
        memory = np.empty(size + LANES, np.float32)
        sketch = memory[-memory.ctypes.data // 4 % LANES :][:size]  # On a cache line.
        native.call('sketch', _floats(key), *key.shape, sketch)
        return sketch


def host_kernels() -> Kernels:
    """Returns the fastest kernels that need no torch."""
    if not native.instruction_sets():
        return Kernels()
    return NativeKernels(_most_threads)


def _most_threads() -> int:
    return native.call('most_threads')


def _floats(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32, copy=False)


def _indices(x: np.ndarray) -> np.ndarray:
    return x.astype(np.int32, copy=False)


def _sparse(rows: Histories) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ptr = rows.ptr.astype(np.int64, copy=False)
    return ptr, _indices(rows.item), _floats(rows.weights)
