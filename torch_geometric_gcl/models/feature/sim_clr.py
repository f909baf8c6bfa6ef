from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import MLP
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.feature.encoder import FeatureEncoder
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.fold_in import pooled
from torch_geometric_gcl.nn import KeyQueue, MemoryBank, NTXentLoss
from torch_geometric_gcl.nn.triplets import read_triplets
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.vectors import Vectors
from torch_geometric_gcl.tasks import ColdStartTask
from torch_geometric_gcl.transforms import FeatureMasking, FeatureNoise

HEAD = 256, 64  # The widths of the projection head.


class SimCLR(RankingModel):
    r"""The method from `"A Simple Framework for Contrastive Learning of Visual
    Representations" <https://arxiv.org/abs/2002.05709>`_, on the items' features.
    An item's vector is :math:`\mathrm{MLP}(\mathbf{x})` at unit length. A user's is
    the sum over the user's :math:`n` items, over :math:`\sqrt{n}`. It learns from
    no pair: its use is to pretrain :class:`ContentBPR`.

    The one term, :obj:`contrast`, is between two views of the batch's distinct
    positive items, after a projection head.

    Args:
        data (HeteroData): The training graph, whose items have features :obj:`x`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`128`)
        hidden_dims (List[int], optional): The widths of the hidden layers.
            (default: :obj:`(256, 256)`)
        dropout (float, optional): The rate after each. (default: :obj:`0.2`)
        augmentation (str, optional): :obj:`"mask-noise"` for one view of each kind,
            or :obj:`"mask"` or :obj:`"noise"` for two of one.
            (default: :obj:`"mask-noise"`)
        mask_ratio (float, optional): The share of entries that is masked.
            (default: :obj:`0.1`)
        noise (float, optional): Its standard deviation. (default: :obj:`0.1`)
        contrast_keys (str, optional): :obj:`"batch"` for the
            :class:`~torch_geometric_gcl.nn.NTXentLoss`, :obj:`"bank"` for a
            :class:`~torch_geometric_gcl.nn.MemoryBank`, or :obj:`"queue"` for a
            :class:`~torch_geometric_gcl.nn.KeyQueue`, whose keys come from a moving
            average of the encoder and head. (default: :obj:`"batch"`)
        num_keys (int, optional): The negatives from the bank or the queue.
            (default: :obj:`4096`)
        momentum (float, optional): That of the average. (default: :obj:`0.99`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.07`)
    """

    task, takes_attributes = ColdStartTask, False
    fixed_shapes = False

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 128,
        hidden_dims: Sequence[int] = (256, 256),
        dropout: float = 0.2,
        augmentation: str = 'mask-noise',
        mask_ratio: float = 0.1,
        noise: float = 0.1,
        contrast_keys: str = 'batch',
        num_keys: int = 4096,
        momentum: float = 0.99,
        temperature: float = 0.07,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        warm = self._item_counts() > 0
        self.encoder = FeatureEncoder(
            data, self.edge_type[2], warm, hidden_dims, embedding_dim, dropout
        )
        self.head = MLP([embedding_dim, *HEAD], norm=None)
        views = {
            'mask': FeatureMasking(check.rate('mask_ratio', mask_ratio), 'all'),
            'noise': FeatureNoise(check.non_negative('noise', noise)),
        }
        check.choice('augmentation', augmentation, ('mask-noise', *views))
        self.views = [views[augmentation.split('-')[end]] for end in (0, -1)]

        check.choice('contrast_keys', contrast_keys, ('batch', 'bank', 'queue'))
        memory = HEAD[-1], check.count('num_keys', num_keys), temperature
        average = get_ema_multi_avg_fn(check.rate('momentum', momentum))
        self.contrast: torch.nn.Module = NTXentLoss(temperature)
        self.average: AveragedModel | None = None
        if contrast_keys == 'bank':
            self.contrast = MemoryBank(self.num_items, *memory)
        elif contrast_keys == 'queue':
            self.contrast = KeyQueue(*memory)
            self.average = AveragedModel(self._online(), multi_avg_fn=average)
            self.average.requires_grad_(False)
        self.to(self.edge_index.device)

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        self.encoder.reset_parameters()
        self.head.reset_parameters()
        if self.average is not None:
            self.average.n_averaged.zero_()  # The next update is a copy.
            self.average.update_parameters(self._online())

    def forward(self) -> tuple[Tensor, Tensor]:
        item = self.encoder(self.encoder.features())
        return pooled(self._pairs(), item), item

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        size = self.num_users, self.num_items
        at = read_triplets(batch, [self.edge_type], self.encoder.x, size, True)
        item, online = at.positive.unique() - self.num_users, self._online()
        first, second = (
            view(Data(x=self.encoder.features(item))).x for view in self.views
        )
        if self.average is not None and self.training:
            self.average.update_parameters(online)
        query, key = online(first), (self.average or online)(second)
        # To NTXentLoss, each item is a group of its own.
        return {'contrast': self.contrast(query, key, item)}

    def node_state(self) -> dict[str, Any]:
        has_bank = isinstance(self.contrast, MemoryBank)
        return super().node_state() | {'contrast.keys': ('item',) * has_bank}

    def _online(self) -> torch.nn.Module:
        return torch.nn.Sequential(self.encoder, self.head)

    def _scorer(self) -> Scorer:
        scorer = cast(Vectors, super()._scorer())
        return replace(scorer, history=scorer.items)
