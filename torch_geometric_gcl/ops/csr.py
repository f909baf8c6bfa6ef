from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.blocks import in_blocks
from torch_geometric_gcl._utils.counting import counts
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.sort import stably_sorted
from torch_geometric_gcl.ops.backends.buffers import new_empty

MAX_SIZE = 2**31 - 1  # Columns and edges are stored as int32.
CHUNK = 128  # A GPU cuts long rows at multiples of this many entries.


class Rows(NamedTuple):
    """Holds one direction of a matrix, as the back ends read it."""

    ptr: Tensor  # int64. Row r owns the entries ptr[r]:ptr[r + 1].
    col: Tensor  # int32, rising within a row.
    edge: Tensor  # int32. Where each entry stood in the caller's order.
    order: Tensor  # int32. The rows by falling length, to balance a GPU.
    whole: Tensor  # bool. Whether each run of CHUNK entries lies within one row.
    value: Tensor

    def row_of_entries(self) -> Tensor:
        return torch.repeat_interleave(self.ptr.diff(), output_size=self.col.numel())

    def in_given_order(self, stored: Tensor) -> Tensor:
        """Puts values per entry, along the last dimension, in the caller's order."""
        return torch.empty_like(stored).index_copy_(-1, self.edge.long(), stored)


def unpack(tensors: Sequence[Tensor]) -> tuple[Rows, Rows]:
    """Returns the matrix and its transpose, from the flat list that custom ops take."""
    return Rows(*tensors[: len(Rows._fields)]), Rows(*tensors[len(Rows._fields) :])


def _rows(row: Tensor, col: Tensor, edge: Tensor, size: int, weight: Tensor) -> Rows:
    length = counts(row, size)
    chunks = edge[: len(edge) // CHUNK * CHUNK].view(-1, CHUNK)
    return Rows(
        ptr=torch.cat([length.new_zeros(1), length.cumsum(0)]),
        col=col.index_select(0, edge),
        edge=edge,
        order=length.argsort(descending=True, stable=True).int(),
        whole=row[chunks[:, 0]] == row[chunks[:, -1]],
        value=_in_order(weight, edge),
    )


def _in_order(weight: Tensor, edge: Tensor) -> Tensor:
    """One number that is expanded to all entries stays so, and takes no memory."""
    is_one = weight.is_cpu and weight.stride(0) == 0
    return weight.detach() if is_one else weight.detach().index_select(0, edge)


def _sharing(rows: Rows, cols: Rows) -> Rows:
    """The two sides of a symmetric matrix share their memory, and the cache."""
    pairs = zip(rows, cols, strict=True)
    return Rows(*(a if check.on_host(a) and a.equal(b) else b for a, b in pairs))


def _sorted_by(values: Tensor, order: Tensor | None) -> Tensor:
    """Returns the positions `order` (int32), sorted stably by their `values`. Each
    value carries its place in its low bits, which spares the memory of an argsort."""
    keys = new_empty(values.shape, values, torch.int64)
    keys.copy_(values if order is None else values.index_select(0, order))
    place = stably_sorted(keys).bitwise_and_(2**32 - 1).int()
    return place if order is None else order.index_select(0, place)


class CSR:
    r"""A sparse matrix, checked once and sorted both ways, so that a product
    and its gradient are each one gather.

    It is a snapshot: later edits of :obj:`index` do not reach it, nor do edits
    of a :obj:`weight` that needs no gradient. Repeated entries add up. Values
    per edge always keep the order of :obj:`index`.

    Args:
        index (torch.Tensor): The row and the column of each entry, in any
            order. To send messages along a PyG :obj:`edge_index`, pass
            :obj:`edge_index.flip(0)`.
        weight (torch.Tensor, optional): The value of each entry; it may need
            a gradient. (default: ones)
        size (Tuple[int, int]): The number of rows and of columns.

    Shapes:
        - **input:** index :math:`(2, |\mathcal{E}|)`,
          weight :math:`(|\mathcal{E}|)`
    """

    def __init__(
        self, index: Tensor, weight: Tensor | None = None, *, size: tuple[int, int]
    ) -> None:
        check.tensor('index', index, 'index', (2, None))
        num_rows, num_cols = (int(check.count('size', n, low=0)) for n in size)
        if max(num_rows, num_cols, index.size(1)) > MAX_SIZE:
            raise InputError(f"'size' and 'index' are limited to {MAX_SIZE:,} entries")
        row, col = index.as_tensor() if isinstance(index, EdgeIndex) else index
        check.in_range('index[0]', row, num_rows)
        check.in_range('index[1]', col, num_cols)
        if weight is None:
            weight = torch.ones(row.numel(), device=row.device)
        check.tensor('weight', weight, 'float', (row.numel(),), row.device)
        check.no_tangent('CSR', weight)

        row, col = row.int(), col.int()
        by_row = _sorted_by(row, _sorted_by(col, None))
        by_col = _sorted_by(col, by_row)
        self._rows = _rows(row, col, by_row, num_rows, weight)
        cols = _rows(col, row, by_col, num_cols, weight)
        self._cols = _sharing(self._rows, cols)
        self._learned = weight if weight.requires_grad else None

    @classmethod
    def from_ptr(
        cls, ptr: Tensor, col: Tensor, weight: Tensor | None = None, *, num_cols: int
    ) -> Self:
        r"""Builds the matrix whose row :obj:`r` holds the columns
        :obj:`col[ptr[r]:ptr[r + 1]]`."""
        index = expand_ptr(ptr, col)
        check.in_range('col', col, num_cols)
        return cls(index, weight, size=(len(ptr) - 1, num_cols))

    @property
    def shape(self) -> tuple[int, int]:
        r"""The number of rows and of columns."""
        return self._rows.order.size(0), self._cols.order.size(0)

    @property
    def num_edges(self) -> int:
        r"""The number of entries."""
        return self._rows.col.size(0)

    @property
    def device(self) -> torch.device:
        r"""The device of the matrix."""
        return self._rows.ptr.device

    @property
    def index(self) -> Tensor:
        r"""The row and column of each entry, in the order given."""
        stored = torch.stack([self._rows.row_of_entries(), self._rows.col.long()])
        return self._rows.in_given_order(stored)

    @property
    def weight(self) -> Tensor:
        r"""The value of each entry, in the order given."""
        if self._learned is not None:
            return self._learned
        return self._rows.in_given_order(self._rows.value)

    def count(self) -> Tensor:
        r"""Returns the number of entries in each row."""
        return self._rows.ptr.diff()

    def t(self) -> Self:
        r"""Returns the transpose, at no cost."""
        return self._derive(self._cols, self._rows, self._learned)

    def with_weight(self, weight: Tensor) -> Self:
        r"""Returns the same entries with other values, without a new sort."""
        check.tensor('weight', weight, 'float', (self.num_edges,), self.device)
        rows, cols = reweigh((self._rows, self._cols), weight)
        return self._derive(rows, cols, weight if weight.requires_grad else None)

    def to(
        self, device: torch.device | str | None = None, dtype: torch.dtype | None = None
    ) -> Self:
        r"""Returns the matrix on :obj:`device`, with values of :obj:`dtype`."""
        rows, cols = (
            Rows(*(t.to(device) for t in side))._replace(
                value=side.value.to(device, dtype)
            )
            for side in (self._rows, self._cols)
        )
        learned = None if self._learned is None else self._learned.to(device, dtype)
        return self._derive(rows, cols, learned)

    @classmethod
    def _derive(cls, rows: Rows, cols: Rows, learned: Tensor | None) -> Self:
        out = object.__new__(cls)
        out._rows, out._cols, out._learned = rows, cols, learned
        return out

    def _tensors(self) -> list[Tensor]:
        rows, cols = self._rows, self._cols
        # An optimiser may have stepped a leaf since.
        if self._learned is not None and self._learned.is_leaf:
            rows, cols = reweigh((rows, cols), self._learned)
        return [*rows, *cols]

    @cached_property
    def _distinct(self) -> Rows:
        """Returns the rows without repeated entries."""
        row, col = self._rows.row_of_entries(), self._rows.col.long()
        if not ((row.diff() == 0) & (col.diff() == 0)).any():
            return self._rows
        return CSR(torch.stack([row, col]).unique(dim=1), size=self.shape)._rows

    @cached_property
    def _sums(self) -> dict[torch.dtype, tuple[Tensor, ...]]:
        return {}

    @cached_property
    def _keys(self) -> Tensor:
        return _keys_of(self)

    def __repr__(self) -> str:
        return f'CSR(size={self.shape}, num_edges={self.num_edges})'


def _keys_of(adj: CSR) -> Tensor:
    """Returns each entry's place in the flattened matrix, rising."""
    return adj._rows.row_of_entries() * adj.shape[1] + adj._rows.col


def scaled(matrix: CSR, row_factor: Tensor, col_factor: Tensor) -> CSR:
    """Returns diag(row_factor) @ matrix @ diag(col_factor), without gradients."""
    rows = _scaled(matrix._rows, row_factor, col_factor)
    return matrix._derive(rows, _scaled(matrix._cols, col_factor, row_factor), None)


def _scaled(rows: Rows, own: Tensor, theirs: Tensor) -> Rows:
    """Both sides of a matrix get the same numbers, to the last bit."""
    lengths, count = rows.ptr.diff().int(), len(rows.col)
    value = own.repeat_interleave(lengths, output_size=count)
    for out, col, weight in in_blocks(value, rows.col, rows.value):
        out.mul_(theirs.index_select(0, col)).mul_(weight)
    return rows._replace(value=value)


def bipartite(upper: CSR, lower: CSR) -> CSR:
    """Returns [[0, U], [L^T, 0]] without a new sort. Both must be made from one index.
    The result's entries are those of U, and then their reverses."""
    rows, cols, count = upper._rows, upper._cols, upper.num_edges
    if max(sum(upper.shape), 2 * count) > MAX_SIZE:
        raise InputError(f'A graph is limited to {MAX_SIZE // 2:,} pairs')
    ptr = torch.cat([rows.ptr, cols.ptr[1:] + count])
    order = ptr.diff().argsort(descending=True, stable=True).int()
    first = torch.arange(2 * count // CHUNK, device=ptr.device) * CHUNK
    whole = ptr[torch.searchsorted(ptr, first, right=True)] >= first + CHUNK

    def joined(top: Tensor, bottom: Tensor, shifts: Sequence[int] = (0, 0)) -> Tensor:
        out = new_empty([2 * count], top)
        torch.add(top, shifts[0], out=out[:count])
        torch.add(bottom, shifts[1], out=out[count:])
        return out

    # A product never reads where the entries stood.
    park(edge := joined(rows.edge, cols.edge, (0, count)))
    park(back := joined(rows.edge, cols.edge, (count, 0)))
    col = joined(rows.col, cols.col, (upper.shape[0], 0))
    own = Rows(ptr, col, edge, order, whole, joined(rows.value, lower._cols.value))
    value = own.value if upper is lower else joined(lower._rows.value, cols.value)
    return upper._derive(own, own._replace(edge=back, value=value), None)


def expand_ptr(ptr: Tensor, col: Tensor) -> Tensor:
    """Returns the row and column of each entry of a compressed matrix."""
    check.tensor('ptr', ptr, 'index', (None,))
    check.tensor('col', col, 'index', (None,), ptr.device)
    rising = (ptr[1:] >= ptr[:-1]).all()
    if len(ptr) == 0 or ptr[0] != 0 or ptr[-1] != len(col) or not rising:
        raise InputError(f"'ptr' must rise from 0 to the number of entries, {len(col)}")
    return torch.stack([torch.repeat_interleave(ptr.long().diff()), col.long()])


def reweigh(sides: Sequence[Rows], weight: Tensor) -> list[Rows]:
    check.no_tangent('CSR', weight)
    return [s._replace(value=_in_order(weight, s.edge)) for s in sides]


def check_csr(name: str, value: CSR) -> None:
    if not isinstance(value, CSR):
        raise InputTypeError(
            f"'{name}' must be an ops.CSR (got {type(value).__name__})"
        )


def values_at(adj: CSR, index: Tensor) -> Tensor:
    """Returns `adj[index[0], index[1]]`, for a matrix without repeated entries."""
    value = adj._rows.value
    if adj.num_edges == 0:
        return value.new_zeros(index.size(1))
    wanted = index[0] * adj.shape[1] + index[1]
    keys = _keys_of(adj) if torch.compiler.is_compiling() else adj._keys
    at = torch.searchsorted(keys, wanted).clamp(max=adj.num_edges - 1)
    return value[at] * (keys[at] == wanted)


def entries_of(adj: CSR, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the row, the column and the value of each entry of `adj[rows]`."""
    start = adj._rows.ptr[rows]
    length = adj._rows.ptr[rows + 1] - start
    row = torch.repeat_interleave(length)
    at = torch.arange(len(row), device=row.device)
    at += (start + length - length.cumsum(0))[row]
    return row, adj._rows.col[at].long(), adj._rows.value[at]


def select_rows(adj: CSR, rows: Tensor) -> Tensor:
    """Returns the index of `adj[rows]`."""
    return torch.stack(entries_of(adj, rows)[:2])


def submatrix(adj: CSR, rows: Tensor) -> CSR:
    row, column, value = entries_of(adj, rows)
    return CSR(torch.stack([row, column]), value, size=(len(rows), adj.shape[1]))


def columns(adj: CSR) -> Tensor:
    """Returns the transpose as a dense matrix: a column for each row."""
    (row, col), weight = adj.index, adj.weight.float()
    return (
        new_empty(adj.shape[::-1], weight)
        .zero_()
        .index_put_((col, row), weight, accumulate=True)
    )
