"""The search for each vector's nearest ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl.ops.csr import CSR
from torch_geometric_gcl.ops.ranking import top_k


def nearest_rows(x: Tensor, k: int, *, with_itself: bool) -> tuple[Tensor, Tensor]:
    """Returns for each row the `k` rows of largest cosine, as `ops.top_k` does."""
    unit = F.normalize(x)
    exclude = None if with_itself else diagonal(len(x), x.device)
    return top_k(unit, unit, k, exclude=exclude)


def diagonal(size: int, device: torch.device) -> CSR:
    """Returns the identity matrix."""
    return CSR(torch.arange(size, device=device).expand(2, -1), size=(size, size))
