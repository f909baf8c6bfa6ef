import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.ops.csr import columns, select_rows
from torch_geometric_gcl.ops.dense_ranking import top_k_of


class ItemKNN(ScoringModel):
    r"""The neighbourhood model from `"Item-based Top-N Recommendation Algorithms"
    <https://doi.org/10.1145/963770.963776>`_, a baseline that is hard to beat. It
    has nothing to train. With :math:`U_i` the users of item :math:`i`:

    .. math::
        s_{ji} = \frac{|U_j \cap U_i|}{\sqrt{|U_j| \, |U_i|} + h}, \qquad
        \hat{y}_{ui} = \sum_{j : u \in U_j} s_{ji}

    Each item :math:`j` keeps only its most similar other items. Ties go to the
    more popular item. It has no vectors, so use :meth:`recommend` or
    :meth:`predict`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        num_similar (int, optional): The similar items kept for each item.
            (default: :obj:`100`)
        shrinkage (float, optional): :math:`h`, which distrusts rare items.
            (default: :obj:`10.0`)
    """

    is_additive = True

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        num_similar: int = 100,
        shrinkage: float = 10.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.num_similar = _check.count('num_similar', num_similar)
        self.shrinkage = _check.non_negative('shrinkage', shrinkage)
        self._similar: ops.CSR | None = None

    def score(self, history: ops.CSR) -> Tensor:
        if self._similar is None or self._similar.device != self.device:
            self._similar = self._similarity()
        return ops.spmm(self._similar.t(), columns(history)).T

    def _similarity(self) -> ops.CSR:
        count, pairs = self._item_counts(), self._pairs()
        norm, items = count.clamp(min=1).double().sqrt(), count.nonzero().view(-1)
        size = self.num_items, self.num_items

        def cosines(rows: Tensor) -> Tensor:
            users = ops.CSR(
                select_rows(pairs.t(), rows), size=(len(rows), self.num_users)
            )
            shared = ops.spmm(pairs.t(), columns(users)).T
            return shared / (norm[rows, None] * norm + self.shrinkage)

        own = ops.CSR(items.expand(2, -1), size=size)
        value, best = top_k_of(
            cosines, items, min(self.num_similar, size[0]), own, None, count
        )
        index = torch.stack([items[:, None].expand_as(best), best])
        return ops.CSR(index[:, value > 0], value[value > 0], size=size)
