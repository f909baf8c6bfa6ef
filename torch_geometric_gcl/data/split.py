"""Holding out edges for validation and testing."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check
from torch_geometric_gcl.data.interactions import ATTRIBUTES, DROPPED
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    count_nodes,
    first_occurrence,
    last_occurrence,
    pair_graph,
    pair_keys,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.reorder import reordered
from torch_geometric_gcl.data.sequences import one_of_each, pairs_in_time
from torch_geometric_gcl.data.subset import edge_subset

DEFAULT_RATIO = 0.1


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

    def to_dict(self) -> dict[str, Any]:
        r"""Returns the graphs as plain containers, which load with
        :obj:`weights_only=True`."""
        return {
            part: {
                key: {name: _plain(name, value) for name, value in store.items()}
                for key, store in data.to_dict().items()
            }
            for part, data in self._asdict().items()
            if data is not None
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        r"""The inverse of :meth:`to_dict`."""
        return cls(**{name: HeteroData.from_dict(v) for name, v in state.items()})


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
        return [_plain(name, entry) for entry in value]
    if isinstance(value, dict):
        return {key: _plain(name, entry) for key, entry in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"Cannot save the attribute '{name}' of type {type(value).__name__}: "
        'use tensors, numbers, text and lists or dictionaries of them'
    )


def split_edges(
    data: HeteroData,
    *,
    edge_type: EdgeType | str | None = None,
    split: str = 'random',
    valid_ratio: float | None = None,
    test_ratio: float | None = None,
    seed: int = 0,
    reorder: bool = False,
) -> Split:
    r"""Holds out pairs to test on, and then pairs to validate on, unless
    :obj:`data` brings its own (:obj:`edge_label_index` to test,
    :obj:`valid_edge_label_index` to validate).

    A repeated pair counts once, at its first time, and no pair is in two parts.
    Held-out pairs leave the reverse relation too. Edges marked in a
    :obj:`train_mask` are never held out.

    Args:
        data (HeteroData): The graph. It is left intact.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        split (str, optional): :obj:`"random"` takes a share of each user's
            pairs, and :obj:`"leave-one-out"` each user's latest; both leave a
            user one to train on. :obj:`"time"` takes the latest share of the
            whole log. The last two need a :obj:`time` on the edges, break ties
            by the stored order, and list each :obj:`edge_index` of the held-out
            graphs oldest first. (default: :obj:`"random"`)
        valid_ratio (float, optional): The share of the training pairs to
            validate on; :obj:`0` for no validation. (default: the graph's own
            pairs, or :obj:`0.1`)
        test_ratio (float, optional): The share of all pairs to test on;
            :obj:`0` for no test. (default: the graph's own pairs, or
            :obj:`0.1`)
        seed (int, optional): The seed of the draw. (default: :obj:`0`)
        reorder (bool, optional): Whether to number the users and items anew, by
            their communities in the training graph, which spares a large graph
            cache misses. Its :obj:`raw_ids` follow. (default: :obj:`False`)
    """
    key = target_edge_type(data, edge_type)
    in_time = _check.choice('split', split, SPLITS) != 'random'
    pairs, num_users, num_items = (pairs_in_time if in_time else checked_pairs)(
        data, key
    )
    if pairs.size(1) == 0:
        raise ValueError(f"'data' has no edge of type {key}")
    generator = torch.Generator().manual_seed(_check.count('seed', seed, 0))
    own, pinned = _own_targets(data, key, pairs), pinned_keys(data, key)

    rest, masked, targets = pairs, {}, {}
    for part, ratio in (('test', test_ratio), ('valid', valid_ratio)):
        share = wanted_ratio(part, ratio, DEFAULT_RATIO, part in own)
        if share == 0:
            continue
        if part in own:
            targets[part] = own[part]
        else:
            if split == 'leave-one-out' and ratio is not None:
                raise ValueError(f"Under leave-one-out, '{part}_ratio' can only be 0")
            free = ~torch.isin(pair_keys(rest), pinned)
            held = free & SPLITS[split](rest[0].cpu(), free.cpu(), share, generator).to(
                free.device
            )
            rest, targets[part] = rest[:, ~held], rest[:, held]
        if targets[part].size(1) == 0:
            raise ValueError(
                f'No pair is left for the {part} split: each user keeps one for '
                f"training. Raise '{part}_ratio', or set it to 0"
            )
        masked[part] = rest

    masked['known'] = torch.cat([pairs, own['valid']], 1) if 'valid' in own else pairs
    if in_time and 'valid' in own and 'test' in own and 'test' in masked:
        masked['test'] = masked['known']  # They are part of the history by then.
    size = num_users, num_items
    graphs = {part: pair_graph(key, pairs, size) for part, pairs in masked.items()}
    for part, held in targets.items():
        graphs[part][key].edge_label_index = held
    if DROPPED in data[key]:
        graphs['known'][key][DROPPED] = data[key][DROPPED]
    out = Split(training_graph(data, key, rest), **graphs)
    return Split(*reordered(out, key)) if _check.flag('reorder', reorder) else out


def wanted_ratio(
    part: str, ratio: float | None, default: float, has_own: bool
) -> float:
    name = f'{part}_ratio'
    if ratio is None:
        return default
    if _check.rate(name, ratio) == 1:
        raise ValueError(f"'{name}' must be below 1")
    if ratio and has_own:
        warnings.warn(
            f"'{name}' is ignored: the data has its own {part} split", stacklevel=3
        )
    return ratio


def held_out_pairs(data: HeteroData, key: EdgeType, name: str) -> Tensor:
    """The distinct pairs of an attribute, less those labelled as negatives."""
    store = data[key]
    _check.tensor(name, store[name], 'index', (2, None))
    pairs = store[name].long()
    _check.in_range(name, pairs, 2**31)
    if (label := name.removesuffix('_index')) in store:
        pairs = pairs[:, store[label] > 0]
    return pairs[:, first_occurrence(pair_keys(pairs))]


def _own_targets(data: HeteroData, key: EdgeType, train: Tensor) -> dict[str, Tensor]:
    given = {
        part: held_out_pairs(data, key, ATTRIBUTES[part])
        for part in ('valid', 'test')
        if ATTRIBUTES[part] in data[key]
    }
    return {part: given[part][:, new] for part, new in unseen(train, given).items()}


def unseen(train: Tensor, parts: dict[str, Tensor]) -> dict[str, Tensor]:
    """Marks the pairs of each part that neither `train` nor an earlier part has."""
    masks, earlier = {}, pair_keys(train)
    for part, pairs in parts.items():
        repeated = torch.isin(pair_keys(pairs), earlier)
        if repeated.any():
            warnings.warn(
                f'{int(repeated.sum()):,} {part} pair(s) are in an earlier split too, '
                'and count only there',
                stacklevel=4,
            )
        masks[part], earlier = ~repeated, torch.cat([earlier, pair_keys(pairs)])
    return masks


def pinned_keys(data: HeteroData, key: EdgeType) -> Tensor:
    store = data[key]
    if 'train_mask' not in store:
        return pair_keys(store.edge_index[:, :0])
    _check.tensor('train_mask', store.train_mask, 'bool', (store.edge_index.size(1),))
    return pair_keys(store.edge_index[:, store.train_mask])


def _at_random(
    user: Tensor, free: Tensor, ratio: float, generator: torch.Generator
) -> Tensor:
    """Marks `ratio` of each user's pairs, rounded up or down at random. The
    `free` ones come first."""
    count = user.bincount()
    quota = count * ratio + torch.rand(len(count), generator=generator)
    quota = quota.long().minimum(count - 1)
    order = torch.randperm(len(user), generator=generator)
    order = order[(2 * user + ~free)[order].argsort(stable=True)]
    rank = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
    return rank - (count.cumsum(0) - count)[user] < quota[user]


def _latest_share(user: Tensor, free: Tensor, ratio: float, *_: Any) -> Tensor:
    return torch.arange(len(user)) >= max(round(len(user) * (1 - ratio)), 1)


def _latest_of_each(user: Tensor, *_: Any) -> Tensor:
    return last_occurrence(user) & ~first_occurrence(user)


SPLITS: dict[str, Callable[..., Tensor]] = {
    'random': _at_random,
    'time': _latest_share,
    'leave-one-out': _latest_of_each,
}


def training_graph(data: HeteroData, key: EdgeType, pairs: Tensor) -> HeteroData:
    out, kept, masks = copy.copy(data), pair_keys(pairs), {}
    out[key].pop('train_mask', None)
    for node_type in (key[0], key[2]):
        out[node_type].num_nodes = count_nodes(data, node_type)
    for relation in (key, *reverses(data, key)):
        store = out[relation]
        for name in [name for name in store if 'edge_label' in name]:
            del store[name]
        keys = pair_keys(
            store.edge_index.flip(0) if relation != key else store.edge_index
        )
        if not keys.equal(kept):
            masks[relation] = torch.isin(keys, kept) & one_of_each(store, keys)
    out = edge_subset(out, masks)
    if out[key].edge_index.equal(pairs):
        out[key].edge_index = pairs  # One copy, in memory and in a run's folder.
    out.target_edge_type = key
    return out
