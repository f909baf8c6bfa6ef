"""Losses that keep the features apart, and not the nodes. Their time is linear in the
number of rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.losses import row_weights


class Sample(NamedTuple):
    """Takes moments over weighted rows."""

    share: Tensor | float  # Of each row in a mean.
    correction: Tensor | float  # The factor n / (n - 1) of an unbiased variance.

    def mean(self, z: Tensor) -> Tensor:
        return (self.share * z).sum(0)

    def standardized(self, z: Tensor) -> Tensor:
        z = z - self.mean(z)
        return z * (self.mean(z.square()) + 1e-12).rsqrt()

    def product(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.share * x).T.to(y.dtype) @ y


def _off_diagonal(matrix: Tensor) -> Tensor:
    """Returns the sum of the squares beside the diagonal."""
    return matrix.square().sum() - matrix.diagonal().square().sum()


class CovarianceLoss(torch.nn.Module):
    """Checks two views, and hands them to `_loss`."""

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
        if (weight := row_weights(x, node, weight)) is None:
            return self._loss(x, y, Sample(1 / len(x), len(x) / max(len(x) - 1, 1)))
        count = weight.sum()
        share, correction = weight / count, count / (count - 1).where(count > 1, count)
        return self._loss(x, y, Sample(share.unsqueeze(1), correction))

    def _loss(self, x: Tensor, y: Tensor, sample: Sample) -> Tensor:
        raise NotImplementedError


class BarlowTwinsLoss(CovarianceLoss):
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

    def __init__(
        self, redundancy_weight: float = 0.01, standardize: bool = False
    ) -> None:
        super().__init__()
        self.standardize = check.flag('standardize', standardize)
        self.redundancy_weight = check.non_negative(
            'redundancy_weight', redundancy_weight
        )

    def _loss(self, x: Tensor, y: Tensor, sample: Sample) -> Tensor:
        if self.standardize:
            x, y = sample.standardized(x), sample.standardized(y)
        correlation = sample.product(x, y)
        invariance = (1 - correlation.diagonal()).square().sum()
        redundancy = _off_diagonal(correlation)
        return (invariance + self.redundancy_weight * redundancy) / x.size(1)


class CCALoss(CovarianceLoss):
    r"""The loss of `CCA-SSG <https://arxiv.org/abs/2106.12484>`_. With the columns of
    both views at mean 0 and unbiased variance 1:

    .. math::
        -\mathrm{tr}(\mathbf{X}^{\top} \mathbf{Y}) / B + \lambda \big(
        \| \mathbf{X}^{\top} \mathbf{X} / B - \mathbf{I} \|_F^2 +
        \| \mathbf{Y}^{\top} \mathbf{Y} / B - \mathbf{I} \|_F^2 \big)

    Args:
        redundancy_weight (float, optional): :math:`\lambda`. (default: :obj:`0.001`)

    Shapes:
        - **input:** as for :class:`BarlowTwinsLoss`
        - **output:** a scalar
    """

    def __init__(self, redundancy_weight: float = 0.001) -> None:
        super().__init__()
        self.redundancy_weight = check.non_negative(
            'redundancy_weight', redundancy_weight
        )

    def _loss(self, x: Tensor, y: Tensor, sample: Sample) -> Tensor:
        x, y = sample.standardized(x), sample.standardized(y)
        identity = torch.eye(x.size(1), dtype=x.dtype, device=x.device)
        redundancy = sum(
            (sample.product(z, z) / sample.correction - identity).square().sum()
            for z in (x, y)
        )
        invariance = sample.mean(x * y).sum() / sample.correction
        return self.redundancy_weight * redundancy - invariance


class VICRegLoss(CovarianceLoss):
    r"""The loss of `VICReg <https://arxiv.org/abs/2105.04906>`_, scaled as in its
    authors' code. With :math:`\mathbf{C}` the unbiased covariance of a view:

    .. math::
        \frac{\lambda}{BF} \| \mathbf{X} - \mathbf{Y} \|_F^2 + \frac{1}{F}
        \sum_{\mathbf{C}} \Big[ \frac{\mu}{2} \sum_m
        \max(0, 1 - \sqrt{C_{mm} + 10^{-4}})
        + \nu \sum_{m \ne n} C_{mn}^2 \Big]

    Args:
        invariance_weight (float, optional): :math:`\lambda`. (default: :obj:`25`)
        variance_weight (float, optional): :math:`\mu`. (default: :obj:`25`)
        covariance_weight (float, optional): :math:`\nu`. (default: :obj:`1`)

    Shapes:
        - **input:** as for :class:`BarlowTwinsLoss`
        - **output:** a scalar
    """

    def __init__(
        self,
        invariance_weight: float = 25.0,
        variance_weight: float = 25.0,
        covariance_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.invariance_weight = check.non_negative(
            'invariance_weight', invariance_weight
        )
        self.variance_weight = check.non_negative('variance_weight', variance_weight)
        self.covariance_weight = check.non_negative(
            'covariance_weight', covariance_weight
        )

    def _loss(self, x: Tensor, y: Tensor, sample: Sample) -> Tensor:
        loss = self.invariance_weight * sample.mean((x - y).square()).mean()
        for z in (x - sample.mean(x), y - sample.mean(y)):
            covariance = sample.product(z, z) * sample.correction
            lacking = (1 - (covariance.diagonal() + 1e-4).sqrt()).relu().mean()
            loss = loss + self.variance_weight / 2 * lacking
            loss = loss + self.covariance_weight * _off_diagonal(covariance) / z.size(1)
        return loss
