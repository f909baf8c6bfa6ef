from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.models.knowledge.mcclk import MCCLK
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.tasks import KnowledgeTask


class RankingMCCLK(MCCLK):
    r""":class:`MCCLK` on the split and the batches of the ranking models. Each triplet
    gives a row labelled 1 and a row labelled 0, so the negatives are fresh in every
    step. Beside a ranking model, :func:`~torch_geometric_gcl.compare` takes this class
    for :class:`MCCLK`.

    Args:
        data (HeteroData): The training graph.
        **kwargs (optional): The keywords of :class:`MCCLK`.
    """

    task = KnowledgeTask

    def __init__(self, data: HeteroData, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self._graph = PairGraph.of(data, self.edge_type)

    def _labelled(self, batch: HeteroData) -> tuple[Tensor, Tensor]:
        at = self._graph.triplets(batch, self.embedding, whole=True)
        items = torch.cat([at.positive, at.negative]) - self.num_users
        is_positive = torch.arange(len(items), device=items.device) < len(at.user)
        return torch.stack([at.user.repeat(2), items]), is_positive.float()
