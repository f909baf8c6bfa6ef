"""Dropout for tables with a row per node, where the mask is most of the work."""

import torch
from torch import Tensor

LEVELS = 2**16


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Does what `F.dropout` does, with `p` rounded to 16 bits. One random number then
    decides four entries."""
    num_dropped = round(p * LEVELS)
    if not training or num_dropped == 0:
        return x
    if num_dropped == LEVELS:
        return x * 0
    words = x.new_empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draw = words.view(torch.int16)[: x.numel()].view(x.shape)
    factor = draw.to(torch.float).ge_(num_dropped - LEVELS // 2)
    return x * factor.mul_(LEVELS / (LEVELS - num_dropped)).to(x.dtype)
