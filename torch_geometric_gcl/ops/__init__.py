"""Fused sparse kernels: Triton on CUDA, C++ on CPU, plain PyTorch elsewhere."""

from torch_geometric_gcl.ops.contrast import info_nce
from torch_geometric_gcl.ops.csr import CSR
from torch_geometric_gcl.ops.dispatch import get_backend, use_backend
from torch_geometric_gcl.ops.groups import group_logsumexp
from torch_geometric_gcl.ops.noise import perturb
from torch_geometric_gcl.ops.product import edge_dot, spmm
from torch_geometric_gcl.ops.propagation import propagate
from torch_geometric_gcl.ops.ranking import top_k
from torch_geometric_gcl.ops.relational import relational_spmm
from torch_geometric_gcl.ops.sampling import sample_negatives
from torch_geometric_gcl.ops.segment import scatter, softmax
from torch_geometric_gcl.ops.sparse_ranking import top_k_of_product

__all__ = [
    'CSR',
    'edge_dot',
    'get_backend',
    'group_logsumexp',
    'info_nce',
    'perturb',
    'propagate',
    'relational_spmm',
    'sample_negatives',
    'scatter',
    'softmax',
    'spmm',
    'top_k',
    'top_k_of_product',
    'use_backend',
]
