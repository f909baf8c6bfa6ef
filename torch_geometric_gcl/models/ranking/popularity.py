from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.models.ranking.base import RankingModel, SignalPlan


class Popularity(RankingModel):
    r"""The baseline that every model should beat: an item's score is its number
    of training pairs, or the sum of their weights, for every user alike. It has nothing
    to train.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    has_vectors = takes_attributes = False

    def forward(self) -> tuple[Tensor, Tensor]:
        count = self._degree(1)
        return count.new_ones(self.num_users, 1), count.unsqueeze(1)

    def signal_plan(self, period: float | None) -> SignalPlan:
        degree = self._degree(1)
        return SignalPlan(table=(degree / degree.mean()).unsqueeze(1), nominating=(0,))

    def _arrays(self) -> dict[str, Any]:
        return {'kind': 'constant', 'scores': self._degree(1)}

    def _fold_in(self, history: ops.CSR) -> Tensor:
        return torch.ones(history.shape[0], 1, device=self.device)

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        return torch.zeros(len(history), device=self.device)
