"""Numbering nodes so that neighbours' rows lie close together in memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_geometric_gcl._utils.sort import sorted_keys

NUM_ROUNDS = 5


def _commonest(node: Tensor, label: Tensor, size: int) -> Tensor:
    """Returns the label that each node has most often; of equals, the largest."""
    keys, count = sorted_keys(node << 32 | label).unique_consecutive(return_counts=True)
    votes = count << 32 | keys & 2**32 - 1
    return (
        keys.new_zeros(size).scatter_reduce_(0, keys >> 32, votes, 'amax') & 2**32 - 1
    )


def locality_order(pairs: Tensor, size: Sequence[int]) -> list[Tensor]:
    """Returns the users and the items by community, and within one by falling degree.
    The communities come from label propagation (Raghavan et al., 2007)."""
    user, item = pairs
    labels = [user, torch.arange(size[1], device=item.device)]
    for _ in range(NUM_ROUNDS):
        labels[0] = _commonest(user, labels[1][item], size[0])
        labels[1] = _commonest(item, labels[0][user], size[1])
    return [
        ((label << 32) - side.bincount(minlength=len(label))).argsort(stable=True)
        for label, side in zip(labels, pairs, strict=True)
    ]
