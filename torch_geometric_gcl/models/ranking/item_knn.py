import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import widest_float
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.nodes import tie_order
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.ops.nearest import diagonal
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.neighbors import Neighbors


class ItemKNN(ScoringModel):
    r"""The neighbourhood model from `"Item-based Top-N Recommendation Algorithms"
    <https://doi.org/10.1145/963770.963776>`_, a baseline that is hard to beat. It
    has nothing to train. With :math:`U_i` the users of item :math:`i`:

    .. math::
        s_{ji} = \frac{|U_j \cap U_i|}{\sqrt{|U_j| \, |U_i|} + h}, \qquad
        \hat{y}_{ui} = \sum_{j : u \in U_j} s_{ji}

    On weighted edges, the numerator is the dot product of two columns, and the root is
    the product of their lengths.

    Each item :math:`j` keeps only its most similar other items. Ties go to the
    more popular item. Fitting and ranking are sparse products, so their time follows
    the number of items that share a user.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        num_similar (int, optional): The similar items kept for each item.
            (default: :obj:`100`)
        shrinkage (float, optional): :math:`h`, which distrusts rare items.
            (default: :obj:`10.0`)
        self_weight (float, optional): :math:`s_{jj}`, which matters where lists keep
            the items that their user has. (default: :obj:`0.0`, and in a run with such
            lists :obj:`1.0`)
    """

    is_additive = True
    neighbor: Tensor
    similarity: Tensor  # Below 0 until it is solved.

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        num_similar: int = 100,
        shrinkage: float = 10.0,
        self_weight: float = 0.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.num_similar = check.count('num_similar', num_similar)
        self.shrinkage = check.non_negative('shrinkage', shrinkage)
        self.self_weight = check.non_negative('self_weight', self_weight)
        shape = self.num_items, min(num_similar, self.num_items) + (self_weight > 0)
        self.register_buffer(
            'neighbor', self.edge_index.new_zeros(shape, dtype=torch.int32)
        )
        self.register_buffer('similarity', torch.full(shape, -1.0, device=self.device))

    def solve(self) -> None:
        if self.similarity[0, 0] >= 0:
            return
        count, pairs, weight = self._item_counts(), self._pairs(), self.pair_weight
        square = None if weight is None else weight.square()
        norm = degree(self.edge_index[1], square, len(count))
        norm = norm.to(widest_float(self.device)).sqrt()
        norm = norm.where(norm > 0, 1)
        value, index = ops.top_k_of_product(
            pairs.t(),
            pairs,
            min(self.num_similar, self.num_items),
            exclude=diagonal(self.num_items, self.device),
            priority=-tie_order(count, self._tie_keys).argsort(),
            norms=(norm, norm),
            shrinkage=self.shrinkage,
        )
        if self.self_weight:
            itself = torch.arange(self.num_items, device=self.device).unsqueeze(1)
            value = torch.cat([value, self.self_weight * (count[itself] > 0)], 1)
            index = torch.cat([index, itself], 1)
        self.similarity.copy_(value.clamp(min=0))
        self.neighbor.copy_(index)

    def _fitted_scorer(self) -> Scorer:
        self.solve()
        rows = Histories.of_table(as_numpy(self.neighbor), as_numpy(self.similarity))
        return Neighbors(**self._scorer_basics(), trained=self._trained, neighbors=rows)
