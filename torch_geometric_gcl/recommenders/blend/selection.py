"""Choosing the members of a blend by what each adds to the others."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from torch_geometric_gcl.metrics import ranking_metrics, user_recall
from torch_geometric_gcl.recommenders.blend.examples import Examples
from torch_geometric_gcl.recommenders.blend.learning import held_out_lists
from torch_geometric_gcl.tasks import Task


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
    on_step: Callable[[], object],
) -> Selection:
    """Leaves out each member in turn, from the last on. It stays if recall, NDCG or the
    monitored metric then falls, or if it is `needed`."""
    k, count = task.cutoffs[-1], int(examples.owners.max()) + 1
    names = task.monitor, f'recall@{k}', f'ndcg@{k}'

    def judged(members: list[int]) -> tuple[dict[str, float], Tensor]:
        ranked = held_out_lists(examples.of_members(members), max(task.cutoffs), seed)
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
        if member not in needed and max(gains[member].values()) <= 0:
            members, best, recall = others, metrics, own
    return Selection(members, gains, best[task.monitor], recall)
