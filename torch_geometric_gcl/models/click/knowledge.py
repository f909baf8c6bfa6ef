"""A knowledge graph as a model propagates over it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import checked_pairs, count_nodes, relations


class KnowledgeGraph(NamedTuple):
    """Its nodes are the entities, and then one for each item without an
    entity."""

    edge_type: EdgeType
    num_nodes: int
    num_relations: int  # With the inverses.
    item_node: Tensor
    triple_index: Tensor  # Tails, and heads.
    triple_type: Tensor


def read_knowledge_graph(data: HeteroData, item_type: str) -> KnowledgeGraph:
    keys = [k for k in relations(data) if k[0] == k[2] and 'edge_type' in data[k]]
    if len(keys) != 1 or 'entity' not in data[item_type]:
        raise InputError(
            'A knowledge graph is needed: one relation between entities with an '
            f"'edge_type' (found {keys}), and the 'entity' of each {item_type!r}, or -1"
        )
    count = checked_pairs(data, keys[0])[1]
    index, kind = data[keys[0]].edge_index, data[keys[0]].edge_type
    check.tensor('edge_type', kind, 'index', (index.size(1),))
    check.in_range('edge_type', kind, 2**20)
    entity = data[item_type].entity
    check.tensor('entity', entity, 'index', (count_nodes(data, item_type),))
    alone = entity == -1
    check.in_range('entity', entity[~alone], count)

    types = int(kind.max()) + 1 if len(kind) else 1
    triples = torch.cat([index, kind.unsqueeze(0)]).long().unique(dim=1)
    return KnowledgeGraph(
        edge_type=keys[0],
        num_nodes=count + int(alone.sum()),
        num_relations=2 * types,
        item_node=entity.long().where(~alone, count + alone.cumsum(0) - 1),
        triple_index=torch.cat([triples[:2], triples[:2].flip(0)], dim=1),
        triple_type=torch.cat([triples[2], triples[2] + types]),
    )
