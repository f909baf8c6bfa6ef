import copy

import torch
from torch import Tensor
from torch_geometric.data import TemporalData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.containers import Graph, NodeType
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.centrality import (
    check_kind,
    find_centrality,
    rates_by_gap,
)
from torch_geometric_gcl.transforms.features import FeatureTransform
from torch_geometric_gcl.transforms.forms import events_as_graph, unpack_matrices
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    by_type,
    find_relations,
    node_labels,
)

MODES = ('col', 'row', 'all')


def _masked(name: str, x: Tensor, mask: Tensor, fill_value: float | None) -> Tensor:
    if fill_value is None and not (x.is_floating_point() or x.dtype == torch.bool):
        raise InputTypeError(
            f"'{name}' holds whole numbers, which may be ids, and 0 may be one of "
            "them: give the 'fill_value' that stands for a masked entry"
        )
    mask = mask.view(*mask.shape, *[1] * (x.dim() - mask.dim()))
    return x.new_full((), fill_value or 0).where(mask, x)


def _num_graphs(graph: Tensor) -> int:
    return int(graph.max()) + 1 if len(graph) else 1


class FeatureMasking(FeatureTransform):
    r"""Masks node features with probability :obj:`p`, as in `GRACE
    <https://arxiv.org/abs/2006.04131>`_. The rest is not rescaled. Each graph of
    a batch has its own draw.

    With a :obj:`centrality` :math:`c`, the features of central nodes are masked more
    rarely, as in `GCA <https://arxiv.org/abs/2010.14945>`_. Column :math:`m` has
    :math:`a = \ln \sum_i c_i |x_{im}|`, and its probability follows from that as in
    :class:`EdgeDropout`.

    Args:
        p (float, optional): The probability of masking. (default: :obj:`0.1`)
        mode (str, optional): What is drawn: :obj:`"col"` for whole features,
            :obj:`"row"` for whole nodes, :obj:`"all"` for single entries.
            A vector is masked entry by entry. (default: :obj:`"col"`)
        fill_value (float, optional): The masked value. Whole numbers need one, since
            they may be ids. (default: :obj:`0`)
        centrality (str, optional): :obj:`"degree"`, :obj:`"pagerank"` or
            :obj:`"eigenvector"`, for the mode :obj:`"col"`. (default: :obj:`None`)
        attr (str, optional): The attribute. (default: :obj:`"x"`)
        node_type (str, optional): The one type to change.
            (default: all that have the attribute)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        mode: str = 'col',
        *,
        fill_value: float | None = None,
        centrality: str | None = None,
        attr: str = 'x',
        node_type: str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(attr, node_type, generator)
        self.p = check.rate('p', p)
        self.mode = check.choice('mode', mode, MODES)
        self.fill_value = fill_value
        self.centrality = check_kind(centrality)
        if centrality and mode != 'col':
            raise InputError("'centrality' weighs columns, so 'mode' must be 'col'")

    def _change(self, x: Tensor, data: Graph, node_type: NodeType) -> Tensor:
        if self.mode != 'col' or x.dim() == 1:
            shape = x.shape if self.mode == 'all' else len(x)
            mask = self.draw(torch.rand, shape, device=x.device) < self.p
            return _masked(self.attr, x, mask, self.fill_value)
        graph = node_labels(data, node_type, len(x), 'batch', x.device)
        count = _num_graphs(graph) if 'batch' in data else 1
        draw = self.draw(torch.rand, (count, *x.shape[1:]), device=x.device)
        rates = self._rates(x, data, node_type, graph) if self.centrality else self.p
        mask = draw < rates
        return _masked(
            self.attr,
            x,
            mask if count == 1 else mask.index_select(0, graph),
            self.fill_value,
        )

    def _rates(
        self, x: Tensor, data: Graph, node_type: NodeType, graph: Tensor
    ) -> Tensor:
        data = (
            events_as_graph(data) if isinstance(data, TemporalData) else copy.copy(data)
        )
        unpack_matrices(data)
        relations, sizes = find_relations(data, None)
        score = find_centrality(data, relations, sizes, str(self.centrality)).score
        own = by_type(score, sizes).get(node_type, score.new_ones(len(x)))
        check.tensor(
            f"the centrality of the rows of '{self.attr}'", own, 'float', (len(x),)
        )
        size = x.detach().flatten(1).float().abs()
        weight = (
            (own @ size).unsqueeze(0)
            if (count := _num_graphs(graph)) == 1
            else size.new_zeros(count, size.size(1)).index_add_(
                0, graph, size.mul_(own.unsqueeze(1))
            )
        )
        used = weight > 0
        weight = weight.log()
        top = weight.amax(1, keepdim=True)
        gaps = (top - weight).where(used, 0)
        mean = gaps.sum(1, keepdim=True) / used.sum(1, keepdim=True)
        rates = rates_by_gap(self.p, gaps, mean).where(used, self.p)
        return rates.view(count, *x.shape[1:])


class EdgeAttrMasking(RandomTransform):
    r"""Masks the features of edges with probability :obj:`p`, as
    :class:`FeatureMasking` does those of nodes. Both directions of an edge are masked
    alike.

    Args:
        p (float, optional): The probability of masking. (default: :obj:`0.1`)
        mode (str, optional): :obj:`"col"`, :obj:`"row"` or :obj:`"all"`, as in
            :class:`FeatureMasking`. (default: :obj:`"col"`)
        fill_value (float, optional): See :class:`FeatureMasking`. (default: :obj:`0`)
        attr (str, optional): The attribute. (default: :obj:`"edge_attr"`, or else
            the :obj:`"msg"` of events)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to change,
            with its reverse. (default: all that have the attribute)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        mode: str = 'col',
        *,
        fill_value: float | None = None,
        attr: str | None = None,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.p = check.rate('p', p)
        self.mode = check.choice('mode', mode, MODES)
        self.fill_value, self.attr, self.edge_type = fill_value, attr, edge_type

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        is_events = 'msg' in data and 'edge_attr' not in data
        name = self.attr or ('msg' if is_events else 'edge_attr')
        by_shape: dict[tuple[int, ...], list[Relation]] = {}
        for relation in (relation for relation in relations if name in relation.store):
            x = relation.store[name]
            if (
                not isinstance(x, Tensor)
                or x.shape[:1] != relation.edge_index.shape[1:]
            ):
                raise InputTypeError(f"'{name}' must be a dense tensor, a row per edge")
            by_shape.setdefault(x.shape[1:], []).append(relation)
        if not by_shape:
            raise InputError(f"'data' has no edge features '{name}'")
        for shape, alike in by_shape.items():
            masks = self._masks(data, alike, sizes, shape)
            for (store, *_), mask in zip(alike, masks, strict=True):
                store[name] = _masked(name, store[name], mask, self.fill_value)
        return data

    def _masks(
        self,
        data: Graph,
        relations: list[Relation],
        sizes: Sizes,
        shape: tuple[int, ...],
    ) -> list[Tensor]:
        if self.mode != 'col' or not shape:
            each = shape if self.mode == 'all' else ()
            return [x < self.p for x in self.draw_by_pair(relations, sizes, each)]
        device = relations[0].edge_index.device
        graphs = {
            k: node_labels(data, k, size, 'batch', device) for k, size in sizes.items()
        }
        count = max(map(_num_graphs, graphs.values()))
        mask = self.draw(torch.rand, (count, *shape), device=device) < self.p
        if count == 1:
            return [mask] * len(relations)
        return [
            mask.index_select(0, graphs[source].index_select(0, index[0]))
            for _, source, _, index in relations
        ]
