from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import distinct_pairs

PER_USER = 'recall', 'ndcg', 'precision', 'hit_ratio', 'mrr', 'map'
NAMES = (*PER_USER, 'coverage')
MARGIN = '_margin'  # It follows the name of a metric.
BLOCK = 2**20  # So many places of lists are compared with their targets at a time.


def ranking_metrics(
    ranked: Tensor, targets: Tensor, num_items: int, cutoffs: Sequence[int] = (10, 20)
) -> dict[str, float]:
    r"""Scores ranked lists as :mod:`torch_geometric.metrics` does, under keys such
    as :obj:`"recall@20"`. For a user with targets :math:`T` and hits at the
    ranks :math:`r_1 < \dots < r_h \le k`:

    - :obj:`recall` is :math:`h / |T|` and :obj:`precision` is :math:`h / k`;
    - :obj:`hit_ratio` is 1 if :math:`h > 0`, and :obj:`mrr` is :math:`1 / r_1`;
    - :obj:`ndcg` is :math:`\sum_j 1 / \log_2(r_j + 1)` over its largest
      possible value;
    - :obj:`map` is :math:`\sum_j (j / r_j) / \min(|T|, k)`.

    These are averaged over the users who have a target. :obj:`coverage` is the
    share of all items that some list holds.

    Args:
        ranked (torch.Tensor): Each user's items, best first and each once. A
            short list ends in :obj:`-1`.
        targets (torch.Tensor): Pairs of a row of :obj:`ranked` and a relevant
            item. An item from :obj:`num_items` on counts as missed.
        num_items (int): The size of the catalogue.
        cutoffs (List[int], optional): The list lengths :math:`k`.
            (default: :obj:`(10, 20)`)

    Shapes:
        - **input:** ranked :math:`(U, \max k)`, targets :math:`(2, T)`
    """
    ranked, targets = checked_lists(ranked, targets, num_items, cutoffs)
    out = {
        f'{name}@{k}': float(x.mean().float())
        for k in cutoffs
        for name, x in _by_user(ranked, targets, k).items()
    }
    for k in cutoffs:
        counts = (ranked[:, :k] + 1).flatten().bincount()
        out[f'coverage@{k}'] = int(counts[1:].count_nonzero()) / num_items
    return out


def user_metrics(ranked: Tensor, targets: Tensor, k: int) -> dict[str, Tensor]:
    """Returns the values of each user who has a target, in float64. Their means are the
    `ranking_metrics`."""
    return _by_user(*checked_lists(ranked, targets, 2**31, [k]), k)


def _by_user(ranked: Tensor, targets: Tensor, k: int) -> dict[str, Tensor]:
    count = targets[0].bincount(minlength=len(ranked))
    is_hit = torch.zeros(len(ranked), k, dtype=torch.float64)
    lists = ranked[:, :k].int().numpy()
    for row, item in targets.split(max(BLOCK // k, 1), 1):
        is_found = lists.take(row.numpy(), 0) == item.int().numpy()[:, None]
        at, rank = map(torch.from_numpy, np.divmod(np.flatnonzero(is_found), k))
        is_hit[row[at], rank] = 1
    is_hit, count = is_hit[count > 0], count[count > 0]
    hits, ranks = is_hit.sum(1), torch.arange(1, k + 1, dtype=torch.float64)
    gain = 1 / (ranks + 1).log2()
    at, rank = is_hit.nonzero().T  # A user's hits are in the order of their ranks.
    nth = torch.arange(1, len(at) + 1) - (hits.cumsum(0) - hits)[at]
    zero, precision = torch.zeros_like(hits), nth / ranks[rank]
    return {
        'recall': hits / count,
        'ndcg': is_hit @ gain / gain.cumsum(0)[count.clamp(max=k) - 1],
        'precision': hits / k,
        'hit_ratio': hits.clamp(max=1),
        'mrr': zero.index_add(0, at, precision * (nth == 1)),
        'map': zero.index_add(0, at, precision) / count.clamp(max=k),
    }


def margins(ranked: Tensor, targets: Tensor, k: int) -> dict[str, float]:
    """Returns half the width of the 95% interval of the mean recall and NDCG, from
    their spread over the users who have a target. One user gives none."""
    return {
        f'{name}{MARGIN}@{k}': _margin(x)
        for name, x in user_metrics(ranked, targets, k).items()
        if name in ('recall', 'ndcg') and len(x) > 1
    }


def gains(ranked: Tensor, other: Tensor, targets: Tensor, k: int) -> dict[str, float]:
    """Returns how far some lists are ahead of `other` ones in recall and NDCG, and the
    margins of those gains, which are paired by user."""
    ours, theirs = (user_metrics(x, targets, k) for x in (ranked, other))
    found = {}
    for name in ('recall', 'ndcg'):
        gain = ours[name] - theirs[name]
        found[f'{name}_gain@{k}'] = float(gain.mean())
        if len(gain) > 1:
            found[f'{name}_gain{MARGIN}@{k}'] = _margin(gain)
    return found


def _margin(values: Tensor) -> float:
    return float(1.96 * values.std() / len(values) ** 0.5)


def checked_lists(
    ranked: Tensor, targets: Tensor, num_items: int, cutoffs: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Returns the lists and the distinct targets, on the CPU."""
    check.tensor('ranked', ranked, 'index', (None, None))
    check.tensor('targets', targets, 'index', (2, None), ranked.device)
    ranked, targets = ranked.long().cpu(), targets.long().cpu()
    if max(check.count('cutoffs', k) for k in cutoffs) > ranked.size(1):
        raise InputError(f"'ranked' needs {max(cutoffs)} columns")
    if targets.size(1) == 0:
        raise InputError("'targets' is empty")
    check.in_range('ranked', ranked.masked_fill(ranked == -1, 0), num_items)
    check.in_range('targets[0]', targets[0], len(ranked))
    check.in_range('targets[1]', targets[1], 2**31)
    ordered = np.sort(ranked.numpy().astype(np.int32))
    if ((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any():
        raise InputError("'ranked' repeats an item within a list")
    return ranked, distinct_pairs(targets)
