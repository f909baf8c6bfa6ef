"""Lists from dense scores, a block of users at a time, with ties in a given order."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_gcl.ops.backends.library import new_empty
from torch_geometric_gcl.ops.csr import CSR, select_rows
from torch_geometric_gcl.ops.dispatch import sum_dtype
from torch_geometric_gcl.ops.ranking import check_length, top_k

BLOCK = 64  # Users; as many as the ranking kernel takes at a time.


def best_of(
    scores: Tensor,
    k: int,
    exclude: CSR,
    mask: Tensor | None = None,
    order: Tensor | None = None,
) -> Tensor:
    """Returns the indices that `ops.top_k` gives for a block of scores, or for its
    columns in some `order`. The kernel ranks dot products, so each query picks one
    column of the keys."""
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
    """Ranks as `ops.top_k` does, where `score` maps a few users to their scores of all
    items. A tie goes to the item of larger `count`."""
    check_length(k, len(users), users.device)
    best = torch.empty(len(users), k, device=users.device)
    index, order = best.long(), count.argsort(descending=True, stable=True)
    place, mask = order.argsort(), None if candidates is None else candidates[order]
    for start in range(0, len(users), block):
        at = slice(start, start + block)
        scores = score(users[at]).float()
        found = best_of(scores, k, _reordered(exclude, users[at], place), mask, order)
        index[at] = order[found]
        best[at] = scores.gather(1, index[at]).where(found >= 0, -torch.inf)
    listed = best > -torch.inf
    return best.where(listed, -torch.inf), index.where(listed, -1)


def top_k_in_order(
    query: Tensor,
    key: Tensor,
    k: int,
    exclude: CSR,
    rows: Tensor,
    candidates: Tensor | None,
    order: Tensor,
) -> tuple[Tensor, Tensor]:
    """Ranks as `ops.top_k` does, but a tie goes to the key that comes first in
    `order`."""
    score = query.new_empty(len(rows), k, dtype=sum_dtype(query))
    index = torch.empty_like(score, dtype=torch.long)
    key, place = key[order], torch.empty_like(order)
    place[order] = torch.arange(len(order), device=order.device)
    mask = None if candidates is None else candidates[order]
    for start in range(0, len(rows), 128 * BLOCK):
        at = slice(start, start + 128 * BLOCK)
        barred = _reordered(exclude, rows[at], place)
        score[at], found = top_k(query[at], key, k, exclude=barred, key_mask=mask)
        index[at] = order[found].where(found >= 0, -1)
    return score, index


def _reordered(exclude: CSR, rows: Tensor, place: Tensor) -> CSR:
    row, item = select_rows(exclude, rows)
    return CSR(torch.stack([row, place[item]]), size=(len(rows), len(place)))
