from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptPairTensor, OptTensor

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.nn.adjacency import declared_targets, entries
from torch_geometric_gcl.nn.fused_conv import FusedConv
from torch_geometric_gcl.nn.sort_cache import sorted_matrix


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

    def __init__(self, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize = normalize

    def forward(
        self, x: Tensor | OptPairTensor, edge_index: Adj, edge_weight: OptTensor = None
    ) -> Tensor:
        bipartite = not isinstance(x, Tensor)
        reverse = self.flow == 'target_to_source'
        source, target = (x, x) if isinstance(x, Tensor) else x[:: -1 if reverse else 1]
        fused = self._can_fuse()
        if isinstance(edge_index, ops.CSR):
            if fused and not self.normalize and edge_weight is None:
                return self.message_and_aggregate(edge_index, source)
        elif torch.compiler.is_compiling():
            fused = False

        index, weight = entries(edge_index, edge_weight, self.flow)
        size = self._size(edge_index, index, source, target)
        adj = sorted_matrix([edge_index], index, size, self.flow) if fused else None
        if weight is None:
            weight = source.new_ones(index.size(1))
        elif weight.dim() == 2 or not weight.is_floating_point():
            weight = weight.squeeze(-1).to(source.dtype)
        _check.tensor('edge_weight', weight, 'float', (index.size(1),), index.device)
        if self.normalize:
            weight = normalized_weight(index, weight, size, bipartite)

        if adj is not None:
            return self.message_and_aggregate(adj.with_weight(weight), source)
        # propagate_type: (x: OptPairTensor, edge_weight: Tensor)
        return self.propagate(
            index if reverse else index.flip(0),
            x=(None, source) if reverse else (source, None),
            edge_weight=weight.to(source.dtype),
            size=size if reverse else size[::-1],
        )

    def _size(
        self, graph: Any, index: Tensor, source: Tensor, target: OptTensor
    ) -> tuple[int, int]:
        if not isinstance(source, Tensor) or source.dim() < 2:
            raise ValueError("'x' must be a matrix of node features, or a pair of them")
        count = declared_targets(graph, self.flow)
        # As in LGConv, a rectangular matrix may multiply a single `x`.
        rectangular = count is not None and source is target and not self.normalize
        if target is not None and not rectangular:
            count = target.size(self.node_dim)
        if count is None:
            count = int(index[0].max()) + 1 if index.numel() else 0
        return count, source.shape[int(self.node_dim)]

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        shape = [1] * x_j.dim()
        shape[self.node_dim] = -1
        return edge_weight.view(shape) * x_j

    def message_and_aggregate(self, adj_t: Adj, x: Tensor) -> Tensor:
        nodes_first = x.movedim(self.node_dim, 0)
        out = ops.spmm(adj_t, nodes_first.flatten(1))
        return out.unflatten(1, nodes_first.shape[1:]).movedim(0, self.node_dim)
