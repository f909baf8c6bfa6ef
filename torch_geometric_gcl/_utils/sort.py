"""Sorting integers. On the CPU, NumPy's vectorised sort takes a tenth of the time of
torch's, which always makes the indices too."""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils.blocks import in_blocks
from torch_geometric_gcl._utils.parking import in_passes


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


def stable_argsort(values: Tensor) -> Tensor:
    """Does what `values.argsort(stable=True)` does for numbers without NaN, in half the
    memory. Each round sorts by as many further bits as leave room for the places."""
    if not (values.is_cpu and len(values)):
        return values.argsort(stable=True)
    low, high = _as_integers(torch.stack([*values.aminmax()])).tolist()
    digits = 64 - len(values).bit_length()
    order = _sorted_once(values, None, low, 0)
    for shift in range(digits, (high - low).bit_length(), digits):
        order = _sorted_once(values, order, low, shift)
    return order


def _sorted_once(values: Tensor, order: Tensor | None, low: int, shift: int) -> Tensor:
    """Sorts an `order` stably by some bits of how far the values lie above `low`."""
    keys, room, start = np.empty(len(values), np.uint64), len(values).bit_length(), 0
    for (block,) in in_passes(values if order is None else order):
        own = block if order is None else values.index_select(0, block)
        bits = (_as_integers(own) - low).view(np.uint64) >> shift << room
        places = np.arange(start, start + len(own), dtype=np.uint64)
        np.bitwise_or(bits, places, out=keys[start : start + len(own)])
        start += len(own)
    keys.sort()
    keys &= 2**room - 1
    result = torch.from_numpy(keys.view(np.int64))
    if order is not None:
        for (block,) in in_passes(result):
            block.copy_(order.index_select(0, block))
    return result


def _as_integers(values: Tensor) -> np.ndarray:
    """Returns integers that are in the same order as some numbers."""
    if not values.is_floating_point():
        return values.long().numpy()
    bits = (values.double() + 0.0).numpy().view(np.int64)  # The sum has no -0.
    return np.where(bits < 0, bits ^ (2**63 - 1), bits)


def rising(values: Tensor) -> Tensor:
    """Returns integers in order. If they are so already, it makes no copy."""
    return values if (values[1:] >= values[:-1]).all() else sorted_keys(values.clone())
