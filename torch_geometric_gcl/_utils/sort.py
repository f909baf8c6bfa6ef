"""Sorting integers. On the CPU, NumPy's vectorised sort takes a tenth of the time of
torch's, which always makes the indices too."""

import torch
from torch import Tensor

from torch_geometric_gcl._utils.blocks import in_blocks


def sorted_keys(keys: Tensor) -> Tensor:
    """Sorts integers, and may do so in place."""
    if not keys.is_cpu:
        return keys.sort().values
    keys.numpy().sort()
    return keys


def stably_sorted(values: Tensor) -> Tensor:
    """Sorts values from 0 to 2^31, and may do so in place. Each result has its value
    from bit 32 on, and below that the place that it came from."""
    keys = values.long().bitwise_left_shift_(32)
    start = 0
    for (part,) in in_blocks(keys):
        part += torch.arange(start, start := start + len(part), device=keys.device)
    return sorted_keys(keys)


def rising(values: Tensor) -> Tensor:
    """Returns integers in order. If they are so already, it makes no copy."""
    return values if (values[1:] >= values[:-1]).all() else sorted_keys(values.clone())
