"""Mixing the members' scores by fixed shares."""

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.dense_ranking import best_of


def moments(
    scores: list[Tensor], history: ops.CSR, count: int
) -> tuple[Tensor, Tensor]:
    """Returns each member's mean, and 1 over its deviation, on the first member's best
    items outside each history."""
    rows, order = (torch.arange(n, device=history.device) for n in history.shape)
    items = best_of(scores[0], min(count, len(order)), history, rows, order)[1]
    listed = torch.stack([x.gather(1, items.clamp(min=0)) for x in scores])
    share = (items >= 0) / (items >= 0).sum(1, keepdim=True).clamp(min=1)
    mean = (listed * share).sum(2, keepdim=True)
    spread = ((listed - mean).square() * share).sum(2, keepdim=True).sqrt()
    # A spread that is lost in the rounding of a member's scores says nothing.
    size = torch.stack([x.amax(1, keepdim=True) for x in scores]).maximum(mean.abs())
    return mean, spread.reciprocal().where(spread > 1e-6 * size, 0)


def mixed(scores: list[Tensor], shares: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    weight = shares.view(-1, 1, 1) * scale
    out = (scores[0] * weight[0]).sub_((weight * mean).sum(0))
    for x, factor in zip(scores[1:], weight[1:], strict=True):
        out.addcmul_(x, factor)
    return out
