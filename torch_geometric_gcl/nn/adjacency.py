"""From each of PyG's graph formats to `ops.CSR`."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.typing import SparseTensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputTypeError
from torch_geometric_gcl.data.degrees import degree_power, normalized_weight
from torch_geometric_gcl.ops.csr import check_csr, expand_ptr

SYMMETRIC = 0.5, 0.5


def entries(graph: Any, weight: Tensor | None, flow: str) -> tuple[Tensor, Any]:
    """Returns the (target, source) index and the weights of any graph format."""
    if isinstance(graph, ops.CSR):
        return graph.index, graph.weight if weight is None else weight
    if isinstance(graph, SparseTensor):
        row, col, value = graph.coo()
        return torch.stack([row, col]), value
    if isinstance(graph, Tensor) and graph.layout != torch.strided:
        return _sparse_entries(graph)
    check.tensor('edge_index', graph, 'index', (2, None))
    index = graph.as_tensor() if isinstance(graph, EdgeIndex) else graph
    return (index.flip(0) if flow == 'source_to_target' else index).long(), weight


def _sparse_entries(adj: Tensor) -> tuple[Tensor, Tensor]:
    if adj.layout == torch.sparse_coo:
        # Coalescing would merge a pair out of range into one within it.
        for side, size in zip(adj._indices(), adj.shape, strict=False):
            check.in_range('edge_index', side, size)
        adj = adj.coalesce()
        return adj.indices(), adj.values()
    if adj.layout == torch.sparse_csr:
        return expand_ptr(adj.crow_indices(), adj.col_indices()), adj.values()
    if adj.layout == torch.sparse_csc:
        return expand_ptr(adj.ccol_indices(), adj.row_indices()).flip(0), adj.values()
    raise InputTypeError(f"'edge_index' must be COO, CSR or CSC (got {adj.layout})")


def declared_targets(graph: Any, flow: str) -> int | None:
    """Returns the number of targets, if the graph's format records it."""
    if isinstance(graph, EdgeIndex):
        return graph.sparse_size(1 if flow == 'source_to_target' else 0)
    if isinstance(graph, SparseTensor):
        return graph.size(0)
    if isinstance(graph, ops.CSR) or graph.layout != torch.strided:
        return graph.shape[0]
    return None


def bipartite_adjacency(
    edge_index: Tensor, size: tuple[int, int], *, self_loops: bool = False
) -> ops.CSR:
    r"""Returns the matrix that `LightGCN <https://arxiv.org/abs/2002.02126>`_
    propagates with, over the users followed by the items:

    .. math::
        \mathbf{\hat{A}} = \mathbf{D}^{-1/2} \begin{pmatrix} 0 & \mathbf{R} \\
        \mathbf{R}^{\top} & 0 \end{pmatrix} \mathbf{D}^{-1/2}

    Its entries are those of :math:`\mathbf{R}` in the order given, and then
    those of :math:`\mathbf{R}^{\top}` in that order. An isolated node has a row
    of zeros.

    Args:
        edge_index (torch.Tensor): The (user, item) pairs, in one direction.
        size (Tuple[int, int]): The number of users and of items.
        self_loops (bool, optional): If :obj:`True`, adds the identity before
            normalising. Its entries come last. (default: :obj:`False`)

    Shapes:
        - **input:** :math:`(2, |\mathcal{E}|)`
        - **output:** :math:`(U + I, U + I)`
    """
    check.tensor('edge_index', edge_index, 'index', (2, None))
    check.in_range('edge_index[0]', edge_index[0], size[0])
    check.in_range('edge_index[1]', edge_index[1], size[1])
    index = both_ways(edge_index, size[0], sum(size) * self_loops)
    return normalized_adjacency(index, None, sum(size))


def both_ways(pairs: Tensor, num_users: int, num_loops: int = 0) -> Tensor:
    """Returns the pairs and then their reverses, over the users followed by the
    items."""
    user, item = pairs[0].int(), pairs[1].int() + num_users
    loops = torch.arange(num_loops, dtype=user.dtype, device=user.device)
    return torch.cat([user, item, loops, item, user, loops]).view(2, -1)


def normalized_adjacency(
    index: Tensor,
    weight: Tensor | None,
    size: int,
    exponents: tuple[float, float] = SYMMETRIC,
) -> ops.CSR:
    """`exponents` are those of the degrees of each entry's row and of its column."""
    weight = torch.ones_like(index[0], dtype=torch.float) if weight is None else weight
    if exponents == SYMMETRIC:
        weight = normalized_weight(index, weight, (size, size), bipartite=False)
    else:
        degree = weight.new_zeros(size).index_add_(0, index[0], weight)
        for side, exponent in zip(index, exponents, strict=True):
            weight = weight * degree_power(degree, -exponent).index_select(0, side)
    return ops.CSR(index, weight, size=(size, size))


def dropout_entries(adj: ops.CSR, p: float) -> ops.CSR:
    r"""Applies the edge dropout of `LightGCL <https://arxiv.org/abs/2302.08191>`_,
    cheap enough for every layer of every step: sets each entry to zero with probability
    :obj:`p`, and divides the rest by :math:`1 - p`. The two directions of an edge are
    independent, and degrees are not counted again.

    Args:
        adj (CSR): The matrix.
        p (float): The drop probability.
    """
    check_csr('adj', adj)
    if check.rate('p', p) == 0:
        return adj
    kept = torch.rand(adj.num_edges, device=adj.device) >= p
    return adj.with_weight(adj.weight * kept / ((1 - p) or 1))
