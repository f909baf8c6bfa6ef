from typing import Any

import torch

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import EventLog, Fold
from torch_geometric_gcl.data.fold import default_split
from torch_geometric_gcl.data.split import on_device
from torch_geometric_gcl.loader import SequenceLoader
from torch_geometric_gcl.tasks.base import Batches, Task
from torch_geometric_gcl.tasks.protocols import RankingModule


class NextItemTask(Task):
    r"""Predicts each user's next item from the rows before it. A step takes 256 users,
    or on a small log a sixteenth of them, and NDCG at the last cutoff chooses the
    epoch.
    """

    name, is_sequential, _monitored = 'next-item', True, 'ndcg@{k}'

    @classmethod
    def cut(cls, log: EventLog, config: Any) -> Fold:
        r"""Where another model's rows would be held out at random, it leaves one
        out."""
        if config.split == 'random':
            raise InputError("A sequence needs 'split' to be 'time' or 'leave-one-out'")
        if config.split is None and default_split(log, False) == 'random':
            config = config.replace(split='leave-one-out')
        return Fold.cut(log, config)

    def _usual_batch_size(self) -> int:
        return min(max(self.num_users // 16, 8), 256)

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        data = on_device(self.graph, device)
        return SequenceLoader(data, self.batch_size, edge_type=self.edge_type)
