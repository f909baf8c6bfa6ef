"""Making a vector for a user who is known only by some items."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import devices
from torch_geometric_gcl.data.degrees import degree_power, inverse_sqrt

if TYPE_CHECKING:
    from torch_geometric_gcl.models.ranking.base import RankingModel


def pooled(history: ops.CSR, x: Tensor) -> Tensor:
    """Returns the sum of each row's items, over the root of their total weight."""
    total = ops.spmm(history, x.new_ones(len(x), 1))
    return ops.spmm(history, x) * degree_power(total, -0.5)


@torch.no_grad()
def fitted_history(model: 'RankingModel', user: Tensor, item: Tensor) -> Tensor:
    """Returns a row for each item, such that the `pooled` rows of the trained users'
    items come nearest to those users' vectors."""
    item = item * inverse_sqrt(model._degree(1)).unsqueeze(1).to(item)
    x, y = map(devices.in_float64, (pooled(model._pairs(), item), user))
    inverse = torch.linalg.pinv(x.T @ x, rtol=1e-8, hermitian=True)
    return item @ (inverse @ (x.T @ y)).to(item)
