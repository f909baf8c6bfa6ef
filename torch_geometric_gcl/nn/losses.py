"""Losses that tell two views of a node from other nodes. `Contrast` describes how they
are called."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import first_occurrence


def row_weights(x: Tensor, node: Tensor | None, weight: Tensor | None) -> Tensor | None:
    """Returns each row's share in a mean: as given, or else so that a node counts
    once."""
    if node is not None:
        check.tensor('node', node, 'index', (len(x),), x.device)
    if weight is not None:
        check.tensor('weight', weight, 'float', (len(x),), x.device)
    elif node is not None:
        weight = first_occurrence(node).float()
    return weight


def weighted_mean(terms: Tensor, weight: Tensor | None) -> Tensor:
    return terms.mean() if weight is None else (terms * weight).sum() / weight.sum()


def _rows_of_keys(node: Tensor | None) -> Tensor:
    if node is None:
        raise ValueError("With 'keys', each row needs its node, which is its row there")
    return node


class InfoNCELoss(torch.nn.Module):
    r"""The in-batch contrast between two views of the same nodes, as in `SimGCL
    <https://arxiv.org/abs/2112.08679>`_. For other forms, call
    :func:`~torch_geometric_gcl.ops.info_nce`.

    .. math::
        \ell_i = -\cos(\mathbf{q}_i, \mathbf{k}_i) / \tau + \ln \sum_j
        \exp(\cos(\mathbf{q}_i, \mathbf{k}_j) / \tau)

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        reduction (str, optional): :obj:`"mean"`, :obj:`"sum"` or
            :obj:`"none"`. (default: :obj:`"mean"`)
        normalize (bool, optional): If :obj:`False`, dot products take the place of
            the cosines. (default: :obj:`True`)

    Shapes:
        - **input:** query :math:`(B, F)`, key :math:`(B, F)`, and the node of
          each row :math:`(B)` *(optional)*, so that a repeated node counts once;
          :obj:`weight` :math:`(B)` and :obj:`keys` :math:`(N, F)` as in
          :class:`Contrast` *(optional)*
        - **output:** a scalar, or :math:`(B)`
    """

    def __init__(
        self, temperature: float = 0.2, reduction: str = 'mean', normalize: bool = True
    ) -> None:
        super().__init__()
        self.temperature = check.positive('temperature', temperature)
        self.reduction = check.choice('reduction', reduction, ('mean', 'sum', 'none'))
        self.normalize = check.flag('normalize', normalize)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
    ) -> Tensor:
        first = row_weights(key, node, None)
        return ops.info_nce(
            query,
            key if keys is None else keys,
            self.temperature,
            positive=None if keys is None else _rows_of_keys(node),
            weight=first if weight is None and keys is not None else weight,
            key_mask=first > 0 if first is not None and keys is None else None,
            normalize=self.normalize,
            reduction=self.reduction,
        )

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


class NTXentLoss(torch.nn.Module):
    r"""The loss from `SimCLR <https://arxiv.org/abs/2002.05709>`_. Two views are
    stacked into :math:`2B` rows. Each is an anchor, whose positive :math:`a'` is
    its other view, and whose negatives are the other :math:`2B - 2` rows:

    .. math::
        \frac{1}{2B} \sum_a \Big[ -s_{aa'} / \tau + \ln \sum_{b \ne a}
        \exp(s_{ab} / \tau) \Big]

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        normalize (bool, optional): Whether :math:`s` is the cosine or the dot
            product. (default: :obj:`True`)

    Shapes:
        - **input:** x :math:`(B, F)`, y :math:`(B, F)`, and a group for each row
          :math:`(B)` *(optional)*, whose rows are not each other's negatives;
          :obj:`weight` :math:`(B)` and :obj:`keys` :math:`(N, F)` as in
          :class:`Contrast`, with the node as the group *(optional)*
        - **output:** a scalar
    """

    def __init__(self, temperature: float = 0.2, normalize: bool = True) -> None:
        super().__init__()
        self.temperature = check.positive('temperature', temperature)
        self.normalize = check.flag('normalize', normalize)

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        group: Tensor | None = None,
        *,
        mask: Tensor | None = None,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
    ) -> Tensor:
        r"""Only the rows in :obj:`mask` :math:`(B)` take part, if it is given."""
        check.tensor('x', x, 'float', (None, None))
        check.tensor('y', y, 'float', x.shape)
        rows, row = torch.cat([x, y]), torch.arange(len(x), device=x.device)
        for name, value, kind in (('group', group, 'index'), ('mask', mask, 'bool')):
            if value is not None:
                check.tensor(name, value, kind, row.shape, x.device)
        if (weight := row_weights(x, None, weight)) is not None:
            mask = weight > 0 if mask is None else mask & (weight > 0)
        mask = torch.ones_like(row, dtype=torch.bool) if mask is None else mask
        own = row if group is None else group
        others, partner, other_mask, other_group = rows, row, mask, own
        if keys is not None:  # They stand in for the second view.
            others, partner = torch.cat([x, keys]), _rows_of_keys(group)
            other_group = torch.arange(len(keys), device=x.device)
            other_mask = torch.ones_like(other_group, dtype=torch.bool)
        # Sharing a group with its positive, an anchor is not its own negative.
        return ops.info_nce(
            rows,
            others,
            self.temperature,
            positive=torch.cat([partner + len(x), row]),
            weight=(mask.float() if weight is None else mask * weight).repeat(2),
            key_mask=torch.cat([mask, other_mask]),
            key_group=torch.cat([own, other_group]),
            normalize=self.normalize,
        )

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


class Discriminator(torch.nn.Module):
    r"""The bilinear contrast of `Deep Graph Infomax
    <https://arxiv.org/abs/1809.10341>`_, as `RGCL
    <https://arxiv.org/abs/2204.12063>`_ uses it. Each row has one negative,
    from a fresh random permutation :math:`\pi`. The loss is the mean of

    .. math::
        \mathrm{softplus}(-\mathbf{x}_i^{\top} \mathbf{W} \mathbf{y}_i) +
        \mathrm{softplus}(\mathbf{x}_i^{\top} \mathbf{W} \mathbf{y}_{\pi(i)})

    Args:
        x_channels (int): The width of :math:`\mathbf{x}`.
        y_channels (int): The width of :math:`\mathbf{y}`.

    Shapes:
        - **input:** x :math:`(B, F_x)`, y :math:`(B, F_y)`, and :obj:`node`,
          :obj:`weight` and :obj:`keys` as in :class:`Contrast`; the negatives are then
          drawn from the keys *(optional)*
        - **output:** a scalar
    """

    def __init__(self, x_channels: int, y_channels: int) -> None:
        super().__init__()
        size = (
            check.count('x_channels', x_channels),
            check.count('y_channels', y_channels),
        )
        self.x_channels, self.y_channels = size
        self.weight = torch.nn.Parameter(torch.empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        torch.nn.init.xavier_uniform_(self.weight)

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
    ) -> Tensor:
        check.tensor('x', x, 'float', (None, self.weight.size(0)))
        check.tensor('y', y, 'float', (len(x), self.weight.size(1)))
        if keys is None:
            other = y.index_select(0, torch.randperm(len(y), device=y.device))
        else:
            drawn = torch.randint(len(keys), (len(y),), device=y.device)
            other = keys.index_select(0, drawn)
        query = x @ self.weight
        true, false = ((query * key).sum(1) for key in (y, other))
        terms = F.softplus(-true) + F.softplus(false)
        return weighted_mean(terms, row_weights(x, node, weight))
