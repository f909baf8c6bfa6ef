from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.typing import OptTensor, PairTensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.nn.fused_conv import (
    Edges,
    FusedConv,
    as_pair,
    check_types,
    checked_weight,
    is_eager,
    plain,
)


class ReviewConv(FusedConv):
    r"""The operator from `"A Review-aware Graph Contrastive Learning Framework
    for Recommendation" <https://arxiv.org/abs/2204.12063>`_, on edges with a
    rating class :math:`r` and a review vector :math:`\mathbf{e}`:

    .. math::
        \mathbf{x}^{\prime}_i = \sum_{j \in \mathcal{N}(i)}
        \frac{w_{j,i}}{\sqrt{\deg(i) \deg(j)}} \big( \sigma(\mathbf{a}_r^{\top}
        \mathbf{e}) \, \mathbf{W}_r \mathbf{e} + \sigma(\mathbf{b}_r^{\top}
        \mathbf{e}) \, \mathbf{V}_r \mathbf{x}_j \big)

    A degree is the number of edges, whatever their weights :math:`w`, so these
    can serve as dropout.

    Args:
        in_channels (int): The width of the source nodes.
        out_channels (int): The width of the output.
        num_ratings (int): The number of rating classes.
        edge_dim (int, optional): The width of the reviews. Without reviews,
            the message is :math:`\mathbf{V}_r \mathbf{x}_j`, as in `GC-MC
            <https://arxiv.org/abs/1706.02263>`_. (default: :obj:`None`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(|\mathcal{V}|, F_{in})` or
          :math:`((|\mathcal{V_s}|, F_{in}), (|\mathcal{V_t}|, *))` if bipartite,
          edge indices :math:`(2, |\mathcal{E}|)`, rating classes from 0
          :math:`(|\mathcal{E}|)`, reviews :math:`(|\mathcal{E}|, D)`, edge
          weights :math:`(|\mathcal{E}|)` *(optional)*
        - **output:** node features :math:`(|\mathcal{V_t}|, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_ratings: int,
        edge_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.in_channels = check.count('in_channels', in_channels)
        self.out_channels = check.count('out_channels', out_channels)
        self.num_ratings = check.count('num_ratings', num_ratings)
        self.edge_dim = edge_dim
        self.node_weight = Parameter(
            torch.empty(num_ratings, in_channels, out_channels)
        )
        if edge_dim is not None:
            check.count('edge_dim', edge_dim)
            self.review_weight = Parameter(
                torch.empty(num_ratings, edge_dim, out_channels)
            )
            self.gate_weight = Parameter(torch.empty(num_ratings, 2, edge_dim))  # a, b.
        else:
            self.register_parameter('review_weight', None)
            self.register_parameter('gate_weight', None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weights in self.parameters():
            for matrix in weights.detach():
                torch.nn.init.xavier_uniform_(matrix)

    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Tensor,
        edge_type: Tensor,
        edge_attr: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        source, target = as_pair(x)
        if not torch.jit.is_scripting():
            check.tensor('x', source, 'float', (None, self.in_channels))
            self._check_edges(edge_index, source, target)
            check_types('edge_type', edge_type, edge_index, self.num_ratings)
            if edge_attr is not None and self.edge_dim is not None:
                shape = edge_index.size(1), self.edge_dim
                check.tensor('edge_attr', edge_attr, 'float', shape)
        if (edge_attr is None) != (self.edge_dim is None):
            raise InputError(
                "Give both 'edge_dim' and the reviews as 'edge_attr', or neither"
            )
        index, kind, size = (
            plain(edge_index),
            edge_type.long(),
            (source.size(0), target.size(0)),
        )
        ones = checked_weight(None, index, source)
        weight = normalized_weight(index, ones, size, bipartite=True)
        weight = (weight * checked_weight(edge_weight, index, source)).unsqueeze(1)
        if self.gate_weight is not None and edge_attr is not None:
            logits = (edge_attr @ self.gate_weight.flatten(0, 1).T).view(-1, 2)
            own = torch.arange(index.size(1), device=index.device) * self.num_ratings
            weight = weight * logits.index_select(0, own + kind).sigmoid()

        if not torch.jit.is_scripting():
            if self._can_fuse():
                edges = Edges(edge_index, size[::-1])
                return self._fused(
                    edges, x=source, edge_type=kind, edge_attr=edge_attr, weight=weight
                )
        # propagate_type: (x: PairTensor, edge_type: Tensor, edge_attr: OptTensor,
        #                  weight: Tensor)
        return self.propagate(
            index,
            x=(source, target),
            edge_type=kind,
            edge_attr=edge_attr,
            weight=weight,
        )

    def message(
        self, x_j: Tensor, edge_type: Tensor, edge_attr: OptTensor, weight: Tensor
    ) -> Tensor:
        h = weight[:, -1:] * x_j
        matrices: Tensor = self.node_weight
        if self.review_weight is not None and edge_attr is not None:
            h = torch.cat([h, weight[:, :1] * edge_attr], dim=1)
            matrices = torch.cat([matrices, self.review_weight], dim=1)
        if not torch.jit.is_scripting():
            if is_eager():
                # Each edge times the matrix of its rating, a rating at a time.
                order, counts = (
                    edge_type.argsort(),
                    edge_type.bincount(None, len(matrices)),
                )
                parts = h.index_select(0, order).split(counts.tolist())
                out = torch.cat(list(map(torch.matmul, parts, matrices)))
                return out.index_select(0, order.argsort())
        # No shape may depend on the ratings here, so each edge meets every matrix.
        own = edge_type.view(1, -1, 1).expand(1, -1, self.out_channels)
        return (h @ matrices).gather(0, own).squeeze(0)

    def message_and_aggregate(
        self,
        edges: Edges,
        x: Tensor,
        edge_type: Tensor,
        edge_attr: OptTensor,
        weight: Tensor,
    ) -> Tensor:
        # A row for each target and rating: the matrices are applied after the sums.
        row, count = edges.index[0] * self.num_ratings + edge_type, edges.size[0]

        def term(
            purpose: str, col: Tensor, gate: Tensor, h: Tensor, matrices: Tensor
        ) -> Tensor:
            size = count * self.num_ratings, len(h)
            adj = edges.derived(purpose, row, col, size, edge_type)
            sums = ops.spmm(adj.with_weight(gate), h)
            return sums.view(count, self.num_ratings * h.size(1)) @ matrices.flatten(
                0, 1
            )

        out = term('rated nodes', edges.index[1], weight[:, -1], x, self.node_weight)
        if edge_attr is None:
            return out
        own = torch.arange(len(row), device=row.device)
        return out + term('reviews', own, weight[:, 0], edge_attr, self.review_weight)
