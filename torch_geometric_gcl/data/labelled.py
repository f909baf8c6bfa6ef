"""Splits of rows that have a label: ratings, and clicks."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.interactions import ATTRIBUTES
from torch_geometric_gcl.data.relations import (
    count_nodes,
    first_occurrence,
    last_occurrence,
    pair_graph,
    pair_keys,
)
from torch_geometric_gcl.data.split import Split, training_graph, unseen, wanted_ratio

Rows = tuple[Tensor, Tensor]  # Pairs, and their labels.


def split_rows(
    data: HeteroData,
    key: EdgeType,
    rows: Rows,
    ratios: dict[str, tuple[float | None, float]],
    seed: int,
    *,
    clicks: bool,
) -> tuple[Split, Tensor]:
    """Holds out rows at random, unless `data` brings its own. `ratios` gives the
    chosen and the default share of each part. Of a repeated pair, the last row
    counts. Returns the split, and which rows train.

    The training graph has its rows in `edge_label_index` and `edge_label`, and
    no other attribute on the relation. For `clicks`, only the rows labelled 1
    are edges. Otherwise all are, and each user and item keeps a training row.
    """
    pairs, label = rows
    generator = torch.Generator().manual_seed(check.count('seed', seed, 0))
    rest = last_occurrence(pair_keys(pairs)).nonzero().view(-1)
    size = count_nodes(data, key[0]), count_nodes(data, key[2])

    def edges(chosen: Tensor) -> Tensor:
        return pairs[:, chosen[label[chosen] > 0] if clicks else chosen]

    graphs = {'known': pair_graph(key, edges(rest), size)}
    own = {
        part: _own_rows(data, key, ATTRIBUTES[part])
        for part in ('valid', 'test')
        if ATTRIBUTES[part] in data[key]
    }
    for part, new in unseen(pairs, {part: own[part][0] for part in own}).items():
        own[part] = own[part][0][:, new], own[part][1][new]
    for part in ('test', 'valid'):
        ratio, held = wanted_ratio(part, *ratios[part], part in own), own.get(part)
        if ratio == 0:
            continue
        if held is None:
            order = torch.randperm(len(rest), generator=generator).to(rest.device)
            shuffled, num_kept = rest[order], round(len(rest) * (1 - ratio))
            out = torch.arange(len(rest), device=rest.device) >= num_kept
            for side in () if clicks else pairs:
                out &= ~first_occurrence(side[shuffled])
            rest, chosen = shuffled[~out].sort().values, shuffled[out].sort().values
            held = pairs[:, chosen], label[chosen]
        if len(held[1]) == 0:
            raise ValueError(
                f"No row is left for the {part} split: raise '{part}_ratio', or set "
                'it to 0'
            )
        graphs[part] = pair_graph(key, edges(rest), size)
        graphs[part][key].edge_label_index, graphs[part][key].edge_label = held

    bare = copy.copy(data)
    for name in set(bare[key]) - {'edge_index'}:
        del bare[key][name]
    train = training_graph(bare, key, edges(rest))
    train[key].edge_index = edges(rest)
    train[key].edge_label_index, train[key].edge_label = pairs[:, rest], label[rest]
    return Split(train, **graphs), rest


def _own_rows(data: HeteroData, key: EdgeType, name: str) -> Rows:
    store = data[key]
    check.tensor(name, store[name], 'index', (2, None))
    check.in_range(name, store[name], 2**31)
    label = store.get(name.removesuffix('_index'), torch.ones_like(store[name][0]))
    check.tensor('edge_label', label.float(), 'float', (store[name].size(1),))
    return store[name].long(), label.float()
