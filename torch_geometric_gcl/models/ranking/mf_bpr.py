from collections.abc import Callable

from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, L2Penalty, Nodes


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
        ranking_loss (callable, optional): A loss whose term, :obj:`ranking`, takes
            the place of :obj:`bpr`. (default: :obj:`None`)
    """

    parallel = ('batches',)

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        l2_weight: float = 1e-4,
        ranking_loss: Callable | None = None,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.ranking_loss = ranking_loss
        self.bpr, self.l2 = BPRLoss(), L2Penalty('squared')

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self.embedding)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        e = Nodes(at.table.index_select(0, at.rows), at)
        return {**self.rank(e), 'l2': self.l2_weight * self.l2(*e)}
