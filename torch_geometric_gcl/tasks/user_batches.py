from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.top_k import TopKConfig, TopKTask

USUAL_SIZE = 500


class UserTask(TopKTask):
    r"""The split and the metrics of a :class:`RankingTask`, for a model that learns
    from all pairs of a user at once. A batch has :obj:`batch_size` users as their
    :obj:`n_id`, on the host. By default those are 500, or on a small log a sixteenth of
    the users.
    """

    Config = TopKConfig

    def _usual_batch_size(self) -> int:
        return min(max(-(-self.num_users // 16), 8), USUAL_SIZE)

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        users = self.graph[self.edge_type].edge_index[0].cpu().unique()
        return _Shuffled(users, self.user_type, self.batch_size)


@dataclass
class _Shuffled:
    nodes: Tensor
    node_type: str
    size: int

    def __len__(self) -> int:
        return -(-len(self.nodes) // self.size)

    def __iter__(self) -> Iterator[HeteroData]:
        for nodes in self.nodes[torch.randperm(len(self.nodes))].split(self.size):
            yield HeteroData({self.node_type: {'n_id': nodes}})
