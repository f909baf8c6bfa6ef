"""The edges of a layer that tells kinds of edge apart, in any of PyG's forms."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.nn.adjacency import entries
from torch_geometric_gcl.nn.fused_conv import is_eager

_edges: WeakIdKeyDictionary = WeakIdKeyDictionary()  # The `edge_index` of each matrix.


def typed_edges(
    graph: Any, kind: Tensor | None, weight: Tensor | None, num_kinds: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns an `edge_index` with its kinds and weights. As in PyG's `RGCNConv`, the
    values of a sparse `adj_t` are its kinds, unless those are given or there is only
    one. Then they are its weights."""
    if not isinstance(graph, Tensor) or graph.layout != torch.strided:
        index, value = entries(graph, None, 'source_to_target')
        graph = _kept(graph, index.flip(0))
        if value is not None and kind is None and num_kinds > 1:
            kind = value.long()
            if (kind != value).any():
                raise InputError("Without 'edge_type', a matrix's values must be whole")
        elif value is not None and value.is_floating_point() and weight is None:
            weight = value
    if kind is None and num_kinds > 1:
        raise InputError(f"'edge_type' must tell the layer's {num_kinds} kinds apart")
    if kind is None:
        kind = torch.zeros(graph.size(-1), dtype=torch.long, device=graph.device)
    return graph, kind, weight


def _kept(matrix: Any, index: Tensor) -> Tensor:
    """Returns the same tensor for an unchanged matrix, so that it is sorted once."""
    if not is_eager():
        return index
    if matrix not in _edges or not _edges[matrix].equal(index):
        _edges[matrix] = index
    return _edges[matrix]
