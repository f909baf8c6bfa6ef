from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

EDGE_TYPE = ('user', 'interacts', 'item')
ATTRIBUTES = {
    'train': 'edge_index',
    'valid': 'valid_edge_label_index',
    'test': 'edge_label_index',
}


def interaction_graph(
    parts: dict[str, Tensor], users: Sequence[str] | int, items: Sequence[str] | int
) -> HeteroData:
    """The graph that readers and datasets return. A number stands for the ids
    '0', '1', and so on."""
    data = HeteroData()
    data.raw_ids = {}  # Not on the node stores: PyG's loaders cannot slice text.
    for node_type, ids in (('user', users), ('item', items)):
        names = [str(n) for n in range(ids)] if isinstance(ids, int) else list(ids)
        data[node_type].num_nodes = len(names)
        data.raw_ids[node_type] = names
    for part, pairs in parts.items():
        data[EDGE_TYPE][ATTRIBUTES[part]] = pairs
    return data


def as_pairs(users: np.ndarray, items: np.ndarray) -> Tensor:
    return torch.from_numpy(np.stack([users, items]).astype(np.int64, copy=False))
