import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data.relations import first_occurrence


class BPRLoss(torch.nn.Module):
    r"""The loss from `"BPR: Bayesian Personalized Ranking from Implicit
    Feedback" <https://arxiv.org/abs/1205.2618>`_:

    .. math::
        \ell = \mathrm{softplus}(\mathbf{u}^{\top} \mathbf{n} -
        \mathbf{u}^{\top} \mathbf{p})

    Args:
        reduction (str, optional): :obj:`"mean"`, :obj:`"sum"` or
            :obj:`"none"`. (default: :obj:`"mean"`)

    Shapes:
        - **input:** users, positive and negative items, each :math:`(B, F)`
        - **output:** a scalar, or :math:`(B)`
    """

    def __init__(self, reduction: str = 'mean') -> None:
        super().__init__()
        self.reduction = _check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(self, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        _check.tensor('user', user, 'float', (None, None))
        _check.tensor('positive', positive, 'float', user.shape)
        _check.tensor('negative', negative, 'float', user.shape)
        loss = F.softplus((user * (negative - positive)).sum(1))
        return loss if self.reduction == 'none' else getattr(loss, self.reduction)()


class SampledSoftmaxLoss(torch.nn.Module):
    r"""The loss from `"On the Effectiveness of Sampled Softmax Loss for Item
    Recommendation" <https://arxiv.org/abs/2201.02327>`_, where each row brings its
    own :math:`J` negatives:

    .. math::
        \ell = -\ln \frac{e^{\cos(\mathbf{u}, \mathbf{p}) / \tau}}{e^{\cos(\mathbf{u},
        \mathbf{p}) / \tau} + \sum_j e^{\cos(\mathbf{u}, \mathbf{n}_j) / \tau}}

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        reduction (str, optional): :obj:`"mean"`, :obj:`"sum"` or
            :obj:`"none"`. (default: :obj:`"mean"`)

    Shapes:
        - **input:** users :math:`(B, F)`, positives :math:`(B, F)`, negatives
          :math:`(B, J, F)`
        - **output:** a scalar, or :math:`(B)`
    """

    def __init__(self, temperature: float = 0.2, reduction: str = 'mean') -> None:
        super().__init__()
        self.temperature = _check.positive('temperature', temperature)
        self.reduction = _check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(self, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        _check.tensor('user', user, 'float', (None, None))
        _check.tensor('positive', positive, 'float', user.shape)
        _check.tensor('negative', negative, 'float', (len(user), None, user.size(1)))
        items = torch.cat([positive.unsqueeze(1), negative], dim=1)
        dots = (items @ F.normalize(user).unsqueeze(2)).squeeze(2)
        logits = dots / (self.temperature * items.norm(dim=2).clamp(min=1e-12))
        first = torch.zeros_like(logits[:, 0], dtype=torch.long)
        return F.cross_entropy(logits, first, reduction=self.reduction)

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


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

    Shapes:
        - **input:** query :math:`(B, F)`, key :math:`(B, F)`, and the node of
          each row :math:`(B)` *(optional)*, so that a repeated node counts once
        - **output:** a scalar, or :math:`(B)`
    """

    def __init__(self, temperature: float = 0.2, reduction: str = 'mean') -> None:
        super().__init__()
        self.temperature = _check.positive('temperature', temperature)
        self.reduction = _check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(self, query: Tensor, key: Tensor, node: Tensor | None = None) -> Tensor:
        if node is not None:
            _check.tensor('node', node, 'index', (key.size(0),), key.device)
        mask = None if node is None else first_occurrence(node)
        return ops.info_nce(
            query, key, self.temperature, key_mask=mask, reduction=self.reduction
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
          :math:`(B)` *(optional)*, whose rows are not each other's negatives
        - **output:** a scalar
    """

    def __init__(self, temperature: float = 0.2, normalize: bool = True) -> None:
        super().__init__()
        self.temperature = _check.positive('temperature', temperature)
        self.normalize = _check.flag('normalize', normalize)

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        group: Tensor | None = None,
        *,
        mask: Tensor | None = None,
    ) -> Tensor:
        r"""Only the rows in :obj:`mask` :math:`(B)` take part, if it is given."""
        _check.tensor('x', x, 'float', (None, None))
        _check.tensor('y', y, 'float', x.shape)
        rows, row = torch.cat([x, y]), torch.arange(len(x), device=x.device)
        for name, value, kind in (('group', group, 'index'), ('mask', mask, 'bool')):
            if value is not None:
                _check.tensor(name, value, kind, row.shape, x.device)
        # Sharing a group with its positive, an anchor is not its own negative.
        return ops.info_nce(
            rows,
            rows,
            self.temperature,
            positive=torch.cat([row + len(x), row]),
            key_mask=None if mask is None else mask.repeat(2),
            key_group=(row if group is None else group).repeat(2),
            normalize=self.normalize,
        )

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


class L2Penalty(torch.nn.Module):
    r"""The three penalties that the literature calls "L2". A weight that suits
    one does not suit another. For matrices :math:`\mathbf{X}` of :math:`B` rows:

    - :obj:`"squared"` is :math:`\sum \| \mathbf{X} \|_F^2 / (2B)`, as in
      `LightGCN <https://arxiv.org/abs/2002.02126>`_;
    - :obj:`"norm"` is :math:`\sum \| \mathbf{X} \|_F / B`, as in the code of
      `SimGCL <https://arxiv.org/abs/2112.08679>`_;
    - :obj:`"total"` is :math:`\sum \| \mathbf{X} \|_F^2`, for whole tables, as
      in `LightGCL <https://arxiv.org/abs/2302.08191>`_.

    Args:
        form (str, optional): Which of them. (default: :obj:`"squared"`)

    Shapes:
        - **input:** one or more :math:`(B, F)`; any shapes for :obj:`"total"`
        - **output:** a scalar
    """

    def __init__(self, form: str = 'squared') -> None:
        super().__init__()
        self.form = _check.choice('form', form, ('squared', 'norm', 'total'))

    def forward(self, *xs: Tensor) -> Tensor:
        if not xs:
            raise ValueError('L2Penalty needs at least one tensor')
        norms = torch.stack([torch.linalg.vector_norm(x) for x in xs])
        if self.form == 'total':
            return norms.square().sum()
        if any(x.size(0) != xs[0].size(0) for x in xs):
            raise ValueError(f"The '{self.form}' form needs matrices of equal height")
        total = norms.sum() if self.form == 'norm' else norms.square().sum() / 2
        return total / xs[0].size(0)

    def extra_repr(self) -> str:
        return repr(self.form)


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
        - **input:** x :math:`(B, F_x)`, y :math:`(B, F_y)`
        - **output:** a scalar
    """

    def __init__(self, x_channels: int, y_channels: int) -> None:
        super().__init__()
        size = (
            _check.count('x_channels', x_channels),
            _check.count('y_channels', y_channels),
        )
        self.weight = torch.nn.Parameter(torch.empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        torch.nn.init.xavier_uniform_(self.weight)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        _check.tensor('x', x, 'float', (None, self.weight.size(0)))
        _check.tensor('y', y, 'float', (len(x), self.weight.size(1)))
        query, other = x @ self.weight, torch.randperm(len(y), device=y.device)
        true, false = ((query * key).sum(1) for key in (y, y.index_select(0, other)))
        return (F.softplus(-true) + F.softplus(false)).mean()
