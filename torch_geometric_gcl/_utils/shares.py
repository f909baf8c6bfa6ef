"""Rows that are dealt out among the ranks, and the ways in which they travel."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_gcl._utils import ranks as sending
from torch_geometric_gcl._utils.parking import drop_pages, new_parked
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.sort import stable_argsort

ALIGNMENT = 16  # Torch draws normal numbers in runs of so many.


class Share(NamedTuple):
    """Stands for one rank's share of `total` rows, which are dealt out in turn."""

    ranks: Ranks = ALONE
    total: int = 0

    @property
    def num_own(self) -> int:
        """The number of its own rows."""
        return len(range(self.ranks.rank, self.total, self.ranks.size))

    def of(self, x: Tensor) -> Tensor:
        """Returns its own rows."""
        return x[self.ranks.rank :: self.ranks.size]

    def of_rank(self, rank: int) -> Self:
        """Returns the share of another rank."""
        return self._replace(ranks=self.ranks._replace(rank=rank))

    def gathered(self, own: Tensor) -> Tensor:
        """Returns the rows of all shares, in their order. They carry no gradient, and
        a large matrix of them is parked."""
        if self.ranks.size == 1:
            return own
        shape = self.total, *own.shape[1:]
        whole = new_parked(shape, own) if own.dim() > 1 else own.new_empty(shape)
        self.gather_into(whole, own)
        return whole

    def gather_into(self, whole: Tensor | None, own: Tensor) -> None:
        """Does the same into a tensor that may be parked. A rank that gives none only
        sends its own rows."""
        for rows, part in self._blocks(own):
            block = own.new_zeros(rows.stop - rows.start, *own.shape[1:])
            self.of(block).copy_(part)
            self.ranks.sum(block)
            if whole is not None:
                whole[rows] = block
            drop_pages()

    def deal_into(self, own: Tensor, whole: Tensor | None) -> None:
        """Fills `own` from the `whole` of rank 0. The other ranks need none."""
        for rows, part in self._blocks(own):
            block = own.new_empty(rows.stop - rows.start, *own.shape[1:])
            if self.ranks.rank == 0 and whole is not None:
                block.copy_(whole[rows].detach())
            self.ranks.copy_first(block)
            part.copy_(self.of(block))

    def draw_into(self, own: Tensor, draw: Callable[[tuple[int, ...]], Tensor]) -> None:
        """Fills `own` with its rows of a random whole, which each rank draws alike.
        `draw` gives the next rows of that, in any shape."""
        for rows, part in self._blocks(own):
            part.copy_(self.of(draw((rows.stop - rows.start, *own.shape[1:]))))

    def to_owners(
        self, index: Tensor, weight: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """Sends each entry of a sparse matrix to the rank that owns its row. It returns
        the entries that come, with their rows numbered within this share."""
        ranks = self.ranks
        if ranks.size == 1:
            return index, weight
        owner = index[0] % ranks.size
        order = stable_argsort(owner)
        sent = owner.bincount(minlength=ranks.size).tolist()
        received = [counts[ranks.rank] for counts in ranks.from_all(sent)]
        row, col = (ranks.exchange(side[order], sent, received) for side in index)
        if weight is not None:
            weight = ranks.exchange(weight[order], sent, received)
        return torch.stack([row // ranks.size, col]), weight

    def _blocks(self, own: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yields each block's place in the whole, and this rank's rows of it."""
        size, width = self.ranks.size, max(math.prod(own.shape[1:]), 1)
        count = ALIGNMENT * max(sending.MESSAGE // (ALIGNMENT * size * width), 1)
        for start in range(0, self.total, count * size):
            rows = slice(start, min(start + count * size, self.total))
            yield rows, own.detach()[start // size : start // size + count]


class TableShares:
    """Stands for one rank's rows of a table that lists several kinds of node, one after
    another. Each kind is dealt out by itself."""

    def __init__(self, ranks: Ranks, sizes: Sequence[int]) -> None:
        self._shares = [Share(ranks, size) for size in sizes]
        self._sizes, self._own_sizes = [*sizes], [x.num_own for x in self._shares]

    @property
    def total(self) -> int:
        """The number of rows of the whole."""
        return sum(self._sizes)

    def of(self, whole: Tensor) -> Tensor:
        """Returns its own rows."""
        kinds = zip(self._shares, whole.split(self._sizes), strict=True)
        return torch.cat([share.of(rows) for share, rows in kinds])

    def gathered(self, own: Tensor, is_wanted: bool) -> Tensor:
        """Reverses `of`. A rank that does not want the whole sends its rows, and gets
        them back."""
        whole = new_parked((self.total, own.size(1)), own) if is_wanted else None
        for share, rows, part in self._by_kind(whole, own):
            share.gather_into(rows, part)
        return own if whole is None else whole

    def deal_into(self, own: Tensor, whole: Tensor | None) -> None:
        """Fills `own` from the `whole` of rank 0."""
        for share, rows, part in self._by_kind(whole, own):
            share.deal_into(part, rows)

    def _by_kind(
        self, whole: Tensor | None, own: Tensor
    ) -> Iterator[tuple[Share, Tensor | None, Tensor]]:
        kinds = [None] * len(self._sizes) if whole is None else whole.split(self._sizes)
        return zip(self._shares, kinds, own.split(self._own_sizes), strict=True)


class Route:
    """Brings the rows of each group together on one rank, and takes results back.

    Args:
        share: The rows that this rank owns.
        groups: The rows of each group, padded with -1. All ranks give the same.

    Attributes:
        rows: The rows that this rank works on, in the order in which they come.
        groups: This rank's groups, as places among those rows.
    """

    def __init__(self, share: Share, groups: Tensor) -> None:
        self._share, (rank, size) = share, share.ranks
        parts = [groups[Ranks(n, size).part(len(groups))] for n in range(size)]
        sent = [x[(x >= 0) & (x % size == rank)] // size for x in parts]
        self._sent, self._sent_counts = torch.cat(sent), [len(x) for x in sent]

        listed = parts[rank].reshape(-1)
        owner = (listed % size).where(listed >= 0, size)
        self._counts = owner.bincount(minlength=size + 1)[:size].tolist()
        places = owner.argsort(stable=True)[: sum(self._counts)]
        self.rows = listed[places]
        arrived = torch.arange(len(places), device=places.device)
        self.groups = torch.full_like(listed, -1).index_copy_(0, places, arrived)
        self.groups = self.groups.view(parts[rank].shape)

    def there(self, own: Tensor) -> Tensor:
        """Returns the `rows` of a matrix, of which each rank gives its share."""
        sent = own.index_select(0, self._sent)
        return self._share.ranks.exchange(sent, self._sent_counts, self._counts)

    def back(self, x: Tensor) -> Tensor:
        """Reverses `there`. A row that is in no group gets zeros."""
        x = self._share.ranks.exchange(x, self._counts, self._sent_counts)
        own = x.new_zeros(self._share.num_own, *x.shape[1:])
        return own.index_copy_(0, self._sent, x)
