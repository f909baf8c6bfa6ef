from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.sequences import (
    Sequences,
    events_in_time,
    latest,
    pack,
    places,
    windows,
)
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.nn import SequenceEncoder, spectral_embedding
from torch_geometric_gcl.scoring.base import Scorer, drops_by_omission
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array
from torch_geometric_gcl.scoring.vectors import Vectors
from torch_geometric_gcl.tasks import NextItemTask

BLOCK = 1024  # Sequences encoded at a time, outside training.
AHEAD = 3  # So many of the next items are soft targets.


class SASRec(RankingModel):
    r"""The model from `"Self-Attentive Sequential Recommendation"
    <https://arxiv.org/abs/1808.09781>`_, on a
    :class:`~torch_geometric_gcl.nn.SequenceEncoder`. With :math:`\mathbf{h}_t` its
    state after :math:`t` items, item :math:`i` scores :math:`\mathbf{h}_t^{\top}
    \mathbf{e}_i` to come next.

    The one term, :obj:`next_item`, is a mean over all positions. An empty history
    has a state of zeros. The :meth:`contributions` of a history are the drops in
    score when each item is left out.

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
        future_decay (float, optional): With :math:`\gamma` above 0, the softmax has the
            soft targets of `FENRec <https://arxiv.org/abs/2412.11589>`_: the next three
            items count as :math:`1 : \gamma : \gamma^2`. (default: :obj:`0.0`)
    """

    parallel = ('batches',)
    task = NextItemTask
    fixed_shapes = False
    node_tables: ClassVar = {'encoder.token.weight': ('item',)}
    events: Tensor  # The pair of each row, oldest first.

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
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.register_buffer('events', events_in_time(data, self.edge_type), False)
        self.pair_weight = None
        self.next_item_loss = check.choice(
            'next_item_loss', next_item_loss, ('softmax', 'binary')
        )
        self.future_decay = check.rate('future_decay', future_decay)
        if future_decay and next_item_loss != 'softmax':
            raise InputError("'future_decay' goes only with the softmax loss")
        self.encoder = SequenceEncoder(
            self.num_items + 1,  # The last is the mask.
            check.count('embedding_dim', embedding_dim),
            num_layers,
            num_heads,
            max_length,
            dropout,
        ).to(self.edge_index.device)

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        self.encoder.reset_parameters()

    @torch.no_grad()
    def start_spectrally(self, length: float) -> None:
        r"""Starts the items' rows from the graph of all users' pairs, with rows of this
        :obj:`length` (see :func:`~torch_geometric_gcl.nn.spectral_embedding`)."""
        table, size = self._item_vectors(), (self.num_users, self.num_items)
        start = spectral_embedding(self.edge_index, size, table.size(1))[size[0] :]
        table.copy_(length * (start + 0.05 * F.normalize(table)))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self._encode(pack(self.events, self.num_users)), self._item_vectors()

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        inputs, targets = self._read(batch)
        return {'next_item': self._next_item(self.encoder(*inputs), *targets)}

    def _read(self, batch: HeteroData) -> tuple[Sequences, tuple[Tensor, ...]]:
        """Returns the latest tokens, and the positive and the negative of each, with
        where the sequences start."""
        stores = dict(batch.node_items())
        users, items = (stores.get(name, {}) for name in self.edge_type[::2])
        if 'sequence_ptr' not in users:
            raise InputError("'batch' has no sequences: take it from a SequenceLoader")
        check.in_range('src_index', users.src_index, self.num_users)
        at, ptr = latest(users.sequence_ptr, self.encoder.max_length)
        return (items.sequence[at], ptr), (
            items.dst_pos_index[at],
            items.dst_neg_index[at],
            ptr,
        )

    def _next_item(
        self, state: Tensor, positive: Tensor, negative: Tensor, ptr: Tensor
    ) -> Tensor:
        items = self._item_vectors()
        if self.next_item_loss == 'softmax':
            loss = ops.info_nce(state, items, 1.0, positive=positive, normalize=False)
            if not self.future_decay:
                return loss
            keys = items.index_select(0, positive)
            soft = ops.spmm(_soft_targets(ptr, self.future_decay), keys)
            return loss + (state * (keys - soft)).sum(1).mean()
        right, wrong = (
            (state * items.index_select(0, x)).sum(1) for x in (positive, negative)
        )
        return (F.softplus(-right) + F.softplus(wrong)).mean()

    def _encode(self, sequences: Sequences, pooling: str = 'last') -> Tensor:
        item, ptr = sequences
        states = []
        for start in range(0, max(len(ptr) - 1, 1), BLOCK):
            at, rows = latest(ptr[start : start + BLOCK + 1], self.encoder.max_length)
            states.append(pool(self.encoder(item[at], rows), rows, pooling))
        return torch.cat(states)

    def _item_vectors(self) -> Tensor:
        return self.encoder.token.weight[:-1]

    def _scorer(self) -> Scorer:
        return _Encoded(
            **self._scorer_basics(),
            users=lambda: self.vectors()[0].float(),
            items=self._item_vectors().detach().float(),
            history=None,
            model=self,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Encoded(Vectors):
    """Makes a history's vector by the model's encoder."""

    kind = None

    model: SASRec

    @property
    def takes_histories(self) -> bool:
        return True

    @property
    def is_sequential(self) -> bool:
        return True

    @property
    def block(self) -> int:
        return max(BLOCK, self.kernels.block)

    @torch.no_grad()
    def fold_in(self, rows: Histories) -> Array:
        device = self.model.device
        item, ptr = (
            torch.from_numpy(x).long().to(device) for x in (rows.item, rows.ptr)
        )
        return self.kernels.array(self.model._encode((item, ptr)).float())

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns the drop in the score without each of the items that it reads."""
        unread = max(len(history.item) - self.model.encoder.max_length, 0)
        read = history.where(np.arange(len(history.item)) >= unread)
        drops = drops_by_omission(self, read, item, range(len(read.item)))[1]
        return np.pad(drops, (unread, 0))


def _soft_targets(ptr: Tensor, decay: float) -> ops.CSR:
    """Gives each position a share of itself and of the next ones in its sequence."""
    end = ptr[1:].repeat_interleave(ptr.diff())
    here = torch.arange(len(end), device=ptr.device)
    ahead, rows = windows(here, (end - here).clamp(max=AHEAD))
    owner, step = places(rows)
    weight = decay**step
    weight = weight / degree(owner, weight, len(end))[owner]
    return ops.CSR.from_ptr(rows, ahead, num_cols=len(end)).with_weight(weight)


def pool(state: Tensor, ptr: Tensor, pooling: str) -> Tensor:
    """Returns the mean or the last of each sequence's states; zeros if it has none."""
    length = ptr.diff().unsqueeze(1)
    if pooling == 'last':
        return F.pad(state, (0, 0, 1, 0)).index_select(0, ptr[1:]) * (length > 0)
    total = state.new_zeros(len(length), state.size(1))
    return total.index_add(
        0, torch.repeat_interleave(ptr.diff()), state
    ) / length.clamp(min=1)
