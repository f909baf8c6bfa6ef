"""A small input for each kernel, of the same type, width and options as a real one."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl.ops.backends.reference import Contrast, Factor, Groups, Noise
from torch_geometric_gcl.ops.csr import CHUNK, CSR, Rows

ROWS, COLUMNS = 37, 5 * CHUNK + 11  # Neither fills its last tile.


@cache
def _matrix() -> Rows:
    """It has an empty row, short ones, and one that spans several chunks."""
    row, col = torch.arange(ROWS)[:, None], torch.arange(COLUMNS)
    is_entry = (
        (row > 0) & ((col * 7 + row) % (row * row).clamp(min=1) == 0) & (col != 5)
    )
    return CSR(is_entry.nonzero().flip(0).T, size=(ROWS, COLUMNS))._rows


class Probe:
    """Each method takes a kernel's arguments, and gives small ones on the CPU."""

    def __init__(self) -> None:
        self._generator = torch.Generator().manual_seed(0)

    def _like(self, x: Tensor, rows: int, low: float = -1) -> Tensor:
        unit = torch.rand(rows, *x.shape[1:], generator=self._generator)
        return (low + (1 - low) * unit).to(x.dtype)

    def _below(self, high: int, count: int, low: int = 0) -> Tensor:
        return torch.randint(low, high, (count,), generator=self._generator)

    def _adj(self, adj: Rows) -> Rows:
        return _matrix()._replace(value=self._like(adj.value, len(_matrix().col), 0.1))

    def _factor(self, factor: Factor | None) -> Factor | None:
        kinds = self._below(3, len(_matrix().col)).int()
        return factor and Factor(self._like(factor.table, 3), kinds)

    def _noise(self, noise: Noise | None) -> Noise | None:
        return noise and Noise(1.0, torch.tensor(7), 1, *(min(n, 3) for n in noise[3:]))

    def product(
        self,
        adj: Rows,
        x: Tensor,
        rows: Tensor | None = None,
        x_slot: Tensor | None = None,
        add: Tensor | None = None,
        add_slot: Tensor | None = None,
        noise: Noise | None = None,
    ) -> tuple:
        """All terms are positive, since the noise follows the sign of a sum."""
        small = self._adj(adj)
        length = small.ptr.diff()[small.row_of_entries()]
        return (
            small._replace(value=small.value / length),
            self._like(x, COLUMNS, 0.1),
            _if_given(rows, lambda: self._below(ROWS, 21, -1)),
            _if_given(x_slot, lambda: self._below(9, COLUMNS, -1).int()),
            _if_given(add, lambda: self._like(x, ROWS)),
            _if_given(add_slot, lambda: self._below(9, ROWS, -1).int()),
            self._noise(noise),
        )

    def scaled_product(self, adj: Rows, x: Tensor, factor: Factor) -> tuple:
        return self._adj(adj), self._like(x, COLUMNS), self._factor(factor)

    def edge_dot(
        self, adj: Rows, a: Tensor, b: Tensor, factor: Factor | None = None
    ) -> tuple:
        sides = self._like(a, ROWS), self._like(b, COLUMNS)
        return self._adj(adj), *sides, self._factor(factor)

    def softmax(self, adj: Rows, x: Tensor) -> tuple:
        return self._adj(adj), 4 * self._like(x, len(_matrix().col))

    def perturb(self, x: Tensor, noise: Noise, rows: Tensor | None = None) -> tuple:
        own = _if_given(rows, lambda: self._below(COLUMNS, ROWS))
        return self._like(x, ROWS) / 16, self._noise(noise), own

    def info_nce(
        self, query: Tensor, key: Tensor, spec: Contrast, with_grad: bool
    ) -> tuple:
        count, size = 5 * ROWS + 90, query.size(1) ** -0.5
        positive = self._below(COLUMNS, count)
        mask = _if_given(spec.key_mask, lambda: self._below(4, COLUMNS) > 0)
        weight = self._like(spec.weight, count, 0.1)
        small = spec._replace(
            positive=positive,
            weight=weight if mask is None else weight * mask[positive],
            key_mask=mask,
            key_bias=_if_given(spec.key_bias, lambda: self._like(spec.weight, COLUMNS)),
            key_group=_if_given(spec.key_group, lambda: self._below(9, COLUMNS)),
            temperature=0.2,
        )
        return (
            size * self._like(query, count),
            self._like(key, COLUMNS),
            small,
            with_grad,
        )

    def group_logsumexp(
        self, query: Tensor, key: Tensor, spec: Groups, with_grad: bool
    ) -> tuple:
        """Some rows are in no group, and the last group has no key."""
        count, size = 9 * ROWS, query.size(1) ** -0.5
        queries, keys = (
            torch.randperm(n, generator=self._generator)[: n // 4 * 3].view(3, -1) - 1
            for n in (count + 1, count - 50)
        )
        small = Groups(
            queries,
            keys.index_fill(0, torch.tensor(2), -1),
            self._like(spec.weight, count, 0.1),
            _if_given(spec.key_bias, lambda: self._like(spec.weight, count)),
            temperature=0.2,
        )
        return size * self._like(query, count), self._like(key, count), small, with_grad

    def top_k(
        self, query: Tensor, key: Tensor, k: int, barred: Any, key_mask: Tensor | None
    ) -> tuple:
        """Small whole numbers are exact in any precision, and give ties."""
        adj = _matrix()
        return (
            (2 * self._like(query, ROWS)).round(),
            (2 * self._like(key, COLUMNS)).round(),
            min(k, COLUMNS),
            barred and (adj.col, adj.ptr[:-1], adj.ptr[1:]),
            _if_given(key_mask, lambda: self._below(4, COLUMNS) > 0),
        )

    def nth_absent(self, adj: Rows, rows: Tensor, rank: Tensor) -> tuple:
        own = self._below(ROWS, 150)
        free = COLUMNS - _matrix().ptr.diff()[own]
        return self._adj(adj), own, self._below(COLUMNS, 150) % free


def _if_given(real: Tensor | None, make: Callable[[], Tensor]) -> Tensor | None:
    return None if real is None else make()
