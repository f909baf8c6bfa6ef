"""Ranking for models whose score is no dot product."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_gcl import _check, ops


def blocks(rows: Tensor, cost: int) -> tuple[Tensor, ...]:
    """So few rows at a time that `cost` numbers for each stay small."""
    return rows.split(max(2**21 // cost, 1))


def sparse(index: Tensor, size: tuple[int, int], value: Tensor | None = None) -> Tensor:
    value = torch.ones_like(index[0], dtype=torch.float64) if value is None else value
    return torch.sparse_coo_tensor(
        index, value, size, check_invariants=False
    ).coalesce()


def tie_break(count: Tensor) -> Tensor:
    """Taken from the scores, it gives a tie to the column of larger `count`."""
    rank = count.argsort(descending=True, stable=True).argsort()
    return rank.double() * (1e-9 / len(count))  # Far below float32.


def best_columns(scores: Tensor, k: int, nudge: Tensor) -> tuple[Tensor, Tensor]:
    """The top k of each row, with the ties broken by a `tie_break`."""
    index = (scores.double() - nudge).topk(min(k, len(nudge))).indices
    return scores.gather(1, index), index


def top_k_of(
    score: Callable[[Tensor], Tensor],
    users: Tensor,
    k: int,
    exclude: ops.CSR,
    candidates: Tensor | None,
    count: Tensor,
    cost: int = 1,
) -> tuple[Tensor, Tensor]:
    """As `ops.top_k`, where `score` maps a few users to their scores of all items,
    and takes `cost` numbers for each."""
    shape = len(users), _check.count('k', k)
    best = torch.full(shape, -torch.inf, device=users.device)
    index, barred = (
        torch.full_like(best, -1, dtype=torch.long),
        sparse(exclude.index, exclude.shape),
    )
    nudge = tie_break(count)
    for at in blocks(torch.arange(len(users), device=users.device), cost * len(count)):
        seen = tuple(barred.index_select(0, users[at]).coalesce().indices())
        scores = score(users[at])
        if candidates is not None:
            scores = scores.where(candidates, -torch.inf)
        values, items = best_columns(
            scores.index_put(seen, scores.new_tensor(-torch.inf)), k, nudge
        )
        best[at, : items.size(1)], index[at, : items.size(1)] = values.float(), items
    return best, index.masked_fill(best == -torch.inf, -1)
