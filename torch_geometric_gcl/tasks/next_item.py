from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data import Split, split_edges
from torch_geometric_gcl.data.relations import checked_pairs, pair_graph
from torch_geometric_gcl.data.sequences import Sequences, pack, pairs_in_time, windows
from torch_geometric_gcl.loader import SequenceLoader
from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.tasks.ranking import RankingTask


class NextItemTask(RankingTask):
    r"""Predicts each user's next item from those before it, ranking all others.
    The history at the test includes the validation item.

    Args:
        split (Split): The graphs, from :meth:`make_split`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        batch_size (int, optional): Users per step. (default: :obj:`256`, or on
            a small log a sixteenth of them)
        cutoffs (List[int], optional): The list lengths to report.
            (default: :obj:`(10, 20)`)
        monitor (str, optional): The metric that chooses the epoch.
            (default: NDCG at the last cutoff)
    """

    name = 'next-item'
    _monitored = 'ndcg'

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int | None = None,
        cutoffs: Sequence[int] = (10, 20),
        monitor: str | None = None,
    ) -> None:
        super().__init__(
            split,
            edge_type=edge_type,
            batch_size=batch_size,
            cutoffs=cutoffs,
            monitor=monitor,
        )
        if batch_size is None:
            self.batch_size = min(max(self.num_users // 16, 8), 256)
        self._histories: dict[str, Sequences] = {}

    @staticmethod
    def make_split(
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        split: str = 'leave-one-out',
        valid_ratio: float | None = None,
        test_ratio: float | None = None,
    ) -> Split:
        r"""As :func:`~torch_geometric_gcl.data.split_edges`, but never at random.
        Under leave-one-out, a user with two items has one to train on and one to
        test on, and a user with one has only the first."""
        _check.choice('split', split, ('leave-one-out', 'time'))
        return split_edges(
            data,
            edge_type=edge_type,
            split=split,
            valid_ratio=valid_ratio,
            test_ratio=test_ratio,
        )

    def _loader(self, device: torch.device, model: Any) -> Batches:
        pairs, users, items = pairs_in_time(self.split.train, self.edge_type)
        data = pair_graph(self.edge_type, pairs, (users, items))
        data[self.edge_type].time = torch.arange(pairs.size(1))
        return SequenceLoader(data.to(device), self.batch_size)

    def history(self, user: int) -> Tensor:
        item, ptr = self._sequences(self._known_part)
        return item[ptr[user] : ptr[user + 1]]

    def _sequences(self, part: str) -> Sequences:
        """A graph without times lists its pairs oldest first."""
        if part not in self._histories:
            data = getattr(self.split, part)
            read = pairs_in_time if 'time' in data[self.edge_type] else checked_pairs
            self._histories[part] = pack(
                read(data, self.edge_type)[0].cpu(), self.num_users
            )
        return self._histories[part]

    def _rank(
        self, model: Any, part: str, users: Tensor, k: int, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        item, ptr = self._sequences(part)
        at, rows = windows(ptr[users], ptr[users + 1] - ptr[users])
        history = ops.CSR.from_ptr(rows, item[at], num_cols=self.num_items)
        score, index = model.recommend_new(
            history,
            k,
            candidates=None if candidates is None else candidates.to(model.device),
        )
        return score.cpu(), index.cpu()
