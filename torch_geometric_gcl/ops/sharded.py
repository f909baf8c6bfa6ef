"""A sparse matrix whose rows and columns are both dealt out among the ranks."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_gcl._utils.parking import drop_pages, park
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.ops.csr import CSR, scaled
from torch_geometric_gcl.ops.product import spmm, weight_sums


class ShardedMatrix(NamedTuple):
    """Holds this rank's rows, as a block for the columns of each rank. Every dense
    matrix that goes in or comes out is this rank's share too. A product passes those
    round, so a rank never has more than two shares of one.

    All ranks must make the same calls. With one rank, it is an ordinary matrix.
    """

    blocks: tuple[CSR, ...]
    rows: Share
    cols: Share

    @classmethod
    def whole(cls, matrix: CSR) -> Self:
        """Returns the matrix of a lone process."""
        return cls((matrix,), *(Share(ALONE, size) for size in matrix.shape))

    @classmethod
    def of(cls, index: Tensor, weight: Tensor, rows: Share, cols: Share) -> Self:
        """Takes the entries of this rank's rows, which are numbered within its share.
        The columns have their numbers in the whole."""
        if cols.ranks == ALONE:
            return cls.whole(CSR(index, weight, size=(rows.total, cols.total)))
        size, blocks = cols.ranks.size, []
        owner = index[1] % size
        for rank in range(size):
            at = (owner == rank).nonzero().view(-1)
            own = index.index_select(1, at)
            own[1] //= size
            value = weight[: len(at)] if weight.stride(0) == 0 else weight[at]
            shape = rows.num_own, cols.of_rank(rank).num_own
            blocks.append(CSR(own, value, size=shape))
        return cls(tuple(blocks), rows, cols)

    @property
    def ranks(self) -> Ranks:
        return self.rows.ranks

    @property
    def device(self) -> torch.device:
        return self.blocks[0].device

    def times(self, x: Tensor) -> Tensor:
        """Returns the product with a dense matrix."""
        parts = (spmm(block, theirs) for block, theirs in self._passed_round(x))
        out = next(parts)
        for part in parts:
            out += part
        self._tidy()
        return out

    def transposed_times(self, x: Tensor) -> Tensor:
        """Returns the product of its transpose with a dense matrix."""
        out = spmm(self.blocks[self.ranks.rank].t(), x)
        for after, before in self.ranks.turns():
            part = spmm(self.blocks[after].t(), x)
            out += self.ranks.pass_on(part, after, before, len(out))
        self._tidy()
        return out

    def sums(self, dtype: torch.dtype) -> tuple[Tensor, ...]:
        """Returns the sum of each of its own rows, and of each of its own columns."""
        by_row, by_col = zip(*(weight_sums(x, dtype) for x in self.blocks), strict=True)
        row, col = by_row[self.ranks.rank], by_col[self.ranks.rank]
        for after, before in self.ranks.turns():
            row = row + by_row[after]
            col = col + self.ranks.pass_on(by_col[after], after, before, len(col))
        return row, col

    def scaled(self, row_factor: Tensor, col_factor: Tensor) -> Self:
        """Returns diag(row_factor) @ matrix @ diag(col_factor), without gradients."""
        done = {
            block: scaled(block, row_factor, theirs)
            for block, theirs in self._passed_round(col_factor)
        }
        return self._replace(blocks=tuple(done[block] for block in self.blocks))

    def park(self) -> None:
        """Parks the blocks, if they are large together."""
        for block in self.blocks:
            park(*block._rows, *block._cols, parts=self.ranks.size**2)

    def _tidy(self) -> None:
        """The parts of a product are small enough for the heap to keep their gaps."""
        if self.ranks != ALONE:
            drop_pages()

    def _passed_round(self, x: Tensor) -> Iterator[tuple[CSR, Tensor]]:
        """Yields each block, with the share of `x` that belongs to its columns."""
        yield self.blocks[self.ranks.rank], x
        for after, before in self.ranks.turns():
            block = self.blocks[before]
            yield block, self.ranks.pass_on(x, after, before, block.shape[1])


def both_ways(upper: ShardedMatrix, lower: ShardedMatrix, x: Tensor) -> Tensor:
    """Returns [[0, U], [L^T, 0]] @ x, with a gradient for `x`. That has this rank's
    share of the rows' side, and then of the columns' side."""
    return _BothWays.apply(x, upper, lower)


class _BothWays(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, upper: ShardedMatrix, lower: ShardedMatrix
    ) -> Tensor:
        ctx.transpose = lower, upper
        top, bottom = x.split([upper.rows.num_own, upper.cols.num_own])
        return torch.cat([upper.times(bottom), lower.transposed_times(top)])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _BothWays.apply(grad, *ctx.transpose), None, None
