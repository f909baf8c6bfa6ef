import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.top_k import TopKConfig, TopKTask


class TimedTask(TopKTask):
    r"""The split and the metrics of a :class:`RankingTask`, for a model that counts the
    rows before a cut by their times. It has no batches."""

    name, Config = 'timed', TopKConfig

    def _for_models(self, graph: HeteroData) -> HeteroData:
        return graph

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        return []
