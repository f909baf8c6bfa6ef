import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.ranks import ALONE
from torch_geometric_gcl.data.link_batches import check_hops
from torch_geometric_gcl.nn.adjacency import SYMMETRIC
from torch_geometric_gcl.nn.layers import Layers, Pass, mean
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.nn.triplets import Triplets
from torch_geometric_gcl.nn.views import View, adds_edges, changes, draw, probe


class Encoder(torch.nn.Module):
    r"""Propagates a table of users and then items over their graph, for a batch and
    any number of :class:`View` objects. A subclass gives :meth:`propagate`.

    .. code-block:: python

        encoder = LightEncoder().bind(data, num_layers=3, embedding_dim=64)
        clean, noisy = encoder(table, batch, View(), View(noise=0.1))
        loss = BPRLoss()(*clean.mean()) + contrast(clean.mean(), noisy.mean())

    A batch comes from a :class:`~torch_geometric_gcl.loader.TripletLoader`, or from
    one of PyG's link loaders in triplet mode. On a sampled batch, only the sampled
    edges are used.

    Attributes:
        mixes_columns (bool): Whether a column of the output depends on other columns
            of the input. If not, processes can share out the columns.
        fixed_shapes (bool): Whether its shapes depend only on the batch size.
        takes_weights (bool): Whether it reads the weights of the edges.
        exponents (Tuple[float, float]): An edge's weight is divided by these powers of
            the degrees of its target and of its source.
    """

    mixes_columns, fixed_shapes, takes_weights = True, False, True
    exponents = SYMMETRIC
    num_layers: int
    embedding_dim: int
    _graph: PairGraph | None = None
    _ranks = ALONE  # Among which the columns are shared out.
    _epoch = 0  # Views are drawn anew when it changes.

    def bind(
        self,
        data: HeteroData | PairGraph,
        num_layers: int = 3,
        embedding_dim: int = 64,
        *,
        edge_type: EdgeType | str | None = None,
    ) -> Self:
        r"""Returns a copy of this encoder for one graph, with new weights.

        Args:
            data (HeteroData): The training graph.
            num_layers (int, optional): The depth. (default: :obj:`3`)
            embedding_dim (int, optional): The width of the table.
                (default: :obj:`64`)
            edge_type (Tuple[str, str, str] or str, optional): The relation from
                users to items. (default: inferred)
        """
        bound = copy.deepcopy(self, {id(self._graph): self._graph})
        bound._graph = (
            data if isinstance(data, PairGraph) else PairGraph.of(data, edge_type)
        )
        if bound._graph.weight is not None and not self.takes_weights:
            warnings.warn(
                f'{self._get_name()} propagates without the weights of the edges, so '
                'they only decide how often a pair is drawn',
                stacklevel=2,
            )
            bound._graph = replace(bound._graph, weight=None)
        bound.num_layers = check.count('num_layers', num_layers, 0)
        bound.embedding_dim = check.count('embedding_dim', embedding_dim)
        bound.reset_parameters()
        return bound.to(bound._graph.pairs.device)

    def reset_parameters(self) -> None:
        r"""Makes the learnable parameters, or draws them again."""

    def propagate(
        self, adjs: list[ops.CSR], x: Tensor, rows: Tensor | None, noises: list[float]
    ) -> list[Tensor]:
        r"""Returns layer 0 and each further layer, for one view per noise length, as
        :func:`~torch_geometric_gcl.ops.propagate` does.

        Args:
            adjs (List[CSR]): The normalised matrix of each layer.
            x (torch.Tensor): The table.
            rows (torch.Tensor or None): The rows to return, or all.
            noises (List[float]): The length of each view's noise.
        """
        raise NotImplementedError

    def forward(self, table: Tensor, batch: HeteroData, *views: View) -> list[Layers]:
        r"""Returns the :class:`Layers` of each view; without any, of the plain graph.
        Views of the plain graph that need the same nodes make one pass together."""
        views = views or (View(),)
        at = self._bound().triplets(batch, self._checked(table), False)
        check_hops(batch, self.num_layers)
        groups: dict[int | str, list[int]] = {}
        for place, view in enumerate(views):
            if not isinstance(view, View):
                raise InputTypeError(f'A view must be a View (got {view!r})')
            if view.graph is not None and any(view is v for v in views[:place]):
                raise InputError(f'{view} is given twice, and would be drawn once')
            key = view.nodes if view.graph is None else place
            groups.setdefault(key, []).append(place)
        out: dict[int, Layers] = {}
        for places in groups.values():
            shared = self._pass(at, [views[place] for place in places])
            out |= {place: Layers(shared, n) for n, place in enumerate(places)}
        return [out[place] for place in range(len(views))]

    def readout(self, table: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        r"""Returns the mean of the layers from :obj:`start` up to, but without,
        :obj:`stop`, for all nodes of the plain graph."""
        stop = self.num_layers + 1 if stop is None else stop
        return self._join(self._mean(self._checked(table), start, stop - 1))

    def on_epoch_start(self, epoch: int) -> None:
        r"""Has every view drawn anew when it is next used."""
        self._epoch += 1

    def check_mode(self, mode: str) -> None:
        r"""Refuses to be shared out by :obj:`"users"`, and by :obj:`"columns"` if it
        mixes them."""
        if mode == 'users':
            raise InputError(
                f'{self._get_name()} needs the whole graph, so processes cannot share '
                'out the users: start it without torchrun'
            )
        if mode == 'columns' and self.mixes_columns:
            raise InputError(
                f'{self._get_name()} mixes columns, so processes cannot share them '
                "out: set 'num_neighbors', or start it without torchrun"
            )

    def matrices(self, view: View, device: torch.device) -> list[ops.CSR]:
        r"""Returns the matrix of each layer in a view, which is drawn if it is due."""
        graph = self._bound()
        if view.graph is None:
            return [self._plain(device)] * self.num_layers
        occasion = graph, self.num_layers, self._epoch, device
        if view._drawn[0] != occasion:
            if view._drawn[0] is None:
                self.check(view)
            view._drawn = occasion, []  # Frees the old matrices first.
            drawn = draw(view, graph, self.num_layers, device, self.exponents)
            view._drawn = occasion, drawn
            view._fits_samples = False
        return view._drawn[1]

    def check(self, view: View, sampled: bool = False) -> None:
        r"""Raises a :obj:`ValueError` if the view would have no effect or a wrong
        one, on the whole graph or else on :obj:`sampled` batches."""
        graph = self._bound()
        if view.strict and not self.num_layers and (view.graph or view.noise):
            raise InputError(f'{view} has no effect without a layer')
        if view.graph is None or not (view.strict or sampled):
            return
        has_effect = not view.strict
        for edges in probe(view, graph, self.num_layers):
            if edges[1] is not None and not self.takes_weights:
                raise InputError(
                    f'{view.graph!r} weighs edges, which {self._get_name()} ignores'
                )
            if sampled:
                self._refuse_new_edges(view, edges[0])
            has_effect = has_effect or changes(edges, graph)
            if has_effect and not sampled:
                return
        if not has_effect:
            raise InputError(
                f'{view.graph!r} leaves the edges as they are, so as a view it would '
                'have no effect. If it needs users and items as one node type, give '
                'View(transform, homogeneous=True)'
            )

    def _refuse_new_edges(self, view: View, index: Tensor) -> None:
        if adds_edges(index, self._bound()):
            raise InputError(
                f'{view.graph!r} adds edges, which a sampled batch lacks: train on the '
                "whole graph, without 'num_neighbors'"
            )

    def _pass(self, at: Triplets, views: Sequence[View]) -> Pass:
        first, noises = views[0], [view.noise for view in views]
        if not self.num_layers:
            for view in views:
                self.check(view)
        adjs = self.matrices(first, at.table.device)
        if at.node is not None:
            distinct = dict.fromkeys(adjs)
            if first.graph is not None and not first._fits_samples:
                for adj in distinct:
                    self._refuse_new_edges(first, adj.index)
                first._fits_samples = True
            local = {adj: at.local(adj) for adj in distinct}
            adjs = [local[adj] for adj in adjs]
        rows = torch.cat([at.user, at.positive]) if first.nodes == 'pairs' else at.rows
        inner, outer = (None, rows) if first.nodes == 'all' else (rows, None)
        return Pass(
            self.propagate(adjs, at.table, inner, noises), at, outer, self._join
        )

    def _mean(self, x: Tensor, first: int, last: int) -> Tensor:
        adjs = [self._plain(x.device)] * last
        return mean(self.propagate(adjs, x, None, [0.0])[first:]).squeeze(0)

    def _plain(self, device: torch.device) -> ops.CSR:
        return self._bound().adjacency(device, self.exponents)

    def _join(self, x: Tensor) -> Tensor:
        return self._ranks.join(x, self.embedding_dim, dim=-1)

    def _bound(self) -> PairGraph:
        if self._graph is None:
            raise InputError('The encoder has no graph: use what bind(data) returns')
        return self._graph

    def _checked(self, table: Tensor) -> Tensor:
        check.tensor('table', table, 'float', (sum(self._bound().size), None))
        return table
