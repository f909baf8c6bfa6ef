import numpy as np
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.visits import gap_on
from torch_geometric_gcl.models.timed.sparse_rules import SparseRules
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Order, Ranked, as_numpy
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.rules import TOGETHER, Rule, together


class TakenTogether(SparseRules):
    r"""Lists what tends to share a basket or a session with the items of a user's
    latest one. It is the neighbourhood model of `"Item-based Top-N Recommendation
    Algorithms" <https://doi.org/10.1145/963770.963776>`_ over visits. With :math:`V_i`
    the visits that have item :math:`i`:

    .. math::
        s_{ji} = \frac{|V_j \cap V_i|}{\sqrt{|V_j| \, |V_i|} + h}, \qquad
        \hat{y}_{ui} = \sum_j 2^{-a_j / g} s_{ji}

    Here :math:`a_j` is how long :math:`j` precedes the user's latest row, and :math:`g`
    is half an hour. A visit is a :obj:`session`. Without those, it ends after a silence
    of :math:`g`.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        num_similar (int, optional): The similar items kept for each item.
            (default: :obj:`100`)
        shrinkage (float, optional): :math:`h`, which distrusts rare items.
            (default: :obj:`3.0`)
        age_half_life (float or str, optional): The age that halves a visit's count, as
            for :class:`Trending`. (default: :obj:`None`)
    """

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        num_similar: int = TOGETHER.width,
        shrinkage: float = TOGETHER.shrinkage,
        age_half_life: float | str | None = None,
    ) -> None:
        width = check.count('num_similar', num_similar)
        super().__init__(data, edge_type, age_half_life, width)
        self.shrinkage = check.non_negative('shrinkage', shrinkage)
        gap = gap_on(self.timeline.clock) or self.timeline.period / 1000
        self.reading = Reading(age=gap, from_latest=True)

    def _rules(self, ties: Order) -> Ranked:
        rows, (order, number) = self.timeline, self.timeline.visits
        weight = rows.decay(self.half_life) * (1 if rows.votes is None else rows.votes)
        ptr = np.searchsorted(number, np.arange(number[-1] + 2))
        visits = Histories(ptr, as_numpy(rows.pairs[1])[order], as_numpy(weight)[order])
        rule = Rule(self.neighbor.size(1), float(self.shrinkage))
        items = np.arange(self.num_items)
        return together(visits, items, rule, ties, kernels_for(self.device))
