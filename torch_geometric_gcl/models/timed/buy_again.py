from dataclasses import replace

import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.neighbors import Counts, identity
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import Reading


class BuyAgain(TimedModel):
    r"""Lists what a user has taken often and lately, and after that what is popular
    now. It is the personal frequency of `"A Next Basket Recommendation Reality Check"
    <https://arxiv.org/abs/2109.14233>`_, with a decay. With :math:`a_e` the age of a
    row when the log ends, and :math:`w_e` its weight:

    .. math::
        \hat{y}_{ui} = \sum_{e \text{ of the pair } (u, i)} w_e \, 2^{-a_e / h}

    It needs lists that keep seen items (:obj:`keep_seen`), or a :obj:`target_event`.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        age_half_life (float or str, optional): :math:`h`, as :obj:`"90d"` or in the
            unit of the times, or :obj:`None` for no decay. A run chooses :obj:`"auto"`
            on validation. Otherwise that is four times as long as the latest tenth of
            the rows has taken. (default: :obj:`"auto"`)
    """

    usual_half_life = 4.0
    reading: Reading

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        age_half_life: float | str | None = 'auto',
    ) -> None:
        super().__init__(data, edge_type, age_half_life)
        self.reading = Reading(age=self.half_life, sums=True)

    def set_half_life(self, age_half_life: float | str | None) -> None:
        super().set_half_life(age_half_life)
        self.reading = replace(self.reading, age=self.half_life)

    def signal_plan(self, period: float | None) -> SignalPlan:
        """A blend gets a user's counts at several half-lives, how fresh their latest
        row of an item is, and how often anyone takes that item again."""
        readings = [self.reading]
        if period is not None:
            readings = [
                Reading(age=h and h * period, sums=True) for h in (4, 0.5, None)
            ]
            readings += [
                Reading(age=period, from_latest=True, sums=True),
                Reading(age=period),
            ]
        first, counted = self._item_counts(), self.timeline.counted
        rows = torch.ones(len(self.timeline.time)) if counted is None else counted
        again = (self._counts(rows) - first).clamp(min=0)
        rate = (again + 1) / (again + first + 5)
        return SignalPlan(tuple(readings), rate.unsqueeze(1))

    def visit_plan(self, question: Question, period: float) -> SignalPlan:
        """A blend gets how recent and how common an item is in the visit, and the
        user's counts before it."""
        readings = [
            Reading(age=h * period, sums=True, of_visit=False) for h in (4, 0.5)
        ]
        readings += [
            Reading(sums=True, of_visit=False),
            Reading(age=period, of_visit=False),
        ]
        if question is Question.CLICK:
            readings.insert(0, Reading(rows=1, of_visit=True))
            readings.append(Reading(sums=True, of_visit=True))
        return self.kept_plan(period)._replace(readings=tuple(readings))

    def _fitted_scorer(self) -> Scorer:
        itself = identity(self.num_items)
        return Counts(**self._scorer_basics(), trained=self._weighed, neighbors=itself)
