"""Contrast around an encoder of the user's own."""

from torch_geometric_gcl.nn.graph_contrast.contrast import GraphContrast

__all__ = ['GraphContrast']
