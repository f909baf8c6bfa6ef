import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import inverse_sqrt
from torch_geometric_gcl.data.relations import checked_pairs, relations
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import IntentRoutingConv
from torch_geometric_gcl.nn.layers import mean
from torch_geometric_gcl.nn.sort_cache import sorted_matrix
from torch_geometric_gcl.tasks import BundleTask


class MIDGN(EmbeddingModel):
    r"""The model from `"Multi-view Intent Disentangle Graph Networks for Bundle
    Recommendation" <https://arxiv.org/abs/2202.11425>`_.
    :class:`~torch_geometric_gcl.nn.IntentRoutingConv` runs from items to users and
    from items to bundles, and :math:`\mathbf{e}` is the mean of its layers. One
    step on the graph of users and bundles gives :math:`\mathbf{v}`:

    .. math::
        \hat{y}_{ub} = \mathbf{e}_u \cdot \mathbf{e}_b + \mathbf{v}_u \cdot
        \mathbf{v}_b, \qquad \ell(c, k) = -\ln \frac{\exp(\mathbf{e}_{ck} \cdot
        \mathbf{v}_{ck})}{\sum_{k'} \exp(\mathbf{e}_{ck} \cdot \mathbf{v}_{ck'})}

    The terms are :obj:`bpr` (a mean), :obj:`l2` (the squared form, on the batch's
    :math:`\mathbf{e}` and :math:`\mathbf{v}`) and :obj:`contrast`: :math:`\ell`
    averaged over the intents and the batch's distinct users, and likewise its
    positives. The items are the node type that both users and bundles have a
    relation to. An empty bundle has only its own vector. It always propagates over
    the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        num_intents (int, optional): :math:`K`, which must divide the width.
            (default: :obj:`4`)
        num_iterations (int, optional): The routing rounds of each layer.
            (default: :obj:`2`)
        overlap (bool, optional): Whether the last step also has self-loops, and
            joins bundles by the cosine of their item sets, as the authors' code
            does. (default: :obj:`True`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
    """

    task = BundleTask
    to_users: Tensor
    to_bundles: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        num_intents: int = 4,
        num_iterations: int = 2,
        overlap: bool = True,
        contrast_weight: float = 0.1,
        l2_weight: float = 1e-4,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.conv = IntentRoutingConv(num_intents, num_iterations)
        if embedding_dim % num_intents:
            raise InputError(
                f"'num_intents' ({num_intents}) must divide {embedding_dim = }"
            )
        self.overlap = check.flag('overlap', overlap)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.further_inputs = frozenset(keys := _item_relations(data, self.edge_type))
        for name, key in zip(('to_users', 'to_bundles'), keys, strict=True):
            pairs, _, count = checked_pairs(data, key)
            self.register_buffer(name, pairs.flip(0), persistent=False)
        self.item_embedding = torch.nn.Parameter(
            self.embedding.new_empty(count, embedding_dim // num_intents)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.xavier_uniform_(self.item_embedding)

    def _encode(self) -> Tensor:
        """Returns e and v side by side, for users and then bundles."""
        user, bundle = (
            mean(self.conv.route((self.item_embedding, x), edges, self.num_layers))
            for x, edges in zip(
                self.by_type(self.embedding),
                (self.to_users, self.to_bundles),
                strict=True,
            )
        )
        e = torch.cat([user, bundle])
        if not self.overlap:
            return torch.cat([e, ops.spmm(self.adj, e)], dim=1)
        scale = inverse_sqrt(self._with_overlap(e.new_ones(len(e), 1)))
        return torch.cat([e, scale * self._with_overlap(scale * e)], dim=1)

    def _with_overlap(self, x: Tensor) -> Tensor:
        """Returns [[I, Y], [Y^T, O]] @ x. The overlap O is nearly dense, and never
        formed."""
        user, bundle = self.by_type(x)
        picks = sorted_matrix(
            [self.edge_index], self.edge_index, (len(user), len(bundle))
        )
        size = len(self.item_embedding), len(bundle)
        held = sorted_matrix([self.to_bundles], self.to_bundles, size, 'overlap')
        unit = inverse_sqrt(held.t().count().to(x.dtype)).unsqueeze(1)
        shared = unit * ops.spmm(held.t(), ops.spmm(held, unit * bundle))
        return torch.cat(
            [user + ops.spmm(picks, bundle), ops.spmm(picks.t(), user) + shared]
        )

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self._encode())

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        h = self._encode()
        user, positive, negative = (F.embedding(rows, h) for rows in at.grouped())
        margin = negative @ user.unsqueeze(2) - (user * positive).sum(1)[:, None, None]
        # A batch is often all pairs, so these two are computed once for each node.
        e, v = h.view(len(h), 2, self.conv.num_intents, -1).unbind(1)
        loss = -(v @ e.mT).log_softmax(1).diagonal(dim1=1, dim2=2).mean(1)
        square = h.square().sum(1).index_select(0, at.rows)
        sides = [
            torch.zeros_like(loss).index_fill(0, x, 1) for x in (at.user, at.positive)
        ]
        return {
            'bpr': F.softplus(margin).mean(),
            'contrast': self.contrast_weight
            * mean([loss @ x / x.sum() for x in sides]),
            'l2': self.l2_weight * square.sum() / (2 * len(at.user)),
        }


def _item_relations(data: HeteroData, edge_type: EdgeType) -> tuple[EdgeType, EdgeType]:
    user, _, bundle = edge_type
    found = [
        (a, b)
        for a in relations(data)
        for b in relations(data)
        if (a[0], b[0]) == (user, bundle)
        and a[2] == b[2]
        and a[2] not in (user, bundle)
    ]
    if len(found) != 1:
        raise InputError(
            f'MIDGN needs one relation from {user!r} and one from {bundle!r} to the '
            f'same type of items (the graph has {relations(data)})'
        )
    return found[0]
