"""Files and ids to graphs, and splits of them."""

from torch_geometric_gcl.data.read import read_interactions
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.data.split import Split, split_edges

__all__ = ['Split', 'read_interactions', 'split_edges', 'target_edge_type']
