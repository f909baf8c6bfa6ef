"""Sorting a graph once, however many layers and steps see it."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.csr import CHUNK, unpack

_sorted: WeakIdKeyDictionary = WeakIdKeyDictionary()  # An entry goes with its graph.


class Entry(NamedTuple):
    entries: Tensor
    matrix: ops.CSR
    versions: list[tuple[weakref.ref, int]]


def sorted_matrix(
    inputs: Sequence[Any], index: Tensor, size: tuple[int, int], purpose: str = ''
) -> ops.CSR:
    """Returns the unweighted matrix of `index`, which was made from `inputs`, the
    caller's graph first. It is sorted again only if it has changed.

    Contents are compared, since a version counter misses edits through NumPy. On
    a GPU that would make the host wait, so there the same tensors at the same
    versions are trusted.
    """
    if torch.compiler.is_compiling():
        return ops.CSR._derive(*unpack(_sorted_sides(index, *size)), None)
    entries = _sorted.setdefault(inputs[0], {})
    versions = [
        (weakref.ref(x), x._version)
        for x in inputs
        if isinstance(x, Tensor) and x.layout == torch.strided and not x.is_inference()
    ]
    known = entries.get(purpose)
    if known is not None and _fits(known, index, size):
        trusted = not check.on_host(index) and len(versions) == len(inputs)
        if (trusted and _unchanged(known, inputs)) or known.entries.equal(index):
            entries[purpose] = known._replace(versions=versions)
            return known.matrix
    check.in_range('edge_index (targets)', index[0], size[0])
    check.in_range('edge_index (sources)', index[1], size[1])
    entries[purpose] = Entry(index.clone(), ops.CSR(index, size=size), versions)
    return entries[purpose].matrix


@torch.library.custom_op('torch_geometric_gcl::sorted_sides', mutates_args=())
def _sorted_sides(index: Tensor, num_rows: int, num_cols: int) -> list[Tensor]:
    """Hides the sort and its cache from a compiler, which may write into the copies."""
    matrix = sorted_matrix([index], index, (num_rows, num_cols), 'compiled')
    return [x.clone() for x in matrix._tensors()]


@_sorted_sides.register_fake
def _(index: Tensor, num_rows: int, num_cols: int) -> list[Tensor]:
    count = index.size(1)
    return [
        index.new_empty(length, dtype=dtype)
        for size in (num_rows, num_cols)
        for length, dtype in (
            (size + 1, torch.int64),
            (count, torch.int32),
            (count, torch.int32),
            (size, torch.int32),
            (count // CHUNK, torch.bool),
            (count, torch.get_default_dtype()),
        )
    ]


def _fits(known: Entry, index: Tensor, size: tuple[int, int]) -> bool:
    usable = torch.is_inference_mode_enabled() or not known.entries.is_inference()
    return usable and (known.matrix.shape, known.matrix.device) == (size, index.device)


def _unchanged(known: Entry, inputs: Sequence[Tensor]) -> bool:
    now = [(id(x), x._version) for x in inputs]
    return now == [(id(reference()), version) for reference, version in known.versions]
