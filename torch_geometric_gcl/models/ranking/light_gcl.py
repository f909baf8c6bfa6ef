from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.models.ranking.low_rank import GraphFactors
from torch_geometric_gcl.nn import (
    BPRLoss,
    InfoNCELoss,
    L2Penalty,
    Nodes,
    dropout_entries,
)
from torch_geometric_gcl.nn.contrast import as_contrast
from torch_geometric_gcl.nn.layers import total


class LightGCL(EmbeddingModel):
    r"""The model from `"LightGCL: Simple Yet Effective Graph Contrastive Learning
    for Recommendation" <https://arxiv.org/abs/2302.08191>`_, in the form of the
    authors' current code. Its second view comes from the rank-:math:`q`
    approximation :math:`\mathbf{\hat{A}}_q` of the graph:

    .. math::
        \mathbf{E}^{(l)} = \mathrm{drop}(\mathbf{\hat{A}}) \mathbf{E}^{(l-1)},
        \qquad \mathbf{H} = \sum_{l=0}^{L} \mathbf{E}^{(l)}, \qquad \mathbf{G} =
        \mathbf{E}^{(0)} + \sum_{l=1}^{L} \mathbf{\hat{A}}_q \mathbf{E}^{(l-1)}

    The terms are :obj:`bpr` (a mean), :obj:`l2` (the total form, on the whole
    table) and :obj:`contrast`, of :math:`\mathbf{G}` with :math:`\mathbf{H}` by
    raw dot products: the mean over the batch's users plus that over all its
    items. The positive's logit is clipped to :math:`[-5, 5]` in the numerator.
    It always propagates over the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`2`)
        rank (int, optional): :math:`q`. (default: :obj:`5`)
        drop_rate (float, optional): The share of entries dropped, anew for each
            layer and batch. (default: :obj:`0.0`)
        contrast_keys (str, optional): :obj:`"all"` nodes of the anchor's type,
            or the cheaper distinct anchors of the :obj:`"batch"`.
            (default: :obj:`"all"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.2`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-7`)
    """

    node_tables: ClassVar = {'low_rank.factor': ('user', 'item')}

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 2,
        rank: int = 5,
        drop_rate: float = 0.0,
        contrast_keys: str = 'all',
        temperature: float = 0.2,
        contrast_weight: float = 0.2,
        l2_weight: float = 1e-7,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.drop_rate = check.rate('drop_rate', drop_rate)
        loss = InfoNCELoss(temperature, normalize=False)
        self.contrast = as_contrast(loss, contrast_keys, count_repeats=True)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('total')
        self.low_rank = GraphFactors(self._graph, rank, normalize=True)

    def forward(self) -> tuple[Tensor, Tensor]:
        layers = ops.propagate([self.adj] * self.num_layers, self.embedding)
        return self.by_type(total(layers))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        rows, sizes = at.rows, [len(at.user), 2 * len(at.user)]
        adjs = [
            dropout_entries(self.adj, self.drop_rate) for _ in range(self.num_layers)
        ]
        *inputs, last = ops.propagate(adjs, at.table)
        below = total(inputs)  # The low-rank product is linear, so one will do.
        table = below + last
        h = table.index_select(0, rows)
        g = at.table.index_select(0, rows) + self.low_rank(below, rows)

        both = replace(at, positive=torch.cat([at.positive, at.negative]))
        contrast = self.contrast(Nodes(g, both), Nodes(h, both, lambda: table))
        logit = (g * h).sum(1) / self.contrast.temperature
        clipped = [part.mean() for part in (logit - logit.clamp(-5, 5)).split(sizes)]
        return {
            'bpr': self.bpr(*h.chunk(3)),
            'contrast': self.contrast_weight * total([contrast, *clipped]),
            'l2': self.l2_weight * self.l2(at.table),
        }
