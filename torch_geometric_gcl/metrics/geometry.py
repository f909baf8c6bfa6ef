import math

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import in_float64
from torch_geometric_gcl._utils.errors import InputError


@torch.no_grad()
def embedding_metrics(
    user: Tensor, item: Tensor, pairs: Tensor, *, max_rows: int = 10_000
) -> dict[str, float]:
    r"""Measures how vectors lie on the unit sphere. Vectors of zeros are left out.

    - :obj:`positive_similarity` is the mean cosine of :obj:`pairs`, and
      :obj:`negative_similarity` that of all other (user, item) pairs;
    - :obj:`alignment` is the mean squared distance of :obj:`pairs`, from 0 to 4;
    - :obj:`uniformity` is :math:`\ln \mathrm{mean} \exp(-2 \| \mathbf{x} -
      \mathbf{y} \|^2)` over distinct users, averaged with that of the items (`Wang
      and Isola <https://arxiv.org/abs/2005.10242>`_); 0 is collapse;
    - :obj:`mad` is the mean cosine distance between distinct nodes (`Chen et al.
      <https://arxiv.org/abs/1909.03211>`_); 0 is oversmoothed.

    Args:
        user (torch.Tensor): The vectors of the users.
        item (torch.Tensor): The vectors of the items.
        pairs (torch.Tensor): Distinct positive pairs.
        max_rows (int, optional): Uniformity is taken on a fixed sample of so
            many rows; the rest is exact. (default: :obj:`10000`)

    Shapes:
        - **input:** user :math:`(U, F)`, item :math:`(I, F)`, pairs :math:`(2, P)`
    """
    check.tensor('user', user, 'float', (None, None))
    check.tensor('item', item, 'float', (None, user.size(1)), user.device)
    user, item = F.normalize(user.float()), F.normalize(item.float())
    cosine = ops.edge_dot(ops.CSR(pairs, size=(len(user), len(item))), user, item)
    cosine = in_float64(cosine[user.any(1)[pairs[0]] & item.any(1)[pairs[1]]])
    user, item = user[user.any(1)], item[item.any(1)]
    others, nodes = len(user) * len(item) - len(cosine), len(user) + len(item)
    if min(len(user), len(item)) < 2 or not len(cosine) or others < 1:
        raise InputError(
            'The measures need two users, two items, a pair and a non-pair'
        )
    users, items = in_float64(user).sum(0), in_float64(item).sum(0)
    count = check.count('max_rows', max_rows, 2)
    return {
        'positive_similarity': float(cosine.mean()),
        'negative_similarity': float(users @ items - cosine.sum()) / others,
        'alignment': float(2 - 2 * cosine.mean()),
        'uniformity': (_uniformity(user, count) + _uniformity(item, count)) / 2,
        'mad': 1
        - (float((users + items).square().sum()) - nodes) / (nodes * (nodes - 1)),
    }


def _uniformity(x: Tensor, count: int) -> float:
    x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]]
    rows = ops.info_nce(x, x, 0.25, exclude_positive=True, reduction='none')
    return float(rows.logsumexp(0)) - math.log(len(x) * (len(x) - 1))
