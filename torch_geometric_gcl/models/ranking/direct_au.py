from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import AlignmentLoss, UniformityLoss, View


class DirectAU(LightGCN):
    r"""The model from `"Towards Representation Alignment and Uniformity in
    Collaborative Filtering" <https://arxiv.org/abs/2206.12811>`_. It needs no
    negatives. On the readout of :class:`LightGCN`, which with no layers is the
    table itself:

    .. math::
        \mathcal{L} = \mathrm{align}(\mathbf{H}_u, \mathbf{H}_i) + \gamma \,
        (\mathrm{unif}(\mathbf{H}_u) + \mathrm{unif}(\mathbf{H}_i)) / 2

    The terms are :obj:`alignment` and :obj:`uniformity`, over the batch's rows
    with their repeats. Ranking is by the raw dot product.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`0`)
        uniformity_weight (float, optional): :math:`\gamma`.
            (default: :obj:`1.0`)
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, or a PyG layer to stack.
            (default: :class:`~torch_geometric_gcl.nn.LightEncoder`)
    """

    parallel = ('samples',)

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 0,
        uniformity_weight: float = 1.0,
        encoder: Module | None = None,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=0.0,
            encoder=encoder,
        )
        self.uniformity_weight = check.non_negative(
            'uniformity_weight', uniformity_weight
        )
        self.alignment, self.uniformity = AlignmentLoss(), UniformityLoss()

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [z] = self.encoder(self.embedding, batch, View(nodes='pairs'))
        h = z.mean()
        uniformity = (self.uniformity(h.user) + self.uniformity(h.positive)) / 2
        return {
            'alignment': self.alignment(h.user, h.positive),
            'uniformity': self.uniformity_weight * uniformity,
        }
