from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.data.degrees import degree, inverse_sqrt
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.data.shards import own_pairs
from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.timed.base import TREND
from torch_geometric_gcl.nn import GraphSoftmaxLoss
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.ops.scoring import as_matrix
from torch_geometric_gcl.ops.sharded import ShardedMatrix
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.trend import unit_mean
from torch_geometric_gcl.scoring.vectors import Cosines
from torch_geometric_gcl.tasks import HistoryTask
from torch_geometric_gcl.transforms import TemporalSplit

PIECE = (
    20  # A longer history is cut at several places, so every step sees as much of it.
)
OWN = 0.3  # The weight of an item's own row beside those of its neighbours.
FLOOR = 0.05  # Every item counts as having this share of the mean popularity too.
FEWEST = 20_000  # A step takes at least so many pieces, if there are as many.


class HistoryGCL(RankingModel):
    r"""Contrasts the past of each history with its future, which are the two views of
    a :class:`~torch_geometric_gcl.transforms.TemporalSplit`. It has no table of users:
    one vector, made of its items' vectors, stands for any session. A few dozen steps
    train it. Its one term is :obj:`softmax`.

    The table :math:`\mathbf{E}` of the items is smoothed over the normalised graph
    :math:`\tilde{\mathbf{A}}` of those that follow each other. With :math:`n_j` rows of
    a history after its row of item :math:`j`, and with :math:`p_i` for how popular an
    item is now, as :class:`Trending` counts it:

    .. math::
        \mathbf{v}_i \propto (0.3 \, \mathbf{E} + \tilde{\mathbf{A}} \mathbf{E})_i,
        \qquad \mathbf{s} \propto \sum_j 2^{-n_j / h} \, \mathbf{v}_j, \qquad \hat{y}_i
        = \mathbf{s}^{\top} \mathbf{v}_i / \tau + \beta \ln p_i

    All vectors have unit length. The loss is a
    :class:`~torch_geometric_gcl.nn.GraphSoftmaxLoss` between each past's
    :math:`\mathbf{s}` and the items of its future.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width of the vectors. (default: :obj:`128`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.07`)
        past_half_life (float, optional): :math:`h`, in rows. (default: :obj:`2.0`)
        future_half_life (float, optional): So many rows after the cut halve a target's
            weight. (default: :obj:`1.0`)
        item_exponent (float, optional): :math:`\beta`. (default: :obj:`0.5`)
        history_ratio (float, optional): The share of a large log's histories that a
            step takes. (default: :obj:`0.3`)
        group_size (int, optional): About so many items meet each past in a step.
            (default: :obj:`2048`)
    """

    task, takes_attributes, fixed_shapes = HistoryTask, False, False
    parallel, _ranks = ('histories',), ALONE
    node_tables: ClassVar = {'embedding': ('item',)}
    search_space: ClassVar = {
        'temperature': (0.05, 0.2),
        'past_half_life': (0.5, 8.0),
        'item_exponent': (0.3, 1.0),
        'learning_rate': (0.01, 0.08),
    }
    reading: Reading
    _pieces: Tensor
    _popularity: Tensor
    _transitions: Tensor
    _transition_weight: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 128,
        temperature: float = 0.07,
        past_half_life: float = 2.0,
        future_half_life: float = 1.0,
        item_exponent: float = 0.5,
        history_ratio: float = 0.3,
        group_size: int = 2048,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        width = check.count('embedding_dim', embedding_dim)
        table = torch.randn(self.num_items, width, device=self.device) / width**0.5
        self.embedding = torch.nn.Parameter(table)
        self.split = TemporalSplit(past_half_life, future_half_life)
        self.reading = Reading(rows=past_half_life, sums=True)
        self.history_ratio = check.rate('history_ratio', history_ratio)
        self.softmax = GraphSoftmaxLoss(
            temperature,
            source_exponent=0.0,
            target_exponent=check.finite('item_exponent', item_exponent),
            group_size=group_size,
        )
        self._timeline = Timeline.of(data, self.edge_type)
        rows = self._timeline.by_user()
        index, weight = _transitions(rows, self.num_items)
        fixed = {
            '_pieces': _pieces(rows),
            '_popularity': _popularity(self._timeline, self.num_items),
            '_transitions': index,
            '_transition_weight': weight,
        }
        for name, x in fixed.items():
            self.register_buffer(name, x.to(self.device), persistent=False)
        self._matrix: ops.CSR | None = None

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        graph, items = self._drawn_pieces(), self._items()
        pieces = Share(self._ranks, graph[self.edge_type[0]].num_nodes)
        past, future = (self._own(view, pieces) for view in self.split(graph))
        pasts = ops.spmm(ops.CSR(*past, size=(pieces.num_own, self.num_items)), items)
        targets = Share(self._ranks, self.num_items)
        matrix = ShardedMatrix.of(*future, pieces, targets)
        return {'softmax': self.softmax._sharded(pasts, targets.of(items), matrix)}

    @contextmanager
    def sharing_histories(self, ranks: Ranks) -> Iterator[None]:
        r"""Within this context, the loss has only this process's share of a step's
        histories. All processes must draw the same random numbers."""
        self._ranks = ranks
        yield
        self._ranks = ALONE

    def _own(self, view: HeteroData, share: Share) -> tuple[Tensor, Tensor]:
        pairs, weight = (
            view[self.edge_type].edge_index,
            view[self.edge_type].edge_weight,
        )
        if share.ranks != ALONE:
            pairs, weight = own_pairs(pairs, weight, share.ranks)
            pairs[0] //= share.ranks.size
        return pairs, weight

    def forward(self) -> tuple[Tensor, Tensor]:
        items = self._items()
        everyone = self._timeline.by_user().take(np.arange(self.num_users))
        rows = as_matrix(self.reading(everyone), self.num_items, self.device)
        users = unit_rows(ops.spmm(rows, items)) / self.softmax.temperature
        return F.pad(users, (0, 1), value=1), self._with_popularity(items)

    def parameter_groups(self) -> list[dict]:
        r"""The optimiser's options are those of :class:`SoftmaxGCL`."""
        options = {'betas': (0.6, 0.95), 'eps': 1e-12}
        return [group | options for group in super().parameter_groups()]

    def _items(self) -> Tensor:
        if self._matrix is None or self._matrix.device != self.device:
            size = self.num_items, self.num_items
            self._matrix = ops.CSR(
                self._transitions, self._transition_weight, size=size
            )
        return unit_rows(OWN * self.embedding + ops.spmm(self._matrix, self.embedding))

    def _with_popularity(self, items: Tensor) -> Tensor:
        bias = self.softmax.target_exponent * self._popularity.log()
        return torch.cat([items, bias.unsqueeze(1).to(items)], dim=1)

    def _drawn_pieces(self) -> HeteroData:
        """Returns a graph whose users are some of the pieces."""
        piece, item = self._pieces
        total = int(piece[-1]) + 1 if len(piece) else 1
        share = max(self.history_ratio, FEWEST / total)
        is_drawn = torch.rand(total, device=self.device) < share
        kept = is_drawn[piece]
        pairs = torch.stack([(is_drawn.cumsum(0) - 1)[piece[kept]], item[kept]])
        graph = pair_graph(self.edge_type, pairs, (int(is_drawn.sum()), self.num_items))
        graph[self.edge_type].time = torch.arange(pairs.size(1), device=self.device)
        return graph

    def _scorer(self) -> Scorer:
        items = self._items().float()
        return Cosines(
            **self._scorer_basics(),
            users=lambda: self.vectors()[0].float(),
            items=self._with_popularity(items),
            history=items,
            temperature=self.softmax.temperature,
        )


def _popularity(rows: Timeline, num_items: int) -> Tensor:
    counts = rows.counted_rows(num_items).popularity(TREND * rows.period)
    return torch.from_numpy(unit_mean(counts) + FLOOR)


def _pieces(rows: Histories) -> Tensor:
    """Returns the piece and the item of each row. A piece has at least two rows."""
    is_first = (np.arange(len(rows.item)) - rows.ptr[rows.owner]) % PIECE == 0
    pieces = Histories(np.append(np.flatnonzero(is_first), len(is_first)), rows.item)
    pieces = pieces.take(np.flatnonzero(pieces.lengths > 1))
    return torch.from_numpy(np.stack([pieces.owner, pieces.item]))


def _transitions(rows: Histories, num_items: int) -> tuple[Tensor, Tensor]:
    """Returns the edges between the items of adjacent rows, both ways, with their
    symmetrically normalised weights."""
    item = torch.from_numpy(rows.item).long()
    is_adjacent = torch.from_numpy(np.diff(rows.owner) == 0) & (item.diff() != 0)
    pairs = torch.stack([item[:-1], item[1:]])[:, is_adjacent]
    keys = torch.cat([pairs[0] * num_items + pairs[1], pairs[1] * num_items + pairs[0]])
    keys, count = keys.unique(return_counts=True)
    index, weight = torch.stack([keys // num_items, keys % num_items]), count.float()
    scale = inverse_sqrt(degree(index[0], weight, num_items))
    return index, scale[index[0]] * weight * scale[index[1]]
