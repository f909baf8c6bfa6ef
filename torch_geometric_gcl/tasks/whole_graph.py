import torch
from pydantic import PositiveInt
from torch_geometric.data import HeteroData

from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.top_k import TopKConfig, TopKTask


class WholeGraphConfig(TopKConfig):
    r"""The keywords of a :class:`WholeGraphTask`."""

    num_steps: PositiveInt = 12
    """The steps of an epoch, each of which learns from all pairs."""


class WholeGraphTask(TopKTask):
    r"""The split and the metrics of a :class:`RankingTask`, for a model whose every
    step learns from all the pairs that it was built on. So a batch is empty, and
    :obj:`batch_size` has no effect. An epoch has several steps, since validating and
    saving take longer than one.
    """

    Config, unused = WholeGraphConfig, ('batch_size',)
    config: WholeGraphConfig

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        return [HeteroData()] * self.config.num_steps


class HistoryTask(WholeGraphTask):
    r"""The same for a model that learns from the order of each user's rows, and so
    needs their times."""

    name = 'timed'

    def _for_models(self, graph: HeteroData) -> HeteroData:
        return graph
