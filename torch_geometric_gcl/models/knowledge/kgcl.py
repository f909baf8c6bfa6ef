import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.knowledge.attention import (
    SortedTriples,
    TripleAttention,
)
from torch_geometric_gcl.models.knowledge.graph import KnowledgeModel
from torch_geometric_gcl.nn import (
    BPRLoss,
    InfoNCELoss,
    L2Penalty,
    Nodes,
    bipartite_adjacency,
    dropout_entries,
)
from torch_geometric_gcl.nn.contrast import as_contrast
from torch_geometric_gcl.nn.dropout import dropout
from torch_geometric_gcl.nn.layers import total
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.tasks import KnowledgeTask

NUM_TRIPLES = 4096  # A step learns the translations of so many.


class KGCL(KnowledgeModel):
    r"""The model from `"Knowledge Graph Contrastive Learning for Recommendation"
    <https://arxiv.org/abs/2205.00976>`_, in the form of the authors' later code. Each
    hop updates every entity :math:`h` from its triples :math:`(h, r, t)`:

    .. math::
        \mathbf{x}_h \leftarrow \mathrm{unit} \Big( \mathrm{drop} \big( \mathbf{x}_h +
        \sum \alpha_{hrt} \mathbf{x}_t \big) \Big), \qquad \alpha_{hrt} \propto \exp
        \phi \big( \mathbf{e}_r^{\top} (\mathbf{W} [\mathbf{x}_h \,\|\, \mathbf{x}_t] +
        \mathbf{b}) \big)

    The users and the items then enter LightGCN, whose layers are summed. Each epoch
    draws two views. A view has a random half of the triples, and keeps a pair more
    often if the two halves agree on its item.

    The terms are :obj:`bpr` (a mean, on a fresh half of the triples and a thinned
    graph), :obj:`l2` (the squared form, on the same three vectors), :obj:`contrast`
    (between the views, with all nodes as keys: the mean over the batch's users plus
    that over its positives) and :obj:`translation`. That is the mean of
    :math:`\mathrm{softplus}(\| \mathbf{x}_h + \mathbf{e}_r - \mathbf{x}_t \|^2 - \|
    \mathbf{x}_h + \mathbf{e}_r - \mathbf{x}_{t'} \|^2)` over 4,096 random triples, each
    with a random :math:`t'`.

    Args:
        data (HeteroData): The training graph, with a knowledge graph as for
            :class:`MCCLK`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): Of LightGCN. (default: :obj:`2`)
        num_knowledge_layers (int, optional): The hops. (default: :obj:`2`)
        dropout (float, optional): That of each hop. (default: :obj:`0.1`)
        drop_rate (float, optional): The share of the graph's entries that :obj:`bpr`
            goes without. (default: :obj:`0.5`)
        contrast_keys (str, optional): :obj:`"all"` nodes of the anchor's type,
            or the cheaper distinct anchors of the :obj:`"batch"`.
            (default: :obj:`"all"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        translation_weight (float, optional): That of the translations.
            (default: :obj:`0.1`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-8`)
    """

    task, fixed_shapes = KnowledgeTask, False

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 2,
        num_knowledge_layers: int = 2,
        dropout: float = 0.1,
        drop_rate: float = 0.5,
        contrast_keys: str = 'all',
        temperature: float = 0.2,
        contrast_weight: float = 0.1,
        translation_weight: float = 0.1,
        l2_weight: float = 1e-8,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.num_knowledge_layers = check.count(
            'num_knowledge_layers', num_knowledge_layers
        )
        self.dropout = check.rate('dropout', dropout)
        self.drop_rate = check.rate('drop_rate', drop_rate)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.translation_weight = check.non_negative(
            'translation_weight', translation_weight
        )
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.contrast = as_contrast(
            InfoNCELoss(temperature), contrast_keys, count_repeats=True
        )
        self.bpr, self.l2 = BPRLoss(), L2Penalty('squared')
        self.attention = TripleAttention(embedding_dim, self.num_relations)
        self._graph = PairGraph.of(data, self.edge_type)
        self._views: list[tuple[SortedTriples, ops.CSR]] = []
        self.to(self.edge_index.device).reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        torch.nn.init.xavier_uniform_(self.embedding)
        self.attention.reset_parameters()

    @torch.no_grad()
    def on_epoch_start(self, epoch: int) -> None:
        halves = [self._triples(0.5) for _ in range(2)]
        first, second = (self._items(half, 0.0) for half in halves)
        agreement = F.cosine_similarity(first, second).exp()
        spread = (agreement.max() - agreement.min()).clamp(min=1e-12)
        weight = ((agreement - agreement.min()) / spread).clamp(min=0.3)
        odds = (0.7 * weight / weight.mean()).clamp(max=0.95)[self.edge_index[1]]
        self._views = []
        for half in halves:
            pairs = self.edge_index[:, torch.rand_like(odds) < odds]
            self._views.append((half, bipartite_adjacency(pairs, self._graph.size)))

    def forward(self) -> tuple[Tensor, Tensor]:
        h = self._readout(self._triples(1.0), self._graph.adjacency(self.device), 0.0)
        user, item = h.split([self.num_users, self.num_items])
        return user, item

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        if not self._views or self._views[0][1].device != self.device:
            self.on_epoch_start(1)
        at = self._graph.triplets(batch, self.embedding, whole=True)
        rows, p = at.rows, self.dropout
        thinned = dropout_entries(self._graph.adjacency(self.device), self.drop_rate)
        h = Nodes(self._readout(self._triples(0.5), thinned, p, rows), at)
        first = Nodes(self._readout(*self._views[0], p, rows), at)
        keys = self._readout(*self._views[1], p)
        second = Nodes(keys.index_select(0, rows), at, lambda: keys)
        return {
            'bpr': self.bpr(*h),
            'l2': self.l2_weight * self.l2(*h),
            'contrast': self.contrast_weight * self.contrast(first, second),
            'translation': self.translation_weight * self._translation(),
        }

    def _triples(self, share: float) -> SortedTriples:
        """Returns a random share of the triples."""
        index, kind = self.triple_index, self.triple_type
        if share < 1:
            kept = (
                (torch.rand(len(kind), device=self.device) < share).nonzero().view(-1)
            )
            index, kind = index[:, kept], kind[kept]
        return SortedTriples.of(index, kind, self.num_relations, self.num_entities)

    def _items(self, triples: SortedTriples, p: float) -> Tensor:
        x = self.embedding[self.num_users :]
        for _ in range(self.num_knowledge_layers):
            x = unit_rows(dropout(x + self.attention(x, triples), p))
        return x.index_select(0, self.item_node)

    def _readout(
        self, triples: SortedTriples, adj: ops.CSR, p: float, rows: Tensor | None = None
    ) -> Tensor:
        x = torch.cat([self.embedding[: self.num_users], self._items(triples, p)])
        return total(ops.propagate([adj] * self.num_layers, x, rows=rows))

    def _translation(self) -> Tensor:
        count = min(NUM_TRIPLES, len(self.triple_type))
        drawn = torch.randint(len(self.triple_type), (count,), device=self.device)
        false = torch.randint(self.num_entities, (1, count), device=self.device)
        nodes = self.num_users + torch.cat([self.triple_index[:, drawn], false])
        tail, head, other = self.embedding.index_select(0, nodes.view(-1)).chunk(3)
        moved = head + self.attention.relation.index_select(0, self.triple_type[drawn])
        near, far = ((moved - x).square().sum(1) for x in (tail, other))
        return F.softplus(near - far).mean()
