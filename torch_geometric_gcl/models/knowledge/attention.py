"""The attention with which KGCL encodes the entities of a knowledge graph."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops


class SortedTriples(NamedTuple):
    """Holds three matrices with an entry for each triple, in one order."""

    links: ops.CSR  # From heads to tails.
    heads: ops.CSR  # From kinds to heads.
    tails: ops.CSR  # From kinds to tails.

    @classmethod
    def of(cls, index: Tensor, kind: Tensor, num_kinds: int, num_nodes: int) -> Self:
        """The `index` has the tails, and then the heads."""
        heads, tails = (
            ops.CSR(torch.stack([kind, nodes]), size=(num_kinds, num_nodes))
            for nodes in index.flip(0)
        )
        return cls(ops.CSR(index.flip(0), size=(num_nodes, num_nodes)), heads, tails)


class TripleAttention(torch.nn.Module):
    """Gives each head a mean of its tails. A triple's logit is a leaky ReLU of its
    kind's vector times a linear map of its two ends."""

    def __init__(self, channels: int, num_kinds: int) -> None:
        super().__init__()
        self.relation = torch.nn.Parameter(torch.empty(num_kinds, channels))
        self.linear = torch.nn.Linear(2 * channels, channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.xavier_uniform_(self.relation)
        self.linear.reset_parameters()

    def forward(self, x: Tensor, triples: SortedTriples) -> Tensor:
        # The map is applied to each kind's vector, and so to no vector per triple.
        of_head, of_tail = (self.relation @ self.linear.weight).chunk(2, dim=1)
        logit = (
            ops.edge_dot(triples.heads, of_head, x)
            + ops.edge_dot(triples.tails, of_tail, x)
            + (self.relation @ self.linear.bias).index_select(0, triples.heads.index[0])
        )
        share = ops.softmax(triples.links, F.leaky_relu(logit, 0.2))
        return ops.spmm(triples.links.with_weight(share), x)
