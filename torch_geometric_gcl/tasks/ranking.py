from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data import (
    Split,
    filter_edges,
    read_interactions,
    split_edges,
    target_edge_type,
)
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.relations import checked_pairs, pair_graph, pair_keys
from torch_geometric_gcl.data.split import held_out_pairs
from torch_geometric_gcl.loader import NegativeSampler, NeighborSampler, TripletLoader
from torch_geometric_gcl.loader.neighbor_sampler import check_fan_out
from torch_geometric_gcl.metrics import group_recall, ranking_metrics, user_recall
from torch_geometric_gcl.metrics.ranking import NAMES
from torch_geometric_gcl.tasks.base import Batches, Task, Transform, Transformed


class RankingTask(Task):
    r"""Top-k recommendation from implicit feedback, judged by ranking all items
    for every user with a held-out pair (see
    :func:`~torch_geometric_gcl.metrics.ranking_metrics`).

    Held-out pairs whose user or item has no training pair stay in the metrics,
    and :meth:`describe` counts them.

    Args:
        split (Split): The graphs, from
            :func:`~torch_geometric_gcl.data.split_edges` or from
            :class:`~torch_geometric.transforms.RandomLinkSplit`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        batch_size (int, optional): Triplets per step. (default: :obj:`2048`,
            or on a small log a sixteenth of the pairs, since patience is
            counted in epochs)
        num_neighbors (List[int], optional): Trains on sampled subgraphs with
            this fan-out per layer (see
            :class:`~torch_geometric_gcl.loader.NeighborSampler`).
            (default: the whole graph)
        negatives (str, optional): A strategy of
            :class:`~torch_geometric_gcl.loader.NegativeSampler`.
            (default: :obj:`"uniform"`)
        num_negatives (int, optional): For each pair. (default: :obj:`1`)
        negative_options (dict, optional): Further keywords of the sampler.
        cutoffs (List[int], optional): The list lengths to report.
            (default: :obj:`(10, 20)`)
        monitor (str, optional): The metric that chooses the epoch.
            (default: recall at the last cutoff)
    """

    name = 'ranking'
    read: Any = staticmethod(read_interactions)  # Each task has its own keywords.
    clean: Any = staticmethod(filter_edges)
    make_split: Any = staticmethod(split_edges)
    _pointwise: tuple[str, ...] = ()  # The further metrics of a subclass.
    _ranked: tuple[str, ...] = NAMES
    _monitored = 'recall'

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int | None = None,
        num_neighbors: Sequence[int] | None = None,
        negatives: str = 'uniform',
        num_negatives: int = 1,
        negative_options: dict[str, Any] | None = None,
        cutoffs: Sequence[int] = (10, 20),
        monitor: str | None = None,
    ) -> None:
        self.split = Split(*split)
        self.edge_type = target_edge_type(self.split.train, edge_type)
        self.user_type, _, self.item_type = self.edge_type
        self.num_neighbors = (
            None if num_neighbors is None else check_fan_out(num_neighbors)
        )
        self.is_sampled = num_neighbors is not None
        self.cutoffs = _check.counts('cutoffs', cutoffs)
        names = [f'{name}@{k}' for k in self.cutoffs for name in self._ranked]
        self.monitor = _check.choice(
            'monitor',
            monitor or f'{self._monitored}@{cutoffs[-1]}',
            [*self._pointwise, *names],
        )

        pairs, self.num_users, self.num_items = checked_pairs(
            self.split.train, self.edge_type
        )
        if batch_size is None:
            batch_size = min(max(-(-pairs.size(1) // 16), 32), 2048)
        self.batch_size = _check.count('batch_size', batch_size)
        self._user_count = pairs[0].bincount(minlength=self.num_users).cpu()
        self._item_count = pairs[1].bincount(minlength=self.num_items).cpu()
        self._last_masked: dict[tuple[str, torch.device], ops.CSR] = {}
        self.sampler = NegativeSampler(
            self.split.train,
            negatives,
            num_negatives,
            edge_type=self.edge_type,
            **negative_options or {},
        )

    def state_dict(self) -> dict[str, Tensor]:
        return self.sampler.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.sampler.load_state_dict(state)

    def batches(
        self, device: torch.device, model: Any = None, select: Transform | None = None
    ) -> Batches:
        batches = self._loader(device, model)
        batches = batches if select is None else Transformed(batches, select)
        if self.num_neighbors is None:
            return batches
        sampler = NeighborSampler(ToUndirected()(self._graph()), self.num_neighbors)
        return Transformed(batches, partial(sampler._around, key=self.edge_type))

    def _loader(self, device: torch.device, model: Any) -> Batches:
        return TripletLoader(
            self._graph().to(device),
            self.batch_size,
            sampler=self.sampler.to(device),
            vectors=model and partial(_clean_vectors, model),
        )

    def _graph(self) -> HeteroData:
        size = self.num_users, self.num_items
        return pair_graph(self.edge_type, self.sampler.edge_index, size)

    def evaluate(self, model: Any, part: str) -> dict[str, float]:
        if _check.choice('part', part, ('valid', 'test')) not in self._targets:
            return {}
        return self._metrics(model, part, self._targets[part])

    def breakdown(self, model: Any, part: str) -> dict[str, float]:
        r"""Returns recall at the last cutoff by the popularity of the items and
        the activity of the users (see
        :func:`~torch_geometric_gcl.metrics.group_recall`)."""
        if _check.choice('part', part, ('valid', 'test')) not in self._targets:
            return {}
        users, ranked, targets = self._lists(model, part, self._targets[part])
        activity = F.pad(self._user_count, (0, 1))[users.clamp(max=self.num_users)]
        return group_recall(
            ranked, targets, activity, self._item_count, self.cutoffs[-1]
        )

    def user_scores(self, model: Any, part: str) -> tuple[str, Tensor]:
        return self._user_recall(model, part, self._targets[part])

    def recommend(
        self, model: Any, users: Tensor, k: int, candidates: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        part = self._known_part
        dropped = getattr(self.split, part)[self.edge_type].get(DROPPED)
        if dropped is None or not (theirs := torch.isin(dropped[0], users)).any():
            return self._rank(model, part, users, k, candidates)
        dropped = dropped[:, theirs].cpu()  # They are no history, so lists are sifted.
        spare = int(dropped[0].bincount().max())
        score, index = self._rank(model, part, users, k + spare, candidates)
        barred = torch.isin(users.unsqueeze(1) << 32 | index, pair_keys(dropped))
        score[barred], index[barred] = -torch.inf, -1
        order = barred.argsort(dim=1, stable=True)[:, :k]
        return score.gather(1, order), index.gather(1, order)

    def history(self, user: int) -> Tensor:
        data = getattr(self.split, self._known_part)
        source, target = data[self.edge_type].edge_index
        return target[source == user].long().cpu()

    def is_cold(self, users: Tensor) -> Tensor:
        return self._user_count.index_select(0, users) == 0

    def describe(self) -> list[str]:
        lines = [
            *getattr(self.split.train, 'notes', ()),
            f'{self.num_users:,} users, {self.num_items:,} items, '
            f'{int(self._user_count.sum()):,} training pairs',
        ]
        if full := int((self._user_count == self.num_items).sum()):
            lines.append(f'{full:,} user(s) have every item, and are not trained on')
        warm_users = self._user_count.nonzero().view(-1)
        warm_items = self._item_count.nonzero().view(-1)
        for part, (user, item) in self._targets.items():
            warm = torch.isin(user, warm_users) & torch.isin(item, warm_items)
            lines.append(
                f'{len(user):,} {part} pairs, of which {int((~warm).sum()):,} have a '
                'user or item without a training pair (they count in the metrics)'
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

    @property
    def _known_part(self) -> str:
        return 'train' if self.split.known is None else 'known'

    def _metrics(
        self, model: Any, part: str, pairs: Tensor, candidates: Tensor | None = None
    ) -> dict[str, float]:
        _, ranked, targets = self._lists(model, part, pairs, candidates)
        metrics = ranking_metrics(ranked, targets, self.num_items, self.cutoffs)
        if candidates is not None:
            for k in self.cutoffs:
                metrics[f'coverage@{k}'] *= self.num_items / int(candidates.sum())
        return metrics

    def _user_recall(
        self, model: Any, part: str, pairs: Tensor, candidates: Tensor | None = None
    ) -> tuple[str, Tensor]:
        _, ranked, targets = self._lists(model, part, pairs, candidates)
        k = self.cutoffs[-1]
        return f'recall@{k}', user_recall(ranked, targets, k)

    def _lists(
        self, model: Any, part: str, pairs: Tensor, candidates: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The users of `pairs`, the list of each, and the pairs by row."""
        users, row = pairs[0].unique(return_inverse=True)
        ranked = torch.full((len(users), max(self.cutoffs)), -1)
        known = users < self.num_users
        count = int(known.sum())
        own = users[known][self._ranks.part(count)]
        lists = self._rank(model, part, own, ranked.size(1), candidates)[1]
        ranked[known] = self._ranks.join(lists, count, dim=0)
        return users, ranked, torch.stack([row, pairs[1]])

    def _rank(
        self, model: Any, part: str, users: Tensor, k: int, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        device = model.device
        score, index = model.recommend(
            users.to(device),
            k,
            exclude=self._masked(part, device),
            candidates=None if candidates is None else candidates.to(device),
        )
        return score.cpu(), index.cpu()

    def _masked(self, part: str, device: torch.device) -> ops.CSR:
        """The pairs that a part's lists leave out. Only one matrix is kept."""
        if (part, device) not in self._last_masked:
            self._last_masked.clear()
            pairs = getattr(self.split, part)[self.edge_type].edge_index.to(device)
            self._last_masked[part, device] = (
                self.sampler.to(device).seen
                if pairs.equal(self.sampler.edge_index.to(device))
                else ops.CSR(pairs, size=(self.num_users, self.num_items))
            )
        return self._last_masked[part, device]


def _clean_vectors(model: torch.nn.Module) -> tuple[Tensor, Tensor]:
    """Without dropout, in the midst of training."""
    was_training = model.training
    vectors = model.eval()()
    model.train(was_training)
    return vectors
