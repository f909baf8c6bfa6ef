"""Choosing an exact share of each graph's nodes or edges, for a whole batch at once."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch

from torch_geometric_gcl._utils.sort import sorted_keys
from torch_geometric_gcl.data.containers import Graph, NodeType
from torch_geometric_gcl.transforms.stores import node_labels


class Graphs(NamedTuple):
    """Holds the graph of each of some entries, unless they are all of one."""

    of: Tensor | None
    size: int = 1

    @classmethod
    def of_nodes(
        cls, data: Graph, sizes: dict[NodeType, int], device: torch.device
    ) -> 'Graphs':
        """Returns those of the nodes of some types, in turn."""
        if not isinstance(data, Batch):
            return cls(None)
        labels = [node_labels(data, *x, 'batch', device) for x in sizes.items()]
        return cls(torch.cat(labels), data.num_graphs)

    def at(self, index: Tensor) -> 'Graphs':
        return (
            self
            if self.of is None
            else self._replace(of=self.of.index_select(0, index))
        )


def share_of(rate: float, count: Tensor) -> Tensor:
    """Rounds down, but not for the error in a product such as 0.29 * 100."""
    return (rate * count.cpu().double() + 1e-6).long().to(count.device)


def largest(
    draw: Tensor, graphs: Graphs, how_many: Callable[[Tensor], Tensor]
) -> Tensor:
    """Marks in each graph the entries with the largest draws, which are 64-bit numbers.
    Equal draws count once, and `how_many` maps the number of them to that to mark."""
    shift = 62 - graphs.size.bit_length()
    keys = (draw.bitwise_not() >> 64 - shift).add_(1 << shift - 1)
    if graphs.of is not None:
        keys |= graphs.of << shift
    starts = torch.arange(graphs.size + 1, device=draw.device) << shift
    distinct = sorted_keys(torch.cat([keys, starts[-1:]])).unique_consecutive()
    bounds = torch.searchsorted(distinct, starts)
    bar = distinct[bounds[:-1] + how_many(bounds.diff())]
    return keys < (bar if graphs.of is None else bar.index_select(0, graphs.of))
