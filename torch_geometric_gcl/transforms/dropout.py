from collections.abc import Iterable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import KEPT, Graph
from torch_geometric_gcl.ops.edges import products_above
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.centrality import (
    check_kind,
    find_centrality,
    for_graph,
    uneven_rates,
)
from torch_geometric_gcl.transforms.shares import Graphs, largest, share_of
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    check_node_type,
    find_relations,
    in_one_numbering,
    keep_edges,
    mark_kept,
)


class EdgeDropout(RandomTransform):
    r"""Drops each edge with probability :obj:`p`, as in `SGL
    <https://arxiv.org/abs/2010.10783>`_. Edge attributes follow their edges,
    and are not rescaled.

    The draw belongs to the pair of nodes: all edges between two nodes stay or
    go together, whatever their direction, relation or stored order. So reverse
    relations and undirected graphs stay in step.

    With a :obj:`centrality` :math:`c`, central edges are dropped more rarely, as in
    `GCA <https://arxiv.org/abs/2010.14945>`_. An edge's :math:`a` is :math:`\ln c` of
    the mean of its ends, or of its target if not :obj:`symmetric`. Its probability is
    :math:`p \, (\max a - a) / (\max a - \mathrm{mean} \, a)`, but at most the larger of
    0.7 and :math:`p`.

    Args:
        p (float, optional): The drop probability. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            thin out, with its reverse. (default: all)
        exact (bool, optional): If :obj:`True`, keeps exactly
            :math:`\lfloor (1 - p) m \rfloor` of a relation's :math:`m` pairs,
            in each graph of a batch. (default: :obj:`False`)
        symmetric (bool, optional): If :obj:`False`, each stored edge has a draw of its
            own, so the two directions are dropped apart, as in `GRACE
            <https://arxiv.org/abs/2006.04131>`_. (default: :obj:`True`)
        centrality (str, optional): :obj:`"degree"`, :obj:`"pagerank"` or
            :obj:`"eigenvector"`. (default: :obj:`None`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        exact: bool = False,
        symmetric: bool = True,
        centrality: str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.p = check.rate('p', p)
        self.edge_type = edge_type
        self.exact = check.flag('exact', exact)
        self.symmetric = check.flag('symmetric', symmetric)
        self.centrality = check_kind(centrality)
        if exact and centrality:
            raise InputError("'exact' and 'centrality' do not go together")

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        masks = list(self._masks(data, relations, sizes))
        for relation, mask in zip(relations, masks, strict=True):
            keep_edges(data, relation.store, mask)
        return data

    def _masks(
        self, data: Graph, relations: list[Relation], sizes: Sizes
    ) -> Iterable[Tensor]:
        if self.exact:
            return self._exact_masks(data, relations, sizes)
        if self.symmetric and not self.centrality:
            return self._even_masks(relations, sizes)
        device = relations[0].edge_index.device
        counts = [relation.edge_index.size(1) for relation in relations]
        draw = (
            torch.cat(self.draw_by_pair(relations, sizes))
            if self.symmetric
            else self.draw(torch.rand, sum(counts), device=device)
        )
        return (draw >= self._rates(data, relations, sizes)).split(counts)

    def _rates(
        self, data: Graph, relations: list[Relation], sizes: Sizes
    ) -> Tensor | float:
        if self.centrality is None:
            return self.p

        def rates() -> Tensor:
            score, graph = find_centrality(data, relations, sizes, str(self.centrality))
            index = torch.cat(in_one_numbering(relations, sizes), dim=1)
            weight = score[index].mean(0) if self.symmetric else score[index[1]]
            return uneven_rates(self.p, weight.log(), graph[index[0]])

        settings = self.p, self.centrality, self.symmetric
        return for_graph(data, relations, sizes, 'rates', settings, rates)

    def _even_masks(self, relations: list[Relation], sizes: Sizes) -> Iterator[Tensor]:
        low, high = torch.iinfo(torch.int32).min, torch.iinfo(torch.int32).max
        odd = self.draw_odd(sizes, relations[0].edge_index.device)
        for _, source, target, index in relations:
            bar = low + round(self.p * (high - low))
            yield products_above(index, odd[source], odd[target], bar)

    def _exact_masks(
        self, data: Graph, relations: list[Relation], sizes: Sizes
    ) -> Iterator[Tensor]:
        device, odd = relations[0].edge_index.device, {}
        if self.symmetric:
            odd = self.draw_odd(sizes, device, dtype=torch.int64)
        for _, source, target, (row, col) in relations:
            if self.symmetric:
                draw = odd[source].index_select(0, row) * odd[target].index_select(
                    0, col
                )
            else:
                draw = self.draw_longs(len(row), device)
            graphs = Graphs.of_nodes(data, {source: sizes[source]}, device).at(row)
            yield largest(draw, graphs, partial(share_of, 1 - self.p))


class LayerwiseEdgeDropout(EdgeDropout):
    r"""Draws a separate :class:`EdgeDropout` for each layer, which `SGL
    <https://arxiv.org/abs/2010.10783>`_ calls a random walk. No edge is
    removed: layer :obj:`l` is to use :obj:`edge_index[:, edge_layer_mask[:, l]]`.

    Args:
        num_layers (int): The number of layers :math:`L`.
        p (float, optional): The drop probability. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            mark, with its reverse. (default: all)
        exact (bool, optional): See :class:`EdgeDropout`. (default: :obj:`False`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)

    Shapes:
        - **output:** :obj:`edge_layer_mask` :math:`(|\mathcal{E}|, L)`
    """

    def __init__(
        self,
        num_layers: int,
        p: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        exact: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(p, edge_type=edge_type, exact=exact, generator=generator)
        self.num_layers = check.count('num_layers', num_layers)

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        layers = [self._masks(data, relations, sizes) for _ in range(self.num_layers)]
        for relation, *masks in zip(relations, *layers, strict=True):
            relation.store.edge_layer_mask = torch.stack(masks, dim=1)
        return data


class NodeDropout(RandomTransform):
    r"""Drops each node with probability :obj:`p`, as in `SGL
    <https://arxiv.org/abs/2010.10783>`_. A dropped node loses all its edges,
    and keeps its id and its features, so two views line up row by row.

    A batch gets a :obj:`kept_mask` of its nodes, so that a readout can leave the
    dropped ones out. A single graph has that mask updated if it has one.

    Args:
        p (float, optional): The drop probability. (default: :obj:`0.1`)
        node_type (str, optional): The one type to drop from. (default: all)
        exact (bool, optional): If :obj:`True`, drops exactly
            :math:`\lfloor p n \rfloor` of a type's :math:`n` nodes, in each graph
            of a batch. (default: :obj:`False`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    adds = (KEPT,)

    def __init__(
        self,
        p: float = 0.1,
        *,
        node_type: str | None = None,
        exact: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.p = check.rate('p', p)
        self.node_type = node_type
        self.exact = check.flag('exact', exact)

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, None)
        check_node_type(self.node_type, list(sizes))
        device, kept = relations[0].edge_index.device, {}
        for name, size in sizes.items():
            p = self.p if self.node_type in (None, name) else 0
            if self.exact:
                graphs = Graphs.of_nodes(data, {name: size}, device)
                rank = size - self.draw(torch.randperm, size, device=device)
                draw = rank << (63 - size.bit_length())  # Only high bits are compared.
                kept[name] = ~largest(draw, graphs, partial(share_of, p))
            else:
                kept[name] = self.draw(torch.rand, size, device=device) >= p
        for store, source, target, (row, col) in relations:
            mask = kept[source].index_select(0, row) & kept[target].index_select(0, col)
            keep_edges(data, store, mask)
        mark_kept(data, kept)
        return data
