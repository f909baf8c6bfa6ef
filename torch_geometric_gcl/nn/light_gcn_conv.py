from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, SparseTensor
from torch_geometric.utils import is_torch_sparse_tensor, to_edge_index

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.nn.adjacency import declared_targets, entries
from torch_geometric_gcl.nn.fused_conv import FusedConv, checked_weight
from torch_geometric_gcl.nn.sort_cache import sorted_matrix

Features: TypeAlias = Tensor | OptPairTensor


class LightGCNConv(FusedConv):
    r"""The operator from the `"LightGCN: Simplifying and Powering Graph
    Convolution Network for Recommendation" <https://arxiv.org/abs/2002.02126>`_
    paper, in place of :class:`torch_geometric.nn.conv.LGConv`:

    .. math::
        \mathbf{x}^{\prime}_i = \sum_{j \in \mathcal{N}(i)}
        \frac{e_{j,i}}{\sqrt{\deg(i)\deg(j)}} \mathbf{x}_j

    It takes an :obj:`edge_index`, an :class:`~torch_geometric.EdgeIndex`, or a
    transposed adjacency (:obj:`torch.sparse`, :obj:`SparseTensor` or
    :class:`~torch_geometric_gcl.ops.CSR`), and runs each on the fused product.
    A graph is sorted once, and again when its content changes. Given a pair
    :obj:`(x_src, x_dst)`, degrees are counted on each side of that relation.

    A subclass's own :meth:`message`, hooks, :mod:`torch.func`, tracing and TorchScript
    work as they do for :class:`~torch_geometric.nn.conv.LGConv`, by messages.

    Args:
        normalize (bool, optional): If :obj:`False`, does not divide by the
            degrees. (default: :obj:`True`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(|\mathcal{V}|, F)` or
          :math:`((|\mathcal{V_s}|, F), (|\mathcal{V_t}|, *))` if bipartite,
          edge indices :math:`(2, |\mathcal{E}|)`,
          edge weights :math:`(|\mathcal{E}|)` *(optional)*
        - **output:** node features :math:`(|\mathcal{V}|, F)` or
          :math:`(|\mathcal{V_t}|, F)` if bipartite
    """

    node_dim: int

    def __init__(self, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize = normalize

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Adj, edge_weight: OptTensor = None
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return self._forward(x, edge_index, edge_weight)
        if isinstance(edge_index, SparseTensor):
            row, col, edge_weight = edge_index.coo()
            index = torch.stack([row, col])
        elif is_torch_sparse_tensor(edge_index):
            index, edge_weight = to_edge_index(edge_index)
        else:
            index = (
                edge_index.flip(0) if self.flow == 'source_to_target' else edge_index
            )
        if isinstance(x, Tensor):
            source, target = x, x
        else:
            source, other = x
            assert other is not None and self.flow == 'source_to_target'
            target = other
        size = target.size(self.node_dim), source.size(self.node_dim)
        weight = self._weight(
            index, edge_weight, source, size, not isinstance(x, Tensor)
        )
        return self._by_messages(index, x, weight.to(source.dtype), size)

    def _forward(self, x: Any, graph: Any, edge_weight: OptTensor) -> Tensor:
        bipartite, reverse = not isinstance(x, Tensor), self.flow == 'target_to_source'
        source, target = x[:: -1 if reverse else 1] if bipartite else (x, x)
        is_sorted = isinstance(graph, ops.CSR)
        fused = self._can_fuse(is_sorted)
        if fused and is_sorted and not self.normalize and edge_weight is None:
            return self._fused(graph, x=source)

        index, weight = entries(graph, edge_weight, self.flow)
        size = self._size(graph, index, source, target)
        adj = sorted_matrix([graph], index, size, self.flow) if fused else None
        weight = self._weight(index, weight, source, size, bipartite)
        if adj is not None:
            return self._fused(adj.with_weight(weight), x=source)
        weight = weight.to(source.dtype)
        if bipartite and reverse:  # PyG's generated `propagate` swaps this pair.
            return FusedConv.propagate(
                self, index, size, x=tuple(x), edge_weight=weight
            )
        return self._by_messages(index, x, weight, size)

    def _weight(
        self,
        index: Tensor,
        weight: OptTensor,
        source: Tensor,
        size: tuple[int, int],
        bipartite: bool,
    ) -> Tensor:
        if weight is not None and (weight.dim() == 2 or not weight.is_floating_point()):
            weight = weight.squeeze(-1).to(source.dtype)
        out = checked_weight(weight, index, source)
        return normalized_weight(index, out, size, bipartite) if self.normalize else out

    def _by_messages(
        self,
        index: Tensor,
        x: Features,
        weight: Tensor,
        size: tuple[int, int],
    ) -> Tensor:
        if self.flow == 'source_to_target':
            index, size = index.flip(0), (size[1], size[0])
        # propagate_type: (x: Features, edge_weight: Tensor)
        return self.propagate(index, x=x, edge_weight=weight, size=size)

    def _size(
        self, graph: Any, index: Tensor, source: Tensor, target: OptTensor
    ) -> tuple[int, int]:
        if not isinstance(source, Tensor) or source.dim() < 2:
            raise InputError("'x' must be a matrix of node features, or a pair of them")
        count = declared_targets(graph, self.flow)
        # As in LGConv, a rectangular matrix may multiply a single `x`.
        rectangular = count is not None and source is target and not self.normalize
        if target is not None and not rectangular:
            count = target.size(self.node_dim)
        if count is None and torch.jit.is_tracing():
            raise InputError(
                "A trace needs the targets' features in 'x', to count them"
            )
        if count is None:
            count = int(index[0].max()) + 1 if index.numel() else 0
        return count, source.size(self.node_dim)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        shape = [1] * x_j.dim()
        shape[self.node_dim] = -1
        return edge_weight.view(shape) * x_j

    def message_and_aggregate(self, adj_t: Adj, x: Tensor) -> Tensor:
        nodes_first = x.movedim(self.node_dim, 0)
        out = ops.spmm(adj_t, nodes_first.flatten(1))
        return out.unflatten(1, nodes_first.shape[1:]).movedim(0, self.node_dim)
