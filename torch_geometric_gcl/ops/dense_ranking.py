"""Lists from dense scores, a block of users at a time, with ties in a given order."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.backends import cpp, reference
from torch_geometric_gcl.ops.csr import CSR, select_rows
from torch_geometric_gcl.ops.dispatch import backend_for, sum_dtype
from torch_geometric_gcl.ops.ranking import check_length, top_k

BLOCK = 64  # Users.


def best_of(
    scores: Tensor, k: int, exclude: CSR, rows: Tensor, order: Tensor
) -> tuple[Tensor, Tensor]:
    """Ranks a block of scores as `ops.top_k` does, among the columns that `order`
    lists. A tie goes to the earlier of those. A GPU takes torch's own `topk`."""
    if not (found := min(k, len(order))):
        score = scores.new_full((len(scores), k), -torch.inf, dtype=torch.float)
        return score, torch.full_like(score, -1, dtype=torch.long)
    ptr = exclude._rows.ptr
    barred = exclude._rows.col, ptr[rows], ptr[rows + 1]
    backend = cpp if backend_for(scores := scores.float()) is cpp else reference
    score, place = backend.best_of(scores, found, barred, order)
    index, padding = order[place].where(place >= 0, -1), (0, k - found)
    return F.pad(score, padding, value=-torch.inf), F.pad(index, padding, value=-1)


def best_of_shared(
    score: Tensor, k: int, exclude: CSR, rows: Tensor, order: Tensor
) -> tuple[Tensor, Tensor]:
    """Does what `best_of` does with one `score` for all rows, by which `order` is
    sorted. Its time does not follow the number of columns."""
    ptr = exclude._rows.ptr
    enough = k + int((ptr[rows + 1] - ptr[rows]).max()) if len(rows) else 0
    return best_of(score.expand(len(rows), -1), k, exclude, rows, order[:enough])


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
    order = order if candidates is None else order[candidates[order]]
    check.in_range('users', users, exclude.shape[0])
    for start in range(0, len(users), block):
        at = slice(start, start + block)
        best[at], index[at] = best_of(score(users[at]), k, exclude, users[at], order)
    return best, index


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
