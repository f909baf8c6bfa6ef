from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, L2Penalty


class MFBPR(EmbeddingModel):
    r"""Matrix factorisation from `"BPR: Bayesian Personalized Ranking from
    Implicit Feedback" <https://arxiv.org/abs/1205.2618>`_. The score is
    :math:`\mathbf{e}_u^{\top} \mathbf{e}_i`, without biases.

    The terms are :obj:`bpr` (a mean) and :obj:`l2` (the squared form, on the
    batch's three rows).

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
    """

    parallel = ('batches',)

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        l2_weight: float = 1e-4,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.l2_weight = _check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('squared')

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self.embedding)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        rows = at.table.index_select(0, at.rows).chunk(3)
        return {'bpr': self.bpr(*rows), 'l2': self.l2_weight * self.l2(*rows)}
