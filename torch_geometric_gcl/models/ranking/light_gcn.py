from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel, mean
from torch_geometric_gcl.models.ranking.triplets import Triplets
from torch_geometric_gcl.nn import BPRLoss, L2Penalty


class LightGCN(EmbeddingModel):
    r"""The model from `"LightGCN: Simplifying and Powering Graph Convolution
    Network for Recommendation" <https://arxiv.org/abs/2002.02126>`_:

    .. math::
        \mathbf{H} = \frac{1}{L + 1} \sum_{l=0}^{L} \mathbf{\hat{A}}^l \mathbf{E}

    The terms are :obj:`bpr` (a mean) and :obj:`l2` (the squared form, on the
    batch's three rows of :math:`\mathbf{E}`).

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
    """

    parallel: ClassVar[tuple[str, ...]] = ('columns', 'samples')

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        l2_weight: float = 1e-4,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = _check.count('num_layers', num_layers, 0)
        self.l2_weight = _check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('squared')

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self._mean_of_layers(0, self.num_layers))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        return self._ranking_terms(self.triplets(batch))

    def _pair_readout(self, at: Triplets) -> tuple[Tensor, Tensor]:
        """The rows of the users and then of their positives, and their readout."""
        rows, adjs = torch.cat([at.user, at.positive]), [at.local(self.adj)]
        return rows, mean(ops.propagate(adjs * self.num_layers, at.table, rows=rows))

    def _ranking_terms(self, at: Triplets) -> dict[str, Tensor]:
        adjs = [at.local(self.adj)] * self.num_layers
        layers = ops.propagate(adjs, at.table, rows=at.rows)
        h, e = (self.all_columns(x).chunk(3) for x in (mean(layers), layers[0]))
        return {'bpr': self.bpr(*h), 'l2': self.l2_weight * self.l2(*e)}
