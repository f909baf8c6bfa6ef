import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.data.relations import reverses
from torch_geometric_gcl.models.ranking.base import RankingModel, Sides
from torch_geometric_gcl.nn import (
    BPRLoss,
    Contrast,
    ConvEncoder,
    Encoder,
    LightEncoder,
    LinkContrast,
    MemoryBank,
    Nodes,
    View,
)
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.nn.ranking_losses import check_ranking_loss
from torch_geometric_gcl.nn.sharded_graph import ShardedGraph
from torch_geometric_gcl.nn.spectral import spectral_rows
from torch_geometric_gcl.nn.triplets import Triplets
from torch_geometric_gcl.ops.dispatch import autocast

BPR = BPRLoss()


class EmbeddingModel(RankingModel):
    r"""A ranking model that learns one :obj:`embedding` table, of the users and
    then the items. Each of the two has its own Xavier-uniform start.

    A subclass can be built from parts: an encoder from :meth:`bind`, the
    :class:`~torch_geometric_gcl.nn.View` objects in :obj:`views`, which are drawn
    before each epoch, a :class:`~torch_geometric_gcl.nn.Contrast`, and :meth:`rank`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
    """

    _self_loops = False
    views: tuple[View, ...] = ()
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
        self.embedding_dim = check.count('embedding_dim', embedding_dim)
        keys = [self.edge_type, *reverses(data, self.edge_type)]
        size = self.num_users, self.num_items
        self._graph = PairGraph(
            self.edge_index, size, keys, self._self_loops, self.pair_weight
        )
        whole = self._of_whole
        if whole is not None:
            self._graph = ShardedGraph.among(whole.ranks, self._graph, whole.degrees)
        rows, device = sum(self._graph.size), self.edge_index.device
        check_fits('embedding_dim', embedding_dim, 4 * rows * embedding_dim, device)
        self.embedding = torch.nn.Parameter(
            torch.empty(rows, embedding_dim, dtype=torch.float, device=device)
        )
        EmbeddingModel.reset_parameters(self)

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        tables = self.by_type(self.embedding.detach())
        for share, table in zip(self._graph.shares, tables, strict=True):
            _xavier_uniform(table, share)
        for part in (*self._parts(Encoder), *self._parts(Contrast)):
            part.reset_parameters()

    @torch.no_grad()
    def start_spectrally(self, length: float, num_iterations: int = 4) -> None:
        r"""Starts the table from the graph's leading singular vectors, with rows of
        this :obj:`length` (see :func:`~torch_geometric_gcl.nn.spectral_embedding`). The
        sparse products follow an enclosing :obj:`torch.autocast`."""
        matrix = self._graph.sharded(self.device)
        lowered = autocast(self.embedding[:0]).dtype
        start = spectral_rows(matrix, self.embedding_dim, num_iterations, lowered)
        del matrix
        # A little of the random start parts equal rows, and fills any empty columns.
        table = F.normalize(self.embedding, out=self.embedding)
        table.mul_(0.05).add_(start).mul_(length)

    def bind(self, encoder: Module | None, num_layers: int) -> Encoder:
        r"""Returns an encoder of the table on the training graph: a copy of the given
        one, a :class:`~torch_geometric_gcl.nn.ConvEncoder` of a PyG layer, or for
        :obj:`None` a :class:`~torch_geometric_gcl.nn.LightEncoder`."""
        if not isinstance(encoder, Encoder):
            encoder = LightEncoder() if encoder is None else ConvEncoder(encoder)
        self.fixed_shapes = self.fixed_shapes and encoder.fixed_shapes
        return encoder.bind(self._graph, num_layers, self.embedding_dim)

    def rank(self, nodes: Nodes) -> dict[str, Tensor]:
        r"""Returns the term :obj:`bpr`, or :obj:`ranking` if the model has another
        :obj:`ranking_loss`."""
        if (loss := getattr(self, 'ranking_loss', None)) is not None:
            return {'ranking': loss(*nodes.grouped())}
        return {'bpr': getattr(self, 'bpr', BPR)(*nodes)}

    def on_epoch_start(self, epoch: int) -> None:
        super().on_epoch_start(epoch)
        for encoder in self._parts(Encoder):
            for view in self.views:
                encoder.matrices(view, self.device)

    def check_mode(self, mode: str) -> None:
        super().check_mode(mode)
        for encoder in self._parts(Encoder) if mode == 'sampled' else ():
            for view in self.views:
                encoder.check(view, sampled=True)

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        names = ['temperature'] * callable(settings.get('contrast'))
        if isinstance(settings.get('contrast'), Contrast):
            names += 'contrast_keys', 'item_weight', 'max_anchors'
        return dict.fromkeys(names, 'contrast')

    def node_state(self) -> dict[str, Sides | dict[int, Sides]]:
        banks = (k for k, part in self.named_modules() if isinstance(part, MemoryBank))
        return {
            f'{name}.keys': ('user', 'item') for name in banks
        } | super().node_state()

    @contextmanager
    def sharing_columns(self, ranks: Ranks) -> Iterator[None]:
        r"""Within this context, :obj:`embedding` holds only this process's columns.
        Any other weights stay whole."""
        table, sharers = self.embedding, [self, *self._parts(Encoder)]
        table.data = table.data[:, ranks.part(self.embedding_dim)].contiguous()
        for module in sharers:
            module._ranks = ranks
        yield
        table.data = self.all_columns(table.data)
        for module in sharers:
            module._ranks = ALONE

    @contextmanager
    def sharing_users(self, share: Share) -> Iterator[None]:
        r"""Within this context, the model has only the pairs of this process's share
        of the users. The trainer leaves :obj:`embedding` their rows, and a share of the
        items' rows. A model that is built on a shard is always so."""
        if isinstance(self._graph, ShardedGraph):
            yield
            return
        whole = replace(self._graph)
        self._use(ShardedGraph.among(share.ranks, whole, whole.degrees_by_type()))
        yield
        self._use(whole)

    def _use(self, graph: PairGraph) -> None:
        """Gives the model and its parts another graph, and drops their answers."""
        for module in (self, *self._parts(Encoder), *self._parts(LinkContrast)):
            module._graph = graph
        self.eval()

    def _parts(self, kind: type) -> list:
        return [part for part in self.children() if isinstance(part, kind)]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Contrast):
            value.check_table(len(self.embedding), self.embedding_dim)
        if name == 'ranking_loss' and value is not None:
            check_ranking_loss(value)
        super().__setattr__(name, value)

    @property
    def adj(self) -> ops.CSR:
        r"""The normalised training graph, over users and then items."""
        return self._graph.adjacency(self.device)

    def by_type(self, x: Tensor) -> tuple[Tensor, Tensor]:
        r"""Cuts a matrix with a row per node into users and items."""
        user, item = x.split(list(self._graph.size))
        return user, item

    def all_columns(self, x: Tensor) -> Tensor:
        r"""While several processes train on some columns of the table each, joins
        what they have computed from them. Otherwise returns :obj:`x`."""
        return self._ranks.join(x, self.embedding_dim, dim=-1)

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
        return self._graph.triplets(batch, self.embedding, whole_graph)


def _xavier_uniform(table: Tensor, share: Share) -> None:
    """Fills a rank's share of a table with the numbers that the whole would get."""
    if share.ranks == ALONE:
        torch.nn.init.xavier_uniform_(table)
        return
    bound = math.sqrt(6 / (share.total + table.size(1)))
    share.draw_into(table, lambda shape: table.new_empty(shape).uniform_(-bound, bound))
