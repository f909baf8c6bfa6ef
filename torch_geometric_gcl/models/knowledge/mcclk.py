from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import ELU, Linear, ModuleDict, ReLU, Sequential
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn.inits import reset
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys
from torch_geometric_gcl.models.knowledge import code_views
from torch_geometric_gcl.models.knowledge.graph import KnowledgeModel
from torch_geometric_gcl.models.ranking.asking import check_pairs
from torch_geometric_gcl.nn import L2Penalty, PathAttentionConv, RelationAwareConv
from torch_geometric_gcl.nn.fused_conv import Edges
from torch_geometric_gcl.nn.layers import total
from torch_geometric_gcl.nn.sort_cache import sorted_matrix
from torch_geometric_gcl.tasks import ClickTask, Task
from torch_geometric_gcl.transforms import SimilarityGraph
from torch_geometric_gcl.transforms.knn import similarity_weight


class MCCLK(KnowledgeModel):
    r"""The model from `"Multi-level Cross-view Contrastive Learning for
    Knowledge-aware Recommender System" <https://arxiv.org/abs/2204.08807>`_. Three
    views share one table of users and entities, and each sums its layers from 0:

    - :math:`\mathbf{z}^c`, LightGCN on the clicks;
    - :math:`\mathbf{z}^s`, LightGCN on a
      :class:`~torch_geometric_gcl.transforms.SimilarityGraph` of the items after
      :class:`~torch_geometric_gcl.nn.RelationAwareConv`. :meth:`on_epoch_start`
      chooses the neighbours, and each step weighs them anew;
    - :math:`\mathbf{z}^g`, :class:`~torch_geometric_gcl.nn.PathAttentionConv` for
      entities, and the mean of their clicked items for users.

    .. math::
        \hat{y}_{ui} = \mathbf{z}^g_u \cdot \mathbf{z}^g_i + \mathbf{z}^c_u \cdot
        (\mathbf{z}^c_i + \mathbf{z}^s_i)

    The terms are :obj:`bce` (a mean), :obj:`l2` (the squared form, on the batch's
    two vectors), :obj:`local` (:math:`\mathbf{z}^s` to :math:`\mathbf{z}^c`) and
    :obj:`global` (:math:`\mathbf{z}^g` with the other two, both ways). A contrast
    is a mean over the batch's distinct nodes, after a projection head, with the
    other nodes of both views as negatives.

    The authors' code is another model, which :obj:`form="code"` gives. Its structural
    view has dropout, unit layers and another attention. Its semantic view is one hop
    over the neighbours by :math:`\mathbf{e}` and by :math:`\mathbf{z}^g`, without a
    gradient through them. Its collaborative view averages its layers, and divides by
    the user's degree alone. Its :obj:`global` term contrasts :math:`\mathbf{z}^c` with
    the table, and both terms have the whole :obj:`contrast_weight`.

    Each item needs its :obj:`entity`, or :obj:`-1` to stand alone. The triples are
    the relation between entities that has an :obj:`edge_type`; each gets an inverse.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): Of the collaborative view.
            (default: :obj:`2`)
        num_semantic_layers (int, optional): Of the semantic view.
            (default: :obj:`1`)
        num_knowledge_layers (int, optional): Of each of the two operators on
            triples. (default: :obj:`2`)
        num_similar (int, optional): The neighbours of an item in the semantic
            view. (default: :obj:`10`)
        negative_edges (bool, optional): Whether the training rows labelled 0 are
            edges too, as in the authors' code. (default: :obj:`False`)
        hide_batch (bool, optional): Whether a step leaves its own clicks out of
            the graph. Otherwise an edge gives away its row's label.
            (default: :obj:`True`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.6`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        local_ratio (float, optional): The share of that weight that goes to
            :obj:`local`. (default: :obj:`0.2`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-5`)
        form (str, optional): That of the :obj:`"paper"`, or of the authors'
            :obj:`"code"`. (default: :obj:`"paper"`)
    """

    task: ClassVar[type[Task]] = ClickTask
    row_index: Tensor
    similar_index: Tensor
    similar_weight: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 2,
        num_semantic_layers: int = 1,
        num_knowledge_layers: int = 2,
        num_similar: int = 10,
        negative_edges: bool = False,
        hide_batch: bool = True,
        temperature: float = 0.6,
        contrast_weight: float = 0.1,
        local_ratio: float = 0.2,
        l2_weight: float = 1e-5,
        form: str = 'paper',
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self._refuse_unused(locals())
        self.form = check.choice('form', form, ('paper', 'code'))
        width = embedding_dim
        self.num_layers = check.count('num_layers', num_layers)
        self.num_semantic_layers = check.count(
            'num_semantic_layers', num_semantic_layers
        )
        self.num_knowledge_layers = check.count(
            'num_knowledge_layers', num_knowledge_layers
        )
        self.similarity = SimilarityGraph(check.count('num_similar', num_similar))
        self.hide_batch = check.flag('hide_batch', hide_batch)
        self.temperature = check.positive('temperature', temperature)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.local_ratio = check.rate('local_ratio', local_ratio)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)

        rows = self.edge_index
        if check.flag('negative_edges', negative_edges):
            rows = data[self.edge_type].get('edge_label_index', rows)
        self.register_buffer('row_index', rows, persistent=False)
        self.relation_conv = RelationAwareConv(width, self.num_relations)
        self.attention_conv = PathAttentionConv(width, self.num_relations)
        self.attention_conv.relation = self.relation_conv.relation
        self.heads = ModuleDict(
            {
                f'{name}_head': Sequential(
                    Linear(width, width),
                    (ReLU if form == 'code' else ELU)(),
                    Linear(width, width),
                )
                for name in ('local', 'user', 'item') * (contrast_weight > 0)
            }
        )
        count = self.num_items * min(num_similar, self.num_items)
        if form == 'code':
            self.register_buffer('similar_weight', torch.zeros(count := 2 * count))
        self.register_buffer('similar_index', torch.zeros(2, count, dtype=torch.long))
        self.l2 = L2Penalty('squared')
        self.to(self.edge_index.device).reset_parameters()

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        names = ('local_ratio', 'num_semantic_layers') * (
            settings.get('form') == 'code'
        )
        return super().unused_settings(settings) | dict.fromkeys(names, 'form')

    def _apply(self, *args: Any, **options: Any) -> Any:
        """A move to some devices replaces the parameters, which would untie
        these."""
        super()._apply(*args, **options)
        self.attention_conv.relation = self.relation_conv.relation
        return self

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        torch.nn.init.xavier_uniform_(self.embedding)
        self.relation_conv.reset_parameters()
        for head in self.heads.values():
            reset(head)
        self.on_epoch_start(1)

    @torch.no_grad()
    def on_epoch_start(self, epoch: int) -> None:
        if self.form == 'paper':
            self.similar_index.copy_(self.similarity(Data(self._meaning())).edge_index)
            return
        layers = self._code_layers(training=False)
        index, weight = code_views.neighbors(self.similarity, layers[0], total(layers))
        self.similar_index.copy_(index)
        self.similar_weight.copy_(weight)

    def _code_layers(self, training: bool) -> list[Tensor]:
        x, relation = self.embedding[self.num_users :], self.relation_conv.relation
        edges = Edges(self.triple_index, (len(x), len(x)))
        size, kind = (len(relation), len(x)), self.triple_type
        types = edges.derived('types', kind, edges.index[0], size, kind)
        layers = code_views.entity_layers(
            x, relation, edges.matrix(), types, self.num_knowledge_layers, training
        )
        return [x.index_select(0, self.item_node) for x in layers]

    def _code_views(self, clicks: ops.CSR, shown: Tensor) -> dict[str, Tensor]:
        user, items = self.embedding[: self.num_users], self._code_layers(self.training)
        degree = ops.scatter(clicks, shown).clamp(min=1)
        average = clicks.with_weight(shown / degree.index_select(0, self.row_index[0]))
        users_c, items_c = code_views.collaborative(
            user, items[0], average, self.num_layers
        )
        similar = self._semantic_graph().with_weight(self.similar_weight)
        return {
            'user_0': user,
            'item_0': items[0],
            'user_g': code_views.structural_users(
                user, items, self.relation_conv.relation, average, self.training
            ),
            'item_g': total(items),
            'user_c': users_c,
            'item_c': items_c,
            'item_s': F.normalize(ops.spmm(similar, items[0])),
        }

    def _semantic_graph(self) -> ops.CSR:
        index, size = self.similar_index, (self.num_items, self.num_items)
        return sorted_matrix([index], index.flip(0), size)

    def _entity_layers(self, conv: RelationAwareConv) -> list[Tensor]:
        """Returns the items' rows of each layer."""
        layers = [self.embedding[self.num_users :]]
        for _ in range(self.num_knowledge_layers):
            layers.append(conv(layers[-1], self.triple_index, self.triple_type))
        return [x.index_select(0, self.item_node) for x in layers]

    def _meaning(self) -> Tensor:
        return self._entity_layers(self.relation_conv)[-1]

    def _views(self, shown: Tensor) -> dict[str, Tensor]:
        """`shown` is 1 for each click in the graph, and 0 for a hidden one."""
        size = self.num_users, self.num_items
        clicks = sorted_matrix([self.row_index], self.row_index, size)
        if self.form == 'code':
            return self._code_views(clicks, shown)
        entities = self._entity_layers(self.attention_conv)
        user, item = self.embedding[: self.num_users], entities[0]
        degree = ops.scatter(clicks, shown).clamp(min=1).unsqueeze(1)
        user_g = (
            user + ops.spmm(clicks.with_weight(shown), total(entities[:-1])) / degree
        )

        adj = clicks.with_weight(normalized_weight(self.row_index, shown, size, True))
        users, items = [user], [item]
        for layer in range(self.num_layers):
            users.append(ops.spmm(adj, items[layer]))
            items.append(ops.spmm(adj.t(), users[layer]))

        index, unit = self.similar_index, F.normalize(self._meaning(), eps=1e-20)
        similar = self._semantic_graph()
        weight = similarity_weight(
            index, ops.edge_dot(similar, unit, unit), self.num_items
        )
        adjs = [similar.with_weight(weight)] * self.num_semantic_layers
        return {
            'user_g': user_g,
            'item_g': total(entities),
            'user_c': total(users),
            'item_c': total(items),
            'item_s': total(ops.propagate(adjs, item)),
        }

    def forward(self) -> tuple[Tensor, Tensor]:
        return _vectors(self._views(self.embedding.new_ones(self.row_index.size(1))))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        pairs, label = self._labelled(batch)
        user, item = pairs
        shown = self.embedding.new_ones(self.row_index.size(1))
        if self.hide_batch:
            keys, own = pair_keys(self.row_index), pair_keys(pairs).sort().values
            shown *= own[torch.searchsorted(own, keys).clamp(max=len(own) - 1)] != keys
        z = {
            name: x.index_select(0, user if name.startswith('user') else item)
            for name, x in self._views(shown).items()
        }
        left, right = _vectors(z)
        terms = {
            'bce': F.binary_cross_entropy_with_logits((left * right).sum(1), label),
            'l2': self.l2_weight * self.l2(left, right),
        }
        if self.contrast_weight:
            local = self._contrast(
                'local', z['item_s'], z['item_c'], item, both_ways=False
            )
            if self.form == 'code':
                shares, sides = (1.0, 1.0), (z['user_0'], z['item_0'], z['item_c'])
            else:
                shares = self.local_ratio, 1 - self.local_ratio
                sides = z['user_g'], z['item_g'], z['item_c'] + z['item_s']
            on_users = self._contrast('user', sides[0], z['user_c'], user)
            on_items = self._contrast('item', sides[1], sides[2], item)
            terms['local'] = self.contrast_weight * shares[0] * local
            terms['global'] = self.contrast_weight * shares[1] * (on_users + on_items)
        return terms

    def _labelled(self, batch: HeteroData) -> tuple[Tensor, Tensor]:
        """Returns the pairs of a batch, and their labels."""
        rows = batch[self.edge_type]
        check_pairs(self, 'edge_label_index', rows.edge_label_index)
        return rows.edge_label_index, rows.edge_label

    def _contrast(
        self, head: str, x: Tensor, y: Tensor, node: Tensor, both_ways: bool = True
    ) -> Tensor:
        # Sharing a group with its positive, a query is not its own negative.
        keys, count = self.heads[f'{head}_head'](torch.cat([x, y])), len(node)
        partner = torch.arange(2 * count, device=node.device).roll(count)
        queries = 2 * count if both_ways else count
        return ops.info_nce(
            keys[:queries],
            keys,
            self.temperature,
            positive=partner[:queries],
            key_mask=first_occurrence(node).repeat(2),
            key_group=node.repeat(2),
        )


def _vectors(z: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the two vectors whose dot product is the score."""
    user = torch.cat([z['user_g'], z['user_c']], dim=1)
    return user, torch.cat([z['item_g'], z['item_c'] + z['item_s']], dim=1)
