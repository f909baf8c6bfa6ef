"""What HistoryGCL learns from: the pieces of histories, and their transitions."""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.degrees import degree, inverse_sqrt
from torch_geometric_gcl.ops.sharded import ShardedMatrix
from torch_geometric_gcl.scoring.histories import Histories

# A longer history is cut at several places, so every step sees as much of it.
PIECE = 20


class Pieces:
    """Holds the pieces of one rank's users. All ranks must make theirs together.

    Args:
        rows: The history of each of this rank's `users`.
        like: The table, whose device and type the tensors get.

    Attributes:
        piece: The piece of each row, by its number among those of all ranks.
        item: The item of each row. A piece has at least two rows.
        total: The number of pieces of all ranks.
        transitions: The normalised graph of the items that follow each other.
    """

    def __init__(
        self, rows: Histories, users: Share, items: Share, like: Tensor
    ) -> None:
        self._made_for = like.device, like.dtype
        piece, item, self.total = _numbered(rows, users)
        self.piece, self.item = piece.to(like.device), item.to(like.device)
        park(self.piece, self.item, parts=users.ranks.size)
        index, weight = _transitions(rows, items)
        self.transitions = ShardedMatrix.of(
            index.to(like.device), weight.to(like), items, items
        )
        self.transitions.park()

    def suits(self, table: Tensor) -> bool:
        """Returns whether its tensors are of this table's device and type."""
        return self._made_for == (table.device, table.dtype)

    def drawn(self, share: float) -> tuple[Tensor, int]:
        """Draws some of all ranks' pieces, and numbers them anew. It returns the piece
        and the item of this rank's rows, and how many pieces were drawn."""
        is_drawn = torch.rand(max(self.total, 1), device=self.piece.device) < share
        kept = is_drawn[self.piece]
        number = is_drawn.cumsum(0) - 1
        rows = torch.stack([number[self.piece[kept]], self.item[kept]])
        return rows, int(is_drawn.sum())


def _numbered(rows: Histories, users: Share) -> tuple[Tensor, Tensor, int]:
    """Returns the piece and the item of each row, and the number of all pieces."""
    own = torch.from_numpy((rows.lengths + PIECE - 2) // PIECE)
    counts = users.gathered(own)
    first = users.of(counts.cumsum(0) - counts)
    owner = torch.from_numpy(rows.owner)
    place = (torch.arange(len(owner)) - torch.from_numpy(rows.ptr)[owner]) // PIECE
    kept = place < own[owner]  # A last piece of one row has no past and future.
    item = torch.from_numpy(rows.item)[kept].long()
    return (first[owner] + place)[kept], item, int(counts.sum())


def _transitions(rows: Histories, items: Share) -> tuple[Tensor, Tensor]:
    """Returns the edges between the items of adjacent rows, both ways, with their
    symmetrically normalised weights. A rank gets those of its own `items`."""
    item = torch.from_numpy(rows.item)
    is_adjacent = torch.from_numpy(np.diff(rows.owner) == 0) & (item.diff() != 0)
    pairs = torch.stack([item[:-1], item[1:]])[:, is_adjacent]
    pairs, _ = items.to_owners(torch.cat([pairs, pairs.flip(0)], dim=1))
    keys = sorted_keys(pairs[0].long() * items.total + pairs[1])
    keys, count = keys.unique_consecutive(return_counts=True)
    index, weight = (
        torch.stack([keys // items.total, keys % items.total]),
        count.float(),
    )
    own = inverse_sqrt(degree(index[0], weight, items.num_own))
    return index, own[index[0]] * weight * items.gathered(own)[index[1]]
