"""What the layers share: a readable message path, and a fused one beside it.

A layer's `forward` must compile with TorchScript, which skips whatever stands under
`if not torch.jit.is_scripting()`. The checks and the fused path stand there.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor, PairTensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.nn.adjacency import entries
from torch_geometric_gcl.nn.sort_cache import sorted_matrix

STEPS = ('message', 'aggregate', 'update')
HOOKS = [
    f'_{step}_forward{when}_hooks'
    for step in ('propagate', 'message', 'aggregate')
    for when in ('_pre', '')
]


@dataclass
class Edges:
    """Holds a layer's graph, for the fused path."""

    owner: Any  # What the caller passed; its sorted matrices live as long as it.
    size: tuple[int, int]  # The number of targets, and of sources.

    def __post_init__(self) -> None:
        self.index = entries(self.owner, None, 'source_to_target')[0]  # Targets first.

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
        """Returns another matrix, made from these edges and from `inputs`."""
        return sorted_matrix(
            [self.owner, *inputs], torch.stack([row, col]), size, purpose
        )


class FusedConv(MessagePassing):
    """`forward` calls `message_and_aggregate` wherever that gives what `propagate`
    would, unless `fuse` is set to false."""

    fuse: bool

    def _can_fuse(self, is_sorted: bool = False) -> bool:
        """A compiler can take the fused path only for a matrix that `is_sorted`."""
        is_compiled = is_sorted and torch.compiler.is_compiling()
        return (
            (is_compiled or is_eager())
            and self.fuse
            and not self.explain
            and self.aggr in ('add', 'sum')
            and not any(getattr(self, name) for name in HOOKS)
            and all(self._is_ours(getattr(self, step)) for step in STEPS)
        )

    @staticmethod
    def _is_ours(method: Any) -> bool:
        home = getattr(getattr(method, '__func__', None), '__module__', '')
        return home.startswith(('torch_geometric.', 'torch_geometric_gcl.nn.'))

    def _fused(self, adj_t: Any, **inputs: Any) -> Tensor:
        """Calls `message_and_aggregate` between its hooks."""
        for hook in self._message_and_aggregate_forward_pre_hooks.values():
            adj_t, inputs = hook(self, (adj_t, inputs)) or (adj_t, inputs)
        out = self.message_and_aggregate(adj_t, *inputs.values())
        for hook in self._message_and_aggregate_forward_hooks.values():
            changed = hook(self, (adj_t, inputs), out)
            out = out if changed is None else changed
        return out

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG's generated `propagate` must not name the fused path."""
        fuse, self.fuse = self.fuse, False
        super()._set_jittable_templates(raise_on_error)
        self.fuse = fuse

    def _check_edges(self, edge_index: Tensor, source: Tensor, target: Tensor) -> None:
        if self.flow != 'source_to_target':
            raise InputError(f"'flow' must be 'source_to_target' (got {self.flow!r})")
        check.tensor('edge_index', edge_index, 'index', (2, None), source.device)
        if is_eager():  # Otherwise the indexing itself raises.
            check.in_range('edge_index[0]', plain(edge_index)[0], len(source))
            check.in_range('edge_index[1]', plain(edge_index)[1], len(target))


def is_eager() -> bool:
    """Returns whether nothing traces, compiles or transforms the call."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def plain(edge_index: Tensor) -> Tensor:
    if not torch.jit.is_scripting():
        if isinstance(edge_index, EdgeIndex):
            edge_index = edge_index.as_tensor()
    return edge_index.long()


def as_pair(x: Tensor | PairTensor) -> PairTensor:
    if isinstance(x, Tensor):
        return x, x
    source, target = x
    if not isinstance(source, Tensor) or not isinstance(target, Tensor):
        raise InputTypeError("'x' must be a tensor of node features, or a pair of them")
    return source, target


def check_types(name: str, types: Tensor, edge_index: Tensor, count: int) -> None:
    check.tensor(name, types, 'index', (edge_index.size(1),), edge_index.device)
    if is_eager():
        check.in_range(name, types, count)


def checked_weight(weight: OptTensor, edge_index: Tensor, like: Tensor) -> Tensor:
    if weight is None:
        return like.new_ones(edge_index.size(1))
    if not torch.jit.is_scripting():
        check.tensor('edge_weight', weight, 'float', (edge_index.size(1),), like.device)
    return weight
