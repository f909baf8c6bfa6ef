import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.sequences import to_ptr
from torch_geometric_gcl.models.sequence.sas_rec import SASRec, pool
from torch_geometric_gcl.nn import (
    NTXentLoss,
    SequenceChoice,
    SequenceCrop,
    SequenceMask,
    SequenceReorder,
)


class CL4SRec(SASRec):
    r"""The model from `"Contrastive Learning for Sequential Recommendation"
    <https://arxiv.org/abs/2010.14395>`_: :class:`SASRec`, with two views of each
    sequence. A view is a crop, a mask or a reordering, drawn uniformly.

    The terms are :obj:`next_item` and :obj:`contrast`, the
    :class:`~torch_geometric_gcl.nn.NTXentLoss` of the pooled views.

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
    """

    parallel = ('batches',)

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
        )
        self.augment = SequenceChoice(
            [
                SequenceCrop(check.rate('crop_ratio', crop_ratio)),
                SequenceMask(self.num_items, check.rate('mask_ratio', mask_ratio)),
                SequenceReorder(check.rate('reorder_ratio', reorder_ratio)),
            ]
        )
        self.pooling = check.choice('pooling', pooling, ('mean', 'last'))
        check.choice('similarity', similarity, ('dot', 'cosine'))
        self.contrast = NTXentLoss(temperature, normalize=similarity == 'cosine')
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        (item, ptr), targets = self._read(batch)
        views, view_ptr = self.augment(item.repeat(2), to_ptr(ptr.diff().repeat(2)))
        ptr = torch.cat([ptr, view_ptr[1:] + len(item)])
        state = self.encoder(torch.cat([item, views]), ptr)
        return {
            'next_item': self._next_item(state[: len(item)], *targets),
            **self._contrasts(*pool(state, ptr, self.pooling).chunk(3)),
        }

    def _contrasts(
        self, own: Tensor, first: Tensor, second: Tensor
    ) -> dict[str, Tensor]:
        return {'contrast': self.contrast_weight * self.contrast(first, second)}
