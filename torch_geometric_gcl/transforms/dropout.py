import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.edges import products_above
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.stores import (
    Graph,
    NodeType,
    Relation,
    check_node_type,
    find_relations,
    keep_edges,
    set_edge_attribute,
)


def _share(rate: float, count: int) -> int:
    """Rounds down, but not for the error in a product such as 0.29 * 100."""
    return math.floor(rate * count + 1e-6)


class EdgeDropout(RandomTransform):
    r"""Drops each edge with probability :obj:`p`, as in `SGL
    <https://arxiv.org/abs/2010.10783>`_. Edge attributes follow their edges,
    and are not rescaled.

    The draw belongs to the pair of nodes: all edges between two nodes stay or
    go together, whatever their direction, relation or stored order. So reverse
    relations and undirected graphs stay in step.

    Args:
        p (float, optional): The drop probability. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            thin out, with its reverse. (default: all)
        exact (bool, optional): If :obj:`True`, keeps exactly
            :math:`\lfloor (1 - p) m \rfloor` of a relation's :math:`m` pairs.
            (default: :obj:`False`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        exact: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.p = check.rate('p', p)
        self.edge_type = edge_type
        self.exact = check.flag('exact', exact)

    def forward(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        for relation, mask in zip(
            relations, self._masks(relations, sizes), strict=True
        ):
            keep_edges(data, relation.store, mask)
        return data

    def _masks(
        self, relations: list[Relation], sizes: dict[NodeType, int]
    ) -> Iterator[Tensor]:
        # Each node draws an odd number. The product of two, which wraps around,
        # is uniform, and is the same from either end: nothing has to be sorted.
        dtype = torch.int64 if self.exact else torch.int32  # Ties would miscount.
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        options: dict[str, Any] = {
            'dtype': dtype,
            'device': relations[0].edge_index.device,
        }
        odd = {
            name: self.draw(torch.randint, low, high, (size,), **options) | 1
            for name, size in sizes.items()
        }
        for _, source, target, index in relations:
            bar = low + round(self.p * (high - low))
            if self.exact:
                distinct = (odd[source][index[0]] * odd[target][index[1]]).unique()
                dropped = len(distinct) - _share(1 - self.p, len(distinct))
                bar = int(distinct[dropped - 1]) if dropped else low
            yield products_above(index, odd[source], odd[target], bar)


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

    def forward(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        layers = [self._masks(relations, sizes) for _ in range(self.num_layers)]
        for relation, *masks in zip(relations, *layers, strict=True):
            mask = torch.stack(masks, dim=1)
            set_edge_attribute(data, relation.store, 'edge_layer_mask', mask)
        return data


class NodeDropout(RandomTransform):
    r"""Drops each node with probability :obj:`p`, as in `SGL
    <https://arxiv.org/abs/2010.10783>`_. A dropped node loses all its edges,
    and keeps its id and its features, so two views line up row by row.

    Args:
        p (float, optional): The drop probability. (default: :obj:`0.1`)
        node_type (str, optional): The one type to drop from. (default: all)
        exact (bool, optional): If :obj:`True`, drops exactly
            :math:`\lfloor p n \rfloor` of a type's :math:`n` nodes.
            (default: :obj:`False`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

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

    def forward(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, None)
        check_node_type(self.node_type, list(sizes))
        device, kept = relations[0].edge_index.device, {}
        for name, size in sizes.items():
            p = self.p if self.node_type in (None, name) else 0
            kept[name] = (
                self.draw(torch.randperm, size, device=device) >= _share(p, size)
                if self.exact
                else self.draw(torch.rand, size, device=device) >= p
            )
        for store, source, target, (row, col) in relations:
            keep_edges(data, store, kept[source][row] & kept[target][col])
        return data
