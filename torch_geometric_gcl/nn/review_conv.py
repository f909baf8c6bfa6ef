from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import UninitializedParameter, is_lazy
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
from torch_geometric_gcl.nn.typed_edges import typed_edges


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
        in_channels (int): The width of the source nodes, or :obj:`-1` to take it from
            the first input.
        out_channels (int): The width of the output.
        num_ratings (int): The number of rating classes.
        edge_dim (int, optional): The width of the reviews, or :obj:`-1`. Without
            reviews, the message is :math:`\mathbf{V}_r \mathbf{x}_j`, as in `GC-MC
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
        self.in_channels = in_channels
        self.out_channels = check.count('out_channels', out_channels)
        self.num_ratings = check.count('num_ratings', num_ratings)
        self.edge_dim = edge_dim
        self.node_weight = _weight(
            'in_channels', num_ratings, in_channels, out_channels
        )
        if edge_dim is not None:
            self.review_weight = _weight(
                'edge_dim', num_ratings, edge_dim, out_channels
            )
            self.gate_weight = _weight('edge_dim', num_ratings, 2, edge_dim)  # a, b.
        else:
            self.register_parameter('review_weight', None)
            self.register_parameter('gate_weight', None)
        if -1 in (in_channels, edge_dim):
            self._hook = self.register_forward_pre_hook(_materialize, with_kwargs=True)
            self.register_load_state_dict_pre_hook(LazyModuleMixin._lazy_load_hook)
        self.reset_parameters()

    _save_to_state_dict = LazyModuleMixin._save_to_state_dict  # It takes lazy weights.

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weights in self.parameters():
            if not is_lazy(weights):
                _draw(weights)

    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Tensor,
        edge_type: OptTensor = None,
        edge_attr: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        source, target = as_pair(x)
        if not torch.jit.is_scripting():
            edge_index, edge_type, edge_weight = typed_edges(
                edge_index, edge_type, edge_weight, self.num_ratings
            )
        if edge_type is None:
            edge_type = torch.zeros_like(edge_index[0])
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


def _weight(name: str, *shape: int) -> Any:
    """Returns a weight, which is lazy if the width of this `name` is -1."""
    if -1 in shape:
        return UninitializedParameter()
    return Parameter(torch.empty([check.count(name, size) for size in shape]))


def _draw(weights: Tensor) -> None:
    for matrix in weights.detach():
        torch.nn.init.xavier_uniform_(matrix)


def _materialize(conv: ReviewConv, args: tuple, kwargs: dict[str, Any]) -> None:
    """Takes the widths of a lazy layer from its first input."""
    given = dict(zip(('x', 'edge_index', 'edge_type', 'edge_attr'), args, strict=False))
    given |= kwargs
    if conv.edge_dim == -1 and given.get('edge_attr') is None:
        return  # The layer refuses that.
    conv.in_channels = _width(conv.in_channels, as_pair(given['x'])[0])
    shapes = {'node_weight': (conv.in_channels, conv.out_channels)}
    if conv.edge_dim is not None:
        conv.edge_dim = width = _width(conv.edge_dim, given.get('edge_attr'))
        shapes |= {
            'review_weight': (width, conv.out_channels),
            'gate_weight': (2, width),
        }
    for name, shape in shapes.items():
        if is_lazy(weight := getattr(conv, name)):
            weight.materialize((conv.num_ratings, *shape))
            _draw(weight)
    conv._hook.remove()
    del conv._hook


def _width(declared: int, x: Any) -> int:
    return x.size(-1) if declared == -1 else declared
