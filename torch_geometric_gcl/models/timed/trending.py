from typing import Any, NoReturn

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.models.ranking.base import Lists, SignalPlan
from torch_geometric_gcl.models.timed.base import TREND, TimedModel
from torch_geometric_gcl.ops.dense_ranking import BLOCK, best_of_shared
from torch_geometric_gcl.ops.ranking import check_length

HALF_LIVES = tuple(4.0**n for n in range(-5, 2))  # In periods.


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

    def score(self, history: ops.CSR) -> Tensor:
        return self._trend().expand(history.shape[0], -1)

    def score_users(self, users: Tensor) -> Tensor:
        return self._trend().expand(len(users), -1)

    def signal_plan(self, period: float | None) -> SignalPlan:
        """A blend gets the counts at many half-lives, two in which each user has one
        vote, and how fresh an item's latest, first and average rows are."""
        rows, (user, item) = self.timeline, self.timeline.pairs
        if period is None:
            table = (self._trend() / self._trend().mean()).unsqueeze(1)
            return SignalPlan(table=table, nominating=(0,))
        weights = [rows.decayed(h and h * period) for h in (*HALF_LIVES, None)]
        weights += [x / user.bincount()[user] for x in weights[4:6]]
        columns = [x / x.mean() for x in map(self._counts, weights)]
        for reduce in ('amin', 'amax', 'mean'):
            age = torch.full((self.num_items,), torch.inf)
            age.scatter_reduce_(0, item, rows.age / period, reduce, include_self=False)
            columns.append((age + HALF_LIVES[0]).reciprocal().to(self.device))
        return SignalPlan(table=torch.stack(columns, 1), nominating=(1, 3, 5, 7))

    def _trend(self) -> Tensor:
        rows = self.timeline
        return self._once('trend', lambda: self._counts(rows.decayed(self.half_life)))

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        check_length(k, len(users), users.device)
        score, order = self.for_strangers()
        order = order if candidates is None else order[candidates[order]]
        blocks = users.split(16 * BLOCK)
        found = (best_of_shared(score, k, exclude, at, order) for at in blocks)
        values, index = map(torch.cat, zip(*found, strict=True))
        return values, index

    def _top_k_new(
        self, history: ops.CSR, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        rows = torch.arange(history.shape[0], device=self.device)
        return self._top_k(rows, k, exclude, candidates)

    def _predict(self, pairs: Tensor) -> Tensor:
        return self._trend()[pairs[1]]

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        return torch.zeros(len(history), device=self.device)

    def _similar(self, *_: Any) -> NoReturn:
        raise ValueError('Trending has no similar items')

    def _arrays(self) -> dict[str, Any]:
        return {'kind': 'constant', 'scores': self._trend()}
