"""Lists from dense scores, a block of users at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_gcl import _check
from torch_geometric_gcl.ops.backends.library import new_empty
from torch_geometric_gcl.ops.csr import CSR, select_rows
from torch_geometric_gcl.ops.ranking import top_k

BLOCK = 64  # Users; as many as the ranking kernel takes at a time.


def best_of(
    scores: Tensor,
    k: int,
    exclude: CSR,
    mask: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    """The indices that `ops.top_k` gives for a block of scores, or for its columns in
    some `order`. The kernel ranks dot products, so each query picks one column of the
    keys."""
    keys = new_empty(scores.T.shape, scores)
    keys.copy_(scores.T) if order is None else torch.index_select(
        scores.T, 0, order, out=keys
    )
    picks = torch.eye(len(scores), device=scores.device)
    return top_k(
        picks, keys.nan_to_num_(-1e30, 1e30, -1e30), k, exclude=exclude, key_mask=mask
    )[1]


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
        found = best_of(scores, k, barred, mask, order)
        index[at] = order[found]
        best[at] = scores.gather(1, index[at]).where(found >= 0, -torch.inf)
    listed = best > -torch.inf
    return best.where(listed, -torch.inf), index.where(listed, -1)
