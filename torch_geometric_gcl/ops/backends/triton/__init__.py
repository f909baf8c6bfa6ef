"""The CUDA back end. No function here makes the host wait, or uses an atomic."""

from torch_geometric_gcl.ops.backends.triton.contrast import info_nce
from torch_geometric_gcl.ops.backends.triton.groups import group_logsumexp
from torch_geometric_gcl.ops.backends.triton.noise import perturb
from torch_geometric_gcl.ops.backends.triton.product import (
    edge_dot,
    product,
    scaled_product,
)
from torch_geometric_gcl.ops.backends.triton.ranking import top_k
from torch_geometric_gcl.ops.backends.triton.sampling import nth_absent
from torch_geometric_gcl.ops.backends.triton.softmax import softmax

__all__ = [
    'edge_dot',
    'group_logsumexp',
    'info_nce',
    'nth_absent',
    'perturb',
    'product',
    'scaled_product',
    'softmax',
    'top_k',
]
