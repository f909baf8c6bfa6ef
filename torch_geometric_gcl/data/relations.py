"""Finding relations and their reverses in a graph, without assuming names."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.parking import in_passes
from torch_geometric_gcl._utils.sort import sorted_keys, stable_argsort
from torch_geometric_gcl.data.frozen import once


def relations(data: HeteroData) -> list[EdgeType]:
    return [key for key, store in data.edge_items() if 'edge_index' in store]


def find_edge_type(data: HeteroData, edge_type: Sequence[str]) -> EdgeType:
    """Returns the relation with this triple, or this middle name."""
    found = [
        key
        for key in relations(data)
        if (key[1] == edge_type if isinstance(edge_type, str) else key == (*edge_type,))
    ]
    if len(found) != 1:
        raise InputError(
            f"'edge_type' {edge_type!r} is {'ambiguous' if found else 'unknown'}. "
            f'Choose from: {found or relations(data)}'
        )
    return found[0]


def pair_keys(edge_index: Tensor) -> Tensor:
    """Returns one integer per (source, target) pair."""
    return (edge_index[0].long() << 32).bitwise_or_(edge_index[1])


def has_repeats(pairs: Tensor) -> bool:
    if not pairs.is_cpu:
        return not sorted_keys(pair_keys(pairs)).diff().all()
    keys = np.empty(pairs.size(1), np.int64)  # NumPy's arrays have fewer page faults.
    for source, target, out in in_passes(*pairs, torch.from_numpy(keys)):
        out.copy_(source).bitwise_left_shift_(32).bitwise_or_(target)
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


def distinct_pairs(pairs: Tensor) -> Tensor:
    """Keeps the first of each pair."""
    return pairs[:, first_occurrence(pair_keys(pairs))] if has_repeats(pairs) else pairs


def reverses(data: HeteroData, edge_type: EdgeType) -> list[EdgeType]:
    """Returns the other relations that are this one backwards: by PyG's `rev_` prefix,
    or by holding the same pairs."""
    source, name, target = edge_type
    return [
        key
        for key in relations(data)
        if key != edge_type
        and (key[0], key[2]) == (target, source)
        and (
            key[1] == f'rev_{name}'
            or name == f'rev_{key[1]}'
            or mirrors(data[edge_type].edge_index, data[key].edge_index)
        )
    ]


def with_reverses(data: HeteroData, edge_type: EdgeType | str) -> list[EdgeType]:
    """Returns the named relation, and then its reverses."""
    key = find_edge_type(data, edge_type)
    back = [other for other in relations(data) if other[::2] == key[::-2]]
    # A sample holds other pairs in each direction, so they cannot be compared.
    if is_sampled(data) and len(back) == 1 and key[0] != key[2]:
        return [key, *back]
    return [key, *reverses(data, key)]


def is_sampled(data: HeteroData) -> bool:
    """Returns whether a loader has cut this graph from a larger one."""
    return any('n_id' in store for store in data.node_stores)


def is_flipped(a: Tensor, b: Tensor) -> bool:
    """Returns whether `b` is `a` backwards, edge for edge."""
    return a[0].equal(b[1]) and a[1].equal(b[0])


def mirrors(a: Tensor, b: Tensor) -> bool:
    """Returns whether `b` holds the pairs of `a` backwards, in any order, however
    often."""
    if is_flipped(a, b):
        return True
    a, b = (sorted_keys(pair_keys(x)).unique_consecutive() for x in (a, b.flip(0)))
    return a.equal(b)


def target_edge_type(
    data: HeteroData, edge_type: Sequence[str] | None = None
) -> EdgeType:
    r"""Returns the relation to predict, from users to items.

    Args:
        data (HeteroData): The graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation, or its
            middle name. (default: :obj:`data.target_edge_type`, or the only
            relation between two node types, reverses aside, or the only one
            with an :obj:`edge_label_index`)
    """
    if not isinstance(data, HeteroData):
        raise InputTypeError(f"'data' must be a HeteroData (got {type(data).__name__})")
    edge_type = edge_type or getattr(data, 'target_edge_type', None)
    if edge_type is not None:
        found = find_edge_type(data, edge_type)
        if found[0] == found[2]:
            raise InputError(f"'edge_type' must join two node types (got {found})")
        return found
    keys = [key for key in relations(data) if key[0] != key[2]]
    keys = [key for key in keys if 'edge_label_index' in data[key]] or keys
    candidates: list[EdgeType] = []
    for key in sorted(keys, key=lambda key: key[1].startswith('rev_')):
        if not any(key in reverses(data, earlier) for earlier in candidates):
            candidates.append(key)
    if len(candidates) != 1:
        raise InputError(
            "Cannot infer the relation between users and items: pass 'edge_type'. "
            f'Candidates: {candidates}'
        )
    return candidates[0]


def count_nodes(data: HeteroData, node_type: str) -> int:
    """Returns the size of a node type; without one on record, its largest id + 1."""
    store = dict(data.node_items()).get(node_type)
    if store is not None and (store.can_infer_num_nodes or 'n_id' in store):
        return store.num_nodes
    ends = [
        store[name][side]
        for key, store in data.edge_items()
        for name in store
        if name.endswith(('edge_index', 'edge_label_index'))
        for side in (0, 1)
        if key[2 * side] == node_type
    ]
    return max((int(end.max()) + 1 for end in ends if end.numel()), default=0)


def node_ids(data: HeteroData, node_type: str) -> list[str]:
    """Returns the id of each node; without `raw_ids`, its index."""
    ids = getattr(data, 'raw_ids', {}).get(node_type)
    ids = range(count_nodes(data, node_type)) if ids is None else ids
    return [*map(str, ids.tolist() if hasattr(ids, 'tolist') else ids)]


def checked_pairs(
    data: HeteroData, edge_type: EdgeType, distinct: bool = True
) -> tuple[Tensor, int, int]:
    """Returns the distinct pairs of a relation in their stored order, and its size."""
    compute = partial(_checked_pairs, data, edge_type, distinct)
    return once(data, ('pairs', edge_type, distinct), compute)


def _checked_pairs(
    data: HeteroData, edge_type: EdgeType, distinct: bool
) -> tuple[Tensor, int, int]:
    pairs = data[edge_type].edge_index
    check.tensor('edge_index', pairs, 'index', (2, None))
    pairs = (pairs.as_tensor() if isinstance(pairs, EdgeIndex) else pairs).long()
    size = count_nodes(data, edge_type[0]), count_nodes(data, edge_type[2])
    check.in_range('edge_index[0]', pairs[0], size[0])
    check.in_range('edge_index[1]', pairs[1], size[1])
    return distinct_pairs(pairs) if distinct else pairs, *size


def checked_ratings(
    data: HeteroData, edge_type: EdgeType, gaps: bool = False
) -> Tensor:
    """With `gaps`, NaN stands for a row without a rating."""
    store = data[edge_type]
    if not isinstance(store.get('rating'), Tensor):
        raise InputError(
            getattr(data, 'unread', {}).get('rating')
            or "The interactions have no ratings: give the log a 'rating' column (or "
            f"name one with --rating-col), or the edges of {edge_type} a 'rating'"
        )
    check.tensor('rating', store.rating.float(), 'float', (store.edge_index.size(1),))
    if not (store.rating.isfinite() | (store.rating.isnan() & gaps)).all():
        raise InputError("'rating' must be finite")
    return store.rating.float()


def pair_graph(
    edge_type: EdgeType,
    pairs: Tensor,
    size: tuple[int, int],
    weight: Tensor | None = None,
) -> HeteroData:
    """Returns a graph of one relation, and nothing else."""
    data = HeteroData({edge_type: {'edge_index': pairs}})
    data[edge_type].edge_weight = weight
    data[edge_type[0]].num_nodes, data[edge_type[2]].num_nodes = size
    return data


def first_occurrence(index: Tensor) -> Tensor:
    """Returns a mask of each value's first appearance. Unlike `unique`, it has a fixed
    shape, so a GPU need not report back to the host."""
    value, order = index.sort(stable=True)
    first = torch.ones_like(index, dtype=torch.bool)
    first[1:] = value[1:] != value[:-1]
    return torch.empty_like(first).scatter_(0, order, first)


def first_of_each(keys: Tensor) -> Tensor:
    """Returns for each key the first place that has it."""
    order = stable_argsort(keys)
    keys = keys.index_select(0, order)
    repeats = (keys[1:] == keys[:-1]).nonzero().view(-1) + 1  # Places in that order.
    del keys
    is_second = repeats.diff(prepend=repeats.new_zeros(1) - 1) != 1
    heads = (repeats[is_second] - 1)[is_second.cumsum(0) - 1]
    first = torch.arange(len(order))
    first[order[repeats]] = order[heads]
    return first


def last_occurrence(index: Tensor) -> Tensor:
    return first_occurrence(index.flip(0)).flip(0)


def occurrences(index: Tensor) -> Tensor:
    """Counts, for each entry of `index`, how often its value appears."""
    ordered, index = index.sort().values, index.contiguous()
    first = torch.searchsorted(ordered, index)
    return torch.searchsorted(ordered, index, right=True) - first


def place_of(values: Tensor, distinct: Tensor) -> Tensor:
    """Returns the place of each value among some distinct ones, or -1."""
    if len(distinct) == 0:
        return torch.full_like(values, -1)
    ordered, order = distinct.sort()
    at = torch.searchsorted(ordered, values).clamp_(max=len(order) - 1)
    return order[at].where(ordered[at] == values, -1)
