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


class BootstrapLoss(AlignmentLoss):
    r"""The loss of `BGRL <https://arxiv.org/abs/2102.06514>`_ and `BYOL
    <https://arxiv.org/abs/2006.07733>`_: the mean of :math:`2 - 2 \cos(\mathbf{x}_i,
    \mathbf{y}_i)`, with no gradient for the targets :math:`\mathbf{y}`.

    Nothing in it keeps the rows apart. They stay apart where :math:`\mathbf{x}` comes
    from a predictor, so give :class:`GraphContrast` a :obj:`predictor`.

    Shapes:
        - **input:** as for :class:`AlignmentLoss`
        - **output:** a scalar
    """

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
    ) -> Tensor:
        return super().forward(x, y.detach(), node, weight=weight)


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
