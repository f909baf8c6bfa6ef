"""Scoring the lists that a run serves on the rows of a later log."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import filter_edges, read_interactions, target_edge_type
from torch_geometric_gcl.data.relations import checked_pairs, node_ids, pair_keys
from torch_geometric_gcl.pipeline.answering.answers import Answers
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords
from torch_geometric_gcl.tasks import BundleTask
from torch_geometric_gcl.tasks.labelled import LabelledTask
from torch_geometric_gcl.tasks.pairs import PairTask


def score_later(
    run: Answers, data: Any, saved: Settings, given: Settings
) -> dict[str, Any]:
    """The log is read with the run's `saved` settings, but for the `given` ones."""
    task, known = run.task, [*keywords(read_interactions), 'min_rating']
    if not isinstance(task, PairTask) or isinstance(task, LabelledTask):
        raise ValueError(
            f'A later log scores lists, and {type(run.model).__name__} predicts labels'
        )
    if unknown := [name for name in given if name not in known]:
        raise ValueError(check.unknown('setting of the reader', unknown[0], known))
    own: Settings = {'item_col': 'bundle'} if isinstance(task, BundleTask) else {}
    settings = saved | own | given
    if not isinstance(data, HeteroData):
        data = call(read_interactions, settings, data)
    key = (
        task.edge_type if task.edge_type in data.edge_types else target_edge_type(data)
    )
    if any('edge_label' in name for name in data[key]):
        raise ValueError('A later log is one table, without valid or test parts')
    data = filter_edges(data, edge_type=key, min_rating=settings.get('min_rating'))
    pairs = checked_pairs(data, key)[0].cpu()
    sides = zip(('user', 'item'), key[::2], pairs, strict=True)
    user, item = pairs = torch.stack(
        [
            _numbers(node_ids(data, name), run._index[kind])[side]
            for kind, name, side in sides
        ]
    )
    new_user, new_item = user >= task.num_users, item >= task.num_items
    if new_item.all():
        raise ValueError(
            f'The run knows no item of this log: it has ids such as {run.items[0]!r}, '
            f'and the log {node_ids(data, key[2])[0]!r}'
        )
    seen = getattr(task.split, task._lists.served)[task.edge_type].edge_index.cpu()
    is_seen = torch.isin(pair_keys(pairs), pair_keys(seen)) & (
        not task._lists.keep_seen
    )
    if is_seen.all():
        raise ValueError(
            'The run has every pair of this log already, so it is no later one'
        )
    pairs = pairs[:, ~is_seen]
    return {
        'later': task._metrics(run.model, None, pairs),
        'baseline': {
            'model': type(run._trivial).__name__,
            'later': task._metrics(run._trivial, None, pairs),
        },
        'counts': {
            'pairs': pairs.size(1),
            'users': len(pairs[0].unique()),
            'unknown_users': len(user[new_user].unique()),
            'unknown_items': len(item[new_item].unique()),
            'pairs_of_unknown_items': int(new_item.sum()),
            'seen_pairs': int(is_seen.sum()),
        },
        'notes': list(data.notes),
    }


def _numbers(ids: list[str], index: dict[str, int]) -> Tensor:
    """Unknown ids are numbered on from the known ones."""
    return torch.tensor([index.get(name, len(index) + n) for n, name in enumerate(ids)])
