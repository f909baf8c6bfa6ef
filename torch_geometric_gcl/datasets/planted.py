"""Side information for generated graphs, following their planted tastes."""

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.interactions import KNOWLEDGE, as_pairs

TASKS = (
    *('ranking', 'knowledge', 'rating', 'click'),
    *('bundle', 'next-item', 'timed', 'cold-start'),
)


def plant(
    data: HeteroData,
    key: EdgeType,
    taste: np.ndarray,
    task: str,
    rng: np.random.RandomState,
) -> HeteroData:
    """Adds to `data` what a task needs. `taste` is that of each target of `key`."""
    if check.choice('task', task, TASKS) != 'ranking':
        {
            'rating': _reviews,
            'knowledge': _knowledge,
            'click': _knowledge,
            'bundle': _items,
            'next-item': _order,
            'timed': _order,
            'cold-start': _features,
        }[task](data, key, taste, rng)
    return data


def _order(
    data: HeteroData, key: EdgeType, _: np.ndarray, rng: np.random.RandomState
) -> None:
    if 'time' not in data[key]:
        data[key].time = torch.from_numpy(rng.permutation(data[key].edge_index.size(1)))


def _features(
    data: HeteroData, key: EdgeType, taste: np.ndarray, rng: np.random.RandomState
) -> None:
    x = rng.randn(taste.max() + 1, 32)[taste] + 0.5 * rng.randn(len(taste), 32)
    data[key[2]].x = torch.from_numpy(x).float()


def _reviews(
    data: HeteroData, key: EdgeType, taste: np.ndarray, rng: np.random.RandomState
) -> None:
    """Users also try some items at random, and like those less."""
    store = data[key]
    user, item = store.edge_index.numpy()
    tried = np.sort(rng.choice(len(user), len(user) // 2, replace=False))
    rows = np.concatenate([tried, np.arange(len(user))])
    item = np.concatenate([rng.choice(np.unique(item), len(tried)), item])
    liking = np.where(np.arange(len(rows)) < len(tried), 2.0, 4.3)
    rating = liking + 0.3 * rng.randn(len(taste))[item] + 0.4 * rng.randn(len(rows))
    topics = rng.randn(taste.max() + 1, 16)[taste[item]]
    review = topics * (rating[:, None] - 3) + rng.randn(len(rows), 16)
    if 'time' in store:
        store.time = store.time[rows]
    store.edge_index = as_pairs(user[rows], item)
    store.rating = torch.from_numpy(rating.round().clip(1, 5)).float()
    store.edge_attr = torch.nn.functional.normalize(torch.from_numpy(review).float())


def _knowledge(
    data: HeteroData, key: EdgeType, taste: np.ndarray, rng: np.random.RandomState
) -> None:
    """Nine in ten items have a genre, which is their taste, and a random maker."""
    count, genres = len(taste), taste.max() + 1
    linked = np.flatnonzero(np.arange(count) % 10 != 9)
    tails = [count + taste[linked], count + genres + rng.randint(10, size=len(linked))]
    data['entity'].num_nodes = int(count + genres + 10)
    data[key[2]].entity = torch.arange(count).where(torch.arange(count) % 10 != 9, -1)
    data[KNOWLEDGE].edge_index = as_pairs(np.concatenate(tails), np.tile(linked, 2))
    data[KNOWLEDGE].edge_type = torch.arange(2).repeat_interleave(len(linked))


def _items(
    data: HeteroData, key: EdgeType, taste: np.ndarray, rng: np.random.RandomState
) -> None:
    """The targets become bundles, the last one empty. A taste has 30 items."""
    user, bundle = data[key].edge_index.numpy()
    holder = np.arange(len(taste) - 1).repeat(5)
    data['item'].num_nodes = int(30 * (taste.max() + 1))
    for source, name, owner, liked in (
        (key[0], 'interacts', user, taste[bundle]),
        (key[2], 'holds', holder, taste[holder]),
    ):
        pairs = as_pairs(owner, 30 * liked + rng.randint(30, size=len(owner)))
        data[source, name, 'item'].edge_index = pairs.unique(dim=1)
    data.target_edge_type = key
