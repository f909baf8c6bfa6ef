from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, L2Penalty, LightEncoder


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
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, or a PyG layer to stack.
            (default: :class:`~torch_geometric_gcl.nn.LightEncoder`)
        ranking_loss (callable, optional): A loss whose term, :obj:`ranking`, takes
            the place of :obj:`bpr`. (default: :obj:`None`)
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
        encoder: Module | None = None,
        ranking_loss: Callable | None = None,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers, 0)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.encoder, self.ranking_loss = self.bind(encoder, num_layers), ranking_loss
        self.bpr, self.l2 = BPRLoss(), L2Penalty('squared')

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(
            self.encoder.readout(self.embedding, 0, self.num_layers + 1)
        )

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [z] = self.encoder(self.embedding, batch)
        return {**self.rank(z.mean()), 'l2': self.l2_weight * self.l2(*z[0])}


class LightGCNPlusPlus(LightGCN):
    r"""The model from `"Revisiting LightGCN: Unexpected Inflexibility, Inconsistency,
    and A Remedy Towards Improved Recommendation"
    <https://doi.org/10.1145/3640457.3688176>`_. It is a :class:`LightGCN` whose layers
    scale their input to unit rows, and weigh it unevenly:

    .. math::
        \mathbf{E}^{(l)} = \mathbf{D}^{-\alpha} \mathbf{A} \mathbf{D}^{-\beta} \,
        \mathrm{unit}(\mathbf{E}^{(l-1)})

    Args:
        data (HeteroData): The training graph.
        encoder (torch.nn.Module, optional): It sets :math:`\alpha` and :math:`\beta`.
            (default: :obj:`LightEncoder(0.6, -0.1, unit_rows=True)`)
        **kwargs (optional): The keywords of :class:`LightGCN`.
    """

    def __init__(
        self, data: HeteroData, *, encoder: Module | None = None, **kwargs: Any
    ) -> None:
        encoder = (
            LightEncoder(0.6, -0.1, unit_rows=True) if encoder is None else encoder
        )
        super().__init__(data, encoder=encoder, **kwargs)
