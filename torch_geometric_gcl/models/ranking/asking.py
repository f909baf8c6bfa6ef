"""Putting the tensors that a model's methods take to its scorer, and back."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.csr import check_csr
from torch_geometric_gcl.ops.ranking import check_exclusions, check_length
from torch_geometric_gcl.ops.scoring import as_rows, stored_rows
from torch_geometric_gcl.scoring.base import Query, Scorer
from torch_geometric_gcl.scoring.histories import Histories, stable_order
from torch_geometric_gcl.scoring.kernels import Ranked, as_numpy
from torch_geometric_gcl.scoring.readings import without_times

if TYPE_CHECKING:
    from torch_geometric_gcl.models.ranking.base import RankingModel

Lists = tuple[Tensor, Tensor]  # Scores, and indices.


@torch.no_grad()
def scorer_of(model: 'RankingModel') -> Scorer:
    """Returns the scorer that lies beneath any methods which a subclass overrides."""
    return model._once('scorer', model._scorer)


def by_index(model: 'RankingModel', users: Any) -> Query:
    check.tensor('users', users, 'index', (None,), model.device)
    index = as_numpy(users.long())
    check.in_range('users', torch.from_numpy(index), model.num_users)
    return Query(index)


def by_history(model: 'RankingModel', history: Any, age: Tensor | None = None) -> Query:
    if not isinstance(history, ops.CSR) or history.shape[1] != model.num_items:
        raise InputError(f"'history' must be a CSR with {model.num_items} columns")
    if age is None:
        return Query(rows=without_times(as_rows(history)))
    check.tensor('age', age, 'float', (history.num_edges,))
    return Query(rows=as_rows(history, age))


def one_history(
    model: 'RankingModel', history: Tensor, weight: Tensor | None
) -> Histories:
    check.tensor('history', history, 'index', (None,), model.device)
    check.in_range('history', history.cpu(), model.num_items)
    if weight is not None:
        check.tensor('weight', weight, 'float', history.shape, model.device)
    weights = None if weight is None else as_numpy(weight.float())
    ptr = np.array([0, len(history)])
    return without_times(Histories(ptr, as_numpy(history), weights))


def barred_for(
    model: 'RankingModel', exclude: ops.CSR | None, users: Tensor
) -> Histories:
    """Returns the users' rows of `exclude`, or without it, their training pairs."""
    if exclude is None:
        return model._trained().take(as_numpy(users))
    check_csr('exclude', exclude)
    check_exclusions(exclude, (exclude.shape[0], model.num_items), model.device)
    check.in_range('users', users.cpu(), exclude.shape[0])
    return stored_rows(exclude).take(as_numpy(users))


def barred_rows(model: 'RankingModel', exclude: ops.CSR, query: Query) -> Histories:
    """Returns the rows of an `exclude` that has one for each history."""
    check_csr('exclude', exclude)
    check_exclusions(exclude, (len(query), model.num_items), exclude.device)
    return stored_rows(exclude)


def check_pairs(model: 'RankingModel', name: str, pairs: Tensor) -> None:
    check.tensor(name, pairs, 'index', (2, None), model.device)
    check.in_range(f'{name}[0]', pairs[0], model.num_users)
    check.in_range(f'{name}[1]', pairs[1], model.num_items)


def top(
    model: 'RankingModel',
    query: Query,
    k: int,
    barred: Histories,
    candidates: Tensor | None,
) -> Lists:
    check_length(k, len(query), model.device)
    lists = scorer_of(model).top(query, k, barred, _mask(model, candidates))
    return _tensors(model, lists)


def similar(
    model: 'RankingModel', item: int, k: int, candidates: Tensor | None
) -> Lists:
    check_length(k, 1, model.device)
    lists = scorer_of(model).similar(np.array([item]), k, _mask(model, candidates))
    return _tensors(model, lists)


def at(model: 'RankingModel', pairs: Tensor) -> Tensor:
    user, item = as_numpy(pairs.long())
    users, row = np.unique(user, return_inverse=True)
    scores = np.empty(len(row), np.float32)
    wanted = Histories.grouped(row, item, len(users))
    scores[stable_order(row)] = scorer_of(model).at(Query(users), wanted)
    return torch.from_numpy(scores).to(model.device)


def _mask(model: 'RankingModel', candidates: Tensor | None) -> np.ndarray | None:
    if candidates is None:
        return None
    check.tensor('candidates', candidates, 'bool', (model.num_items,), model.device)
    return as_numpy(candidates)


def _tensors(model: 'RankingModel', lists: Ranked) -> Lists:
    score, index = (torch.from_numpy(x).to(model.device) for x in lists)
    return score, index
