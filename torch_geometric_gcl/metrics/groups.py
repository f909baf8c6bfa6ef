"""Recall of single users, and of groups of users or items."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.metrics.ranking import checked_lists


def user_recall(ranked: Tensor, targets: Tensor, k: int = 20) -> Tensor:
    r"""Returns the recall of each row of :obj:`ranked`, or NaN where it has no
    target. The arguments are those of :func:`ranking_metrics`.

    Shapes:
        - **input:** ranked :math:`(U, \ge k)`, targets :math:`(2, T)`
        - **output:** :math:`(U)`
    """
    ranked, (row, item) = checked_lists(ranked, targets, 2**31, [k])
    hit = (ranked[row, :k] == item.unsqueeze(1)).any(1)
    return row[hit].bincount(minlength=len(ranked)).double() / row.bincount(
        minlength=len(ranked)
    )


def group_recall(
    ranked: Tensor,
    targets: Tensor,
    activity: Tensor,
    popularity: Tensor,
    k: int = 20,
    *,
    head_ratio: float = 0.2,
) -> dict[str, float]:
    r"""Returns the mean recall with the targets limited to :obj:`head` or to
    :obj:`tail` items, and that of :obj:`light`, :obj:`medium` and :obj:`heavy` users,
    under keys such as :obj:`"tail_recall@20"`.

    The users are cut at the thirds of their activity. Equal counts always fall in
    the lower group, and a group without targets is left out.

    Args:
        ranked (torch.Tensor): As for :func:`ranking_metrics`.
        targets (torch.Tensor): As for :func:`ranking_metrics`.
        activity (torch.Tensor): The training pairs of each row's user.
        popularity (torch.Tensor): The training pairs of each item.
        k (int, optional): The list length. (default: :obj:`20`)
        head_ratio (float, optional): The largest share of all items that is the
            head. (default: :obj:`0.2`)

    Shapes:
        - **input:** ranked :math:`(U, \ge k)`, targets :math:`(2, T)`, activity
          :math:`(U)`, popularity :math:`(I)`
    """
    recall = user_recall(ranked, targets, k)
    check.tensor('activity', activity, 'index', recall.shape)
    check.tensor('popularity', popularity, 'index', (None,))
    targets, activity, popularity = targets.cpu(), activity.cpu(), popularity.cpu()
    head = popularity > quantile(popularity, 1 - check.rate('head_ratio', head_ratio))
    in_head = F.pad(head, (0, 1))[targets[1].clamp(max=len(head))]
    groups = {
        name: user_recall(ranked.cpu(), targets[:, chosen], k)
        for name, chosen in (('head', in_head), ('tail', ~in_head))
        if chosen.any()
    }
    level = sum(activity > quantile(activity, share) for share in (1 / 3, 2 / 3))
    for number, name in enumerate(('light', 'medium', 'heavy')):
        groups[name] = recall[level == number]
    return {
        f'{name}_recall@{k}': float(values.nanmean())
        for name, values in groups.items()
        if not values.isnan().all()
    }


def quantile(count: Tensor, share: float) -> Tensor:
    """Returns the least value that at least `share` of the entries do not exceed."""
    return torch.kthvalue(count, max(math.ceil(share * len(count) - 1e-9), 1)).values
