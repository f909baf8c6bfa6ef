"""A sparse matrix whose rows and columns are both dealt out among the ranks."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_gcl._utils.parking import drop_pages, park
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.ops.csr import CSR, scaled
from torch_geometric_gcl.ops.dispatch import autocast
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
        """Returns the product with a dense matrix, which gets a gradient."""
        if self.ranks == ALONE:
            return spmm(self.blocks[0], x)
        return _Product.apply(autocast(x), self, False)

    def transposed_times(self, x: Tensor) -> Tensor:
        """Does the same with its transpose."""
        if self.ranks == ALONE:
            return spmm(self.blocks[0].t(), x)
        return _Product.apply(autocast(x), self, True)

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

    def _collected(self, x: Tensor) -> Tensor:
        """Multiplies each rank's share of `x` by its block, and adds up the parts."""
        parts = (spmm(block, theirs) for block, theirs in self._passed_round(x))
        out = next(parts)
        for part in parts:
            out += part
        return out

    def _delivered(self, x: Tensor) -> Tensor:
        """Multiplies `x` by each transposed block, and sends each part to its owner."""
        out = spmm(self.blocks[self.ranks.rank].t(), x)
        for after, before in self.ranks.turns():
            part = spmm(self.blocks[after].t(), x)
            out += self.ranks.pass_on(part, after, before, len(out))
        return out

    def _passed_round(self, x: Tensor) -> Iterator[tuple[CSR, Tensor]]:
        """Yields each block, with the share of `x` that belongs to its columns."""
        yield self.blocks[self.ranks.rank], x
        for after, before in self.ranks.turns():
            block = self.blocks[before]
            yield block, self.ranks.pass_on(x, after, before, block.shape[1])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: ShardedMatrix, is_transposed: bool
    ) -> Tensor:
        ctx.transpose = matrix, not is_transposed
        out = matrix._delivered(x) if is_transposed else matrix._collected(x)
        drop_pages()  # The parts are small enough for the heap to keep their gaps.
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Product.apply(grad, *ctx.transpose), None, None
