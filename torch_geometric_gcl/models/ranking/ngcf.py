import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ModuleList
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import L2Penalty, Nodes
from torch_geometric_gcl.nn.dropout import dropout
from torch_geometric_gcl.nn.unit_rows import unit_rows

SLOPE = 0.2
MEAN = 1.0, 0.0  # These powers of the degrees average over a node's neighbours.


class NGCF(EmbeddingModel):
    r"""The model from `"Neural Graph Collaborative Filtering"
    <https://arxiv.org/abs/1905.08108>`_, in the form of the authors' code. With
    :math:`\phi` a leaky ReLU, each layer has two affine maps :math:`f` and :math:`g`:

    .. math::
        \mathbf{S} = (\mathbf{D} + \mathbf{I})^{-1} (\mathbf{A} + \mathbf{I})
        \mathbf{E}^{(l-1)}, \qquad \mathbf{E}^{(l)} = \mathrm{drop} \big(
        \phi(f(\mathbf{S})) + \phi(g(\mathbf{S} \odot \mathbf{E}^{(l-1)})) \big)

    A node's vector joins :math:`\mathbf{E}^{(0)}` and the unit rows of each further
    layer. The terms are :obj:`bpr` (a mean) and :obj:`l2` (the squared form, on the
    batch's three vectors). It always propagates over the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width of a layer. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        dropout (float, optional): The share of a layer's entries that is dropped.
            (default: :obj:`0.1`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-5`)
    """

    _self_loops = True

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        dropout: float = 0.1,
        l2_weight: float = 1e-5,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.dropout = check.rate('dropout', dropout)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.l2 = L2Penalty('squared')
        self.of_mean, self.of_product = (
            ModuleList(Linear(embedding_dim, embedding_dim) for _ in range(num_layers))
            for _ in range(2)
        )
        self.to(self.edge_index.device).reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight in (*self.of_mean.parameters(), *self.of_product.parameters()):
            torch.nn.init.xavier_uniform_(weight.view(-1, self.embedding_dim))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self._joined(None, is_training=False))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        h = Nodes(self._joined(at.rows, self.training), at)
        return {**self.rank(h), 'l2': self.l2_weight * self.l2(*h)}

    def _joined(self, rows: Tensor | None, is_training: bool) -> Tensor:
        """Returns the vectors of some nodes, or of all. The last layer is computed for
        those alone."""
        adj = self._graph.adjacency(self.device, MEAN)
        x: Tensor = self.embedding
        layers = []
        for depth, (f, g) in enumerate(zip(self.of_mean, self.of_product, strict=True)):
            if depth == self.num_layers - 1:
                x, mean = ops.propagate([adj], x, rows=rows)
                layers.append(x)
            else:
                mean = ops.spmm(adj, x)
                layers.append(x if rows is None else x.index_select(0, rows))
            x = F.leaky_relu_(f(mean), SLOPE) + F.leaky_relu_(g(mean * x), SLOPE)
            x = dropout(x, self.dropout, is_training)
        return torch.cat([layers[0], *map(unit_rows, [*layers[1:], x])], dim=1)
