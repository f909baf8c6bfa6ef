"""A knowledge graph as a model propagates over it."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.further import further_relations, kinds_of
from torch_geometric_gcl.data.relations import checked_pairs, count_nodes, relations
from torch_geometric_gcl.models.ranking.base import RankingModel


class KnowledgeModel(RankingModel):
    """Learns one `embedding` table, of the users and then the nodes of a
    `KnowledgeGraph`, whose tensors are its buffers."""

    item_node: Tensor
    triple_index: Tensor
    triple_type: Tensor

    def __init__(
        self, data: HeteroData, *, edge_type: EdgeType | str | None, embedding_dim: int
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.embedding_dim = check.count('embedding_dim', embedding_dim)
        graph = read_knowledge_graph(data, self.edge_type)
        self.further_inputs = frozenset(graph.edge_types)
        self.num_entities, self.num_relations = graph.num_nodes, graph.num_relations
        for name in ('item_node', 'triple_index', 'triple_type'):
            self.register_buffer(name, getattr(graph, name), persistent=False)
        size = self.num_users + self.num_entities, embedding_dim
        self.embedding = torch.nn.Parameter(torch.empty(size))


class KnowledgeGraph(NamedTuple):
    """Its nodes are the entities, and then one for each item without an
    entity."""

    edge_types: list[EdgeType]
    num_nodes: int
    num_relations: int  # With the inverses.
    item_node: Tensor
    triple_index: Tensor  # Tails, and heads.
    triple_type: Tensor


def read_knowledge_graph(data: HeteroData, key: EdgeType) -> KnowledgeGraph:
    """Reads one relation with an `edge_type`, or else takes each further relation
    without users for triples."""
    keys = [k for k in relations(data) if k[0] == k[2] and 'edge_type' in data[k]]
    has_entities = 'entity' in data[key[2]]
    if len(keys) != 1 or not has_entities:
        further = further_relations(data, key).values()
        keys = sorted(k for k in further if key[0] not in k[::2])
    names = sorted({name for k in keys for name in k[::2]})
    if len(names) != 1 if has_entities else key[2] not in names:
        raise InputError(
            f'A knowledge graph is needed: relations of {key[2]!r} to entities, or '
            "relations among entities of one type and the 'entity' of each "
            f'{key[2]!r}, or -1 (found {keys})'
        )
    *starts, count = accumulate((count_nodes(data, name) for name in names), initial=0)
    start = dict(zip(names, starts, strict=True))
    triples, types = _triples(data, keys, start)
    num_items = count_nodes(data, key[2])
    if has_entities:
        entity = data[key[2]].entity
    else:
        entity = start[key[2]] + torch.arange(num_items, device=triples.device)
    check.tensor('entity', entity, 'index', (num_items,))
    alone = entity == -1
    check.in_range('entity', entity[~alone], count)
    return KnowledgeGraph(
        edge_types=keys,
        num_nodes=count + int(alone.sum()),
        num_relations=2 * types,
        item_node=entity.long().where(~alone, count + alone.cumsum(0) - 1),
        triple_index=torch.cat([triples[:2], triples[:2].flip(0)], dim=1),
        triple_type=torch.cat([triples[2], triples[2] + types]),
    )


def _triples(
    data: HeteroData, keys: list[EdgeType], start: dict[str, int]
) -> tuple[Tensor, int]:
    """Returns the distinct triples, with the nodes of each type from its `start` on,
    and the number of their kinds."""
    found, types = [], 0
    for key in keys:
        index = checked_pairs(data, key, distinct=False)[0]
        kind = kinds_of(data, key)
        if kind is None or 'edge_type' in data[key]:
            kind = torch.zeros_like(index[0]) if kind is None else kind
            check.in_range('edge_type', kind, 2**20)
        else:
            kind = kind.unique(return_inverse=True)[1]
        tail, head = index[0] + start[key[0]], index[1] + start[key[2]]
        found.append(torch.stack([tail, head, kind + types]))
        types += int(kind.max()) + 1 if len(kind) else 1
    return torch.cat(found, dim=1).unique(dim=1), types
