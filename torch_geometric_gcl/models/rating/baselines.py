import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.rating.base import RatingModel
from torch_geometric_gcl.ops.dense_ranking import top_k_of


class GlobalMean(RatingModel):
    r"""The baseline of rating prediction: the mean training rating, for every
    pair alike. It recommends the most rated items.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    def forward(self) -> tuple[Tensor, Tensor]:
        user = self.rating.new_ones(self.num_users, 1)
        return user, self.rating.mean().expand(self.num_items, 1)

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        mean, count = self.rating.mean(), self._priority()
        return top_k_of(
            lambda rows: mean.expand(len(rows), len(count)),
            users,
            k,
            exclude,
            candidates,
            count,
        )


class UserItemBias(RatingModel):
    r"""The baseline predictor from `"Factor in the Neighbors"
    <https://doi.org/10.1145/1644873.1644874>`_, :math:`\hat{r}_{ui} = \mu + b_u +
    b_i`. It has nothing to train: alternating least squares minimises

    .. math::
        \sum_{(u, i)} (r_{ui} - \hat{r}_{ui})^2 + h \sum_u b_u^2 + h \sum_i b_i^2

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        shrinkage (float, optional): :math:`h`. (default: :obj:`5.0`)
    """

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        shrinkage: float = 5.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.shrinkage = check.positive('shrinkage', shrinkage)

    def forward(self) -> tuple[Tensor, Tensor]:
        mean = self.rating.mean()
        bias = [mean.new_zeros(count) for count in (self.num_users, self.num_items)]
        for side in (1, 0) * 30:
            own, other = self.edge_index[side], self.edge_index[1 - side]
            rest = self.rating - mean - bias[1 - side][other]
            count = own.bincount(minlength=len(bias[side])) + self.shrinkage
            bias[side] = torch.zeros_like(bias[side]).index_add_(0, own, rest) / count
        user, item = mean + bias[0][:, None], bias[1][:, None]
        return F.pad(user, (0, 1), value=1), F.pad(item, (1, 0), value=1)
