import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.losses import row_weights, rows_of_keys, weighted_mean

BLOCK = 2**22  # The pairs that are scored at a time.


class JSDLoss(torch.nn.Module):
    r"""The Jensen-Shannon contrast of `Deep Graph Infomax
    <https://arxiv.org/abs/1809.10341>`_ and `InfoGraph
    <https://arxiv.org/abs/1908.01000>`_. With :math:`t_{ij} = \mathbf{x}_i^{\top}
    \mathbf{y}_j`:

    .. math::
        \underset{i}{\mathrm{mean}} \; \mathrm{softplus}(-t_{ii}) +
        \underset{i \ne j}{\mathrm{mean}} \; \mathrm{softplus}(t_{ij}) - 2 \ln 2

    The pairs are scored a block at a time, and none is stored. Given :obj:`corrupted`
    rows :math:`\mathbf{\tilde{x}}`, the negatives are the :math:`\mathbf{\tilde{x}}_i^
    {\top} \mathbf{y}_i` instead. The loss is 0 where all scores are. For a bilinear
    score, put a linear layer before one side.

    Shapes:
        - **input:** x :math:`(B, F)`, y :math:`(B, F)`, and :obj:`node` :math:`(B)`,
          :obj:`weight` :math:`(B)` and :obj:`keys` :math:`(N, F)` as in
          :class:`Contrast` *(optional)*; :obj:`corrupted` :math:`(B, F)` *(optional)*
        - **output:** a scalar
    """

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
        corrupted: Tensor | None = None,
    ) -> Tensor:
        check.tensor('x', x, 'float', (None, None))
        check.tensor('y', y, 'float', x.shape)
        terms = _penalty(-(x * y).sum(1))
        if corrupted is not None:
            check.tensor('corrupted', corrupted, 'float', x.shape)
            terms = terms + _penalty((corrupted * y).sum(1))
        elif keys is not None:
            check.tensor('keys', keys, 'float', (None, x.size(1)))
            check.in_range('node', rows_of_keys(node), len(keys))
            terms = terms + _against(x, rows_of_keys(node), keys, None, None)
        else:
            terms = terms + _against(x, node, y, node, row_weights(y, node, None))
        return weighted_mean(terms, row_weights(x, node, weight))


def _penalty(score: Tensor) -> Tensor:
    return F.softplus(score) - math.log(2)


def _against(
    x: Tensor,
    node: Tensor | None,
    keys: Tensor,
    key_node: Tensor | None,
    key_weight: Tensor | None,
) -> Tensor:
    """Returns each row's mean penalty over the keys of other nodes, or 0 without any.
    A row's node is by default its number."""
    row, key_row = (torch.arange(len(z), device=x.device) for z in (x, keys))
    node, key_node = (
        row if node is None else node,
        key_row if key_node is None else key_node,
    )

    def block(x: Tensor, node: Tensor, keys: Tensor) -> Tensor:
        share = node.unsqueeze(1) != key_node
        share = share if key_weight is None else share * key_weight
        return (_penalty(x @ keys.T) * share).sum(1) / share.sum(1).clamp(min=1)

    size = max(BLOCK // max(len(keys), 1), 1)
    if len(x) <= size:
        return block(x, node, keys)
    blocks = zip(x.split(size), node.split(size), strict=True)
    return torch.cat([checkpoint(block, *b, keys, use_reentrant=False) for b in blocks])
