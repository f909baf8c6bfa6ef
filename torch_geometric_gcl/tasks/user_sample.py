"""The fixed sample of users that choices and metrics go by."""

import torch
from torch import Tensor


def of_sample(pairs: Tensor, count: int | None) -> Tensor:
    """Marks the pairs of a fixed sample of their users. A smaller sample is a part of a
    larger one."""
    users, row = pairs[0].unique(return_inverse=True)
    order = torch.randperm(len(users), generator=torch.Generator().manual_seed(0))
    is_drawn = torch.zeros(len(users), dtype=torch.bool)
    return is_drawn.index_fill_(0, order[:count], True)[row]
