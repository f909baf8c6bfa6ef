from collections.abc import Iterator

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
SHORT = 4.0**-2
VOTING = 0.25, 1.0  # At these, a further count gives each user one vote.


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
        """A blend gets the counts at many half-lives, two in which each user has one
        vote, and how fresh an item's latest, first and average rows are. Any one row
        would decide the shortest counts and the ages, so those take confirmed rows."""
        rows = self.timeline
        if period is None:
            return SignalPlan(
                table=_unit_mean(self._trend()).unsqueeze(1), nominating=(0,)
            )
        counts = [
            self._popularity(h * period, rows.confirmed if h <= SHORT else None)
            for h in HALF_LIVES
        ]
        counts.append(self._popularity(None))
        user = rows.pairs[0].long()
        share = 1 / user.bincount()[user].clamp(min=rows.usual_length)
        counts += [self._counts(rows.decayed(h * period) * share) for h in VOTING]
        columns = [*map(_unit_mean, counts), *self._freshness(period)]
        trend = columns[4] + 0.4 * columns[5] + 0.3 * columns[6] + 0.01
        table = torch.stack(columns, 1)
        return SignalPlan(table=table, nominating=(1, 3, 5, 7), trend=trend)

    def _freshness(self, period: float) -> Iterator[Tensor]:
        """Yields one over the least, the greatest and the mean age of each item's
        rows."""
        rows = self.timeline
        at = slice(None) if rows.confirmed is None else rows.confirmed
        item, ages = rows.pairs[1, at].long(), rows.age[at] / period
        for reduce in ('amin', 'amax', 'mean'):
            age = torch.full((self.num_items,), torch.inf)
            age.scatter_reduce_(0, item, ages, reduce, include_self=False)
            yield (age + HALF_LIVES[0]).reciprocal().to(self.device)

    def _trend(self) -> Tensor:
        return self._once('trend', lambda: self._popularity(self.half_life))

    def _fitted_scorer(self) -> Scorer:
        return Shared(**self._scorer_basics(), scores=as_numpy(self._trend()))


def _unit_mean(x: Tensor) -> Tensor:
    return x / x.mean().clamp(min=torch.finfo(x.dtype).tiny)
