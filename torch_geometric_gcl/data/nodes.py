"""The ids of a graph's nodes: adding some, and an order that tells nothing."""

import copy
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.relations import count_nodes, node_ids, target_edge_type


def tie_keys(ids: Sequence[str]) -> Tensor:
    """Returns a hash of each id, from 0 to 2^32. An order by index would depend
    on how the log was sorted, and could give away what was held out."""
    codes = (zlib.crc32(name.encode(errors='replace')) for name in ids)
    x = np.fromiter(codes, np.uint32, len(ids))
    return torch.from_numpy((x * np.uint32(2_654_435_761)).astype(np.int64))


def tie_keys_of(data: HeteroData, node_type: str) -> Tensor:
    """Returns the nodes' own `tie_key`, or else the `tie_keys` of their ids."""
    if 'tie_key' in data[node_type]:
        return data[node_type].tie_key.cpu()
    return once(data, ('ties', node_type), lambda: tie_keys(node_ids(data, node_type)))


def index_of(names: Iterable[str], ids: Iterable[str]) -> Tensor:
    """Returns the place of each name among the `ids`, or -1."""
    index = {name: n for n, name in enumerate(ids)}
    return torch.tensor([index.get(name, -1) for name in names], dtype=torch.long)


def places_in(source: HeteroData, target: HeteroData) -> list[Tensor]:
    """Returns where `target` has each user and each item of `source`, or -1."""
    types = (target_edge_type(graph)[::2] for graph in (source, target))
    return [
        index_of(node_ids(source, ours), node_ids(target, theirs))
        for ours, theirs in zip(*types, strict=True)
    ]


def located(pairs: Tensor, source: HeteroData, target: HeteroData) -> Tensor:
    """Renumbers pairs of `source` for `target` by their ids, with -1 for a missing
    one."""
    sides = zip(places_in(source, target), pairs.cpu(), strict=True)
    return torch.stack([place[side] for place, side in sides])


def tie_order(count: Tensor, keys: Tensor) -> Tensor:
    """Returns the items by falling `count`, and then by their `tie_keys`."""
    order = keys.argsort(stable=True).to(count.device)
    return order[count[order].argsort(descending=True, stable=True)]


def all_ids(data: HeteroData, key: EdgeType, side: int) -> list[str | None]:
    """Returns the ids of the users' or the items' nodes, and then those that only the
    test pairs have. These are `None` where the graph has not recorded them."""
    node_type, held = key[2 * side], data[key].get('edge_label_index')
    ids: list[str | None] = [*node_ids(data, node_type)]
    ids += getattr(data, 'test_only_ids', {}).get(node_type, [])
    needed = int(held[side].max()) + 1 if held is not None and held.numel() else 0
    return ids + [None] * (needed - len(ids))


def with_nodes(
    data: HeteroData, key: EdgeType, side: int, names: Iterable[str]
) -> HeteroData:
    """Adds an isolated user or item for each name that has no node yet. Their
    attributes are zeros. Test pairs that have such an id now refer to its node."""
    node_type, before = key[2 * side], all_ids(data, key, side)
    size = count_nodes(data, node_type)
    ids = list(dict.fromkeys([*before[:size], *names]))
    if len(set(before[:size])) < size:
        raise InputError(f"The 'raw_ids' of '{node_type}' must be distinct")
    if not (more := len(ids) - size):
        return data
    out, index = copy.copy(data), {name: n for n, name in enumerate(ids)}
    for name in data[node_type].node_attrs():
        x = data[node_type][name]
        out[node_type][name] = (
            [*x, *[''] * more]
            if isinstance(x, list | tuple)
            else torch.cat([x := torch.as_tensor(x), x.new_zeros(more, *x.shape[1:])])
        )
    out[node_type].num_nodes = len(ids)
    out.raw_ids = getattr(data, 'raw_ids', {}) | {node_type: ids}
    if before[size:]:
        left: list[str | None] = []
        places = list(range(size))
        for name in before[size:]:
            places.append(index.get(name, len(ids) + len(left)))
            if name not in index:
                left.append(name)
        out.test_only_ids = getattr(data, 'test_only_ids', {}) | {node_type: left}
        if 'edge_label_index' in data[key]:
            held = out[key].edge_label_index = data[key].edge_label_index.clone()
            held[side] = held.new_tensor(places)[held[side]]
    return out
