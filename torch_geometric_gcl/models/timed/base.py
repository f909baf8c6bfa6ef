"""What the models that count rows by their times share."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.trend import TREND
from torch_geometric_gcl.tasks import TimedTask


class TimedModel(ScoringModel):
    """A tie goes to the item that is more popular now, and a user without items gets
    the items in that order.

    Attributes:
        usual_half_life: What 'auto' stands for without validation, in periods.
        half_life: The age that halves a row's weight, in the unit of the times.
    """

    task, takes_attributes, is_additive = TimedTask, False, True
    usual_half_life: ClassVar[float]

    def __init__(
        self,
        data: HeteroData,
        edge_type: EdgeType | str | None,
        age_half_life: float | str | None,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.timeline = Timeline.of(data, self.edge_type)
        self.half_life = self._span(age_half_life)

    def set_half_life(self, age_half_life: float | str | None) -> None:
        r"""Makes this the model that was built with that :obj:`age_half_life`."""
        self.half_life = self._span(age_half_life)
        self._kept = self._kept and {}

    @property
    def trend_half_life(self) -> float | None:
        """The half-life of what is popular now."""
        return TREND * self.timeline.period

    def for_strangers(self) -> np.ndarray:
        return as_numpy(self._trend())

    def _span(self, half_life: float | str | None) -> float | None:
        if half_life == 'auto':
            return self.usual_half_life * self.timeline.period
        clock = self.timeline.clock
        return None if half_life is None else clock.span(half_life, 'age_half_life')

    def _counts(self, weight: Tensor) -> Tensor:
        """Sums a weight of each row by item."""
        item, size = self.timeline.pairs[1], self.num_items
        return item.bincount(weight.double(), size).float().to(self.device)

    def _trend(self) -> Tensor:
        def count() -> Tensor:
            rows = self.timeline.counted_rows(self.num_items)
            return torch.from_numpy(rows.popularity(self.trend_half_life)).to(
                self.device
            )

        return self._once('trend', count)

    def _scorer_basics(self) -> dict[str, Any]:
        basics = super()._scorer_basics()
        order, trend = basics['order'], as_numpy(self._trend())
        return basics | {'order': order[np.argsort(-trend[order], kind='stable')]}

    def _weighed(self) -> Histories:
        """Returns each user's items, with the weights that its reading gives."""
        assert self.reading is not None
        return self.reading(self.timeline.by_user())
