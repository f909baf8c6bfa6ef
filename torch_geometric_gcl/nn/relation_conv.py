"""The two knowledge-graph layers of MCCLK."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor, PairTensor
from torch_geometric.utils import softmax

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.fused_conv import (
    Edges,
    FusedConv,
    as_pair,
    check_types,
    checked_weight,
    plain,
)
from torch_geometric_gcl.nn.typed_edges import typed_edges


class RelationAwareConv(FusedConv):
    r"""The relation-aware operator from `"Multi-level Cross-view Contrastive
    Learning for Knowledge-aware Recommender System"
    <https://arxiv.org/abs/2204.08807>`_, with a learned vector per relation:

    .. math::
        \mathbf{x}^{\prime}_h = \frac{1}{|\mathcal{N}(h)|}
        \sum_{(r, t) \in \mathcal{N}(h)} \mathbf{e}_r \odot \mathbf{x}_t

    Messages run from :obj:`edge_index[0]` to :obj:`edge_index[1]`, so a triple
    :math:`(h, r, t)` is the edge :math:`(t, h)`. An edge of weight :math:`w`
    counts :math:`w` times. A node without an edge gets zeros. The graph may be a
    sparse :obj:`adj_t`, whose values are the types if there are several and none given.

    Args:
        channels (int): The width.
        num_relations (int, optional): The number of relations. With one, as in a
            :class:`~torch_geometric.nn.conv.HeteroConv`, the edges need no types.
            (default: :obj:`1`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(|\mathcal{V}|, F)` or
          :math:`((|\mathcal{V_s}|, F), (|\mathcal{V_t}|, F))` if bipartite,
          edge indices :math:`(2, |\mathcal{E}|)`, edge types
          :math:`(|\mathcal{E}|)`, edge weights :math:`(|\mathcal{E}|)`
          *(optional)*
        - **output:** node features :math:`(|\mathcal{V_t}|, F)`
    """

    def __init__(self, channels: int, num_relations: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        size = (
            check.count('num_relations', num_relations),
            check.count('channels', channels),
        )
        self.relation = torch.nn.Parameter(torch.empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.xavier_uniform_(self.relation)

    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Tensor,
        edge_type: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        source, target = as_pair(x)
        if not torch.jit.is_scripting():
            edge_index, edge_type, edge_weight = typed_edges(
                edge_index, edge_type, edge_weight, len(self.relation)
            )
        if edge_type is None:
            edge_type = torch.zeros_like(edge_index[0])
        if not torch.jit.is_scripting():
            check.tensor('x', source, 'float', (None, self.relation.size(1)))
            self._check_edges(edge_index, source, target)
            check_types('edge_type', edge_type, edge_index, len(self.relation))
        kind, weight = (
            edge_type.long(),
            checked_weight(edge_weight, edge_index, self.relation),
        )
        weight = self._shares(source, target, edge_index, kind, weight)
        if not torch.jit.is_scripting():
            if self._can_fuse():
                edges = Edges(edge_index, (len(target), len(source)))
                size = len(self.relation), len(target)
                types = edges.derived('types', kind, edges.index[0], size, edge_type)
                return self._fused(
                    edges.matrix().with_weight(weight), x=source, types=types
                )
        # propagate_type: (x: PairTensor, edge_type: Tensor, weight: Tensor)
        return self.propagate(
            plain(edge_index), x=(source, target), edge_type=kind, weight=weight
        )

    def _shares(
        self,
        source: Tensor,
        target: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        weight: Tensor,
    ) -> Tensor:
        """Returns the factor of each edge's message."""
        return weight / _degree(plain(edge_index)[1], weight, target.size(0))

    def message(self, x_j: Tensor, edge_type: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(1) * self.relation.index_select(0, edge_type) * x_j

    def message_and_aggregate(
        self, adj_t: ops.CSR, x: Tensor, types: ops.CSR
    ) -> Tensor:
        return ops.relational_spmm(adj_t, types, x, self.relation)


class PathAttentionConv(RelationAwareConv):
    r"""The path-aware operator of the `same paper
    <https://arxiv.org/abs/2204.08807>`_ as :class:`RelationAwareConv`, whose
    inputs and shapes it has:

    .. math::
        \mathbf{x}^{\prime}_h = \frac{1}{|\mathcal{N}(h)|} \sum_{(r, t) \in
        \mathcal{N}(h)} \beta_{hrt} \, \mathbf{e}_r \odot \mathbf{x}_t, \qquad
        \beta_{hrt} = \mathop{\mathrm{softmax}}_{(r, t)} \big( (\mathbf{x}_h \,\|\,
        \mathbf{e}_r)^{\top} (\mathbf{x}_t \,\|\, \mathbf{e}_r) \big)

    Args:
        channels (int): The width.
        num_relations (int, optional): The number of relations. (default: :obj:`1`)
        normalize (bool, optional): If :obj:`False`, does not divide by the
            degree, as the attention already sums to 1. (default: :obj:`True`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.
    """

    def __init__(
        self,
        channels: int,
        num_relations: int = 1,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(channels, num_relations, **kwargs)
        self.normalize = check.flag('normalize', normalize)

    def _shares(
        self,
        source: Tensor,
        target: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        weight: Tensor,
    ) -> Tensor:
        absent = weight == 0  # Its logit must be finite, and its share nothing.
        logit = weight.masked_fill(absent, 1).log().masked_fill(absent, -1e30)
        logit = logit + self.relation.square().sum(1).index_select(0, edge_type)
        share = self._attention(source, target, edge_index, logit).masked_fill(
            absent, 0
        )
        if not self.normalize:
            return share
        return share / _degree(plain(edge_index)[1], weight, target.size(0))

    def _attention(
        self, source: Tensor, target: Tensor, edge_index: Tensor, logit: Tensor
    ) -> Tensor:
        if not torch.jit.is_scripting():
            check.tensor('x', target, 'float', (None, source.size(1)))
            if self._can_fuse():
                adj = Edges(edge_index, (len(target), len(source))).matrix()
                return ops.softmax(adj, logit + ops.edge_dot(adj, target, source))
        tail, head = plain(edge_index).unbind()
        dots = (target.index_select(0, head) * source.index_select(0, tail)).sum(1)
        return softmax(logit + dots, head, num_nodes=target.size(0))


def _degree(target: Tensor, weight: Tensor, size: int) -> Tensor:
    """Returns the total weight into each edge's target, or 1 where that is 0."""
    total = weight.new_zeros(size).index_add(0, target, weight)
    return total.masked_fill(total == 0, 1).index_select(0, target)
