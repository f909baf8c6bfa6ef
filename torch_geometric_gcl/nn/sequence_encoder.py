import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Embedding, LayerNorm, Linear, ModuleList

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.sequences import check_sequences, places, windows


class SequenceEncoder(torch.nn.Module):
    r"""The causal Transformer of `SASRec <https://arxiv.org/abs/1808.09781>`_, in
    the form that `ICLRec <https://arxiv.org/abs/2202.02519>`_ ships:

    .. math::
        \mathbf{H} &= \mathrm{drop}(\mathrm{LN}(\mathbf{E}[s] + \mathbf{P})), \qquad
        \mathbf{A} = \mathrm{LN}(\mathbf{H} + \mathrm{drop}(\mathrm{MHA}(
        \mathbf{H})))

        \mathbf{H}' &= \mathrm{LN}(\mathbf{A} + \mathrm{drop}(\mathbf{W}_2 \,
        \mathrm{GELU}(\mathbf{W}_1 \mathbf{A})))

    Sequences are packed end to end, and attention passes messages along a sparse
    graph from each token to itself and those after it, so padding costs nothing.
    The last token of a sequence has the last position, as if padded on the left.

    Args:
        num_tokens (int): The size of the vocabulary.
        channels (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): The number of blocks. (default: :obj:`2`)
        num_heads (int, optional): They must divide the width. (default: :obj:`2`)
        max_length (int, optional): The longest sequence. (default: :obj:`50`)
        dropout (float, optional): The rate of every dropout, that of the
            attention included. (default: :obj:`0.5`)

    Shapes:
        - **input:** item :math:`(N)`, and ptr :math:`(B + 1)`, where sequence
          :obj:`s` is :obj:`item[ptr[s]:ptr[s + 1]]`
        - **output:** :math:`(N, F)`
    """

    def __init__(
        self,
        num_tokens: int,
        channels: int = 64,
        num_layers: int = 2,
        num_heads: int = 2,
        max_length: int = 50,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        if check.count('channels', channels) % check.count('num_heads', num_heads):
            raise InputError(
                f"'num_heads' ({num_heads}) must divide the width ({channels})"
            )
        self.max_length = check.count('max_length', max_length)
        self.dropout = check.rate('dropout', dropout)
        self.token = Embedding(check.count('num_tokens', num_tokens), channels)
        self.position = Embedding(max_length, channels)
        self.norm = LayerNorm(channels, eps=1e-12)
        self.blocks = ModuleList(
            _Block(channels, num_heads)
            for _ in range(check.count('num_layers', num_layers))
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        for module in self.modules():
            if isinstance(module, LayerNorm):
                module.reset_parameters()
            if isinstance(module, Linear | Embedding):
                torch.nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, Linear) and module.bias is not None:
                torch.nn.init.zeros_(module.bias)

    def forward(self, item: Tensor, ptr: Tensor) -> Tensor:
        check_sequences(item, ptr)
        check.in_range('item', item, self.token.num_embeddings)
        owner, place = places(ptr.long())
        position = place + self.max_length - ptr.diff()[owner]
        if (position < 0).any():
            raise InputError(
                f"A sequence is longer than 'max_length', {self.max_length}"
            )
        earlier, edge_ptr = windows(ptr[owner].long(), place + 1)
        causal = ops.CSR.from_ptr(edge_ptr, earlier, num_cols=len(item))
        rate = self.dropout if self.training else 0.0
        x = F.dropout(self.norm(self.token(item) + self.position(position)), rate)
        for block in self.blocks:
            x = block(x, causal, rate)
        return x


class _Block(torch.nn.Module):
    def __init__(self, channels: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query, self.value, self.out = (Linear(channels, channels) for _ in 'qvo')
        self.key = Linear(channels, channels, bias=False)  # A softmax would cancel it.
        self.up, self.down = (
            Linear(channels, 4 * channels),
            Linear(4 * channels, channels),
        )
        self.norms = ModuleList(LayerNorm(channels, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor, causal: ops.CSR, rate: float) -> Tensor:
        query, key, value = (
            layer(x).chunk(self.num_heads, dim=1)
            for layer in (self.query, self.key, self.value)
        )
        heads = []
        for q, k, v in zip(query, key, value, strict=True):
            share = ops.softmax(causal, ops.edge_dot(causal, q, k) / q.size(1) ** 0.5)
            heads.append(ops.spmm(causal.with_weight(F.dropout(share, rate)), v))
        x = self.norms[0](x + F.dropout(self.out(torch.cat(heads, dim=1)), rate))
        return self.norms[1](x + F.dropout(self.down(F.gelu(self.up(x))), rate))
