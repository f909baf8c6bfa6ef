"""Layers and losses that work alone, in anyone's training loop."""

from torch_geometric_gcl.nn.adjacency import bipartite_adjacency
from torch_geometric_gcl.nn.light_gcn_conv import LightGCNConv
from torch_geometric_gcl.nn.losses import BPRLoss, InfoNCELoss, L2Penalty
from torch_geometric_gcl.nn.noise import EmbeddingNoise

__all__ = [
    'BPRLoss',
    'EmbeddingNoise',
    'InfoNCELoss',
    'L2Penalty',
    'LightGCNConv',
    'bipartite_adjacency',
]
