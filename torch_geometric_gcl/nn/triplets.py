"""A batch as a model sees it, whether of the whole graph or of a sample."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import (
    first_occurrence,
    pair_keys,
    relations,
    with_reverses,
)
from torch_geometric_gcl.ops.csr import values_at


@dataclass
class Triplets:
    r"""A batch, as rows of a table that holds users and then items.

    Attributes:
        table (torch.Tensor): The embeddings: all, or those of a sampled batch.
        num_users (int): How many of its rows are users.
        user (torch.Tensor): The row of each triplet's user.
        positive (torch.Tensor): The row of its positive item.
        negative (torch.Tensor): The row of its negative item.
        node (torch.Tensor, optional): In a sampled batch, the row of the whole
            table that each row is.
        edges (CSR, optional): In a sampled batch, its edges between the rows.
        num_negatives (int): How many triplets in a row share their pair.
    """

    table: Tensor
    num_users: int
    user: Tensor
    positive: Tensor
    negative: Tensor
    node: Tensor | None = None
    edges: ops.CSR | None = None
    num_negatives: int = 1

    @property
    def rows(self) -> Tensor:
        r"""The users, then the positives, then the negatives."""
        return torch.cat([self.user, self.positive, self.negative])

    def grouped(self) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns the users :math:`(B)`, their positives :math:`(B)` and their
        negatives :math:`(B, J)`."""
        count = self.num_negatives
        return self.user[::count], self.positive[::count], self.negative.view(-1, count)

    def local(self, adj: ops.CSR) -> ops.CSR:
        r"""Returns the part of a whole-graph matrix that :attr:`table` has.

        Sampled edges keep their whole-graph weights. Where a row has only some
        of its entries, they are scaled up to stand for all, so that each layer
        is an unbiased estimate, and with unlimited fan-out exact.
        """
        if self.node is None or self.edges is None:
            return adj
        index = self.edges.index
        weight = values_at(adj, self.node[index])
        found = ops.scatter(self.edges, (weight != 0).to(weight.dtype))
        scale = adj.count()[self.node] / found.clamp(min=1)
        return self.edges.with_weight(weight * scale[index[0]])


def read_triplets(
    batch: HeteroData,
    edge_types: list[EdgeType],
    table: Tensor,
    size: tuple[int, int],
    whole_graph: bool,
) -> Triplets:
    """`edge_types` are the relation to predict, and its known reverses."""
    stores = dict(batch.node_items())
    users, items = (stores.get(name, {}) for name in edge_types[0][::2])
    if 'src_index' not in users or 'dst_neg_index' not in items:
        raise InputError(
            f"'batch' has no triplets of {edge_types[0]}: give a link loader "
            "neg_sampling='triplet'"
        )
    user, positive, negative = users.src_index, items.dst_pos_index, items.dst_neg_index
    count = negative.size(1) if negative.dim() == 2 else 1
    if count > 1:  # Several negatives make several triplets.
        user, positive = (x.repeat_interleave(count) for x in (user, positive))
    sampled = 'n_id' in users
    num_users, num_items = (len(users.n_id), len(items.n_id)) if sampled else size
    if not torch.compiler.is_compiling():
        check.in_range('src_index', user, num_users)
        check.in_range('dst_pos_index', positive, num_items)
        check.in_range('dst_neg_index', negative, num_items)
    rows = user, positive + num_users, negative.flatten() + num_users
    if not sampled:
        return Triplets(table, num_users, *rows, num_negatives=count)

    check.in_range('n_id', users.n_id, size[0])
    check.in_range('n_id', items.n_id, size[1])
    node = torch.cat([users.n_id, items.n_id + size[0]])
    if whole_graph:
        return Triplets(
            table,
            size[0],
            node[rows[0]],
            node[rows[1]],
            node[rows[2]],
            num_negatives=count,
        )
    edges = _sampled_edges(batch, edge_types, num_users, len(node))
    return Triplets(table.index_select(0, node), num_users, *rows, node, edges, count)


def _sampled_edges(
    batch: HeteroData, edge_types: list[EdgeType], num_users: int, size: int
) -> ops.CSR:
    forward, *known = edge_types
    back = [key for key in known if key in relations(batch)]
    back = back or with_reverses(batch, forward)[1:]
    if not back:
        raise InputError(
            f"'batch' has no reverse of {forward}, so its users get no messages: "
            'apply ToUndirected to the graph before sampling from it'
        )
    (user, item), (source, target) = (batch[k].edge_index for k in (forward, back[0]))
    index = torch.cat([item + num_users, target, user, source + num_users]).view(2, -1)
    return ops.CSR(index[:, first_occurrence(pair_keys(index))], size=(size, size))
