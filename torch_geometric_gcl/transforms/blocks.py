"""The graphs of a batch as dense matrices, in a few stacks of like size."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.utils import cumsum

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import node_stores

JOINED = "This transform keeps a batch's graphs apart, but an edge joins two of them"
MOST_CELLS = 2**24  # A stack of several graphs has no more.
GROWTH = (
    1.4  # The largest graph of a stack has at most so many times the smallest's nodes.
)


class Stack(NamedTuple):
    """Holds some graphs' nodes, with a row for each graph that -1 fills up."""

    nodes: Tensor

    @property
    def is_node(self) -> Tensor:
        return self.nodes >= 0

    def dense(self, index: Tensor, weight: Tensor, size: int) -> Tensor:
        """Returns each graph's part of a sparse matrix over `size` nodes."""
        count, width = self.nodes.shape
        place = index.new_full((size + 1,), -1)
        place[self.nodes.flatten()] = torch.arange(count * width, device=index.device)
        own = (place[index[0]] >= 0).nonzero().view(-1)
        row, column = place[index[:, own]]
        if (row // width != column // width).any():
            raise InputError(JOINED)
        cells = weight.new_zeros(count * width * width)
        cells.index_add_(0, row * width + column % width, weight[own])
        return cells.view(count, width, width)

    def best(self, matrices: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Returns the entries and the values of each node's `k` largest within its
        graph. Of equal values, that of the first node wins."""
        graph, row = self.is_node.nonzero().T
        values = matrices[graph, row].masked_fill_(~self.is_node[graph], -torch.inf)
        value, column = values.topk(min(k, values.size(1)))
        is_tied = value == value[:, -1:]  # These places go to the first such columns.
        count = (values == value[:, -1:]).cumsum(1, dtype=torch.int32)
        column = torch.searchsorted(count, is_tied.cumsum(1, dtype=torch.int32)).where(
            is_tied, column
        )
        at, rank = (value > -torch.inf).nonzero().T
        ends = self.nodes[graph[at], torch.stack([row[at], column[at, rank]])]
        return ends, value[at, rank]


def stacks_of(graph: Tensor) -> Iterator[Stack]:
    """Yields all nodes once, given the graph of each."""
    sizes, nodes = graph.bincount(), graph.argsort(stable=True)
    starts = cumsum(sizes)[:-1]
    level = (sizes.clamp(min=8).log() / torch.tensor(GROWTH).log()).ceil()
    for own in level[sizes > 0].unique():
        alike = ((level == own) & (sizes > 0)).nonzero().view(-1)
        steps = torch.arange(int(sizes[alike].max()), device=graph.device)
        for some in alike.split(max(MOST_CELLS // len(steps) ** 2, 1)):
            at = (starts[some].unsqueeze(1) + steps).clamp(max=len(nodes) - 1)
            yield Stack(nodes[at].where(steps < sizes[some].unsqueeze(1), -1))


def has_large_graph(batch: Batch, limit: int) -> bool:
    """Returns whether some graph has more nodes than that, of all types together."""
    labels = [x.batch for x in node_stores(batch).values() if 'batch' in x]
    return not labels or bool((torch.cat(labels).bincount() > limit).any())
