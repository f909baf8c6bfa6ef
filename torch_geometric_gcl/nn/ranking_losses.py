"""Losses that rank a user's positive item above others, and their penalty."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.nn.layers import in_groups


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
        - **input:** users :math:`(B, F)`, positives :math:`(B, F)`, negatives
          :math:`(B, F)` or :math:`(B, J, F)`
        - **output:** a scalar, or :math:`(B)` or :math:`(B, J)`
    """

    def __init__(self, reduction: str = 'mean') -> None:
        super().__init__()
        self.reduction = check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(self, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        check.tensor('user', user, 'float', (None, None))
        check.tensor('positive', positive, 'float', user.shape)
        shape: tuple = user.shape
        if isinstance(negative, Tensor) and negative.dim() == 3:
            shape = len(user), None, user.size(1)
            user, positive = user.unsqueeze(1), positive.unsqueeze(1)
        check.tensor('negative', negative, 'float', shape)
        loss = F.softplus((user * (negative - positive)).sum(-1))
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
        self.temperature = check.positive('temperature', temperature)
        self.reduction = check.choice('reduction', reduction, ('mean', 'sum', 'none'))

    def forward(self, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        check.tensor('user', user, 'float', (None, None))
        check.tensor('positive', positive, 'float', user.shape)
        check.tensor('negative', negative, 'float', (len(user), None, user.size(1)))
        items = torch.cat([positive.unsqueeze(1), negative], dim=1)
        dots = (items @ F.normalize(user).unsqueeze(2)).squeeze(2)
        logits = dots / (self.temperature * items.norm(dim=2).clamp(min=1e-12))
        first = torch.zeros_like(logits[:, 0], dtype=torch.long)
        return F.cross_entropy(logits, first, reduction=self.reduction)

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


class BatchSoftmaxLoss(torch.nn.Module):
    r"""The bilateral softmax loss from `"BSL: Understanding and Improving Softmax Loss
    for Recommendation" <https://arxiv.org/abs/2312.12882>`_. A pair's negatives are
    the items of the other pairs in its group, so none has to be drawn:

    .. math::
        \frac{1}{B} \sum_b \Big[ -s_{bb} + w \ln \sum_{c \ne b} \exp(s_{bc}) \Big],
        \qquad s_{bc} = \cos(\mathbf{u}_b, \mathbf{p}_c) / \tau

    A pair that is alone in its group counts as 0.

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.15`)
        negative_weight (float, optional): :math:`w`. (default: :obj:`1.0`)
        group_size (int, optional): The batch is cut into even groups of at most so
            many pairs, so its time grows linearly. (default: :obj:`1024`)

    Shapes:
        - **input:** users :math:`(B, F)`, positives :math:`(B, F)`, and negatives,
          which are not read *(optional)*; each pair's :obj:`weight` in the mean, where
          0 takes it out, a :obj:`bias` that is added to every :math:`s_{bc}` of its
          item, and that :obj:`item`'s id, which is no negative of a pair with the
          same id, each :math:`(B)` *(optional)*
        - **output:** a scalar
    """

    needs_negatives = False

    def __init__(
        self,
        temperature: float = 0.15,
        negative_weight: float = 1.0,
        group_size: int = 1024,
    ) -> None:
        super().__init__()
        self.temperature = check.positive('temperature', temperature)
        self.negative_weight = check.positive('negative_weight', negative_weight)
        self.group_size = check.count('group_size', group_size, 3)

    def forward(
        self,
        user: Tensor,
        positive: Tensor,
        negative: Tensor | None = None,
        *,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        item: Tensor | None = None,
    ) -> Tensor:
        check.tensor('user', user, 'float', (None, None))
        check.tensor('positive', positive, 'float', user.shape)
        given = {'weight': weight, 'key_bias': bias, 'key_group': item}
        rows = {name: x for name, x in given.items() if x is not None}
        if weight is not None:
            rows['key_mask'] = weight > 0
        terms = [
            self._sum(x, y, dict(zip(rows, own, strict=True)))
            for x, y, *own in in_groups(self.group_size, user, positive, *rows.values())
        ]
        total = len(user) if weight is None else weight.sum().clamp(min=1e-30)
        return torch.stack(terms).sum() / total

    def _sum(self, x: Tensor, y: Tensor, rows: dict[str, Any]) -> Tensor:
        """Returns the sum over one group."""
        term = self.negative_weight * ops.info_nce(
            x, y, self.temperature, exclude_positive=True, reduction='sum', **rows
        )
        if self.negative_weight == 1 or len(x) == 1:
            return term
        # The kernel has weighed s_bb too.
        own = (F.normalize(x) * F.normalize(y)).sum(1) / self.temperature
        own = (own + rows.get('key_bias', 0)) * rows.get('weight', 1)
        return term + (self.negative_weight - 1) * own.sum()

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
        self.form = check.choice('form', form, ('squared', 'norm', 'total'))

    def forward(self, *xs: Tensor) -> Tensor:
        if not xs:
            raise InputError('L2Penalty needs at least one tensor')
        norms = torch.stack([torch.linalg.vector_norm(x) for x in xs])
        if self.form == 'total':
            return norms.square().sum()
        if any(x.size(0) != xs[0].size(0) for x in xs):
            raise InputError(f"The '{self.form}' form needs matrices of equal height")
        total = norms.sum() if self.form == 'norm' else norms.square().sum() / 2
        return total / xs[0].size(0)

    def extra_repr(self) -> str:
        return repr(self.form)


def check_ranking_loss(loss: Callable) -> None:
    check.loss('ranking_loss', loss, 'user', 'positive', 'negative')
    if {'node', 'group'} & inspect.signature(
        getattr(loss, 'forward', loss)
    ).parameters.keys():
        raise InputTypeError(f"{loss} compares two views: give it as 'contrast'")
