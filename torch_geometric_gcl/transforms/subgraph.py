import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.containers import KEPT, Graph
from torch_geometric_gcl.data.relations import pair_keys
from torch_geometric_gcl.ops.edges import marked_columns
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.shares import Graphs, largest
from torch_geometric_gcl.transforms.stores import (
    by_type,
    find_relations,
    in_one_numbering,
    keep_edges,
    mark_kept,
)


class SubgraphTransform(RandomTransform):
    """Keeps the edges among the nodes that `_reach` finds from random seeds."""

    adds = (KEPT,)

    def __init__(
        self,
        seed_ratio: float,
        edge_type: EdgeType | str | None,
        generator: torch.Generator | None,
    ) -> None:
        super().__init__(generator)
        self.seed_ratio = check.rate('seed_ratio', seed_ratio)
        self.edge_type = edge_type

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        edges = in_one_numbering(relations, sizes)
        every = edges[0] if len(edges) == 1 else torch.cat(edges, dim=1)
        degree = every.flatten().bincount(minlength=sum(sizes.values()))
        nodes = degree.nonzero().view(-1)
        graphs = Graphs.of_nodes(data, sizes, nodes.device).at(nodes)
        draw = self.draw_longs(len(nodes), nodes.device)
        reached = self._reach(
            every, degree, nodes[largest(draw, graphs, self._num_seeds)]
        )
        for relation, index in zip(relations, edges, strict=True):
            source, target = (reached.index_select(0, end) for end in index)
            keep_edges(data, relation.store, source & target)
        mark_kept(data, by_type(reached, sizes))
        return data

    def _num_seeds(self, count: Tensor) -> Tensor:
        share = (self.seed_ratio * count).round().long()
        return share.clamp(min=int(self.seed_ratio > 0)).minimum(count)

    def _reach(self, edges: Tensor, degree: Tensor, seeds: Tensor) -> Tensor:
        """Marks the nodes that it finds, along the edges in either direction."""
        raise NotImplementedError


class RandomWalkSubgraph(SubgraphTransform):
    r"""Keeps the subgraph induced by random walks, as in `GraphCL
    <https://arxiv.org/abs/2010.13902>`_ and `GCC
    <https://arxiv.org/abs/2006.09963>`_: the edges whose two ends were both
    visited. A step takes a uniform edge of its node, in either direction. All
    nodes keep their ids and features, and are marked as by :class:`NodeDropout`.

    Args:
        walk_length (int, optional): The steps of each walk. (default: :obj:`10`)
        seed_ratio (float, optional): The share of the nodes with an edge that
            start a walk; at least one in each graph. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            walk on and thin out, with its reverse. (default: all)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        walk_length: int = 10,
        seed_ratio: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(seed_ratio, edge_type, generator)
        self.walk_length = check.count('walk_length', walk_length)

    def _reach(self, edges: Tensor, degree: Tensor, seeds: Tensor) -> Tensor:
        both_ways = torch.cat([pair_keys(edges), pair_keys(edges.flip(0))])
        neighbor = sorted_keys(both_ways).bitwise_and_(2**32 - 1)
        first, at = degree.cumsum(0) - degree, seeds
        reached = torch.zeros_like(degree, dtype=torch.bool).index_fill_(0, seeds, True)
        for _ in range(self.walk_length):
            draw = self.draw(torch.randint, 2**62, at.shape, device=at.device)
            at = neighbor[first[at] + draw % degree[at]]
            reached[at] = True
        return reached


class KHopSubgraph(SubgraphTransform):
    r"""Keeps the ego networks of random seeds, as in `GCC
    <https://arxiv.org/abs/2006.09963>`_: the edges whose two ends both lie
    within :obj:`num_hops` of a seed, in either direction. All nodes keep their
    ids and features, and are marked as by :class:`NodeDropout`.

    Args:
        num_hops (int, optional): The radius. (default: :obj:`2`)
        seed_ratio (float, optional): The share of the nodes with an edge that
            are seeds; at least one in each graph. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            follow and thin out, with its reverse. (default: all)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        num_hops: int = 2,
        seed_ratio: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(seed_ratio, edge_type, generator)
        self.num_hops = check.count('num_hops', num_hops)

    def _reach(self, edges: Tensor, degree: Tensor, seeds: Tensor) -> Tensor:
        reached = torch.zeros_like(degree, dtype=torch.bool).index_fill_(0, seeds, True)
        for _ in range(self.num_hops):
            source, target = (reached.index_select(0, end) for end in edges)
            reached.index_fill_(
                0, marked_columns(edges, source ^ target).flatten(), True
            )
        return reached
