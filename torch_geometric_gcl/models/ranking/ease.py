from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import degree_power
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.ops.gram import inverse_gram, quadratic_forms
from torch_geometric_gcl.ops.scoring import stored_rows
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.dense import Inverse
from torch_geometric_gcl.scoring.kernels import as_numpy


def inverse_size(num_users: int, num_items: int) -> int:
    """An inverse over the users is dearer to score with, so they must be far fewer."""
    return num_users if 2 * num_users <= num_items else num_items


class EASE(ScoringModel):
    r"""The model from `"Embarrassingly Shallow Autoencoders for Sparse Data"
    <https://arxiv.org/abs/1905.03375>`_, with the normalisation of `DAN
    <https://arxiv.org/abs/2504.05805>`_. It has no training loop. A history
    :math:`\mathbf{r}` scores :math:`\mathbf{r} \mathbf{W}`, where

    .. math::
        \mathbf{C} = \Big( \mathbf{R}^{\top} \mathbf{D}_U^{-\beta} \mathbf{R} + \lambda
        \mathbf{I} + \frac{p}{1 - p} \mathbf{D}_I \Big)^{-1}, \qquad W_{ij} = -\Big(
        \frac{d_i}{d_j} \Big)^{\alpha} \frac{C_{ij}}{C_{jj}}, \qquad W_{jj} = 0

    :math:`\alpha = \beta = p = 0` is plain EASE. It inverts a dense matrix over the
    items, or over the users if they are at most half as many, in cubic time.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        l2_weight (float, optional): :math:`\lambda`. (default: :obj:`20.0`)
        dropout (float, optional): :math:`p`, below 1. (default: :obj:`0.5`)
        item_exponent (float, optional): :math:`\alpha`; more favours rare items.
            (default: :obj:`0.2`)
        user_exponent (float, optional): :math:`\beta`; more discounts heavy users.
            (default: :obj:`0.3`)
        max_items (int, optional): More items than this are refused.
            (default: :obj:`20000`)
        self_weight (float, optional): What replaces :math:`W_{jj}`, which matters where
            lists keep the items that their user has. (default: :obj:`0.0`, and in a run
            with such lists :obj:`1.0`)
    """

    is_additive = True
    search_space: ClassVar = {'item_exponent': (0.0, 0.5), 'user_exponent': (0.0, 0.6)}
    inverse: Tensor
    diagonal: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        l2_weight: float = 20.0,
        dropout: float = 0.5,
        item_exponent: float = 0.2,
        user_exponent: float = 0.3,
        max_items: int = 20_000,
        self_weight: float = 0.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        side = inverse_size(self.num_users, self.num_items)
        self._on_users = side < self.num_items
        if self.num_items > check.count('max_items', max_items):
            raise InputError(
                f"EASE takes up to {max_items:,} items ('max_items'). For these "
                f'{self.num_items:,} it would need {8 * side**2 / 1e9:,.1f} GB, and '
                f'{8 * self.num_items**2 / 1e9:,.1f} GB with as many users: take '
                'GraphFilter'
            )
        if check.rate('dropout', dropout) == 1:
            raise InputError("'dropout' must be below 1")
        self.l2_weight, self.dropout = check.positive('l2_weight', l2_weight), dropout
        self.item_exponent = check.finite('item_exponent', item_exponent)
        self.user_exponent = check.finite('user_exponent', user_exponent)
        self.self_weight = check.non_negative('self_weight', self_weight)
        self.register_buffer('inverse', torch.empty(side, side, device=self.device))
        self.register_buffer(
            'diagonal', torch.zeros(self.num_items, device=self.device)
        )

    def _system(self) -> tuple[ops.CSR, Tensor]:
        """Returns X and s, such that C = diag(s) (X^T X + I)^-1 diag(s)."""
        user, item = self.edge_index
        ridge = self.l2_weight + self.dropout / (1 - self.dropout) * self._degree(1)
        by_user = degree_power(self._degree(0), -self.user_exponent / 2)
        scale = ridge.float().rsqrt()
        pairs = self._pairs()
        return pairs.with_weight(by_user[user] * pairs.weight * scale[item]), scale

    def solve(self) -> None:
        if self.diagonal.any():
            return
        x = self._system()[0]
        on_users = self._on_users
        self.inverse = inverse_gram(x if on_users else x.t(), self.inverse)
        # By Woodbury's identity, (X^T X + I)^-1 = I - X^T (X X^T + I)^-1 X.
        self.diagonal = (
            1 - quadratic_forms(x.t(), self.inverse)
            if on_users
            else self.inverse.diagonal().clone()
        )

    def _fitted_scorer(self) -> Scorer:
        self.solve()
        (x, scale), degree = self._system(), self._degree(1)
        weight = scale * degree.where(degree > 0, 1) ** self.item_exponent
        return Inverse(
            **self._scorer_basics(),
            trained=self._trained,
            inverse=self.inverse.float(),
            matrix=stored_rows(x) if self._on_users else None,
            diagonal=as_numpy(self.diagonal.float()),
            weight=as_numpy(weight.float()),
            self_weight=self.self_weight,
        )
