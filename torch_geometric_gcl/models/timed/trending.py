import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.scoring import trend
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.scoring.trend import TREND


class Trending(TimedModel):
    r"""Lists what is popular now, for every user alike: the decayed popularity of `"A
    Re-visit of the Popularity Baseline in Recommender Systems"
    <https://arxiv.org/abs/2005.13829>`_. With :math:`a_e` the age of a row when the log
    ends, and :math:`w_e` its weight:

    .. math::
        \hat{y}_{ui} = \sum_v c_v \max_{e \text{ of } (v, i)} w_e \, 2^{-a_e / h}

    So it counts people, and not rows. :math:`c_v` is 1, except for a user with more
    than twice the rows in one period that a usual heavy user has, who counts as no
    more. An item that has stopped selling sinks by itself.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        age_half_life (float or str, optional): :math:`h`, as :obj:`"7d"` or in the unit
            of the times, or :obj:`None` for no decay. A run chooses :obj:`"auto"` on
            validation. Otherwise that is a quarter of the time that the latest tenth of
            the rows has taken. (default: :obj:`"auto"`)
    """

    usual_half_life = TREND

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        age_half_life: float | str | None = 'auto',
    ) -> None:
        super().__init__(data, edge_type, age_half_life)

    def signal_plan(self, period: float | None) -> SignalPlan:
        """A blend gets the counts at many half-lives, and how fresh an item is."""
        if period is None:
            column = trend.unit_mean(as_numpy(self._trend())[:, None])
            return SignalPlan(table=torch.from_numpy(column), nominating=(0,))
        rows, user = self.timeline, as_numpy(self.timeline.pairs[0])
        share = 1 / np.bincount(user).clip(min=rows.usual_length).astype(np.float32)
        tallies = rows.counted_rows(self.num_items).tallies(
            period, share[user], rows.confirmed
        )
        table = torch.from_numpy(trend.table_of(tallies))
        return SignalPlan(table=table, nominating=trend.NOMINATING, is_trend=True)

    @property
    def trend_half_life(self) -> float | None:
        return self.half_life

    def _fitted_scorer(self) -> Scorer:
        return Shared(**self._scorer_basics(), scores=as_numpy(self._trend()))
