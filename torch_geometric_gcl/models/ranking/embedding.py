from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl._ranks import ALONE
from torch_geometric_gcl.data.relations import pair_graph, reverses
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.triplets import Triplets, read_triplets
from torch_geometric_gcl.nn import LowRankConv, bipartite_adjacency
from torch_geometric_gcl.transforms import SVDView


class EmbeddingModel(RankingModel):
    r"""A ranking model that learns one :obj:`embedding` table, of the users and
    then the items. Each of the two has its own Xavier-uniform start.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
    """

    _self_loops = False
    _ranks = ALONE  # Among which the columns of the table are shared out.
    node_tables: ClassVar = {'embedding': ('user', 'item')}

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.embedding_dim = _check.count('embedding_dim', embedding_dim)
        size = self.num_users + self.num_items, embedding_dim
        self.embedding = torch.nn.Parameter(
            self.edge_index.new_empty(size, dtype=torch.float)
        )
        self._edge_types = [self.edge_type, *reverses(data, self.edge_type)]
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
                self._adj = bipartite_adjacency(
                    self.edge_index, size, self_loops=self._self_loops
                )
        return self._adj

    def by_type(self, x: Tensor) -> tuple[Tensor, Tensor]:
        r"""Cuts a matrix with a row per node into users and items."""
        user, item = x.split([self.num_users, self.num_items])
        return user, item

    def all_columns(self, x: Tensor) -> Tensor:
        r"""While several processes train on some columns of the table each, joins
        what they have computed from them. Otherwise returns :obj:`x`."""
        return self._ranks.join(x, self.embedding_dim, dim=-1)

    @property
    def other_columns(self) -> tuple[int, int]:
        r"""How many columns the other processes have before this one's, and after,
        for :func:`~torch_geometric_gcl.ops.propagate`."""
        own = self._ranks.part(self.embedding_dim)
        return own.start, self.embedding_dim - own.stop

    def triplets(self, batch: HeteroData, *, whole_graph: bool = False) -> Triplets:
        r"""Finds the rows of a batch, from a
        :class:`~torch_geometric_gcl.loader.TripletLoader` or from any of PyG's
        link loaders in triplet mode.

        Args:
            batch (HeteroData): The batch.
            whole_graph (bool, optional): If :obj:`True`, a sampled batch gives
                only its triplets, as rows of the whole table.
                (default: :obj:`False`)
        """
        size = self.num_users, self.num_items
        return read_triplets(batch, self._edge_types, self.embedding, size, whole_graph)

    def _mean_of_layers(self, first: int, last: int) -> Tensor:
        """Over the whole graph. It holds three tables at a time, for any depth."""
        x: Tensor = self.embedding
        count = last - first + 1
        out = x / count if first == 0 else torch.zeros_like(x)
        for _ in range(last):
            x = ops.spmm(self.adj, x)
            out.add_(x, alpha=1 / count)
        return self.all_columns(out)

    def _graph(self) -> HeteroData:
        """The training pairs, as transforms take them."""
        size = self.num_users, self.num_items
        return pair_graph(self.edge_type, self.edge_index, size)

    def _low_rank(self, rank: int, normalize: bool) -> LowRankConv:
        view = SVDView(rank, normalize=normalize)(self._graph())
        user, item = (view[node_type] for node_type in self.edge_type[::2])
        return LowRankConv(user.svd_source, item.svd_target)


def total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def mean(terms: Sequence[Tensor]) -> Tensor:
    return total(terms) / len(terms)
