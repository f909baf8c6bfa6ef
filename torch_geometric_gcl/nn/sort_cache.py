"""Sorting a graph once, however many layers and steps see it."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check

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


def _fits(known: Entry, index: Tensor, size: tuple[int, int]) -> bool:
    usable = torch.is_inference_mode_enabled() or not known.entries.is_inference()
    return usable and (known.matrix.shape, known.matrix.device) == (size, index.device)


def _unchanged(known: Entry, inputs: Sequence[Tensor]) -> bool:
    now = [(id(x), x._version) for x in inputs]
    return now == [(id(reference()), version) for reference, version in known.versions]
