from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.pieces import Pieces
from torch_geometric_gcl.models.ranking.shared_cosines import SharedCosines
from torch_geometric_gcl.nn import GraphSoftmaxLoss
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.ops.scoring import as_matrix
from torch_geometric_gcl.ops.sharded import ShardedMatrix
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.trend import unit_mean
from torch_geometric_gcl.scoring.vectors import Cosines
from torch_geometric_gcl.tasks import HistoryTask
from torch_geometric_gcl.transforms import TemporalSplit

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
    parallel, _ranks = ('users',), ALONE
    node_tables: ClassVar = {'embedding': ('item',)}
    search_space: ClassVar = {
        'temperature': (0.05, 0.2),
        'past_half_life': (0.5, 8.0),
        'item_exponent': (0.3, 1.0),
        'learning_rate': (0.01, 0.08),
    }
    reading: Reading
    _popularity: Tensor
    _cut: Pieces | None = None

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
        self._ranks = ALONE if self._of_whole is None else self._of_whole.ranks
        items = Share(self._ranks, self.num_items)
        table = torch.empty(items.num_own, width, device=self.device)
        items.draw_into(table, partial(torch.randn, device=self.device))
        self.embedding = torch.nn.Parameter(table / width**0.5)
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
        trend = padded(self._timeline.trend, self.num_items)
        popularity = torch.from_numpy(unit_mean(trend) + FLOOR).to(self.device)
        self.register_buffer('_popularity', popularity, persistent=False)

    @classmethod
    def takes_shard(cls, settings: Mapping[str, Any]) -> bool:
        return cls is HistoryGCL

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        graph, items = self._drawn_pieces(), self._own_items()
        past, future = (self._matrix_of(view) for view in self.split(graph))
        return {'softmax': self.softmax._sharded(past.times(items), items, future)}

    def forward(self) -> tuple[Tensor, Tensor]:
        items = self._items()
        return self._users(items), self._with_popularity(items)

    @contextmanager
    def sharing_users(self, share: Share) -> Iterator[None]:
        r"""Within this context, the model has only the histories of this process's
        share of the users. The trainer leaves :obj:`embedding` a share of its rows."""
        before = self._ranks
        if before != share.ranks:
            self._use(share.ranks)
        yield
        if before != share.ranks:
            self._use(before)

    def parameter_groups(self) -> list[dict]:
        r"""The optimiser's options are those of :class:`SoftmaxGCL`."""
        options = {'betas': (0.6, 0.95), 'eps': 1e-12}
        return [group | options for group in super().parameter_groups()]

    def _use(self, ranks: Ranks) -> None:
        self._ranks, self._cut = ranks, None
        self.eval()

    def _shares(self) -> tuple[Share, Share]:
        return Share(self._ranks, self.num_users), Share(self._ranks, self.num_items)

    def _histories(self) -> Histories:
        """Returns the rows of this process's users."""
        users = np.arange(self._ranks.rank, self.num_users, self._ranks.size)
        return self._timeline.by_user().take(users)

    def _pieces(self) -> Pieces:
        if self._cut is None or not self._cut.suits(self.embedding):
            with torch.inference_mode(False):  # Training will use them too.
                self._cut = Pieces(self._histories(), *self._shares(), self.embedding)
        return self._cut

    def _own_items(self) -> Tensor:
        smoothed = self._pieces().transitions.times(self.embedding)
        return unit_rows(OWN * self.embedding + smoothed)

    def _items(self) -> Tensor:
        return self._shares()[1].gathered(self._own_items())

    def _users(self, items: Tensor) -> Tensor:
        rows = as_matrix(self.reading(self._histories()), self.num_items, self.device)
        users = unit_rows(ops.spmm(rows, items)) / self.softmax.temperature
        return F.pad(users, (0, 1), value=1)

    def _with_popularity(self, items: Tensor) -> Tensor:
        bias = self.softmax.target_exponent * self._popularity.log()
        return torch.cat([items, bias.unsqueeze(1).to(items)], dim=1)

    def _drawn_pieces(self) -> HeteroData:
        """Returns a graph whose users are some of the pieces."""
        pieces = self._pieces()
        pairs, count = pieces.drawn(
            max(self.history_ratio, FEWEST / max(pieces.total, 1))
        )
        graph = pair_graph(self.edge_type, pairs, (count, self.num_items))
        graph[self.edge_type].time = torch.arange(pairs.size(1), device=self.device)
        return graph

    def _matrix_of(self, view: HeteroData) -> ShardedMatrix:
        """Deals a view's pieces out among the ranks, whoever has their users."""
        store = view[self.edge_type]
        pieces = Share(self._ranks, view[self.edge_type[0]].num_nodes)
        entries = pieces.to_owners(store.edge_index, store.edge_weight)
        return ShardedMatrix.of(*entries, pieces, self._shares()[1])

    def _scorer(self) -> Scorer:
        items = self._items().float()
        parts: dict[str, Any] = self._scorer_basics() | {
            'items': self._with_popularity(items),
            'history': items,
            'temperature': self.softmax.temperature,
        }
        if self._ranks == ALONE:
            return Cosines(**parts, users=lambda: self.vectors()[0].float())
        park(parts['items'])
        users = partial(self._users, items)
        return SharedCosines(**parts, users=users, share=self._shares()[0])
