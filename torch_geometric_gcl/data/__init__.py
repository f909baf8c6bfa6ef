"""From files to an event log, and from the rows before a cut to a graph."""

from torch_geometric_gcl.data.config import CutConfig, ReadConfig, SplitConfig
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.fold import Fold, split_edges
from torch_geometric_gcl.data.items import add_item_table
from torch_geometric_gcl.data.read import (
    read_bundles,
    read_features,
    read_interactions,
    read_knowledge,
    read_reviews,
)
from torch_geometric_gcl.data.relation_files import add_relation
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.data.reviews import Whitening, encode_texts
from torch_geometric_gcl.data.split import Split

__all__ = [
    'CutConfig',
    'EventLog',
    'Fold',
    'ReadConfig',
    'Split',
    'SplitConfig',
    'Whitening',
    'add_item_table',
    'add_relation',
    'encode_texts',
    'read_bundles',
    'read_features',
    'read_interactions',
    'read_knowledge',
    'read_reviews',
    'split_edges',
    'target_edge_type',
]
