"""Thinning out an edge index. On the CPU, each function is one pass of the C++ core."""

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check, native
from torch_geometric_gcl.ops.backends import cpp


def _is_native(index: Tensor) -> bool:
    is_plain = check.on_host(index) and index.dtype == torch.int64
    return is_plain and bool(native.instruction_sets())


def products_above(index: Tensor, source: Tensor, target: Tensor, bar: int) -> Tensor:
    """Marks the edges for which the product of their ends' whole numbers, which wraps
    around, is above the bar. The index must have been checked."""
    if _is_native(index) and source.dtype == target.dtype == torch.int32:
        return cpp.products_above(index, source, target, bar)
    return source.index_select(0, index[0]) * target.index_select(0, index[1]) > bar


def marked_columns(index: Tensor, mask: Tensor) -> Tensor:
    """Returns `index[:, mask]`."""
    if _is_native(index) and index.shape == (2, len(mask)):
        return cpp.marked_columns(index, mask)
    return index[:, mask]
