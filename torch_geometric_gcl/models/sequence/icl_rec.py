import warnings

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.sequences import pack, windows
from torch_geometric_gcl.models.sequence.cl4s_rec import CL4SRec
from torch_geometric_gcl.nn import k_means


class ICLRec(CL4SRec):
    r"""The model from `"Intent Contrastive Learning for Sequential Recommendation"
    <https://arxiv.org/abs/2202.02519>`_: :class:`CL4SRec`, with intents. Before
    each epoch, :func:`~torch_geometric_gcl.nn.k_means` clusters the pooled
    training sequences. With :math:`\mathbf{c}` the nearest centre to each sequence
    of a batch, at unit length, and :math:`\mathbf{h}^1, \mathbf{h}^2` its views,
    the further term :obj:`intent` is

    .. math::
        \tfrac{1}{2} \big[ \mathrm{NT}(\mathbf{h}^1, \mathbf{c}) +
        \mathrm{NT}(\mathbf{h}^2, \mathbf{c}) \big]

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): The number of blocks. (default: :obj:`2`)
        num_heads (int, optional): The heads of attention. (default: :obj:`2`)
        max_length (int, optional): Only so many of the latest items are read.
            (default: :obj:`50`)
        dropout (float, optional): The rate of every dropout. (default: :obj:`0.5`)
        next_item_loss (str, optional): :obj:`"softmax"` over all items, or the
            paper's :obj:`"binary"` loss with one negative.
            (default: :obj:`"softmax"`)
        future_decay (float, optional): As for :class:`SASRec`. (default: :obj:`0.0`)
        crop_ratio (float, optional): The share that a crop keeps.
            (default: :obj:`0.6`)
        mask_ratio (float, optional): The share that is masked. (default: :obj:`0.3`)
        reorder_ratio (float, optional): The share that is shuffled.
            (default: :obj:`0.6`)
        pooling (str, optional): The :obj:`"mean"` of the real tokens, or the
            :obj:`"last"` one. (default: :obj:`"mean"`)
        similarity (str, optional): :obj:`"dot"` or :obj:`"cosine"`.
            (default: :obj:`"dot"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`1.0`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        num_clusters (int, optional): The intents; with a warning, no more than
            there are users with two items. (default: :obj:`256`)
        intent_weight (float, optional): The weight of :obj:`intent`.
            (default: :obj:`0.1`)
        mask_false_negatives (bool, optional): Whether rows of the same intent
            stop being each other's negatives in it. (default: :obj:`True`)
    """

    parallel = ('batches',)
    centroids: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 2,
        num_heads: int = 2,
        max_length: int = 50,
        dropout: float = 0.5,
        next_item_loss: str = 'softmax',
        future_decay: float = 0.0,
        crop_ratio: float = 0.6,
        mask_ratio: float = 0.3,
        reorder_ratio: float = 0.6,
        pooling: str = 'mean',
        similarity: str = 'dot',
        temperature: float = 1.0,
        contrast_weight: float = 0.1,
        num_clusters: int = 256,
        intent_weight: float = 0.1,
        mask_false_negatives: bool = True,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            num_heads=num_heads,
            max_length=max_length,
            dropout=dropout,
            next_item_loss=next_item_loss,
            future_decay=future_decay,
            crop_ratio=crop_ratio,
            mask_ratio=mask_ratio,
            reorder_ratio=reorder_ratio,
            pooling=pooling,
            similarity=similarity,
            temperature=temperature,
            contrast_weight=contrast_weight,
        )
        self.intent_weight = check.non_negative('intent_weight', intent_weight)
        self.mask_false_negatives = check.flag(
            'mask_false_negatives', mask_false_negatives
        )
        count = int((self.events[0].bincount() > 1).sum())
        if check.count('num_clusters', num_clusters) > count:
            warnings.warn(
                f"'num_clusters' is {num_clusters}, more than there are "
                f'sequences: using {count}',
                stacklevel=2,
            )
        self.register_buffer(
            'centroids',
            self._item_vectors().new_zeros(min(num_clusters, count), embedding_dim),
        )

    @torch.no_grad()
    def on_epoch_start(self, epoch: int) -> None:
        item, ptr = pack(self.events, self.num_users)
        length = ptr.diff() - 1  # The last item is only ever a target.
        at, ptr = windows(ptr[:-1][length > 0], length[length > 0])
        self.encoder.eval()
        states = self._encode((item[at], ptr), self.pooling)
        self.encoder.train(self.training)
        self.centroids.copy_(k_means(states, len(self.centroids), num_iterations=20)[0])

    def _contrasts(
        self, own: Tensor, first: Tensor, second: Tensor
    ) -> dict[str, Tensor]:
        cluster = torch.cdist(
            own.detach().to(self.centroids.dtype), self.centroids
        ).argmin(1)
        intent = F.normalize(self.centroids)[cluster]
        group = cluster if self.mask_false_negatives else None
        both = self.contrast(first, intent, group) + self.contrast(
            second, intent, group
        )
        return {
            **super()._contrasts(own, first, second),
            'intent': self.intent_weight * both / 2,
        }
