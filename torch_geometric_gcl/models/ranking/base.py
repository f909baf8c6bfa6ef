from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data.relations import checked_pairs, target_edge_type
from torch_geometric_gcl.models.base import Model
from torch_geometric_gcl.nn import bipartite_adjacency
from torch_geometric_gcl.tasks import RankingTask


class RankingModel(Model):
    r"""A model that ranks items for users. A subclass gives :meth:`forward`,
    which returns a vector per user and a vector per item; their dot product is
    the score.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    task = RankingTask
    edge_index: Tensor

    def __init__(
        self, data: HeteroData, *, edge_type: EdgeType | str | None = None
    ) -> None:
        super().__init__()
        self.edge_type = target_edge_type(data, edge_type)
        pairs, self.num_users, self.num_items = checked_pairs(data, self.edge_type)
        self.register_buffer('edge_index', pairs, persistent=False)

    def forward(self) -> tuple[Tensor, Tensor]:
        r"""Returns the vectors of all users and of all items."""
        raise NotImplementedError

    @torch.no_grad()
    def recommend(
        self, users: Tensor, k: int = 10, *, exclude: ops.CSR | None = None
    ) -> tuple[Tensor, Tensor]:
        r"""Returns the scores and indices of each user's best items, as
        :func:`~torch_geometric_gcl.ops.top_k` does.

        Args:
            users (torch.Tensor): The indices of the users.
            k (int, optional): The length of each list. (default: :obj:`10`)
            exclude (CSR, optional): The (user, item) pairs to leave out.
                (default: the training pairs)
        """
        _check.tensor('users', users, 'index', (None,), self.device)
        _check.in_range('users', users, self.num_users)
        if exclude is None:
            exclude = ops.CSR(self.edge_index, size=(self.num_users, self.num_items))
        return self._top_k(users, k, exclude)

    def _top_k(self, users: Tensor, k: int, exclude: ops.CSR) -> tuple[Tensor, Tensor]:
        user, item = self()
        return ops.top_k(user[users], item, k, exclude=exclude, rows=users)


class Triplets(NamedTuple):
    r"""A batch, as rows of a table that holds users and then items."""

    table: Tensor
    user: Tensor
    positive: Tensor
    negative: Tensor

    @property
    def rows(self) -> Tensor:
        r"""The users, then the positives, then the negatives."""
        return torch.cat([self.user, self.positive, self.negative])


class EmbeddingModel(RankingModel):
    r"""A ranking model that learns one :obj:`embedding` table, of the users and
    then the items. Each of the two has its own Xavier-uniform start.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
    """

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        _check.count('embedding_dim', embedding_dim)
        size = self.num_users + self.num_items, embedding_dim
        self.embedding = torch.nn.Parameter(
            self.edge_index.new_empty(size, dtype=torch.float)
        )
        self._adj: ops.CSR | None = None
        EmbeddingModel.reset_parameters(self)

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        for table in self.by_type(self.embedding.detach()):
            torch.nn.init.xavier_uniform_(table)

    @property
    def adj(self) -> ops.CSR:
        r"""The normalised training graph, over users and then items."""
        if self._adj is None or self._adj.device != self.device:
            with torch.inference_mode(False):  # Training will use it too.
                size = self.num_users, self.num_items
                self._adj = bipartite_adjacency(self.edge_index, size)
        return self._adj

    def by_type(self, x: Tensor) -> tuple[Tensor, Tensor]:
        r"""Cuts a matrix with a row per node into users and items."""
        user, item = x.split([self.num_users, self.num_items])
        return user, item

    def triplets(self, batch: HeteroData) -> Triplets:
        r"""Finds the rows of a batch."""
        users, items = batch[self.edge_type[0]], batch[self.edge_type[2]]
        user, positive = users.src_index, items.dst_pos_index
        negative = items.dst_neg_index
        if negative.dim() == 2:  # Several negatives make several triplets.
            user, positive = (
                index.repeat_interleave(negative.size(1)) for index in (user, positive)
            )
        if not torch.compiler.is_compiling():
            _check.in_range('src_index', user, self.num_users)
            _check.in_range('dst_pos_index', positive, self.num_items)
            _check.in_range('dst_neg_index', negative, self.num_items)
        shift = self.num_users
        return Triplets(
            self.embedding, user, positive + shift, negative.flatten() + shift
        )


def mean(layers: Sequence[Tensor]) -> Tensor:
    return sum(layers[1:], layers[0]) / len(layers)
