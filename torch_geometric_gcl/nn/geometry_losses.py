"""Losses that shape the embeddings without negatives."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.losses import row_weights, weighted_mean


class AlignmentLoss(torch.nn.Module):
    r"""The mean of :math:`\| \mathbf{\bar{x}}_i - \mathbf{\bar{y}}_i \|_2^2` over
    pairs of rows scaled to unit length, from `"Understanding Contrastive
    Representation Learning through Alignment and Uniformity on the Hypersphere"
    <https://arxiv.org/abs/2005.10242>`_.

    Shapes:
        - **input:** x :math:`(B, F)`, y :math:`(B, F)`, and :obj:`node` :math:`(B)` and
          :obj:`weight` :math:`(B)` as in :class:`Contrast` *(optional)*
        - **output:** a scalar
    """

    needs_keys = False

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
    ) -> Tensor:
        check.tensor('x', x, 'float', (None, None))
        check.tensor('y', y, 'float', x.shape)
        terms = (F.normalize(x) - F.normalize(y)).square().sum(1)
        return weighted_mean(terms, row_weights(x, node, weight))


class UniformityLoss(torch.nn.Module):
    r"""The uniformity loss of the `same paper
    <https://arxiv.org/abs/2005.10242>`_ as :class:`AlignmentLoss`, in memory
    linear in the number of rows. It is 0 for a single row.

    .. math::
        \ln \frac{1}{B (B - 1)} \sum_{a \ne b}
        \exp(-t \| \mathbf{\bar{x}}_a - \mathbf{\bar{x}}_b \|_2^2)

    Args:
        t (float, optional): The sharpness :math:`t`. (default: :obj:`2.0`)

    Shapes:
        - **input:** :math:`(B, F)`
        - **output:** a scalar
    """

    def __init__(self, t: float = 2.0) -> None:
        super().__init__()
        self.t = check.positive('t', t)

    def forward(self, x: Tensor) -> Tensor:
        # The exponent is 2t (cos - 1), and a row's cosine with itself is that 1.
        rows = ops.info_nce(x, x, 0.5 / self.t, exclude_positive=True, reduction='none')
        return rows.logsumexp(0) - math.log(max(len(x) * (len(x) - 1), 1))


class BarlowTwinsLoss(torch.nn.Module):
    r"""The loss from `"Barlow Twins: Self-Supervised Learning via Redundancy
    Reduction" <https://arxiv.org/abs/2103.03230>`_, per feature, on two batches
    whose columns are already standardised:

    .. math::
        \frac{1}{F} \sum_m \Big[ (1 - C_{mm})^2 + \gamma \sum_{n \ne m} C_{mn}^2
        \Big], \qquad \mathbf{C} = \mathbf{X}^{\top} \mathbf{Y} / B

    Args:
        redundancy_weight (float, optional): :math:`\gamma`.
            (default: :obj:`0.01`)
        standardize (bool, optional): Whether to standardise the columns first, as
            raw embeddings need. (default: :obj:`False`)

    Shapes:
        - **input:** x :math:`(B, F)`, y :math:`(B, F)`, and :obj:`node` :math:`(B)` and
          :obj:`weight` :math:`(B)` as in :class:`Contrast` *(optional)*
        - **output:** a scalar
    """

    needs_keys = False

    def __init__(
        self, redundancy_weight: float = 0.01, standardize: bool = False
    ) -> None:
        super().__init__()
        self.standardize = check.flag('standardize', standardize)
        self.redundancy_weight = check.non_negative(
            'redundancy_weight', redundancy_weight
        )

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
    ) -> Tensor:
        check.tensor('x', x, 'float', (None, None))
        check.tensor('y', y, 'float', x.shape)
        weight = row_weights(x, node, weight)
        share = 1 / len(x) if weight is None else (weight / weight.sum()).unsqueeze(1)
        if self.standardize:
            x, y = (z - (share * z).sum(0) for z in (x, y))
            x, y = (z * ((share * z.square()).sum(0) + 1e-12).rsqrt() for z in (x, y))
        correlation = (share * x).T.to(y.dtype) @ y
        own = correlation.diagonal()
        redundancy = correlation.square().sum() - own.square().sum()
        return ((1 - own).square().sum() + self.redundancy_weight * redundancy) / len(
            own
        )
