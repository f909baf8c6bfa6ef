from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl.data import (
    Split,
    filter_edges,
    read_interactions,
    split_edges,
    target_edge_type,
)
from torch_geometric_gcl.data.protocol import PROTOCOLS
from torch_geometric_gcl.data.split import held_out_pairs
from torch_geometric_gcl.metrics import group_recall, ranking_metrics, user_recall
from torch_geometric_gcl.metrics.ranking import NAMES
from torch_geometric_gcl.tasks.base import Batches, Task, Transform, Transformed
from torch_geometric_gcl.tasks.lists import Limits, Lists
from torch_geometric_gcl.tasks.protocols import Recommender

BYTES_PER_PLACE = 32  # Of a list that is scored: its items, and their sorted copies.


class PairTask(Task):
    """A task on pairs of a user and an item, which scores lists against the held-out
    pairs. A subclass gives the batches."""

    read: Any = staticmethod(read_interactions)  # Each task has its own keywords.
    clean: Any = staticmethod(filter_edges)
    make_split: Any = staticmethod(split_edges)
    _pointwise: tuple[str, ...] = ()  # The further metrics of a subclass.
    _ranked: tuple[str, ...] = NAMES
    _monitored = 'recall'

    def __init__(
        self,
        split: Split,
        edge_type: EdgeType | str | None,
        batch_size: int | None,
        cutoffs: Sequence[int],
        monitor: str | None,
    ) -> None:
        self.split = Split(*split)
        self.edge_type = target_edge_type(self.split.train, edge_type)
        self.user_type, _, self.item_type = self.edge_type
        self.cutoffs = check.counts('cutoffs', cutoffs)
        names = [f'{name}@{k}' for k in self.cutoffs for name in self._ranked]
        self.monitor = check.choice(
            'monitor',
            monitor or f'{self._monitored}@{cutoffs[-1]}',
            [*self._pointwise, *names],
        )

        self._lists = Lists(self.split, self.edge_type)
        self.num_users, self.num_items = self._lists.size
        self._user_count = self._lists.user_count
        self._item_count = self._lists.item_count
        if batch_size is None:
            batch_size = min(max(-(-int(self._user_count.sum()) // 16), 32), 2048)
        self.batch_size = check.count('batch_size', batch_size)

    def batches(
        self,
        device: torch.device,
        model: Recommender | None = None,
        select: Transform | None = None,
    ) -> Batches:
        batches = self._loader(device, model)
        return batches if select is None else Transformed(batches, select)

    @abstractmethod
    def _loader(self, device: torch.device, model: Recommender | None) -> Batches: ...

    def evaluate(self, model: Recommender, part: str) -> dict[str, float]:
        if check.choice('part', part, ('valid', 'test')) not in self._targets:
            return {}
        return self._metrics(model, part, self._targets[part])

    def breakdown(self, model: Recommender, part: str) -> dict[str, float]:
        r"""Returns recall at the last cutoff by the popularity of the items and
        the activity of the users (see
        :func:`~torch_geometric_gcl.metrics.group_recall`)."""
        if check.choice('part', part, ('valid', 'test')) not in self._targets:
            return {}
        users, ranked, targets = self._ranked_lists(model, part, self._targets[part])
        activity = F.pad(self._user_count, (0, 1))[users.clamp(max=self.num_users)]
        return group_recall(
            ranked, targets, activity, self._item_count, self.cutoffs[-1]
        )

    def user_scores(self, model: Recommender, part: str) -> tuple[str, Tensor]:
        return self._user_recall(model, part, self._targets[part])

    def recommend(
        self,
        model: Recommender,
        users: Tensor,
        k: int,
        candidates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        return self._lists.serve(model, users, k, Limits(candidates))

    def history(self, user: int) -> Tensor:
        return self._lists.histories(self._lists.served, torch.tensor([user])).item

    def is_cold(self, users: Tensor) -> Tensor:
        return ~self._lists.is_trained(users)

    def describe(self) -> list[str]:
        lines = [
            *getattr(self.split.train, 'notes', ()),
            f'{self.num_users:,} users, {self.num_items:,} items, '
            f'{int(self._user_count.sum()):,} training pairs',
        ]
        if full := int((self._user_count == self.num_items).sum()):
            lines.append(f'{full:,} user(s) have every item, and are not trained on')
        if self._lists.keep_seen:
            lines.append('Lists keep the items that their user has')
        if self._targets:
            lines.append(f"Protocol '{self.protocol}': {PROTOCOLS[self.protocol]}")
        warm_users = self._user_count.nonzero().view(-1)
        warm_items = self._item_count.nonzero().view(-1)
        for part, (user, item) in self._targets.items():
            warm = torch.isin(user, warm_users) & torch.isin(item, warm_items)
            cold = self.is_cold(user.unique())
            lines.append(
                f'{len(user):,} {part} pairs, of which {int((~warm).sum()):,} have a '
                'user or item without a training pair (they count in the metrics); '
                f'{int(cold.sum()):,} of their {len(cold):,} users are cold'
            )
        return lines

    @cached_property
    def _targets(self) -> dict[str, Tensor]:
        return {
            part: self._held_out(data).cpu()
            for part, data in (('valid', self.split.valid), ('test', self.split.test))
            if data is not None
        }

    def _held_out(self, data: HeteroData) -> Tensor:
        return held_out_pairs(data, self.edge_type, 'edge_label_index')

    def _metrics(
        self,
        model: Recommender,
        part: str | None,
        pairs: Tensor,
        candidates: Tensor | None = None,
    ) -> dict[str, float]:
        """Where some users are cold, also the main metrics of each group."""
        users, ranked, targets = self._ranked_lists(model, part, pairs, candidates)
        metrics = ranking_metrics(ranked, targets, self.num_items, self.cutoffs)
        if candidates is not None:
            for k in self.cutoffs:
                metrics[f'coverage@{k}'] *= self.num_items / int(candidates.sum())
        elif (cold := self.is_cold(users)[targets[0]]).any():
            for group, chosen in (('warm_user', ~cold), ('cold_user', cold)):
                metrics |= self._main_metrics(group, ranked, targets[:, chosen])
        return metrics

    def _main_metrics(
        self, group: str, ranked: Tensor, targets: Tensor
    ) -> dict[str, float]:
        if not targets.numel():
            return {}
        k = self.cutoffs[-1]
        found = ranking_metrics(ranked, targets, self.num_items, [k])
        return {f'{group}_{x}@{k}': found[f'{x}@{k}'] for x in ('recall', 'ndcg')}

    def _user_recall(
        self,
        model: Recommender,
        part: str,
        pairs: Tensor,
        candidates: Tensor | None = None,
    ) -> tuple[str, Tensor]:
        _, ranked, targets = self._ranked_lists(model, part, pairs, candidates)
        k = self.cutoffs[-1]
        return f'recall@{k}', user_recall(ranked, targets, k)

    def _ranked_lists(
        self,
        model: Recommender,
        part: str | None,
        pairs: Tensor,
        candidates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The users of `pairs`, the list of each, and the pairs by row. Without a part,
        the lists are those that are served now."""
        users, row = pairs[0].unique(return_inverse=True)
        places = len(users) * max(self.cutoffs)
        check_fits('cutoffs', self.cutoffs, places * BYTES_PER_PLACE)
        own = users[self._ranks.part(len(users))]
        lists = self._lists.rank(model, part, own, max(self.cutoffs), candidates)
        ranked = self._ranks.join(lists, len(users), dim=0)
        return users, ranked, torch.stack([row, pairs[1]])
