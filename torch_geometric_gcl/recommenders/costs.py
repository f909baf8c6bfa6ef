"""What a model will cost on a graph. It follows from the sizes alone, so that every
machine makes the same plan. The unit is about a second of one core of a server."""

from typing import NamedTuple

import torch
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.memory import headroom
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.models.ranking.ease import inverse_size
from torch_geometric_gcl.models.ranking.relation_views import viewed_inputs
from torch_geometric_gcl.nn.graph_filter import NUM_ITERATIONS

START = 0.1  # Even the smallest model takes so long to build and to score.
# One column of an entry in a sparse product, one dense operation, and one sorted key.
ENTRY, FLOP, KEY = 3e-10, 1.5e-11, 4e-8
SUM = 6e-9  # One term of a product of two sparse matrices.


class Cost(NamedTuple):
    fit: float
    per_user: float

    def total(self, users: int) -> float:
        return self.fit + self.per_user * users


class Costs:
    def __init__(self, split: Split, key: EdgeType) -> None:
        pairs, self.users, self.items = checked_pairs(split.train, key, distinct=False)
        self.pairs = max(pairs.size(1), 1)
        self.shared = float(pairs[0].bincount().square().sum())
        self.views = sum(  # A relation from users to items has one on each side.
            1 + ({*x[::2]} == {*key[::2]})
            for x in viewed_inputs(split.train, key).values()
        )
        self.held_out = {
            part: 0 if data is None else len(data[key].edge_label_index[0].unique())
            for part, data in zip(('valid', 'test'), split[1:3], strict=True)
        }

    def of(self, model: str, settings: Settings) -> Cost:
        """Estimates the cost of a model from all its settings."""
        # One column, multiplied with the pairs and then with their transpose.
        column = 2 * (self.pairs + self.users + self.items) * ENTRY
        ranking = 400 * self.items * FLOP
        if model == 'ItemKNN':
            fit = self.shared * SUM
            per_user = self.pairs / self.users * settings['num_similar'] * SUM
        elif model == 'SequentialRules':
            fit = 2 * settings['window'] * self.pairs * SUM
            per_user = self.pairs / self.users * settings['num_rules'] * SUM
        elif model == 'GraphFilter':
            rank = min(settings['rank'], self.users, self.items)
            degree = len(settings['coefficients'] or range(8)) - 1
            fit = self._svd(rank, column, NUM_ITERATIONS)
            # A block of users fits the cache, and has no backward pass.
            per_user = degree * column / 3 + 2 * self.items * rank * FLOP + 2 * ranking
        elif model == 'EASE':
            side = inverse_size(self.users, self.items)
            fit = 1.5 * side**3 * FLOP + side * column
            dual = column + 2 * side**2 * FLOP if side < self.items else 0
            per_user = dual + 3 * ranking
        elif model in ('SoftmaxGCL', 'MultiViewGCL'):
            width, keys = settings['embedding_dim'], settings['group_size']
            step = (settings['num_layers'] + 1) * column
            step += 6 * max(self.users, self.items / 4) * min(keys, self.items) * FLOP
            step += 20 * (self.users + self.items) * ENTRY
            step *= 1 + self.views * (model == 'MultiViewGCL')
            steps = settings['epochs'] * settings['num_steps']
            fit = self._svd(width, column, 2) + steps * width * step
            per_user = 2 * self.items * width * FLOP
        elif model == 'HistoryGCL':
            width, keys = (
                settings['embedding_dim'],
                min(settings['group_size'], self.items),
            )
            pieces = settings['history_ratio'] * (self.users + self.pairs / 20)
            step = 2 * column + 6 * pieces * keys * FLOP + 40 * self.items * ENTRY
            steps = settings['epochs'] * settings['num_steps']
            fit, per_user = steps * width * step, 2 * self.items * width * FLOP
        else:
            fit, per_user = 0, ranking / 20
        return Cost(START + fit + 3 * self.pairs * KEY, per_user)

    def fits(self, model: str, settings: Settings, device: torch.device | str) -> bool:
        """Returns whether the memory that is free could hold a model."""
        size = self._least_bytes(model, settings)
        if torch.device(device).type == 'cpu':
            return size <= headroom(device)
        # cuSOLVER takes a third matrix, and the host gets a copy of the result to save.
        on_device = 1.5 * size if model == 'EASE' else size
        return on_device <= headroom(device) and size / 2 <= headroom('cpu')

    def _least_bytes(self, model: str, settings: Settings) -> int:
        """Counts the large matrices alone."""
        nodes = self.users + self.items
        if model == 'EASE':
            return 8 * inverse_size(self.users, self.items) ** 2
        if model == 'GraphFilter':
            return 12 * nodes * min(settings['rank'], self.users, self.items)
        return 32 * nodes * settings.get('embedding_dim', 0)

    def _svd(self, rank: int, column: float, iterations: int) -> float:
        width = 1.15 * rank
        return (iterations + 2) * width * (column + 4 * self.items * width * FLOP)
