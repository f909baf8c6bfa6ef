"""Choosing the members of a blend by what each adds to the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl.metrics import ranking_metrics, user_recall
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.recommenders.blend.examples import Examples
from torch_geometric_gcl.recommenders.blend.learning import fit_network
from torch_geometric_gcl.recommenders.blend.table import (
    Table,
    feature_owners,
    scales_of,
)
from torch_geometric_gcl.tasks import Task

LEAST_GAIN = 0.01  # Of a score. A member that adds less does not repay its time.


class Selection(NamedTuple):
    """Every score here is of users that the weights have not learned from.

    Attributes:
        members: The places of the members that stay.
        gains: What each member adds to the metrics that judge it.
        value: The monitored metric, for the blend of those that stay.
        recall: Each user's recall.
    """

    members: list[int]
    gains: list[dict[str, float]]
    value: float
    recall: Tensor


def select_members(
    examples: Examples,
    task: Task,
    needed: set[int],
    seed: int,
    device: torch.device,
    on_step: Callable[[], object],
) -> Selection:
    """Leaves out each member in turn, from the last on. It stays if recall, NDCG or the
    monitored metric then falls by enough, or if it is `needed`."""
    k, count = task.cutoffs[-1], examples.num_members
    names = task.monitor, f'recall@{k}', f'ndcg@{k}'
    examples = examples.with_hits()
    table = Table.of([examples], scales_of(examples), device)

    def judged(members: list[int]) -> tuple[dict[str, float], Tensor]:
        ranked = _held_out_lists(examples, table, members, max(task.cutoffs), seed)
        metrics = ranking_metrics(
            ranked, examples.targets, task.num_items, task.cutoffs
        )
        on_step()
        return metrics, user_recall(ranked, examples.targets, k)

    members, gains = list(range(count)), [dict[str, float]()] * count
    best, recall = judged(members)
    for member in reversed(range(count)):
        others = [n for n in members if n != member]
        metrics, own = judged(others) if others else (dict.fromkeys(names, 0.0), recall)
        gains[member] = {name: best[name] - metrics[name] for name in names}
        gains_enough = any(metrics[x] < (1 - LEAST_GAIN) * best[x] for x in names)
        if not (gains_enough or member in needed):
            members, best, recall = others, metrics, own
    return Selection(members, gains, best[task.monitor], recall)


def _held_out_lists(
    examples: Examples, table: Table, members: list[int], k: int, seed: int
) -> Tensor:
    """Returns a list for each user of the sample, from the blend of some members with
    the weights that the other half of the users gives."""
    device, width = table.items.device, table.items.size(1)
    is_named = examples.is_named_by(members)[:, :width]
    table = table.among(torch.from_numpy(is_named).to(device))
    used = torch.from_numpy(
        np.isin(feature_owners(examples), examples.with_counters(members))
    )
    places, scores = examples.candidates.places, torch.zeros_like(table.wanted)
    for half in (0, 1):
        is_held = torch.from_numpy(places % 2 == half).to(device)
        others = table._replace(importance=table.importance * ~is_held)
        weights = fit_network(others, seed, is_trial=True, used=used)
        scores = table.scores(weights).where(is_held.unsqueeze(1), scores)
    kernels, items = kernels_for(device), table.items.cpu().numpy()
    ranked = torch.full((len(examples.users), k), -1)
    best = kernels.best_candidates(items, kernels.array(scores), k)[1]
    ranked[torch.from_numpy(places)] = torch.from_numpy(best).long()
    return ranked
