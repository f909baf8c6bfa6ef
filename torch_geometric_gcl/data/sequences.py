"""Sequences packed end to end: sequence `s` is `item[ptr[s]:ptr[s + 1]]`."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.interactions import EVENTS
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    distinct_pairs,
)

Sequences = tuple[Tensor, Tensor]  # item, ptr


def time_order(data: HeteroData, edge_type: EdgeType) -> Tensor:
    """Returns the edges from oldest to newest. Ties keep their stored order."""
    store = data[edge_type]
    if not isinstance(store.get('time'), Tensor):
        raise InputError(
            getattr(data, 'unread', {}).get('time')
            or "The interactions have no order: give the log a 'time' column (or name "
            f'one with --time-col), let the order of its rows stand in (--row-order), '
            f"or give the edges of {edge_type} a tensor 'time'"
        )
    check.tensor('time', store.time.float(), 'float', (store.edge_index.size(1),))
    if store.time.isnan().any():
        raise InputError("'time' must not be NaN")
    return store.time.argsort(stable=True)


def pairs_in_time(data: HeteroData, edge_type: EdgeType) -> tuple[Tensor, int, int]:
    """Returns the `checked_pairs`, oldest first. A repeated pair keeps its first
    time."""
    _, num_users, num_items = checked_pairs(data, edge_type, distinct=False)
    pairs = torch.stack([*data[edge_type].edge_index[:, time_order(data, edge_type)]])
    return distinct_pairs(pairs).long(), num_users, num_items


def events_in_time(data: HeteroData, edge_type: EdgeType) -> Tensor:
    """Returns the pair of every row, oldest first, with any repeats."""
    if EVENTS in data[edge_type]:
        return data[edge_type][EVENTS].long()
    pairs = checked_pairs(data, edge_type, distinct=False)[0]
    return pairs[:, time_order(data, edge_type)]


def to_ptr(length: Tensor) -> Tensor:
    return F.pad(length.cumsum(0), (1, 0))


def pack(pairs: Tensor, num_rows: int) -> Sequences:
    """Returns the items of each row, in the order of `pairs`."""
    length = pairs[0].bincount(minlength=num_rows)
    return pairs[1, pairs[0].argsort(stable=True)], to_ptr(length)


def places(ptr: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the sequence of each token, and its position there."""
    owner = torch.repeat_interleave(ptr.diff())
    return owner, torch.arange(len(owner), device=ptr.device) - ptr[owner]


def windows(start: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the indices `start[s]:start[s] + length[s]`, packed."""
    ptr = to_ptr(length)
    owner, position = places(ptr)
    return start[owner] + position, ptr


def latest(ptr: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the indices of the last `count` tokens of each sequence, packed."""
    length = ptr.diff().clamp(max=count)
    return windows(ptr[1:] - length, length)


def check_sequences(item: Tensor, ptr: Tensor) -> None:
    check.tensor('item', item, 'index', (None,))
    check.tensor('ptr', ptr, 'index', (None,), item.device)
    if len(ptr) == 0 or ptr[0] != 0 or ptr[-1] != len(item) or (ptr.diff() < 0).any():
        raise InputError(f"'ptr' must rise from 0 to the number of items, {len(item)}")
