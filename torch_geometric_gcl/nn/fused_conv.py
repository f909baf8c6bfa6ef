"""What the layers share: a readable message path, and a fused one beside it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.nn.adjacency import entries
from torch_geometric_gcl.nn.sort_cache import sorted_matrix


@dataclass
class Edges:
    """A layer's checked graph."""

    owner: Any  # What the caller passed; its sorted matrices live as long as it.
    index: Tensor  # The targets, and the sources.
    size: tuple[int, int]  # Their numbers.

    def matrix(self) -> ops.CSR:
        return sorted_matrix([self.owner], self.index, self.size, 'source_to_target')

    def derived(
        self,
        purpose: str,
        row: Tensor,
        col: Tensor,
        size: tuple[int, int],
        *inputs: Tensor,
    ) -> ops.CSR:
        """Another matrix, made from these edges and from `inputs`."""
        return sorted_matrix(
            [self.owner, *inputs], torch.stack([row, col]), size, purpose
        )


class FusedConv(MessagePassing):
    """`forward` calls `message_and_aggregate`, unless `fuse` is set to false."""

    def _can_fuse(self) -> bool:
        """The message path serves explainers and other aggregations."""
        return self.fuse and not self.explain and self.aggr in ('add', 'sum')

    def _edges(self, edge_index: Tensor, source: Tensor, target: Tensor) -> Edges:
        if self.flow != 'source_to_target':
            raise ValueError(f"'flow' must be 'source_to_target' (got {self.flow!r})")
        _check.tensor('edge_index', edge_index, 'index', (2, None), source.device)
        index = entries(edge_index, None, self.flow)[0]
        _check.in_range('edge_index[0]', index[1], len(source))
        _check.in_range('edge_index[1]', index[0], len(target))
        return Edges(edge_index, index, (len(target), len(source)))


def as_pair(x: Tensor | tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    source, target = (x, x) if isinstance(x, Tensor) else x
    if not isinstance(source, Tensor) or not isinstance(target, Tensor):
        raise TypeError("'x' must be a tensor of node features, or a pair of them")
    return source, target


def checked_types(name: str, types: Tensor, edges: Edges, count: int) -> Tensor:
    _check.tensor(name, types, 'index', (edges.index.size(1),), edges.index.device)
    _check.in_range(name, types, count)
    return types.long()


def checked_weight(weight: OptTensor, edges: Edges, like: Tensor) -> Tensor:
    if weight is None:
        return like.new_ones(edges.index.size(1))
    _check.tensor('edge_weight', weight, 'float', (edges.index.size(1),), like.device)
    return weight
