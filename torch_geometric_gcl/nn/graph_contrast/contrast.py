import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import Parameter

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import (
    Graph,
    NodeType,
    check_graph,
    node_stores,
)
from torch_geometric_gcl.data.link_batches import check_hops, num_hops
from torch_geometric_gcl.nn.contrast import loss_keywords
from torch_geometric_gcl.nn.graph_contrast import encoding, levels, reach, recipe, rows
from torch_geometric_gcl.nn.graph_contrast.arguments import (
    Head,
    as_head,
    as_loss,
    as_pair,
    of_type,
    takes_node,
    through,
)
from torch_geometric_gcl.nn.graph_contrast.depth import depth_of
from torch_geometric_gcl.nn.graph_contrast.layer_state import real_statistics
from torch_geometric_gcl.nn.graph_contrast.momentum import follow, target_of
from torch_geometric_gcl.nn.graph_contrast.rows import Chosen, Encoded

READOUTS = ('sum', 'mean', 'max')
TRIES = 20  # The draws in which two views must differ once.

ByType: TypeAlias = dict[NodeType, Encoded]


class Direction(NamedTuple):
    """Holds the two sides of one call of the loss."""

    anchors: list[ByType]  # And then the corrupted ones, if there are any.
    key: ByType


class GraphContrast(torch.nn.Module):
    r"""Adds contrast to an encoder that you already have: encodes two views of a graph,
    and returns a loss between them, to add to your own or to pretrain with.

    .. code-block:: python

        contrast = GraphContrast(model)
        loss = your_loss + contrast(data)

    Without :obj:`views`, it follows a recipe that is made to be added as it is. Each
    view drops half of the edges, and masks half of the features if there are at least
    16. Unless you give others, the projector subtracts the mean row, the temperature is
    0.7, and :obj:`max_nodes` is 1,024. None of this has a parameter to train.

    The first view gives the anchors of the loss, and the second its keys. At the level
    :obj:`"node-graph"`, and with a :obj:`predictor` or a :obj:`momentum`, the views
    also swap places, and the two losses are averaged. Each node type is contrasted
    within itself, and the types' losses are added. A view that makes no difference to
    the encoder is an error.

    Args:
        encoder (callable or pair): Returns a row per node; for a
            :class:`~torch_geometric.data.HeteroData`, a dictionary of them. At the
            level :obj:`"graph"` it may return a row per graph. Of a pair, each encodes
            one view.
        views (callable or pair, optional): The transform that draws each view, or a
            pair of them, or one that returns both, as a
            :class:`~torch_geometric_gcl.transforms.MultiView` does. :obj:`None` stands
            for the graph itself. (default: the recipe)
        loss (callable or float, optional): A function of anchors and keys, which may
            take further arguments as :class:`Contrast` describes. A number is a
            :obj:`temperature`. (default: an :class:`InfoNCELoss`)
        level (str, optional): What is contrasted: :obj:`"node"` with node,
            :obj:`"graph"` with graph, or each node with its graph,
            :obj:`"node-graph"`. (default: :obj:`"node"`)
        projector (torch.nn.Module or dict or pair, optional): A head before the loss.
            A dictionary has one for each node type. A pair has one for the anchors and
            one for the keys, which at the level :obj:`"node-graph"` are the graphs.
            (default: :obj:`None`)
        temperature (float, optional): That of the default loss. (default: :obj:`0.2`)
        max_nodes (int, optional): At the level :obj:`"node"`, each call contrasts at
            most so many random nodes of a group. (default: all)
        predictor (torch.nn.Module or dict, optional): A further head for the anchors
            alone, as in `BGRL <https://arxiv.org/abs/2102.06514>`_.
            (default: :obj:`None`)
        momentum (float, optional): If set, the keys come from a target encoder, which
            is the second of a pair, or else a copy. Before each training step it keeps
            this share of its weights, and takes the rest from the first encoder. A
            single projector is followed likewise. (default: :obj:`None`)
        corruption (callable, optional): Makes the negatives of a :class:`JSDLoss` from
            the anchors' view, as in `Deep Graph Infomax
            <https://arxiv.org/abs/1809.10341>`_. (default: :obj:`None`)
        readout (str or Aggregation, optional): How a graph's nodes are pooled:
            :obj:`"sum"`, :obj:`"mean"` or :obj:`"max"`. Dropped nodes are left out.
            (default: :obj:`"sum"` in a batch of graphs, and else :obj:`"mean"`)
        inputs (List[str], optional): The attributes of a view that the encoder takes,
            in order; of a :class:`~torch_geometric.data.HeteroData`, as dictionaries.
            (default: :obj:`x`, :obj:`edge_index` or :obj:`adj_t`, and what else the
            encoder's arguments name, such as :obj:`edge_weight`; or the view itself,
            for an only argument :obj:`data`)
    """

    def __init__(
        self,
        encoder: Callable | Sequence[Callable],
        views: Callable | Sequence[Callable | None] | str | None = recipe.RECIPE,
        loss: Callable | float | None = None,
        level: str = 'node',
        projector: Head | Sequence[Head] = None,
        *,
        temperature: float | None = None,
        max_nodes: int | None = None,
        predictor: Head = None,
        momentum: float | None = None,
        corruption: Callable | None = None,
        readout: str | Callable | None = None,
        inputs: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.level = check.choice('level', level, levels.LEVELS)
        self.momentum = None if momentum is None else check.rate('momentum', momentum)
        if isinstance(views, str) and views == recipe.RECIPE:
            views, max_nodes = recipe.recipe_view, max_nodes or recipe.MAX_NODES
            projector = recipe.Centre() if projector is None else projector
            loss = recipe.TEMPERATURE if loss is temperature is None else loss
        self.max_nodes = max_nodes and check.count('max_nodes', max_nodes, 2)
        self.views = as_pair('views', views, may_be_none=True)
        if learned := [x for x in self.views if isinstance(x, torch.nn.Module)]:
            self.learned_views = torch.nn.ModuleList(learned)
        # A second encoder or projector is `None` where the first serves both sides.
        self.encoder, second = as_pair('encoder', encoder)
        self.second_encoder: Any = None if second is self.encoder else second
        is_pair = isinstance(projector, list | tuple)
        self.projector, second = as_pair('projector', as_head(projector))
        self.key_projector: Any = second if is_pair else None
        self.predictor = None if predictor is None else as_head(predictor)
        self._follows_projector = momentum is not None and not is_pair
        if momentum is not None:
            self.second_encoder = target_of(self.encoder, self.second_encoder)
        if self._follows_projector:
            self.key_projector = target_of(self.projector, None)
        self.loss, self.corruption = as_loss(loss, temperature), corruption
        self._takes_node = takes_node(self.loss)
        names = ['x', 'y', 'node'][: 2 + self._takes_node]
        self._takes = loss_keywords('loss', self.loss, *names)
        if corruption is not None:
            self._need('corrupted', "a 'corruption': use JSDLoss")
        if level == 'node-graph' and getattr(self.loss, 'needs_keys', True):
            self._need('keys', "the level 'node-graph'")
        if isinstance(readout, str):
            check.choice('readout', readout, READOUTS)
        self.readout = readout
        self.inputs = [inputs] if isinstance(inputs, str) else inputs
        self._has_differed = self._fits_hops = False

    def named_parameters(
        self, prefix: str = '', recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        r"""Yields its parameters, and those of the modules that an encoder is a method
        of, or names in its code."""
        own = [*super().named_parameters(prefix, recurse, remove_duplicate)]
        yield from own
        known, start = {id(x) for _, x in own}, prefix and f'{prefix}.'
        for n, module in enumerate(self._encoder_modules() if recurse else ()):
            for name, weight in module._parameters.items():
                if weight is not None and id(weight) not in known:
                    known.add(id(weight))
                    yield f'{start}encoder.{n}.{name}', weight

    def _encoder_modules(self) -> list[torch.nn.Module]:
        return encoding.modules_of(self._anchor_encoders(), depth=3)

    def _need(self, keyword: str, purpose: str) -> None:
        if keyword not in self._takes:
            raise InputError(
                f"{self.loss} takes no '{keyword}', so it cannot serve {purpose}"
            )

    def forward(
        self,
        data: Graph,
        nodes: Chosen = None,
        *,
        positives: Tensor | Mapping[str, Tensor] | None = None,
    ) -> Tensor:
        r"""Returns the contrastive term, a scalar.

        Args:
            data (Data or HeteroData or TemporalData): The graph or mini-batch.
            nodes (torch.Tensor or list or dict, optional): The indices or the mask of
                the nodes to contrast: one group, a list of groups, or a group for each
                node type. A repeated node counts once. Time grows with the square of a
                group, under most losses. (default: the seeds of a loader's batch, which
                for a link loader are the ends of its pairs, and else all)
            positives (torch.Tensor or dict, optional): Further positives of the nodes,
                or at the level :obj:`"graph"` of the graphs, as labels or as pairs:
                see :class:`InfoNCELoss`. (default: :obj:`None`)
        """
        check_graph(data)
        if positives is not None:
            self._need('positives', 'further positives: use InfoNCELoss or NTXentLoss')
        self._check_level(data, nodes, positives)
        data = rows.numbered(data, marks_kept=self.level != 'node')
        if self.momentum is not None and self.training and torch.is_grad_enabled():
            follow(self.second_encoder, self.encoder, self.momentum)
            if self._follows_projector:
                follow(self.key_projector, self.projector, self.momentum)
        with real_statistics(self._encoder_modules()):
            self._check_hops(data)
            directions = self._directions(data)
        terms = [
            self._term(data, direction, name, index, of_type(positives, name))
            for direction in directions
            for name, index in rows.groups(data, nodes, direction.key)
        ]
        return torch.stack(terms).sum() / len(directions)

    def _check_hops(self, data: Graph) -> None:
        """Refuses a sampled batch with fewer hops than the encoder has layers."""
        if self._fits_hops or num_hops(data) is None:
            return
        inputs = self._inputs(self.encoder, data)
        if all(encoding.has(data, name) for name in inputs.names):
            call = partial(encoding.encode, self.encoder, data, inputs)
            check_hops(data, depth_of(call, encoding.modules_of(self.encoder)))
        self._fits_hops = torch.is_grad_enabled()

    def _check_level(self, data: Graph, nodes: Chosen, positives: Any) -> None:
        if self.level == 'graph' and nodes is not None:
            raise InputError("At the level 'graph', no 'nodes' can be chosen")
        if self.level == 'node-graph' and positives is not None:
            raise InputError(
                "At the level 'node-graph', there are no further 'positives'"
            )
        needs_others = self.level == 'graph' or 'keys' in self._takes
        if self.level != 'node' and self.corruption is None and needs_others:
            levels.check_other_graphs(self.level, data)

    def _directions(self, data: Graph) -> list[Direction]:
        views, anchors = self._encoded_views(data)
        encoders = self._anchor_encoders()
        keys = anchors
        if self.momentum is not None:
            with torch.no_grad():
                keys = [self._encode(self.second_encoder, view, data) for view in views]
        is_lopsided = self.level == 'node-graph' or keys is not anchors
        is_lopsided |= self.predictor is not None
        is_swapped = is_lopsided and anchors[0] is not anchors[1]
        found = []
        for side in range(1 + is_swapped):
            found.append(Direction([anchors[side]], keys[1 - side]))
            if self.corruption is not None:
                view = self.corruption(copy.copy(views[side]))
                self._check_reach(encoders[side], views[side], view)
                found[-1].anchors.append(self._encode(encoders[side], view, data))
        return found

    def _anchor_encoders(self) -> tuple[Callable, Callable]:
        is_one = self.second_encoder is None or self.momentum is not None
        return self.encoder, self.encoder if is_one else self.second_encoder

    def _encoded_views(self, data: Graph) -> tuple[Sequence[Graph], list[ByType]]:
        """Two draws can be equal by chance. So until they have once differed, views
        that the encoder cannot tell apart are drawn again."""
        first, second = self._anchor_encoders()
        for _ in range(TRIES):
            views = self._draw(data)
            for encoder, view in zip((first, second), views, strict=True):
                self._check_reach(encoder, data, view)
            encoded = [self._encode(first, views[0], data)]
            if first is second and views[0] is views[1] and self.level == 'node-graph':
                return views, encoded * 2
            encoded.append(self._encode(second, views[1], data))
            if self._has_differed or first is not second or self.level == 'node-graph':
                return views, encoded
            names = self._inputs(first, views[0]).names
            outputs = [{name: side.x for name, side in x.items()} for x in encoded]
            if reach.differ(views[0], views[1], names):
                self._has_differed, fault = not reach.same(*outputs), reach.IGNORED
            elif views[0] is views[1] and self.momentum is self.corruption is None:
                self._has_differed, fault = not reach.same(*outputs), reach.NO_VIEW
            elif reach.differ(data, views[0], names) and views[0].num_edges:
                fault = reach.FIXED
            else:  # The views were to change nothing, or have left nothing.
                return views, encoded
            if self._has_differed:
                return views, encoded
        raise InputError(fault)

    def _draw(self, data: Graph) -> Sequence[Graph]:
        first, second = self.views
        views = data if first is None else first(copy.copy(data))
        if not isinstance(views, tuple | list):
            views = views, data if second is None else second(copy.copy(data))
        if len(views) != 2:
            raise InputError(f"'views' must give two views (got {len(views)})")
        for view in views:
            check_graph(view)
        return views

    def _inputs(self, encoder: Callable, view: Graph) -> encoding.Inputs:
        if self.inputs is not None:
            return encoding.named_inputs(encoder, self.inputs)
        return encoding.infer_inputs(encoder, view, is_pooled=self.level == 'graph')

    def _check_reach(self, encoder: Callable, data: Graph, view: Graph) -> None:
        names = self._inputs(encoder, view).names
        for name in names:
            encoding.value_of(view, name)
        reach.check_reach(data, view, names, is_told=self.inputs is not None)

    def _encode(self, encoder: Callable, view: Graph, data: Graph) -> ByType:
        if self.level == 'graph' and not encoding.has(view, 'adj_t'):
            view = rows.without_dropped(view)
        output = encoding.encode(encoder, view, self._inputs(encoder, view))
        return rows.located(output, view, data)

    def _term(
        self,
        data: Graph,
        direction: Direction,
        name: NodeType,
        nodes: Tensor | None,
        positives: Tensor | None,
    ) -> Tensor:
        anchors = [side[name] for side in direction.anchors]
        if self.level == 'node':
            if self.views[0] is recipe.recipe_view:
                recipe.check_rows(anchors[0])
            size = rows.num_nodes(data, name, anchors[0])
            nodes = rows.at_most(self.max_nodes, nodes, anchors[0], size)
        found = levels.pair_up(
            self.level, data, anchors, direction.key[name], nodes, self.readout
        )
        if not len(found.anchors[0]):
            return found.anchors[0].sum()
        x, *corrupted = (self._as_anchors(x, name) for x in found.anchors)
        head = self.projector if self.key_projector is None else self.key_projector
        y, node = through(head, found.keys, name), found.nodes
        options = {'corrupted': corrupted[0]} if corrupted else {}
        if positives is not None:
            size = rows.num_nodes(data, name, anchors[0])
            options['positives'] = rows.among(positives, node, size)
        if found.key_row is not None:
            options |= {'keys': y, 'weight': x.new_ones(len(x))}
            y, node = y.index_select(0, found.key_row), found.key_row
        elif self._takes_node:
            node = torch.arange(len(x), device=x.device) if node is None else node
            ids = node_stores(data).get(name, {}).get('n_id')
            if self.level == 'node' and ids is not None:
                node = ids[node]  # A loss with a memory goes by the whole graph's ids.
        options = {k: v for k, v in options.items() if k in self._takes}
        return self.loss(x, y, *[node] * self._takes_node, **options)

    def _as_anchors(self, x: Tensor, name: NodeType) -> Tensor:
        x = through(self.projector, x, name)
        return x if self.predictor is None else through(self.predictor, x, name)

    def extra_repr(self) -> str:
        return f'views={self.views}, level={self.level!r}'
