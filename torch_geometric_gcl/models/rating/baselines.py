import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.rating.base import RatingModel
from torch_geometric_gcl.scoring.base import Query, Scorer, Scores
from torch_geometric_gcl.scoring.shared import Shared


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

    def _scorer(self) -> Scorer:
        scores = np.full(self.num_items, float(self.rating.mean()), np.float32)
        return _Mean(**self._scorer_basics(), scores=scores)


class _Mean(Shared):
    """As other rating models do, it answers only for trained users, and in torch."""

    kind = None

    def __call__(self, query: Query) -> Scores:
        if query.users is None:
            raise InputError(f'{self.name} cannot score a bare history')
        return super().__call__(query)

    @property
    def takes_histories(self) -> bool:
        return False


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
