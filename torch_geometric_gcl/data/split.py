"""The graphs that a model is trained, validated, tested and served with."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputTypeError
from torch_geometric_gcl.data.relations import node_ids, target_edge_type

SERVED, PUBLISHED = 'served', 'published'
PROTOCOLS = {
    SERVED: 'the metrics are those of the lists as they are served',
    PUBLISHED: "as in the papers, the model's own scores rank all items for all users",
}


class Split(NamedTuple):
    r"""Graphs to train, validate and test on, in the form of
    :class:`~torch_geometric.transforms.RandomLinkSplit`: a held-out graph has
    its targets in :obj:`edge_label_index`, and in :obj:`edge_index` the pairs
    that its rankings leave out.

    Args:
        train (HeteroData): All that a model may see.
        valid (HeteroData, optional): The graph that chooses the epoch.
        test (HeteroData, optional): The graph that chooses nothing.
        known (HeteroData, optional): Its :obj:`edge_index` holds the pairs
            that recommendations leave out. (default: as :obj:`train`)
    """

    train: HeteroData
    valid: HeteroData | None = None
    test: HeteroData | None = None
    known: HeteroData | None = None

    def ids(self, side: int) -> list[str]:
        r"""Returns the id of each user that can be served, or for side 1 of each item.
        Those that the training graph has no node for come last."""
        has_more = self.known is not None and hasattr(self.known, 'raw_ids')
        node_type = target_edge_type(self.train)[2 * side]
        return node_ids(self.known if has_more else self.train, node_type)

    def to(self, device: torch.device | str) -> Self:
        r"""Returns the graphs on a device."""
        return type(self)(*(x if x is None else on_device(x, device) for x in self))

    def to_dict(self) -> dict[str, Any]:
        r"""Returns the graphs as plain containers, which load with
        :obj:`weights_only=True`."""
        return {k: plain_graph(x) for k, x in self._asdict().items() if x is not None}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        r"""Reverses :meth:`to_dict`."""
        return cls(**{name: HeteroData.from_dict(v) for name, v in state.items()})


def protocol_of(data: HeteroData) -> str:
    return check.choice('protocol', getattr(data, 'protocol', SERVED), PROTOCOLS)


def on_device(data: HeteroData, device: torch.device | str) -> HeteroData:
    """Copies a graph. PyG's `to` would also walk through every list of ids."""
    names = {
        k for x in data.stores for k, value in x.items() if isinstance(value, Tensor)
    }
    return copy.copy(data).to(device, *names)


def plain_graph(data: HeteroData) -> dict[Any, Any]:
    """Returns each store of a graph as tensors, numbers, text and lists of them."""
    return {
        key: {name: _plain(name, value) for name, value in store.items()}
        for key, store in data.to_dict().items()
    }


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Tensor):
        return (
            (value.as_tensor() if isinstance(value, EdgeIndex) else value)
            .detach()
            .cpu()
        )
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        if {*map(type, value)} <= {str}:  # Millions of ids need no call each.
            return list(value)
        return [_plain(name, entry) for entry in value]
    if isinstance(value, dict):
        return {key: _plain(name, entry) for key, entry in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputTypeError(
        f"Cannot save the attribute '{name}' of type {type(value).__name__}: "
        'use tensors, numbers, text and lists or dictionaries of them'
    )
