"""Models that pass each id's row through a small network, with no graph."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ModuleList
from torch_geometric.data import HeteroData
from torch_geometric.nn import MLP
from torch_geometric.nn.inits import reset
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import first_occurrence
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, NTXentLoss, SampledSoftmaxLoss


class TowerModel(EmbeddingModel):
    """`towers` are that of the users and that of the items, or one for both."""

    def __init__(
        self,
        data: HeteroData,
        edge_type: EdgeType | str | None,
        embedding_dim: int,
        hidden_dims: Sequence[int],
        dropout: float,
        shared: bool = False,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        widths = [embedding_dim, *check.counts('hidden_dims', hidden_dims)]
        self.towers = ModuleList(
            MLP(widths, dropout=check.rate('dropout', dropout), norm=None)
            for _ in range(1 if shared else 2)
        ).to(self.device)
        TowerModel.reset_parameters(self)

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.embedding, std=0.1)
        reset(self.towers)

    def forward(self) -> tuple[Tensor, Tensor]:
        user, item = self.by_type(self.embedding)
        return self.towers[0](user), self.towers[-1](item)

    def _encode(self, side: int, rows: Tensor) -> Tensor:
        return self.towers[side](F.embedding(rows, self.embedding))


class RCL(TowerModel):
    r"""Recommendation contrastive learning, a model of two towers that follows
    no paper. A user's vector is :math:`\mathrm{MLP}(\mathbf{e}_u)` at unit length,
    and likewise an item's. The one term, :obj:`contrast`, is the
    :class:`~torch_geometric_gcl.nn.SampledSoftmaxLoss` of the batch's negatives.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width of the table. (default: :obj:`64`)
        hidden_dims (List[int], optional): The widths of a tower's layers. The
            last is linear. (default: :obj:`(128, 128)`)
        dropout (float, optional): The rate between them. (default: :obj:`0.2`)
        share_towers (bool, optional): Whether users and items have one tower.
            (default: :obj:`False`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
    """

    parallel = ('batches',)

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        hidden_dims: Sequence[int] = (128, 128),
        dropout: float = 0.2,
        share_towers: bool = False,
        temperature: float = 0.2,
    ) -> None:
        shared = check.flag('share_towers', share_towers)
        super().__init__(data, edge_type, embedding_dim, hidden_dims, dropout, shared)
        self.contrast = SampledSoftmaxLoss(temperature)

    def forward(self) -> tuple[Tensor, Tensor]:
        user, item = super().forward()
        return F.normalize(user), F.normalize(item)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        rows = self.triplets(batch, whole_graph=True).grouped()
        return {'contrast': self.contrast(*map(self._encode, (0, -1, -1), rows))}


class TwoTower(TowerModel):
    r"""A two-tower model with dropout views, which follows no paper. The score is
    :math:`\mathrm{MLP}_U(\mathbf{e}_u)^{\top} \mathrm{MLP}_I(\mathbf{e}_i)`.

    The terms are :obj:`bpr` (a mean) and :obj:`contrast`. For that, the batch's
    distinct users pass their tower twice, with other dropout, and then a linear
    head. Their :class:`~torch_geometric_gcl.nn.NTXentLoss` is averaged with that
    of the positive items.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width of the table, and of the heads.
            (default: :obj:`64`)
        hidden_dims (List[int], optional): The widths of a tower's layers. The
            last is linear. (default: :obj:`(128, 128)`)
        dropout (float, optional): The rate between them. (default: :obj:`0.2`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
    """

    parallel = ('batches',)

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        hidden_dims: Sequence[int] = (128, 128),
        dropout: float = 0.2,
        temperature: float = 0.2,
        contrast_weight: float = 0.1,
    ) -> None:
        super().__init__(data, edge_type, embedding_dim, hidden_dims, dropout)
        self.heads = ModuleList(
            Linear(hidden_dims[-1], embedding_dim, device=self.device) for _ in range(2)
        )
        self.bpr, self.contrast = BPRLoss(), NTXentLoss(temperature)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset(self.heads)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        rows = at.user, at.positive, at.negative
        first = [*map(self._encode, (0, 1, 1), rows)]
        user, item = (
            self.contrast(
                head(first[side]),
                head(self._encode(side, rows[side])),
                mask=first_occurrence(rows[side]),
            )
            for side, head in enumerate(self.heads)
        )
        return {
            'bpr': self.bpr(*first),
            'contrast': self.contrast_weight * (user + item) / 2,
        }
