"""How lists fare as the time since their cut passes."""

from typing import NamedTuple

import torch

from torch_geometric_gcl.metrics import user_recall
from torch_geometric_gcl.tasks.base import Task
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.user_sample import of_sample

NUM_PERIODS = 4


class Period(NamedTuple):
    """Holds the times of a period's first and last target, and its scores."""

    start: float
    end: float
    users: int
    recall: float


def recall_by_period(task: Task, model: RankingModule, part: str) -> list[Period]:
    """Cuts the targets of a split by time into periods of about as many, and scores the
    same lists on each. Any other split has none."""
    if (graph := getattr(task.split, part)) is None:
        return []
    store, periods = graph[task.edge_type], []
    if 'edge_label_time' not in store or part in task.cases:
        return []
    pairs, time = store.edge_label_index.cpu(), store.edge_label_time.cpu()
    is_scored = of_sample(pairs, task.config.scored_users)
    _, ranked, targets = task.ranked_lists(model, part, pairs[:, is_scored])
    time = time[is_scored]
    index = torch.searchsorted(time.sort().values, time) * NUM_PERIODS // len(time)
    for is_in in (index == n for n in index.unique()):
        recall = user_recall(ranked, targets[:, is_in], task.cutoffs[-1])
        start, end = (x.item() for x in time[is_in].aminmax())
        users = int(recall.isfinite().sum())
        periods.append(Period(start, end, users, float(recall.nanmean())))
    return periods
