from collections.abc import Callable

import numpy as np
import torch
from torch_geometric.data import InMemoryDataset

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.interactions import (
    EDGE_TYPE,
    PICKS,
    as_pairs,
    interaction_graph,
)
from torch_geometric_gcl.datasets.planted import plant

NUM_TASTES = 24
START, DAY = 1_700_000_000, 86_400  # Unix time.


class Demo(InMemoryDataset):
    r"""A **generated** log, to try things offline; no real people are in it.

    Each item has one taste and a long-tailed popularity. Each user has two
    tastes, and picks mostly the first early in the year and the second later.
    Items carry their :obj:`taste`, and edges their :obj:`time`.

    Args:
        task (str, optional): :obj:`"rating"` adds ratings and review vectors,
            :obj:`"knowledge"` and :obj:`"click"` a knowledge graph, :obj:`"cold-start"`
            item features, and :obj:`"bundle"` makes the items bundles of further items.
            (default: :obj:`"ranking"`)
        num_users (int, optional): The number of users. (default: :obj:`1500`)
        num_items (int, optional): The number of items. (default: :obj:`1200`)
        seed (int, optional): The seed. (default: :obj:`0`)
        transform (callable, optional): Applied to the graph on every access.
    """

    def __init__(
        self,
        task: str = 'ranking',
        *,
        num_users: int = 1500,
        num_items: int = 1200,
        seed: int = 0,
        transform: Callable | None = None,
    ) -> None:
        super().__init__(None, transform)
        check.count('num_users', num_users)
        check.count('num_items', num_items, 10)
        rng = np.random.RandomState(seed)  # Its stream is the same in every NumPy.
        taste = rng.randint(NUM_TASTES, size=num_items)
        popularity = (rng.permutation(num_items) + 10.0) ** -0.9

        users, items, times = [], [], []
        for user in range(num_users):
            early, late = rng.choice(NUM_TASTES, 2, replace=False)
            odds = popularity * np.where((taste == early) | (taste == late), 60, 1)
            count = min(5 + int(rng.lognormal(2.4, 0.7)), num_items // 2)
            picks = rng.choice(num_items, count, replace=False, p=odds / odds.sum())
            day = rng.uniform(0, 240, count) + 120 * (taste[picks] == late)
            users += [user] * count
            items += [picks[day.argsort()]]
            times += [START + DAY * np.sort(day)]

        key = PICKS if task == 'bundle' else EDGE_TYPE
        data = interaction_graph(
            {'train': as_pairs(np.array(users), np.concatenate(items))},
            [f'user-{n}' for n in range(num_users)],
            [f'{key[2]}-{n}' for n in range(num_items)],
            key,
        )
        data[key[2]].taste = torch.from_numpy(taste).long()
        data[key].time = torch.from_numpy(np.concatenate(times)).long()
        self.data = plant(data, key, taste, task, rng)
