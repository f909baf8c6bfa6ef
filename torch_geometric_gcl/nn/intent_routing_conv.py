from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import PairTensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import inverse_sqrt
from torch_geometric_gcl.nn.fused_conv import Edges, FusedConv, as_pair, plain


class IntentRoutingConv(FusedConv):
    r"""The operator from `"Multi-view Intent Disentangle Graph Networks for
    Bundle Recommendation" <https://arxiv.org/abs/2202.11425>`_. Vectors are cut
    into :math:`K` chunks, and each edge from a source :math:`i` to a target
    :math:`c` is shared out among them by logits :math:`A`, which start equal.
    Each iteration computes, with :math:`D` the sums of :math:`P` at a node:

    .. math::
        P_k &= \mathop{\mathrm{softmax}}_k A_k, \qquad \mathbf{y}_{ck} =
        \mathbf{x}_{ck} + \sum_i \frac{P_k(c, i)}{\sqrt{D_k(c) D_k(i)}}
        \mathbf{x}_{ik}

        A_k(c, i) &\mathrel{+}= \mathbf{\bar{y}}_{ck}^{\top}
        \tanh(\mathbf{\bar{x}}_{ik})

    where a bar scales a chunk to unit length. The self term comes from the
    authors' code; without it, all chunks would stay equal. It has no parameters.
    To stack layers, use :meth:`route`.

    Args:
        num_intents (int, optional): :math:`K`. (default: :obj:`4`)
        num_iterations (int, optional): The rounds. (default: :obj:`2`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(|\mathcal{V}|, F)` or
          :math:`((|\mathcal{V_s}|, F), (|\mathcal{V_t}|, F))` if bipartite, edge
          indices :math:`(2, |\mathcal{E}|)`. Sources of width :math:`F / K` have
          the same chunk for every intent.
        - **output:** node features :math:`(|\mathcal{V_t}|, F)`
    """

    def __init__(
        self, num_intents: int = 4, num_iterations: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(node_dim=1, **kwargs)  # Chunks are [intent, node, column].
        self.num_intents = check.count('num_intents', num_intents)
        self.num_iterations = check.count('num_iterations', num_iterations)

    def forward(self, x: Tensor | PairTensor, edge_index: Tensor) -> Tensor:
        return self.route(x, edge_index)[-1]

    def route(
        self, x: Tensor | PairTensor, edge_index: Tensor, num_layers: int = 1
    ) -> list[Tensor]:
        r"""Returns the targets' layers 0 to :obj:`num_layers`. The logits carry
        over from layer to layer, and each layer updates the sources as it does
        the targets, along the same edges backwards."""
        source, target = as_pair(x)
        adj: Any = None
        if not torch.jit.is_scripting():
            self._check(source, target, edge_index, num_layers)
            if self._can_fuse():
                adj = self._expanded(Edges(edge_index, (len(target), len(source))))
        width, index = target.size(1) // self.num_intents, plain(edge_index)
        source, target = self._chunks(source, width), self._chunks(target, width)
        logits, layers = source.new_zeros(self.num_intents, index.size(1)), [target]
        for layer in range(1, num_layers + 1):
            key, out, sent = F.normalize(source, dim=2).tanh(), target, source
            for step in range(1, self.num_iterations + 1):
                share, is_last = logits.softmax(0), step == self.num_iterations
                if not torch.jit.is_scripting():
                    adj = adj and adj.with_weight(share.flatten())
                left, right = (
                    _scale(share, index[0], source),
                    _scale(share, index[1], target),
                )
                out = target + right * self._send(
                    adj, index, share, left * source, target
                )
                if layer < num_layers or not is_last:
                    query = F.normalize(out, dim=2)
                    logits = logits + self._agreement(adj, index, query, key)
                if layer < num_layers and is_last:
                    back = self._send(adj, index, share, right * target, source, True)
                    sent = source + left * back
            source, target = sent, out
            layers.append(out)
        return [chunks.transpose(0, 1).flatten(1) for chunks in layers]

    def _check(
        self, source: Tensor, target: Tensor, edge_index: Tensor, num_layers: int
    ) -> None:
        check.tensor('x', source, 'float', (None, None))
        check.tensor('x', target, 'float', (None, None))
        width, rest = (
            target.size(1) // self.num_intents,
            target.size(1) % self.num_intents,
        )
        if rest or source.size(1) not in (width, target.size(1)):
            raise InputError(
                f"'num_intents' ({self.num_intents}) must divide the width of the "
                f'targets ({target.size(1)}), and the sources ({source.size(1)}) must '
                'be as wide as the targets or as one chunk'
            )
        self._check_edges(edge_index, source, target)
        check.count('num_layers', num_layers)

    def _chunks(self, x: Tensor, width: int) -> Tensor:
        chunks = x.unflatten(1, (-1, width)).transpose(0, 1)
        return chunks.expand(self.num_intents, -1, -1).contiguous()

    def _expanded(self, edges: Edges) -> ops.CSR:
        """Returns a matrix with one block on the diagonal for each intent."""
        intent = torch.arange(self.num_intents, device=edges.index.device).unsqueeze(1)
        row, col = (
            (intent * n + ends).flatten()
            for ends, n in zip(edges.index, edges.size, strict=True)
        )
        size = self.num_intents * edges.size[0], self.num_intents * edges.size[1]
        return edges.derived('intents', row, col, size)

    def _send(
        self,
        adj: Any,
        index: Tensor,
        share: Tensor,
        x: Tensor,
        to: Tensor,
        backwards: bool = False,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            if adj is not None:
                return self._fused(adj.t() if backwards else adj, x=x).view(to.shape)
        # propagate_type: (x: PairTensor, share: Tensor)
        return self.propagate(
            index.flip(0) if backwards else index, x=(x, to), share=share
        )

    def _agreement(self, adj: Any, index: Tensor, query: Tensor, key: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if adj is not None:
                dots = ops.edge_dot(adj, query.flatten(0, 1), key.flatten(0, 1))
                return dots.view(self.num_intents, index.size(1))
        return (query.index_select(1, index[1]) * key.index_select(1, index[0])).sum(2)

    def message(self, x_j: Tensor, share: Tensor) -> Tensor:
        return share.unsqueeze(2) * x_j

    def message_and_aggregate(self, adj_t: ops.CSR, x: Tensor) -> Tensor:
        return ops.spmm(adj_t, x.flatten(0, 1))


def _scale(share: Tensor, ends: Tensor, chunks: Tensor) -> Tensor:
    """Returns the inverse root of each node's degree in each intent."""
    degree = share.new_zeros(chunks.size(0), chunks.size(1)).index_add(1, ends, share)
    return inverse_sqrt(degree).unsqueeze(2)
