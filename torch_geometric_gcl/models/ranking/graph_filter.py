from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import nn
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.nn.graph_filter import plateau
from torch_geometric_gcl.ops.scoring import stored_rows
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.dense import Filter
from torch_geometric_gcl.scoring.kernels import as_numpy


class GraphFilter(ScoringModel):
    r"""Scores a user's history with the layer :class:`~torch_geometric_gcl.nn.
    GraphFilter`: a polynomial :math:`p` in the normalised item-item matrix, plus a
    low-rank term. It has no training loop, and its memory is linear in the graph. A
    list takes a few products over the whole graph, shared by 64 users at a time.

    The defaults are those of `ChebyCF <https://arxiv.org/abs/2505.00552>`_, but for a
    lower rank.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        flatness (float, optional): Of ChebyCF's :math:`p`. At 1 it is linear, and
            above that it flattens the middle of the spectrum. (default: :obj:`1.5`)
        coefficients (List[float], optional): Any other :math:`p`, from the constant
            on. (default: :obj:`None`)
        degree_exponent (float, optional): :math:`\beta`; more favours popular items.
            (default: :obj:`0.4`)
        rank (int, optional): Of the low-rank term. (default: :obj:`256`)
        low_rank_weight (float, optional): Its weight :math:`\alpha`.
            (default: :obj:`0.2`)
        low_rank_coefficients (List[float], optional): Its polynomial :math:`q`.
            (default: :obj:`(1,)`)
        low_rank_exponent (float, optional): Its exponent :math:`\gamma`.
            (default: :math:`\beta`)
    """

    is_additive = True
    search_space: ClassVar = {
        'flatness': (1.0, 10.0),
        'degree_exponent': (0.0, 0.5),
        'rank': [16, 64, 128, 256, 512],
        'low_rank_weight': (0.0, 0.6),
    }

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        flatness: float = 1.5,
        coefficients: Sequence[float] | None = None,
        degree_exponent: float = 0.4,
        rank: int = 256,
        low_rank_weight: float = 0.2,
        low_rank_coefficients: Sequence[float] = (1,),
        low_rank_exponent: float | None = None,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self._refuse_unused(locals())
        own = plateau(check.positive('flatness', flatness))
        self.filter = nn.GraphFilter(
            self.edge_index,
            (self.num_users, self.num_items),
            own if coefficients is None else coefficients,
            degree_exponent=degree_exponent,
            rank=rank,
            low_rank_weight=low_rank_weight,
            low_rank_coefficients=low_rank_coefficients,
            low_rank_exponent=low_rank_exponent,
            edge_weight=self.pair_weight,
        )

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        return {'flatness': 'coefficients'} if settings.get('coefficients') else {}

    def _fitted_scorer(self) -> Scorer:
        self.solve()
        layer = self.filter
        return Filter(
            **self._scorer_basics(),
            trained=self._trained,
            matrix=stored_rows(layer.matrix),
            degree=as_numpy(layer.degree.float()),
            basis=layer.basis.float(),
            p=layer.coefficients,
            q=layer.low_rank_coefficients,
            alpha=layer.low_rank_weight,
            beta=layer.degree_exponent,
            gamma=layer.low_rank_exponent,
        )
