"""The ways to choose the rows that a split holds out."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import (
    first_occurrence,
    last_occurrence,
    pair_keys,
)
from torch_geometric_gcl.data.sequences import time_order
from torch_geometric_gcl.data.weights import Rows

PARTS = {'valid': 1, 'test': 2}  # As the edges' `held_out_part` names them.


def _at_random(
    user: Tensor, free: Tensor, ratio: float, generator: torch.Generator, **_: object
) -> Tensor:
    """Marks `ratio` of each user's pairs, rounded up or down at random. The
    `free` ones come first."""
    count = user.bincount()
    quota = count * ratio + torch.rand(len(count), generator=generator)
    quota = quota.long().minimum(count - 1)
    order = torch.randperm(len(user), generator=generator)
    order = order[(2 * user + ~free)[order].argsort(stable=True)]
    rank = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
    return rank - (count.cumsum(0) - count)[user] < quota[user]


def _latest_share(time: Tensor, ratio: float, part: str, **_: object) -> Tensor:
    """It cuts between two different times, as near to the ratio as it can."""
    cuts = time.diff().nonzero().view(-1) + 1
    if len(cuts) == 0:
        raise ValueError(
            f'The {len(time):,} pairs that are left for training and {part} all have '
            f"one time, so they cannot be split by time: set '{part}_ratio' to 0, or "
            "'split' to 'random'"
        )
    wanted = round(len(time) * (1 - ratio))
    return torch.arange(len(time)) >= cuts[(cuts - wanted).abs().argmin()]


def _latest_of_each(user: Tensor, **_: object) -> Tensor:
    return last_occurrence(user) & ~first_occurrence(user)


#: Each takes rows on the CPU; the last two take them oldest first.
SPLITS: dict[str, Callable[..., Tensor]] = {
    'random': _at_random,
    'time': _latest_share,
    'leave-one-out': _latest_of_each,
}


class Deck:
    """The rows of a log, from which a split takes one part after the other. Unless it
    goes `by_row`, a pair's first row stands for the pair, and its other rows follow."""

    def __init__(
        self, data: HeteroData, key: EdgeType, split: str, by_row: bool
    ) -> None:
        rows, parts = Rows.of(data, key), data[key].get('held_out_part')
        if split != 'random':
            rows = rows.at(order := time_order(data, key))
            parts = None if parts is None else parts[order]
        self._rows, self._split, self._parts = rows, split, parts
        keys = pair_keys(rows.pairs)
        self._is_free = ~torch.isin(keys, pinned_keys(data, key))
        self._is_left = keys >= 0 if by_row else first_occurrence(keys)
        self._is_repeat = ~self._is_left  # Only while it precedes all that is held out.
        self._rest: tuple[Rows, Tensor] | None = None  # Equal graphs share their pairs.
        #: Under a split by time, the first time of each part.
        self.starts: dict[str, float] = {}

    def may_hold(self, part: str) -> bool:
        return self._parts is None or bool((self._parts == PARTS[part]).any())

    def hold_out(self, part: str, ratio: float, generator: torch.Generator) -> Tensor:
        """Returns the pairs that it has taken."""
        (pairs, _, time), left = self._rows, self._is_left
        if self._parts is not None:
            held = left & (self._parts == PARTS[part])
        else:
            held, free = torch.zeros_like(left), self._is_free[left]
            held[left] = free & SPLITS[self._split](
                user=pairs[0, left].cpu(),
                time=time if time is None else time[left].cpu(),
                free=free.cpu(),
                ratio=ratio,
                generator=generator,
                part=part,
            ).to(free.device)
            if self._split != 'random' and time is not None and held.any():
                self._cut_in_time(part, time, held)
        self._is_left, self._rest = left & ~held, None
        return pairs[:, held]

    def rest(self, more: Rows | None) -> tuple[Rows, Tensor]:
        """The rows that are left, with any `more`, and the pairs of those that stand
        for a pair."""
        if self._rest is None:
            counted = self._is_left | self._is_repeat
            rows = self._rows if counted.all() else self._rows.at(counted)
            has_repeats = self._is_repeat.any()
            self._rest = (
                rows,
                self._rows.pairs[:, self._is_left] if has_repeats else rows.pairs,
            )
        rows, pairs = self._rest
        if more is None:
            return rows, pairs
        return rows.then(more), torch.cat([pairs, more.pairs], 1)

    def _cut_in_time(self, part: str, time: Tensor, held: Tensor) -> None:
        """There is one cut for the whole log, or one for each user."""
        if self._split == 'time':
            self.starts[part] = time[held][0].item()
        time, owner = time.double(), self._rows.pairs[0] * (self._split != 'time')
        cut = time.new_full((int(owner.max()) + 1,), torch.inf)
        cut.scatter_reduce_(0, owner[held], time[held], 'amin')
        self._is_repeat &= time < cut[owner]


def pinned_keys(data: HeteroData, key: EdgeType) -> Tensor:
    store = data[key]
    if 'train_mask' not in store:
        return pair_keys(store.edge_index[:, :0])
    check.tensor('train_mask', store.train_mask, 'bool', (store.edge_index.size(1),))
    return pair_keys(store.edge_index[:, store.train_mask])


def spelled(time: float, is_date: bool) -> str:
    if not is_date:
        return f'the time {time}'
    moment = np.datetime64(math.floor(time), 's')  # It has no first or last year.
    return f'{str(moment).replace("T", " ")} UTC'
