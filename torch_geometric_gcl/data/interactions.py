"""The graphs that readers and datasets return."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import drop_pages, parked_array

EDGE_TYPE = ('user', 'interacts', 'item')
KNOWLEDGE = ('entity', 'describes', 'entity')
PICKS, HOLDS = ('user', 'picks', 'bundle'), ('bundle', 'holds', 'item')
ATTRIBUTES = {
    'train': 'edge_index',
    'valid': 'valid_edge_label_index',
    'test': 'edge_label_index',
}
NEGATIVES = 'negative_edge_label_index'
DROPPED = 'dropped_edge_label_index'  # Pairs that are neither learned nor recommended.
SEEN = 'seen_edge_label_index'  # The pairs that lists leave out, if not all edges.
EVENTS = 'event_index'  # Every row, oldest first, where some pair is repeated.
EVENT_TIMES, EVENT_WEIGHTS = 'event_time', 'event_weight'
EVENT_SESSIONS = 'event_session'

Ids = Sequence[str] | int  # A number stands for the ids '0', '1', and so on.


def interaction_graph(
    parts: dict[str, Tensor], users: Ids, items: Ids, edge_type: EdgeType = EDGE_TYPE
) -> HeteroData:
    data = HeteroData()
    data.raw_ids = {}  # Not on the node stores: PyG's loaders cannot slice text.
    _add_nodes(data, edge_type[0], users)
    _add_nodes(data, edge_type[2], items)
    for part, pairs in parts.items():
        data[edge_type][ATTRIBUTES[part]] = pairs
    return data


def _add_nodes(data: HeteroData, node_type: str, ids: Ids) -> None:
    names = [str(n) for n in range(ids)] if isinstance(ids, int) else list(ids)
    data[node_type].num_nodes, data.raw_ids[node_type] = len(names), names


def set_labels(data: HeteroData, part: str, label: Tensor) -> None:
    """Training rows labelled 0 stop being edges."""
    if len(wrong := label[(label != 0) & (label != 1)]):
        raise InputError(
            f"A 'label' must be 0 or 1 (the {part} rows have {wrong[0]:g})"
        )
    store, name = data[EDGE_TYPE], ATTRIBUTES[part]
    if part == 'train':
        store[NEGATIVES], store[name] = (store[name][:, label == n] for n in (0, 1))
    else:
        store[name.removesuffix('_index')] = label.float()


def add_knowledge(
    data: HeteroData, triples: Tensor, entity: Tensor, entities: Ids
) -> None:
    """`triples` has the rows head, relation and tail; `entity` is each item's."""
    _add_nodes(data, 'entity', entities)
    data['item'].entity = entity
    data[KNOWLEDGE].edge_index, data[KNOWLEDGE].edge_type = triples[[2, 0]], triples[1]


def bundle_graph(
    parts: dict[str, Tensor],
    user_item: Tensor,
    bundle_item: Tensor,
    ids: Mapping[str, Ids],
) -> HeteroData:
    data = interaction_graph(parts, ids['user'], ids['bundle'], PICKS)
    add_bundled_items(data, user_item, bundle_item, items=ids['item'])
    return data


def add_bundled_items(
    data: HeteroData, user_item: Tensor, bundle_item: Tensor, *, items: Ids
) -> None:
    """Gives a graph of users and bundles the items of both."""
    _add_nodes(data, 'item', items)
    data[EDGE_TYPE].edge_index, data[HOLDS].edge_index = user_item, bundle_item
    data.target_edge_type = PICKS


def as_pairs(users: np.ndarray, items: np.ndarray) -> Tensor:
    pairs = torch.from_numpy(parked_array(2 * len(users), np.int64)).view(2, len(users))
    for side, numbers in zip(pairs.numpy(), (users, items), strict=True):
        side[:] = numbers
        drop_pages()
    return pairs
