"""What the models share that keep a few rules for each item."""

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.nodes import tie_order
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Order, Ranked, as_numpy
from torch_geometric_gcl.scoring.neighbors import Neighbors


class SparseRules(TimedModel):
    """A subclass counts the `_rules`, of which each item keeps `width`."""

    usual_half_life = 4.0
    neighbor: Tensor
    similarity: Tensor  # Below 0 until it is solved.

    def __init__(
        self,
        data: HeteroData,
        edge_type: EdgeType | str | None,
        age_half_life: float | str | None,
        width: int,
    ) -> None:
        super().__init__(data, edge_type, age_half_life)
        shape = self.num_items, min(width, self.num_items)
        self.register_buffer(
            'neighbor', self.edge_index.new_zeros(shape, dtype=torch.int32)
        )
        self.register_buffer('similarity', torch.full(shape, -1.0, device=self.device))

    def set_half_life(self, age_half_life: float | str | None) -> None:
        super().set_half_life(age_half_life)
        self.similarity.fill_(-1)

    def solve(self) -> None:
        if self.similarity[0, 0] >= 0:
            return
        order = tie_order(self._item_counts(), self._tie_keys)
        weights, items = map(torch.from_numpy, self._rules(Order.of(as_numpy(order))))
        self.neighbor = items.int().to(self.device)
        self.similarity = weights.clamp_(min=0).to(self.device)

    def _rules(self, ties: Order) -> Ranked:
        """Returns the weights of each item's best rules, and the items they lead to."""
        raise NotImplementedError

    def _fitted_scorer(self) -> Scorer:
        self.solve()
        rows = Histories.of_table(as_numpy(self.neighbor), as_numpy(self.similarity))
        return Neighbors(**self._scorer_basics(), trained=self._weighed, neighbors=rows)
