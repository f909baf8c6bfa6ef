from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.models.timed.sparse_rules import SparseRules
from torch_geometric_gcl.models.timed.windows import Windows
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Norms, Order, Ranked
from torch_geometric_gcl.scoring.neighbors import identity
from torch_geometric_gcl.scoring.readings import Reading

ROWS = 2**14  # The rules of about so many rows are counted at a time.
USUAL_HISTORY = 4.0  # What 'auto' stands for without validation.


class SequentialRules(SparseRules):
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
        within_visits (bool, optional): Whether only two rows of one session count.
            Without sessions, a silence of half an hour ends one. (default:
            :obj:`False`)
        history_half_life (float or str, optional): :math:`m`, or :obj:`None` for no
            decay. A run chooses :obj:`"auto"` on validation. Otherwise that is 4.
            (default: :obj:`"auto"`)
        age_half_life (float or str, optional): The age of the later row that halves a
            count, as for :class:`Trending`. (default: :obj:`None`)
    """

    search_space: ClassVar = {
        'window': [2, 5, 10, 20],
        'gap_decay': (0.4, 1.0),
        'backward_weight': (0.0, 1.0),
    }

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
        within_visits: bool = False,
        history_half_life: float | str | None = 'auto',
        age_half_life: float | str | None = None,
    ) -> None:
        width = check.count('num_rules', num_rules)
        super().__init__(data, edge_type, age_half_life, width)
        self.within_visits = check.flag('within_visits', within_visits)
        self.window = check.count('window', window)
        self.gap_decay = check.rate('gap_decay', gap_decay)
        self.backward_weight = check.rate('backward_weight', backward_weight)
        self.shrinkage = check.positive('shrinkage', shrinkage)
        rows: Any = USUAL_HISTORY if history_half_life == 'auto' else history_half_life
        self.reading = Reading(
            None if rows is None else check.positive('history_half_life', rows)
        )

    def _rules(self, ties: Order) -> Ranked:
        kernels = kernels_for(self.device)
        windows = Windows.of(
            self.timeline, ties, self.half_life, self.window, self.within_visits
        )
        itself, ones = identity(self.num_items), np.ones(self.num_items)

        by_item = windows.rows_by_item(self.num_items)
        shares = np.empty(self.similarity.shape, np.float32)
        targets = np.empty(shares.shape, np.int32)

        def find_rules(items: np.ndarray) -> None:
            rows = by_item.take(items)
            target, count = windows.counts(
                rows.item, self.gap_decay, self.backward_weight
            )
            counts = Histories(rows.ptr * count.shape[1], target.ravel(), count.ravel())
            total = np.bincount(rows.owner, count.sum(1, dtype=float), len(rows))
            shares[items], targets[items] = kernels.product_top_k(
                *(counts, itself, self.neighbor.size(1), Histories.empty(len(rows))),
                *(None, ties),
                norms=Norms(total.astype(float), ones, float(self.shrinkage)),
            )

        starts = np.flatnonzero(np.diff(by_item.ptr[:-1] // ROWS)) + 1
        blocks = np.split(np.arange(self.num_items), starts)
        with ThreadPoolExecutor(kernels.num_threads()) as pool:
            list(pool.map(find_rules, blocks))
        return shares, targets

    def signal_plan(self, period: float | None) -> SignalPlan:
        plan = super().signal_plan(period)
        if period is None:
            return plan
        return plan._replace(readings=(Reading(), *plan.readings[1:]))
