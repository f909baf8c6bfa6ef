import torch
from torch import Tensor

from torch_geometric_gcl._utils import check


class LowRankConv(torch.nn.Module):
    r"""Propagates over the low-rank view of `LightGCL
    <https://arxiv.org/abs/2302.08191>`_ without forming it, on a table of users
    followed by items:

    .. math::
        \mathbf{X}'_U = \mathbf{P} (\mathbf{Q}^{\top} \mathbf{X}_I), \qquad
        \mathbf{X}'_I = \mathbf{Q} (\mathbf{P}^{\top} \mathbf{X}_U)

    Args:
        user_factor (torch.Tensor): :math:`\mathbf{P}`, such as the
            :obj:`svd_source` of
            :class:`~torch_geometric_gcl.transforms.SVDView`.
        item_factor (torch.Tensor): :math:`\mathbf{Q}`, its :obj:`svd_target`.

    Shapes:
        - **input:** x :math:`(U + I, F)`, the rows to return :math:`(R)`
          *(optional)*
        - **output:** :math:`(U + I, F)` or :math:`(R, F)`
    """

    factor: Tensor

    def __init__(self, user_factor: Tensor, item_factor: Tensor) -> None:
        super().__init__()
        check.tensor('user_factor', user_factor, 'float', (None, None))
        check.tensor('item_factor', item_factor, 'float', (None, user_factor.size(1)))
        self.register_buffer('factor', torch.block_diag(user_factor, item_factor))

    def forward(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        check.tensor('x', x, 'float', (len(self.factor), None))
        swapped = (self.factor.T @ x).roll(self.factor.size(1) // 2, 0)
        return (self.factor if rows is None else self.factor[rows]) @ swapped
