"""A run as the arrays that `serving.ExportedRun` reads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import models, ops
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.protocol import FIRST_RELEASE
from torch_geometric_gcl.data.sequences import pack
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.pipeline.answering.answers import Answers
from torch_geometric_gcl.serving.scorers import State
from torch_geometric_gcl.tasks.pairs import PairTask

#: A model is served as one of these classes, if it has changed none of these methods.
KINDS = (
    models.Popularity,
    models.ItemKNN,
    models.EASE,
    models.GraphFilter,
    models.Blend,
    RankingModel,
)
SCORING = (
    *('recommend', 'recommend_new', 'score', 'score_users', 'score_all'),
    *('_top_k', '_top_k_new', '_fold_in'),
)


def obstacle(run: Answers) -> str | None:
    """Why NumPy alone cannot give this run's lists, if it cannot."""
    if type(run.task).recommend is not PairTask.recommend:
        return f'{type(run.task).__name__} makes its lists in its own way'
    members = (
        getattr(run.model, 'members', ()) if _kind(run.model) is models.Blend else ()
    )
    for model in (run.model, *members):
        if _kind(model) is None:
            return f'{type(model).__name__} needs torch to score a user or a history'
    return None


@torch.no_grad()
def bundle(run: Answers) -> dict[str, Any]:
    lists, users = run.task._lists, torch.arange(len(run.users))
    store = getattr(run.task.split, lists.served)[run.model.edge_type]
    listable, state = lists.listable(run.model), _state(run.model, len(users))
    popular = {'kind': 'constant', 'scores': _array(lists.popular_score)}
    dropped = None
    if DROPPED in store:
        item, ptr = pack(store[DROPPED].cpu(), len(users))
        dropped = _rows(item, torch.ones(0), ptr)
    reads_pairs = state['kind'] not in ('constant', 'vectors')
    return {
        'name': type(run.model).__name__,
        'users': run.users,
        'items': run.items,
        'item_table': run._item_table,
        'model': state | {'priority': _array(_priority(run.model).int())},
        'popular': popular | {'priority': _array(-lists.popular_order.argsort().int())},
        'listable': np.ones(len(run.items), bool)
        if listable is None
        else _array(listable),
        'is_trained': _array(lists.is_trained(users)),
        'trained': _rows(*lists.histories('train', users)) if reads_pairs else None,
        'known': _rows(*lists.histories(lists.served, users)),
        'dropped': dropped,
        'keep_seen': lists.keep_seen,
        'folds_in': lists.protocol != FIRST_RELEASE,
    }


def _kind(model: RankingModel) -> type | None:
    kind = next((cls for cls in KINDS if isinstance(model, cls)), None)
    if kind is None or (kind is RankingModel and not model.has_vectors):
        return None
    own = (getattr(type(model), x, None) is not getattr(kind, x, None) for x in SCORING)
    return None if any(own) else kind


def _priority(model: RankingModel) -> Tensor:
    by_index = model._tie_keys is None and not isinstance(model, models.ScoringModel)
    return -torch.arange(model.num_items) if by_index else model._priority()


def _state(model: RankingModel, num_users: int) -> State:
    model.solve()
    if isinstance(model, models.Popularity):
        return {'kind': 'constant', 'scores': _array(model.vectors()[1][:, 0])}
    if isinstance(model, models.ItemKNN):
        return {'kind': 'neighbors'} | _buffers(model, 'neighbor', 'similarity')
    if isinstance(model, models.EASE):
        x, scale = model._system()
        return _buffers(model, 'inverse', 'diagonal') | {
            'kind': 'ease',
            'matrix': _matrix(x) if model._on_users else None,
            'weight': _array(model._item_weight(scale)),
        }
    if isinstance(model, models.GraphFilter):
        layer = model.filter
        return _buffers(layer, 'degree', 'basis') | {
            'kind': 'filter',
            'matrix': _matrix(layer.matrix),
            'p': layer.coefficients,
            'q': layer.low_rank_coefficients,
            'alpha': layer.low_rank_weight,
            'beta': layer.degree_exponent,
            'gamma': layer.low_rank_exponent,
        }
    if isinstance(model, models.Blend):
        members = [
            _state(member, num_users) | {'listable': _array(member.listable_items())}
            for member in model._each()
        ]
        options = {'members': members, 'num_candidates': model.num_candidates}
        return {'kind': 'blend'} | options | _buffers(model, 'shares')
    user, item = model.vectors()
    return {
        'kind': 'vectors',
        'users': _array(user[:num_users].float()),
        'items': _array(item.float()),
        'history': _array(model._history_vectors().float()),
        'exponent': model._history_exponent,
    }


def _array(x: Tensor) -> np.ndarray:
    return x.detach().cpu().numpy()


def _buffers(module: torch.nn.Module, *names: str) -> State:
    return {name: _array(module.get_buffer(name)) for name in names}


def _matrix(x: ops.CSR) -> State:
    row, column = _array(x.index.int())
    return {'row': row, 'column': column, 'value': _array(x.weight), 'shape': x.shape}


def _rows(item: Tensor, weight: Tensor, ptr: Tensor) -> State:
    weights = None if (weight == 1).all() else _array(weight)
    return {'ptr': _array(ptr), 'item': _array(item.int()), 'weight': weights}
