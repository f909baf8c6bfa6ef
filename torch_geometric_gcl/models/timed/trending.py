import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.models.timed.base import TREND, TimedModel
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.shared import Shared

HALF_LIVES = tuple(4.0**n for n in range(-5, 2))  # In periods.
VOTING = 0.25, 1.0  # At these, a further count gives each user one vote.


class Trending(TimedModel):
    r"""Lists what is popular now, for every user alike: the decayed popularity of `"A
    Re-visit of the Popularity Baseline in Recommender Systems"
    <https://arxiv.org/abs/2005.13829>`_. With :math:`a_e` the age of a row when the log
    ends, and :math:`w_e` its weight:

    .. math::
        \hat{y}_{ui} = \sum_{e \text{ of item } i} w_e \, 2^{-a_e / h}

    An item that has stopped selling sinks by itself.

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
        """A blend gets the counts at many half-lives, two in which each user has one
        vote, and how fresh an item's latest, first and average rows are."""
        rows, (user, item) = self.timeline, self.timeline.pairs.long()
        if period is None:
            table = (self._trend() / self._trend().mean()).unsqueeze(1)
            return SignalPlan(table=table, nominating=(0,))
        counts, votes, share = [], [], 1 / user.bincount()[user]
        for half_life in (*HALF_LIVES, None):
            weight = rows.decayed(half_life and half_life * period)
            counts.append(self._counts(weight))
            if half_life in VOTING:
                votes.append(self._counts(weight * share))
        columns = [x / x.mean() for x in (*counts, *votes)]
        for reduce in ('amin', 'amax', 'mean'):
            age = torch.full((self.num_items,), torch.inf)
            age.scatter_reduce_(0, item, rows.age / period, reduce, include_self=False)
            columns.append((age + HALF_LIVES[0]).reciprocal().to(self.device))
        trend = columns[4] + 0.4 * columns[5] + 0.3 * columns[6] + 0.01
        table = torch.stack(columns, 1)
        return SignalPlan(table=table, nominating=(1, 3, 5, 7), trend=trend)

    def _trend(self) -> Tensor:
        rows = self.timeline
        return self._once('trend', lambda: self._counts(rows.decayed(self.half_life)))

    def _fitted_scorer(self) -> Scorer:
        return Shared(**self._scorer_basics(), scores=as_numpy(self._trend()))
