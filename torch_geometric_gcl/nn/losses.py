"""Losses that tell two views of a node from other nodes. `Contrast` describes how they
are called."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import first_occurrence
from torch_geometric_gcl.nn.softmax_terms import log_odds, mean_positive, positive_rows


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


def rows_of_keys(node: Tensor | None) -> Tensor:
    if node is None:
        raise InputError("With 'keys', each row needs its node, which is its row there")
    return node


class SoftmaxContrast(torch.nn.Module):
    """Holds what `InfoNCELoss` and `NTXentLoss` share: how negatives are weighed."""

    def __init__(
        self,
        temperature: float,
        normalize: bool,
        class_prior: float,
        hardness: float,
        decoupled: bool,
    ) -> None:
        super().__init__()
        self.temperature = check.positive('temperature', temperature)
        self.normalize = check.flag('normalize', normalize)
        self.class_prior = check.rate('class_prior', class_prior)
        self.hardness = check.non_negative('hardness', hardness)
        self.decoupled = check.flag('decoupled', decoupled)
        if class_prior == 1 or (class_prior and not normalize):
            raise InputError("'class_prior' must be below 1, and needs 'normalize'")

    def _loss(
        self,
        query: Tensor,
        key: Tensor,
        pull: Tensor | None,
        weight: Tensor | None,
        reduction: str = 'mean',
        **keys: Any,
    ) -> Tensor:
        """`pull` is what further positives add to each anchor's loss."""
        keys['normalize'] = self.normalize
        rest: Tensor | float = 0
        if self.class_prior or self.hardness:
            settings = self.temperature, self.class_prior, self.hardness
            odds, has_negatives = log_odds(query, key, *settings, **keys)
            terms = (odds if self.decoupled else F.softplus(odds)) * has_negatives
            terms = terms if pull is None else terms + pull
        else:  # A reduced loss gets its gradients in the same pass.
            rest = ops.info_nce(
                *(query, key, self.temperature),
                weight=weight,
                exclude_positive=self.decoupled,
                reduction=reduction,
                **keys,
            )
            if pull is None:
                return rest
            terms = pull
        weight = torch.ones_like(terms) if weight is None else weight
        if keys['key_mask'] is not None:
            weight = weight * keys['key_mask'][positive_rows(query, keys['positive'])]
        if reduction == 'mean':
            weight = weight / weight.sum().where(weight.sum() != 0, 1)
        return rest + (
            terms * weight if reduction == 'none' else (terms * weight).sum()
        )

    def _pull(
        self, x: Tensor, y: Tensor, positives: Tensor, mask: Tensor | None
    ) -> Tensor:
        """Returns each anchor's logit of its own other view, less the mean logit of all
        its positives."""
        if self.normalize:
            x, y = F.normalize(x), F.normalize(y)
        return (x * (y - mean_positive(y, positives, mask))).sum(1) / self.temperature

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


class InfoNCELoss(SoftmaxContrast):
    r"""The in-batch contrast between two views of the same nodes, as in `SimGCL
    <https://arxiv.org/abs/2112.08679>`_. With :math:`s_{ij} = \cos(\mathbf{q}_i,
    \mathbf{k}_j) / \tau`:

    .. math::
        \ell_i = -s_{ii} + \ln \big( e^{s_{ii}} + G_i \big), \qquad
        G_i = \sum_{j \ne i} e^{s_{ij}}

    For `hard negatives <https://arxiv.org/abs/2010.04592>`_, the :math:`n` terms of
    :math:`G_i` get weights of mean 1 that grow as :math:`e^{\beta s_{ij}}`. For
    `debiased negatives <https://arxiv.org/abs/2007.00224>`_, :math:`G_i` becomes
    :math:`\max((G_i - \pi n e^{s_{ii}}) / (1 - \pi), n e^{-1 / \tau})`. With further
    :obj:`positives`, the first term is the mean over all positives of a row, as in
    `supervised contrast <https://arxiv.org/abs/2004.11362>`_. No form stores a matrix
    of all pairs.

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        reduction (str, optional): :obj:`"mean"`, :obj:`"sum"` or
            :obj:`"none"`. (default: :obj:`"mean"`)
        normalize (bool, optional): If :obj:`False`, dot products take the place of
            the cosines. (default: :obj:`True`)
        class_prior (float, optional): The share :math:`\pi` of the negatives that are
            thought to be of the anchor's class. (default: :obj:`0`)
        hardness (float, optional): :math:`\beta`. (default: :obj:`0`)
        decoupled (bool, optional): If :obj:`True`, the logarithm is of :math:`G_i`
            alone, as in `GraphCL <https://arxiv.org/abs/2010.13902>`_.
            (default: :obj:`False`)

    Shapes:
        - **input:** query :math:`(B, F)`, key :math:`(B, F)`, and the node of
          each row :math:`(B)` *(optional)*, so that a repeated node counts once;
          :obj:`weight` :math:`(B)` and :obj:`keys` :math:`(N, F)` as in
          :class:`Contrast` *(optional)*; :obj:`positives`, either a label for each row
          :math:`(B)`, which is negative where it is unknown, or pairs :math:`(2, P)` of
          a row and the anchor whose positive it is *(optional)*
        - **output:** a scalar, or :math:`(B)`
    """

    def __init__(
        self,
        temperature: float = 0.2,
        reduction: str = 'mean',
        normalize: bool = True,
        *,
        class_prior: float = 0.0,
        hardness: float = 0.0,
        decoupled: bool = False,
    ) -> None:
        super().__init__(temperature, normalize, class_prior, hardness, decoupled)
        self.reduction = check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        node: Tensor | None = None,
        *,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
        positives: Tensor | None = None,
    ) -> Tensor:
        first = row_weights(key, node, None)
        mask = None if first is None else first > 0
        return self._loss(
            query,
            key if keys is None else keys,
            None if positives is None else self._pull(query, key, positives, mask),
            first if weight is None and keys is not None else weight,
            self.reduction,
            positive=None if keys is None else rows_of_keys(node),
            key_mask=mask if keys is None else None,
        )


class NTXentLoss(SoftmaxContrast):
    r"""The loss from `SimCLR <https://arxiv.org/abs/2002.05709>`_ and `GRACE
    <https://arxiv.org/abs/2006.04131>`_. Two views are stacked into :math:`2B` rows.
    Each is an anchor, whose positive :math:`a'` is its other view, and whose negatives
    are the other :math:`2B - 2` rows:

    .. math::
        \frac{1}{2B} \sum_a \Big[ -s_{aa'} / \tau + \ln \sum_{b \ne a}
        \exp(s_{ab} / \tau) \Big]

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        normalize (bool, optional): Whether :math:`s` is the cosine or the dot
            product. (default: :obj:`True`)
        class_prior (float, optional): See :class:`InfoNCELoss`. (default: :obj:`0`)
        hardness (float, optional): See :class:`InfoNCELoss`. (default: :obj:`0`)
        decoupled (bool, optional): See :class:`InfoNCELoss`. (default: :obj:`False`)

    Shapes:
        - **input:** x :math:`(B, F)`, y :math:`(B, F)`, and a group for each row
          :math:`(B)` *(optional)*, whose rows are not each other's negatives;
          :obj:`weight` :math:`(B)` and :obj:`keys` :math:`(N, F)` as in
          :class:`Contrast`, with the node as the group *(optional)*; :obj:`positives`
          as in :class:`InfoNCELoss`, which are taken from the other view *(optional)*
        - **output:** a scalar
    """

    def __init__(
        self,
        temperature: float = 0.2,
        normalize: bool = True,
        *,
        class_prior: float = 0.0,
        hardness: float = 0.0,
        decoupled: bool = False,
    ) -> None:
        super().__init__(temperature, normalize, class_prior, hardness, decoupled)

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        group: Tensor | None = None,
        *,
        mask: Tensor | None = None,
        weight: Tensor | None = None,
        keys: Tensor | None = None,
        positives: Tensor | None = None,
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
            others, partner = torch.cat([x, keys]), rows_of_keys(group)
            other_group = torch.arange(len(keys), device=x.device)
            other_mask = torch.ones_like(other_group, dtype=torch.bool)
        pull = None
        if positives is not None:
            pull = torch.cat(
                [self._pull(*z, positives, mask) for z in ((x, y), (y, x))]
            )
        # Sharing a group with its positive, an anchor is not its own negative.
        return self._loss(
            rows,
            others,
            pull,
            (mask.float() if weight is None else mask * weight).repeat(2),
            positive=torch.cat([partner + len(x), row]),
            key_mask=torch.cat([mask, other_mask]),
            key_group=torch.cat([own, other_group]),
        )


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
