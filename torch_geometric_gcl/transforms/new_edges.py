"""Drawing pairs that have no edge yet, for many groups of nodes at once."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.utils import cumsum

from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys


class Members(NamedTuple):
    """Holds some entries by their groups, which are numbered in rising order.

    Attributes:
        group: That of each entry.
        entries: All entries, group after group.
        ptr: Where each group starts among those.
    """

    group: Tensor
    entries: Tensor
    ptr: Tensor

    @classmethod
    def by(cls, labels: Tensor) -> Self:
        entries = torch.arange(len(labels), device=labels.device)
        is_sorted = not (labels.diff() < 0).any()
        if not is_sorted:
            labels, entries = labels.sort(stable=True)
        _, group, counts = labels.unique_consecutive(True, True)
        if not is_sorted:
            group = torch.empty_like(group).scatter_(0, entries, group)
        return cls(group, entries, cumsum(counts))

    @property
    def sizes(self) -> Tensor:
        return self.ptr.diff()

    def nth(self, group: Tensor, place: Tensor) -> Tensor:
        return self.entries[self.ptr[group] + place]


class Blocks(NamedTuple):
    """Holds some pairs of a group of sources and a group of targets.

    Attributes:
        wanted: The number of pairs to draw in each.
        has_loops: Whether a block's sources are its targets.
        is_half: Whether a pair and its reverse are the same.
    """

    source: Tensor
    target: Tensor
    wanted: Tensor
    has_loops: Tensor
    is_half: Tensor


def free_pairs(
    blocks: Blocks,
    sources: Members,
    targets: Members,
    taken: Tensor,
    draw: Callable[[int], Tensor],
) -> tuple[Tensor, Tensor]:
    """Returns distinct pairs that are not among those `taken`, uniformly within each
    block, and the block of each. `draw` gives so many large random numbers."""
    taken = sorted_keys(pair_keys(taken))
    width = targets.sizes[blocks.target]
    cells, tries = sources.sizes[blocks.source] * width, 2 * blocks.wanted
    found = [taken.new_empty(3, 0)]
    while tries.any():
        is_whole = (tries > 0) & (
            tries >= cells // 2
        )  # All cells are tried, and end it.
        block, cell = _tried(cells.where(is_whole, tries), cells, is_whole, draw)
        source = sources.nth(blocks.source[block], cell // width[block])
        target = targets.nth(blocks.target[block], cell % width[block])
        keys = source << 32 | target
        at = torch.searchsorted(taken, keys).clamp_(max=len(taken) - 1)
        is_free = (taken[at] != keys) & first_occurrence(keys)
        is_free &= ~(blocks.has_loops[block] & (source == target))
        is_free &= ~(blocks.is_half[block] & (source > target))

        free = torch.stack([source, target, block])[:, is_free]
        counts = free[2].bincount(minlength=len(tries))
        is_done = is_whole | (counts >= blocks.wanted)
        stop = cumsum(counts)[:-1] + blocks.wanted * is_done
        places = torch.arange(free.size(1), device=free.device)
        found.append(free[:, places < stop[free[2]]])
        tries = 4 * tries * ~is_done
    source, target, block = torch.cat(found, dim=1)
    return torch.stack([source, target]), block


def _tried(
    counts: Tensor, cells: Tensor, is_whole: Tensor, draw: Callable[[int], Tensor]
) -> tuple[Tensor, Tensor]:
    """Returns so many cells of each block in a random order, block after block."""
    block = torch.repeat_interleave(counts)
    drawn = draw(len(block))
    cell = drawn % cells[block]
    if is_whole.any():
        places = is_whole[block].nonzero().view(-1)
        order = (block[places] << 32 | drawn[places] >> 30).argsort()
        cell[places] = (places - cumsum(counts)[block[places]])[order]
    return block, cell
