from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.sequences import places, to_ptr
from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.ops.neighbors import spread
from torch_geometric_gcl.serving.readings import Reading

ROWS = 2**17  # The rules of about so many rows are counted at a time.
USUAL_HISTORY = 4.0  # What 'auto' stands for without validation.


class SequentialRules(TimedModel):
    r"""Lists what tends to follow a user's latest items: the sequential rules of
    `"Evaluation of Session-based Recommendation Algorithms"
    <https://arxiv.org/abs/1803.09587>`_. Each time that a user takes :math:`j` and
    then, :math:`g` rows later, another item :math:`i`, the count :math:`c_{ji}` grows
    by :math:`q^g` and :math:`c_{ij}` by :math:`r q^g`. Two rows of one time count
    halfway between, both ways. With :math:`n_j` rows after a user's latest of
    :math:`j`:

    .. math::
        \hat{y}_{ui} = \sum_j 2^{-n_j / m} \frac{c_{ji}}{s + \sum_k c_{jk}}

    Fitting is linear in the rows. A tie goes to the item that is more popular now.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        window (int, optional): The largest :math:`g`. (default: :obj:`10`)
        gap_decay (float, optional): :math:`q`. (default: :obj:`0.75`)
        backward_weight (float, optional): :math:`r`. (default: :obj:`0.3`)
        shrinkage (float, optional): :math:`s`, which distrusts rare items.
            (default: :obj:`5.0`)
        num_rules (int, optional): The rules kept for each item. (default: :obj:`100`)
        history_half_life (float or str, optional): :math:`m`, or :obj:`None` for no
            decay. A run chooses :obj:`"auto"` on validation. Otherwise that is 4.
            (default: :obj:`"auto"`)
        age_half_life (float or str, optional): The age of the later row that halves a
            count, as for :class:`Trending`. (default: :obj:`None`)
    """

    usual_half_life = 4.0
    search_space: ClassVar = {
        'window': [2, 5, 10, 20],
        'gap_decay': (0.4, 1.0),
        'backward_weight': (0.0, 1.0),
    }
    neighbor: Tensor
    similarity: Tensor  # Below 0 until it is solved.

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        window: int = 10,
        gap_decay: float = 0.75,
        backward_weight: float = 0.3,
        shrinkage: float = 5.0,
        num_rules: int = 100,
        history_half_life: float | str | None = 'auto',
        age_half_life: float | str | None = None,
    ) -> None:
        super().__init__(data, edge_type, age_half_life)
        self.window = check.count('window', window)
        self.gap_decay = check.rate('gap_decay', gap_decay)
        self.backward_weight = check.rate('backward_weight', backward_weight)
        self.shrinkage = check.positive('shrinkage', shrinkage)
        rows: Any = USUAL_HISTORY if history_half_life == 'auto' else history_half_life
        self.reading = Reading(
            None if rows is None else check.positive('history_half_life', rows)
        )
        shape = self.num_items, min(check.count('num_rules', num_rules), self.num_items)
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
        # The rows of one time are put in the order of a tie, and not of the file.
        rows, by_place = self.timeline, self._tie_order().cpu()
        place = by_place.argsort()[rows.pairs[1]]
        order = place.argsort(stable=True)
        for key in (rows.time, rows.pairs[0]):
            order = order[key[order].argsort(stable=True)]
        columns = rows.pairs[0], place, rows.time, rows.decayed(self.half_life)
        user, place, time, weight = (x[order] for x in columns)

        count = place.bincount()
        block = (count.cumsum(0) // ROWS).repeat_interleave(count)
        sizes = block.unique_consecutive(return_counts=True)[1].tolist()
        similarity = torch.zeros(self.similarity.shape)
        neighbor = torch.zeros(self.neighbor.shape, dtype=torch.int32)
        for at in place.argsort(stable=True).split(sizes):
            source, target, share = self._rules(at, user, place, time, weight)
            # The bits of a float that is not negative sort as it does.
            best = ((source << 32) - share.view(torch.int32)).argsort(stable=True)
            rank = places(to_ptr(source.bincount()))[1]
            best, rank = (x[rank < neighbor.size(1)] for x in (best, rank))
            cell = by_place[source[best]], rank
            similarity[cell], neighbor[cell] = share[best], by_place[target[best]].int()
        self.neighbor.copy_(neighbor)
        self.similarity.copy_(similarity)

    def _rules(
        self, at: Tensor, user: Tensor, item: Tensor, time: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the sorted rules that start from the rows `at`, which are all the
        rows of their items."""
        keys, values, back = [], [], self.backward_weight
        for gap in (*range(-self.window, 0), *range(1, self.window + 1)):
            other = (at + gap).clamp(0, len(user) - 1)
            counts = (other == at + gap) & (user[other] == user[at])
            counts &= item[other] != item[at]
            own, other = at[counts], other[counts]
            is_tie = time[own] == time[other]
            way = torch.where(is_tie, (1 + back) / 2, 1.0 if gap > 0 else back)
            keys.append(item[own] << 32 | item[other])
            values.append(way * weight[own.maximum(other)] * self.gap_decay ** abs(gap))
        distinct, rule = torch.cat(keys).unique(return_inverse=True)
        count = rule.bincount(torch.cat(values).double())
        source, target = distinct >> 32, distinct & 2**32 - 1
        total = source.bincount(count)[source] + self.shrinkage
        return source, target, (count / total).float()

    def score(self, history: ops.CSR) -> Tensor:
        self.solve()
        return spread(history, self.neighbor, self.similarity)

    def signal_plan(self, period: float | None) -> SignalPlan:
        plan = super().signal_plan(period)
        if period is None:
            return plan
        return plan._replace(readings=(Reading(), *plan.readings[1:]))

    def _arrays(self) -> dict[str, Any]:
        arrays = {'neighbor': self.neighbor, 'similarity': self.similarity}
        return {'kind': 'neighbors', **arrays}
