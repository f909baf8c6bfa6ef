from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.loader.weighted import WeightedDraw
from torch_geometric_gcl.metrics.groups import quantile
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import SampledSoftmaxLoss


class LongTail(EmbeddingModel):
    r"""A model that favours rare items, and follows no paper. The score is
    :math:`\cos(\mathbf{e}_u, \mathbf{e}_i)`. With :math:`n_i` an item's training
    pairs and :math:`\ell` the :class:`~torch_geometric_gcl.nn.SampledSoftmaxLoss`,
    the one term, :obj:`contrast`, is

    .. math::
        \frac{1}{B} \sum \Big( \frac{\alpha}{n_i + 1} + 1 - \alpha \Big) \ell(u, i)

    Some of the batch's negatives give way to uniform tail items that the user
    lacks (or any, if the user has them all). For a tail positive, :math:`\ell` is
    the mean over its unit vector and a copy moved by :math:`\epsilon` in a random
    direction.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        tail_weight (float, optional): :math:`\alpha`. (default: :obj:`0.5`)
        tail_threshold (float, optional): The tail has fewer pairs than this. A
            value below 1 is a quantile, and the tail has no more than it.
            (default: :obj:`100`)
        tail_negative_ratio (float, optional): The share of the negatives to replace,
            rounded down. (default: :obj:`0.3`)
        noise (float, optional): :math:`\epsilon`. (default: :obj:`0.1`)
    """

    parallel = ('batches',)
    search_space: ClassVar = {'tail_weight': (0.0, 1.0)}
    weight: Tensor
    in_tail: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        temperature: float = 0.2,
        tail_weight: float = 0.5,
        tail_threshold: float = 100,
        tail_negative_ratio: float = 0.3,
        noise: float = 0.1,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        alpha, count = check.rate('tail_weight', tail_weight), self._item_counts()
        if check.positive('tail_threshold', tail_threshold) < 1:
            tail_threshold = int(quantile(count, tail_threshold)) + 1
        self.register_buffer('weight', alpha / (count + 1) + 1 - alpha, False)
        self.register_buffer('in_tail', count < tail_threshold, False)
        self.tail_negative_ratio = check.rate(
            'tail_negative_ratio', tail_negative_ratio
        )
        self.noise = check.non_negative('noise', noise)
        self.contrast = SampledSoftmaxLoss(temperature, reduction='none')
        self._draw: WeightedDraw | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.embedding, std=0.1)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(F.normalize(self.embedding))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        user, positive, negative = self.triplets(batch, whole_graph=True).grouped()
        rows = user, positive, self._with_tail(user, negative)
        u, i, j = (F.embedding(row, self.embedding) for row in rows)
        item, loss = positive - self.num_users, self.contrast(u, i, j)
        if self.noise and self.training:
            moved = F.normalize(i) + self.noise * F.normalize(torch.randn_like(i))
            loss = loss.lerp(self.contrast(u, moved, j), 0.5 * self.in_tail[item])
        return {'contrast': (self.weight[item] * loss).mean()}

    def _with_tail(self, user: Tensor, negative: Tensor) -> Tensor:
        count = int(self.tail_negative_ratio * negative.size(1) + 1e-9)
        if self._draw is None or self._draw.device != self.device:
            self._draw = WeightedDraw(self._pairs(), self.in_tail)
        tail = self._draw(user.repeat_interleave(count), None) + self.num_users
        return torch.cat([tail.view(len(user), count), negative[:, count:]], dim=1)
