"""Keeping what has been worked out for a graph, for as long as that stays the same."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

T = TypeVar('T')

_known: WeakIdKeyDictionary = WeakIdKeyDictionary()  # An entry goes with its graph.


def kept(
    owner: Tensor,
    name: str,
    settings: Hashable,
    inputs: Sequence[Tensor],
    compute: Callable[[], T],
) -> T:
    """Returns what `compute` makes of some inputs, one of which is the `owner`. Their
    contents are compared, since a graph may have been edited in place."""
    entries: dict[str, Any] = _known.setdefault(owner, {})
    asked = settings, torch.is_inference_mode_enabled(), len(inputs)
    before, copies, found = entries.get(name, (None, (), None))
    if before != asked or not all(map(_is_same, copies, inputs)):
        found = compute()
        entries[name] = asked, [x.clone() for x in inputs], found
    return found


def _is_same(copy: Tensor, x: Tensor) -> bool:
    return copy.device == x.device and copy.equal(x)
