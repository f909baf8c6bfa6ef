import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import (
    Contrast,
    InfoNCELoss,
    L2Penalty,
    Nodes,
    dropout_entries,
)
from torch_geometric_gcl.nn.dropout import dropout
from torch_geometric_gcl.nn.layers import total


class HCCF(EmbeddingModel):
    r"""The model from `"Hypergraph Contrastive Collaborative Filtering"
    <https://arxiv.org/abs/2204.12200>`_, in the form of the authors' PyTorch code. The
    users, and apart from them the items, belong to learned hyperedges by
    :math:`\mathbf{P} = \mathrm{drop}(c \, \mathbf{E}^{(0)} \mathbf{W})`:

    .. math::
        \mathbf{Z}^{(l)} = \mathrm{drop}(\mathbf{\hat{A}}) \mathbf{E}^{(l-1)}, \qquad
        \mathbf{Y}^{(l)} = \mathbf{P} \mathbf{P}^{\top} \mathbf{E}^{(l-1)}, \qquad
        \mathbf{E}^{(l)} = \mathbf{Z}^{(l)} + \mathbf{Y}^{(l)}

    It ranks by the sum of the layers from 0 on. The terms are :obj:`bpr` (a mean),
    :obj:`l2` (the total form, on all weights) and :obj:`contrast`. That is the sum over
    the layers of an InfoNCE from :math:`\mathbf{Z}^{(l)}`, which gets no gradient, to
    :math:`\mathbf{Y}^{(l)}`: the mean over the batch's distinct users, plus that over
    its distinct positives. It always propagates over the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`32`)
        num_layers (int, optional): :math:`L`. (default: :obj:`2`)
        num_hyperedges (int, optional): The columns of each :math:`\mathbf{W}`.
            (default: :obj:`128`)
        hyperedge_scale (float, optional): :math:`c`, which the authors lower to 0.1 or
            0.01 on sparse logs. (default: :obj:`1.0`)
        drop_rate (float, optional): The share of the entries of
            :math:`\mathbf{\hat{A}}` that each layer drops. (default: :obj:`0.5`)
        dropout (float, optional): The same for :math:`\mathbf{P}`. At 0, that matrix is
            never made, and a step is far quicker. (default: :obj:`0.5`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.1`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.2`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-6`)
    """

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 32,
        num_layers: int = 2,
        num_hyperedges: int = 128,
        hyperedge_scale: float = 1.0,
        drop_rate: float = 0.5,
        dropout: float = 0.5,
        temperature: float = 0.1,
        contrast_weight: float = 0.2,
        l2_weight: float = 1e-6,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.hyperedge_scale = check.positive('hyperedge_scale', hyperedge_scale)
        self.drop_rate = check.rate('drop_rate', drop_rate)
        self.dropout = check.rate('dropout', dropout)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.contrast, self.l2 = Contrast(InfoNCELoss(temperature)), L2Penalty('total')
        size = 2, embedding_dim, check.count('num_hyperedges', num_hyperedges)
        self.hyperedges = torch.nn.Parameter(self.embedding.new_empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight in self.hyperedges.detach():
            torch.nn.init.xavier_uniform_(weight)

    def forward(self) -> tuple[Tensor, Tensor]:
        nodes = torch.arange(len(self.embedding), device=self.device)
        return self.by_type(self._encoded(nodes, self.num_users, 0.0, 0.0)[0])

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        h, layers = self._encoded(at.rows, len(at.user), self.drop_rate, self.dropout)
        contrasts = [
            self.contrast(Nodes(z.detach(), at), Nodes(y, at)) for z, y in layers
        ]
        return {
            **self.rank(Nodes(h, at)),
            'contrast': self.contrast_weight * total(contrasts),
            'l2': self.l2_weight * self.l2(self.embedding, self.hyperedges),
        }

    def _encoded(
        self, rows: Tensor, num_users: int, drop_rate: float, p: float
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Returns the vectors of some rows, of which the first are users, and their Z
        and Y in each layer. The last layer is computed for those rows alone."""
        x: Tensor = self.embedding
        tables, maps = self.by_type(x), self.hyperedge_scale * self.hyperedges
        members = [e @ w for e, w in zip(tables, maps, strict=True)] if p else []
        by_side = rows[:num_users], rows[num_users:] - self.num_users
        inputs, layers = list[Tensor](), []
        for depth in range(1, self.num_layers + 1):
            adj, whole, chosen = dropout_entries(self.adj, drop_rate), [], []
            is_last = depth == self.num_layers
            for side, own in enumerate(self.by_type(x) if inputs else tables):
                left = dropout(members[side], p) if p else tables[side]
                right = (
                    left.T @ own if p else maps[side] @ maps[side].T @ (left.T @ own)
                )
                chosen.append(left.index_select(0, by_side[side]) @ right)
                if not is_last:
                    whole.append(left @ right)
            own, z = ops.propagate([adj], x, rows=rows if is_last else None)
            if not is_last:
                x = torch.cat(whole).add_(z)
                own, z = own.index_select(0, rows), z.detach().index_select(0, rows)
            inputs.append(own)
            layers.append((z, torch.cat(chosen)))
        return total([*inputs, *layers[-1]]), layers
