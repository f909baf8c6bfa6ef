from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.feature.encoder import FeatureEncoder
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, L2Penalty
from torch_geometric_gcl.tasks import ColdStartTask


class ContentBPR(EmbeddingModel):
    r"""Matrix factorisation for cold items. An item's vector is :math:`\mathrm{MLP}(
    \mathbf{x}_i)` at unit length, plus its own row :math:`\mathbf{e}_i` if it has a
    training pair. As in `DropoutNet
    <https://papers.nips.cc/paper/7081>`_, training hides that row at random, so the
    features alone must serve too. A warm start from a run of :class:`SimCLR` takes
    over its encoder.

    The terms are :obj:`bpr` (a mean) and :obj:`l2` (the squared form, on the
    batch's rows of the table). A triplet whose negative has no training pair
    counts as 0, since nobody has had the chance to pick it.

    Args:
        data (HeteroData): The training graph, whose items have features :obj:`x`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`128`)
        hidden_dims (List[int], optional): The widths of the hidden layers.
            (default: :obj:`(256, 256)`)
        dropout (float, optional): The rate after each. (default: :obj:`0.2`)
        id_dropout (float, optional): The share of triplets that lack the items'
            own rows. (default: :obj:`0.5`)
        freeze_encoder (bool, optional): Whether to keep the encoder as it starts.
            (default: :obj:`False`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-2`)
    """

    parallel = ('batches',)
    task, takes_attributes = ColdStartTask, False
    is_warm: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 128,
        hidden_dims: Sequence[int] = (256, 256),
        dropout: float = 0.2,
        id_dropout: float = 0.5,
        freeze_encoder: bool = False,
        l2_weight: float = 1e-2,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.register_buffer('is_warm', self._item_counts() > 0, persistent=False)
        self.encoder = FeatureEncoder(
            data, self.edge_type[2], self.is_warm, hidden_dims, embedding_dim, dropout
        )
        self.encoder.requires_grad_(not check.flag('freeze_encoder', freeze_encoder))
        self.id_dropout = check.rate('id_dropout', id_dropout)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss('none'), L2Penalty('squared')

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.encoder.reset_parameters()

    def forward(self) -> tuple[Tensor, Tensor]:
        user, own = self.by_type(self.embedding)
        return user, self.encoder(self.encoder.features()) + own * self.is_warm[:, None]

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        user, *own = rows = F.embedding(at.rows, self.embedding).chunk(3)
        items = torch.cat([at.positive, at.negative]) - self.num_users
        content = self.encoder(self.encoder.features(items)).chunk(2)
        kept = torch.rand_like(user[:, :1]) >= self.id_dropout
        loss = self.bpr(
            user, *(x + e * kept for x, e in zip(content, own, strict=True))
        )
        return {
            'bpr': (loss * self.is_warm[items[len(user) :]]).mean(),
            'l2': self.l2_weight * self.l2(*rows),
        }
