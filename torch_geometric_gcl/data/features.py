"""The features of items, and holding out whole items to test them."""

import copy
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import SplitConfig
from torch_geometric_gcl.data.events import PINNED, EventLog
from torch_geometric_gcl.data.fold import Fold, split_edges
from torch_geometric_gcl.data.interactions import DROPPED, EVENTS
from torch_geometric_gcl.data.nodes import located
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    count_nodes,
    first_occurrence,
    pair_graph,
    pair_keys,
    reverses,
)
from torch_geometric_gcl.data.reviews import DEFAULT_ENCODER, text_vectors
from torch_geometric_gcl.data.sequences import pack, pairs_in_time, places, time_order
from torch_geometric_gcl.data.split import Split
from torch_geometric_gcl.data.subset import pair_subset

NUM_REVIEWS = 3  # So many of its first reviews describe an item.


class ColdStartConfig(SplitConfig):
    r"""The settings of a split that holds out whole items. The features are the items'
    :obj:`x`, or their :obj:`text`, or else their first three :obj:`review` texts. A
    pair whose review is read is never a target."""

    split: Literal['random'] | None = 'random'
    """The warm pairs are held out at random, as the cold items are."""
    keep_seen: Literal[False] = False
    """These lists hold only new items."""
    horizon: None = None
    """No part of this split is a period."""
    target_event: None = None
    """Every row of a cold item is a target."""
    cold_ratio: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The share of the items that is cold, half to validate and half to test on."""
    support: NonNegativeInt = 0
    """So many of a cold item's first pairs are trained on."""
    review_encoder: str = DEFAULT_ENCODER
    """The model that encodes the text."""


def checked_features(data: HeteroData, node_type: str) -> Tensor:
    x = dict(data.node_items()).get(node_type, {}).get('x')
    if x is None:
        raise InputError(
            f"The nodes '{node_type}' have no features: give them a tensor 'x', the "
            "log a 'review' column, or its folder a file 'items' with the columns "
            "'item' and 'text'"
        )
    check.tensor('x', x, 'float', (count_nodes(data, node_type), None))
    if not x.isfinite().all():
        raise InputError("The features 'x' must be finite")
    return x.float()


def split_cold(log: EventLog, config: ColdStartConfig) -> Split:
    """Holds out whole items, and some pairs of the others. Neither the cold items nor
    the warm split depend on the `support`."""
    if log.given_parts:
        raise InputError('A cold-start split is drawn from one log, not from parts')
    key, seed, support = log.edge_type, config.seed, config.support
    ratios = {'valid': config.valid_ratio, 'test': config.test_ratio}
    data, *_, whole = Fold(log, config.replace(split='random')).view()
    data[key].pop(EVENTS, None)
    timed = 'time' in data[key]
    pairs, *size = (pairs_in_time if timed else checked_pairs)(data, key)
    data, item = copy.copy(data), pairs[1]
    age = torch.empty_like(item)
    age[item.argsort(stable=True)] = places(pack(pairs.flip(0), size[1])[1])[1]

    described = _describe(data, key, config.review_encoder, pairs, age)
    checked_features(data, key[2])
    pins = log.pairs[:, log.flag(PINNED)]
    pinned = torch.isin(pair_keys(pairs), pair_keys(located(pins, log.context, data)))
    early = described | (age < support)
    free = item[~described].unique()
    free = free[~torch.isin(free, item[pinned & ~early])]
    order = torch.randperm(len(free), generator=torch.Generator().manual_seed(seed))
    count = round(config.cold_ratio * len(free) / 2)
    cold = {
        part: free[order[n * count : (n + 1) * count]]
        for n, (part, ratio) in enumerate(ratios.items())
        if ratio != 0 and count
    }
    is_cold = torch.isin(item, torch.cat([item[:0], *cold.values()]))

    warm = pair_graph(key, pairs[:, ~is_cold], (size[0], size[1]))
    if DROPPED in whole[key]:  # type: ignore[index]
        barred = whole[key][DROPPED]  # type: ignore[index]
        warm[key][DROPPED] = barred[:, barred[0] < size[0]]
    warm[key].train_mask = (described | pinned)[~is_cold]
    split = split_edges(
        warm,
        edge_type=key,
        valid_ratio=ratios['valid'],
        test_ratio=ratios['test'],
        seed=seed,
    )
    seen = pairs[:, is_cold & (age < support)]
    for part, items in cold.items():
        graph, held = getattr(split, part), torch.isin(item, items)
        if not (held & ~early).any():
            raise InputError(f"No cold {part} pair is left: lower 'support'")
        store = graph[key]
        store.edge_index = torch.cat([store.edge_index, pairs[:, held & early]], 1)
        store.edge_label_index = torch.cat(
            [store.edge_label_index, pairs[:, held & ~early]], 1
        )
        graph[key[2]].cold_mask = torch.isin(torch.arange(size[1]).to(item), items)
    learned = torch.cat([split.train[key].edge_index, seen], 1)
    train = pair_subset(data, [key], learned)
    train = pair_subset(train, reverses(data, key), learned.flip(0))
    train[key[2]].warm_mask = warm[key].edge_index[1].bincount(minlength=size[1]) > 0
    known: HeteroData = split.known
    known[key].edge_index = pairs
    return split._replace(train=train)


def _describe(
    data: HeteroData, key: EdgeType, encoder: str, pairs: Tensor, age: Tensor
) -> Tensor:
    """Gives the items an `x` from any text, which it removes. Returns which pairs
    had their review read."""
    items, store = data[key[2]], data[key]
    texts, reviews = items.pop('text', None), store.pop('review', None)
    read = torch.zeros_like(age, dtype=torch.bool)
    if 'x' not in items and texts is not None:
        items.x = text_vectors(texts, encoder).to(age.device)
    elif 'x' not in items and reviews is not None:
        edge = time_order(data, key) if 'time' in store else torch.arange(len(reviews))
        edge = edge[first_occurrence(pair_keys(store.edge_index[:, edge]))]
        read = age < NUM_REVIEWS
        x = text_vectors([reviews[n] for n in edge[read].tolist()], encoder)
        total = x.new_zeros(count_nodes(data, key[2]), x.size(1))
        total.index_add_(0, pairs[1, read].cpu(), x)
        items.x = torch.nn.functional.normalize(total).to(age.device)
    return read
