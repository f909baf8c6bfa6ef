"""Files and ids to graphs, and splits of them."""

from torch_geometric_gcl.data.filter import filter_edges
from torch_geometric_gcl.data.items import add_item_table
from torch_geometric_gcl.data.read import (
    read_bundles,
    read_features,
    read_interactions,
    read_knowledge,
    read_reviews,
)
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.data.reviews import Whitening, encode_texts
from torch_geometric_gcl.data.split import Split, split_edges

__all__ = [
    'Split',
    'Whitening',
    'add_item_table',
    'encode_texts',
    'filter_edges',
    'read_bundles',
    'read_features',
    'read_interactions',
    'read_knowledge',
    'read_reviews',
    'split_edges',
    'target_edge_type',
]
