"""From each of PyG's graph formats to `ops.CSR`, and degree normalisation."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex
from torch_geometric.typing import SparseTensor

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.ops.csr import expand_ptr

# An entry goes when its graph does, and serves every layer that sees the graph.
_sorted: WeakIdKeyDictionary = WeakIdKeyDictionary()


def inverse_sqrt(degree: Tensor) -> Tensor:
    """`degree ** -0.5`, with value and gradient 0 at degree 0."""
    isolated = degree == 0
    return degree.masked_fill(isolated, 1).rsqrt().masked_fill(isolated, 0)


def normalized_weight(
    index: Tensor, weight: Tensor, size: tuple[int, int], bipartite: bool
) -> Tensor:
    """`weight / sqrt(degree of target * degree of source)` for the entries
    `index = (target, source)`. Within one node set, both are in-degrees, as in
    PyG's `gcn_norm`."""
    wide = weight.to(torch.promote_types(weight.dtype, torch.float32))
    target = source = inverse_sqrt(wide.new_zeros(size[0]).index_add(0, index[0], wide))
    if bipartite:
        source = inverse_sqrt(wide.new_zeros(size[1]).index_add(0, index[1], wide))
    return target.index_select(0, index[0]) * wide * source.index_select(0, index[1])


def entries(graph: Any, weight: Tensor | None, flow: str) -> tuple[Tensor, Any]:
    """The (target, source) index and the weights of any graph format."""
    if isinstance(graph, ops.CSR):
        return graph.index, graph.weight if weight is None else weight
    if isinstance(graph, SparseTensor):
        row, col, value = graph.coo()
        return torch.stack([row, col]), value
    if isinstance(graph, Tensor) and graph.layout != torch.strided:
        return _sparse_entries(graph)
    _check.tensor('edge_index', graph, 'index', (2, None))
    index = graph.as_tensor() if isinstance(graph, EdgeIndex) else graph
    return (index.flip(0) if flow == 'source_to_target' else index).long(), weight


def _sparse_entries(adj: Tensor) -> tuple[Tensor, Tensor]:
    if adj.layout == torch.sparse_coo:
        # Coalescing would merge a pair out of range into one within it.
        for side, size in zip(adj._indices(), adj.shape, strict=False):
            _check.in_range('edge_index', side, size)
        adj = adj.coalesce()
        return adj.indices(), adj.values()
    if adj.layout == torch.sparse_csr:
        return expand_ptr(adj.crow_indices(), adj.col_indices()), adj.values()
    if adj.layout == torch.sparse_csc:
        return expand_ptr(adj.ccol_indices(), adj.row_indices()).flip(0), adj.values()
    raise TypeError(f"'edge_index' must be COO, CSR or CSC (got {adj.layout})")


def declared_targets(graph: Any, flow: str) -> int | None:
    """The number of targets, if the graph's format records it."""
    if isinstance(graph, EdgeIndex):
        return graph.sparse_size(1 if flow == 'source_to_target' else 0)
    if isinstance(graph, SparseTensor):
        return graph.size(0)
    if isinstance(graph, ops.CSR) or graph.layout != torch.strided:
        return graph.shape[0]
    return None


def sorted_matrix(owner: Any, index: Tensor, size: tuple[int, int]) -> ops.CSR:
    """The unweighted matrix of `index`, sorted only if `owner` has changed.
    Contents are compared, since a version counter misses edits through NumPy."""
    known = _sorted.get(owner)
    if (
        known is None
        or (known[1].shape, known[1].device) != (size, index.device)
        or (known[0].is_inference() and not torch.is_inference_mode_enabled())
        or not known[0].equal(index)
    ):
        _check.in_range('edge_index (targets)', index[0], size[0])
        _check.in_range('edge_index (sources)', index[1], size[1])
        known = _sorted[owner] = index.clone(), ops.CSR(index, size=size)
    return known[1]


def bipartite_adjacency(edge_index: Tensor, size: tuple[int, int]) -> ops.CSR:
    r"""The matrix that `LightGCN <https://arxiv.org/abs/2002.02126>`_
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

    Shapes:
        - **input:** :math:`(2, |\mathcal{E}|)`
        - **output:** :math:`(U + I, U + I)`
    """
    _check.tensor('edge_index', edge_index, 'index', (2, None))
    _check.in_range('edge_index[0]', edge_index[0], size[0])
    _check.in_range('edge_index[1]', edge_index[1], size[1])
    ones = torch.ones(edge_index.size(1), device=edge_index.device)
    weight = normalized_weight(edge_index, ones, size, bipartite=True)
    user, item = edge_index[0].int(), edge_index[1].int() + size[0]
    index = torch.cat([user, item, item, user]).view(2, -1)
    return ops.CSR(index, weight.repeat(2), size=(sum(size), sum(size)))
