"""Holding out edges for validation and testing."""

import copy
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.cuts import SPLITS, Deck, spelled
from torch_geometric_gcl.data.interactions import ATTRIBUTES, DROPPED
from torch_geometric_gcl.data.protocol import SERVED, protocol_of
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    count_nodes,
    first_occurrence,
    pair_graph,
    pair_keys,
    place_of,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.reorder import reordered
from torch_geometric_gcl.data.sequences import one_of_each, time_order
from torch_geometric_gcl.data.subset import edge_subset
from torch_geometric_gcl.data.weights import REPEATS, ROWS, Rows, half_life_in_units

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
    repeats: str = 'first',
    half_life: float | str | None = None,
    keep_seen: bool = False,
) -> Split:
    r"""Holds out pairs to test on, and then pairs to validate on, unless
    :obj:`data` brings its own (:obj:`edge_label_index` to test,
    :obj:`valid_edge_label_index` to validate).

    A repeated pair counts once, at its first time, and no pair is in two parts.
    Held-out pairs leave the reverse relation too. Edges marked in a
    :obj:`train_mask` are never held out.

    If the edges have an :obj:`edge_weight`, or :obj:`repeats` or :obj:`half_life` give
    them one, each graph's weights are scaled to a mean of 1. Under a split in time,
    they come only from the rows before that graph's targets.

    Args:
        data (HeteroData): The graph. It is left intact.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        split (str, optional): :obj:`"random"` takes a share of each user's
            pairs, and :obj:`"leave-one-out"` each user's latest; both leave a
            user one to train on. :obj:`"time"` takes the latest share of the
            whole log, and never cuts between two rows of one time. The last two need
            a :obj:`time` on the edges, break ties by the stored order, and list each
            :obj:`edge_index` of the held-out graphs oldest first.
            (default: :obj:`"random"`)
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
        repeats (str, optional): Whether a repeated pair has the weight of its
            :obj:`"first"` or its :obj:`"last"` edge, or the :obj:`"sum"` of all.
            (default: :obj:`"first"`)
        half_life (float or str, optional): The age at which an edge's weight is halved:
            a span such as :obj:`"30d"` if :obj:`time` is in seconds, or a number in its
            own unit. (default: :obj:`None`)
        keep_seen (bool, optional): For repeat purchases. Edges are held out instead of
            pairs, so a target may be a training pair too, and lists keep the items
            that their user has. (default: :obj:`False`)
    """
    key = target_edge_type(data, edge_type)
    check.choice('split', split, SPLITS)
    check.choice('repeats', repeats, REPEATS)
    pairs, num_users, num_items = checked_pairs(data, key)
    if pairs.size(1) == 0:
        raise ValueError(f"'data' has no edge of type {key}")
    generator = torch.Generator().manual_seed(check.count('seed', seed, 0))
    notes, life = [*getattr(data, 'notes', ())], None
    has_dates, size = getattr(data, 'has_dates', False), (num_users, num_items)
    if half_life is not None:
        life = half_life_in_units(half_life, has_dates)
        notes.append(_note_on_age(data, key, half_life, life))
    by_row = check.flag('keep_seen', keep_seen)
    deck = Deck(
        data, key, split, by_row or pairs.size(1) == data[key].edge_index.size(1)
    )
    own = _own_targets(data, key, None if keep_seen else pairs)

    # A dataset's protocol may rank its validation pairs in the test.
    protocol = SERVED if split == 'time' or DROPPED in data[key] else protocol_of(data)
    valid = _own_rows(data, key, own['valid'], size) if 'valid' in own else None

    def graph(more: Rows | None) -> HeteroData:
        """Of the rows that are not held out so far."""
        rows, index = deck.rest(more)
        if keep_seen:
            index = index[:, first_occurrence(pair_keys(index))]
        return pair_graph(key, index, size, rows.merged(index, repeats, life))

    graphs = {'known': graph(valid)}
    graphs['known'][key][DROPPED] = data[key].get(DROPPED)
    rows = deck.rest(valid)[0]
    if (
        rows.weight is not None
        or rows.time is not None
        or rows.pairs.size(1) > graphs['known'].num_edges
    ):
        graphs['known'][key].update(dict(zip(ROWS, rows, strict=True)))

    for part, ratio in (('test', test_ratio), ('valid', valid_ratio)):
        share = wanted_ratio(part, ratio, DEFAULT_RATIO, part in own)
        if share == 0 or not (part in own or deck.may_hold(part)):
            continue
        if split == 'leave-one-out' and ratio is not None and part not in own:
            raise ValueError(f"Under leave-one-out, '{part}_ratio' can only be 0")
        targets = own[part] if part in own else deck.hold_out(part, share, generator)
        if targets.size(1) == 0:
            raise ValueError(
                f'No pair is left for the {part} split: each user keeps one for '
                f"training. Raise '{part}_ratio', or set it to 0"
            )
        knows_valid = part == 'test' and (split != 'random' or protocol == SERVED)
        graphs[part] = graph(valid if knows_valid else None)
        graphs[part][key].edge_label_index = targets
        if (start := deck.starts.get(part)) is not None:
            graphs[part].start_time = start
            notes.append(
                f'The {part} pairs are those from {spelled(start, has_dates)} on'
            )

    rows, index = deck.rest(None)
    train = training_graph(
        data, key, graph(None)[key].edge_index if keep_seen else index
    )
    for relation in (key, *reverses(train, key)):
        index = train[relation].edge_index
        index = index if relation == key else index.flip(0)
        train[relation].edge_weight = rows.merged(index, repeats, life)
    train.notes, train.keep_seen = notes or None, keep_seen or None
    if protocol != protocol_of(data):
        train.protocol = protocol
    out = Split(train, **graphs)
    return Split(*reordered(out, key)) if check.flag('reorder', reorder) else out


def _note_on_age(
    data: HeteroData, key: EdgeType, half_life: float | str, life: float
) -> str:
    first, last = time_order(data, key)[[0, -1]]
    unit = ', taking the times as seconds' * str(half_life)[-1].isalpha()
    return (
        f'A weight halves with each {half_life} of age{unit}; the log spans '
        f'{float(data[key].time[last] - data[key].time[first]) / life:.3g} half-lives'
    )


def _own_rows(
    data: HeteroData, key: EdgeType, pairs: Tensor, size: tuple[int, int]
) -> Rows:
    """The first row of each of these validation pairs, if it has nodes."""
    pairs = pairs[:, (pairs[0] < size[0]) & (pairs[1] < size[1])]
    if (weight := data[key].get('valid_edge_label_weight')) is not None:
        keys = pair_keys(data[key][ATTRIBUTES['valid']])
        first = first_occurrence(keys)
        weight = weight[first][place_of(pair_keys(pairs), keys[first])]
    return Rows(pairs, weight, None)


def wanted_ratio(
    part: str, ratio: float | None, default: float, has_own: bool
) -> float:
    name = f'{part}_ratio'
    if ratio is None:
        return default
    if check.rate(name, ratio) == 1:
        raise ValueError(f"'{name}' must be below 1")
    if ratio and has_own:
        warnings.warn(
            f"'{name}' is ignored: the data has its own {part} split", stacklevel=3
        )
    return ratio


def held_out_pairs(data: HeteroData, key: EdgeType, name: str) -> Tensor:
    """The distinct pairs of an attribute, less those labelled as negatives."""
    store = data[key]
    check.tensor(name, store[name], 'index', (2, None))
    pairs = store[name].long()
    check.in_range(name, pairs, 2**31)
    if (label := name.removesuffix('_index')) in store:
        pairs = pairs[:, store[label] > 0]
    return pairs[:, first_occurrence(pair_keys(pairs))]


def _own_targets(
    data: HeteroData, key: EdgeType, train: Tensor | None
) -> dict[str, Tensor]:
    """With `train`, each pair is in only one part."""
    given = {
        part: held_out_pairs(data, key, ATTRIBUTES[part])
        for part in ('valid', 'test')
        if ATTRIBUTES[part] in data[key]
    }
    if train is None:
        return given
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


def training_graph(data: HeteroData, key: EdgeType, pairs: Tensor) -> HeteroData:
    out, kept, masks = copy.copy(data), pair_keys(pairs), {}
    for name in ('train_mask', 'held_out_part'):
        out[key].pop(name, None)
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
