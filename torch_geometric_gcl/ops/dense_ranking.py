"""Lists from dense scores, a block of users at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_gcl import _check
from torch_geometric_gcl.ops.csr import CSR, select_rows
from torch_geometric_gcl.ops.ranking import top_k

BLOCK = 64  # Users; as many as the ranking kernel takes at a time.


def best_of(scores: Tensor, k: int, exclude: CSR, mask: Tensor | None = None) -> Tensor:
    """The indices that `ops.top_k` gives for a block of scores. The kernel ranks dot
    products, so each query picks one column of the keys."""
    keys, picks = (
        scores.T.nan_to_num(-1e30, 1e30, -1e30),
        torch.eye(len(scores), device=scores.device),
    )
    return top_k(picks, keys, k, exclude=exclude, key_mask=mask)[1]


def top_k_of(
    score: Callable[[Tensor], Tensor],
    users: Tensor,
    k: int,
    exclude: CSR,
    candidates: Tensor | None,
    count: Tensor,
    block: int = BLOCK,
) -> tuple[Tensor, Tensor]:
    """As `ops.top_k`, where `score` maps a few users to their scores of all items.
    A tie goes to the item of larger `count`."""
    best = torch.empty(len(users), _check.count('k', k), device=users.device)
    index, order = best.long(), count.argsort(descending=True, stable=True)
    place, mask = order.argsort(), None if candidates is None else candidates[order]
    for start in range(0, len(users), block):
        at = slice(start, start + block)
        scores, (row, item) = score(users[at]).float(), select_rows(exclude, users[at])
        barred = CSR(torch.stack([row, place[item]]), size=(len(scores), len(order)))
        found = best_of(scores.T.index_select(0, order).T, k, barred, mask)
        index[at] = order[found]
        best[at] = scores.gather(1, index[at]).where(found >= 0, -torch.inf)
    listed = best > -torch.inf
    return best.where(listed, -torch.inf), index.where(listed, -1)
