from collections.abc import Sequence

import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, split_edges
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.data.sequences import pairs_in_time
from torch_geometric_gcl.loader import SequenceLoader
from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.tasks.pairs import PairTask
from torch_geometric_gcl.tasks.protocols import Recommender
from torch_geometric_gcl.tasks.ranking import RankingTask


@RankingTask.register  # It is one to `isinstance`, but has batches of its own.
class NextItemTask(PairTask):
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
        super().__init__(split, edge_type, batch_size, cutoffs, monitor)
        self._lists.reads_histories = True
        if batch_size is None:
            self.batch_size = min(max(self.num_users // 16, 8), 256)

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
        check.choice('split', split, ('leave-one-out', 'time'))
        return split_edges(
            data,
            edge_type=edge_type,
            split=split,
            valid_ratio=valid_ratio,
            test_ratio=test_ratio,
        )

    def _loader(self, device: torch.device, model: Recommender | None) -> Batches:
        pairs, users, items = pairs_in_time(self.split.train, self.edge_type)
        data = pair_graph(self.edge_type, pairs, (users, items))
        data[self.edge_type].time = torch.arange(pairs.size(1))
        return SequenceLoader(data.to(device), self.batch_size)
