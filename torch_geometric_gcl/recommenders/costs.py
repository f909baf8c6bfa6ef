"""What a model will cost on a graph, worked out from three short timings."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.models.ranking.ease import inverse_size
from torch_geometric_gcl.nn.graph_filter import NUM_ITERATIONS

START = 0.1  # Even the smallest model takes so many seconds to build and to score.


class Cost(NamedTuple):
    """Both figures are in seconds."""

    fit: float
    per_user: float

    def total(self, users: int) -> float:
        return self.fit + self.per_user * users


class Costs:
    def __init__(self, split: Split, key: EdgeType, device: torch.device | str) -> None:
        pairs, self.users, self.items = checked_pairs(split.train, key, distinct=False)
        self.pairs, self.device = max(pairs.size(1), 1), torch.device(device)
        self.shared = float(pairs[0].bincount().double().square().sum())
        self.held_out = {
            part: 0 if data is None else len(data[key].edge_label_index[0].unique())
            for part, data in zip(('valid', 'test'), split[1:3], strict=True)
        }
        some = pairs[:, : 2**19].to(device)
        matrix = ops.CSR(some, size=(self.users, self.items))
        x, keys = (
            torch.ones(self.items, 64, device=device),
            torch.arange(2**16, device=device) * 40503 % 2**16,
        )
        square = torch.ones(512, 512, device=device)
        self.entry = self._time(lambda: ops.spmm(matrix, x)) / (
            64 * (some.size(1) + self.users)
        )
        self.flop = self._time(lambda: square @ square) / (2 * 512**3)
        self.key = self._time(lambda: keys.sort(stable=True)) / len(keys)

    def _time(self, work: Callable) -> float:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            work()
            torch.get_device_module(self.device).synchronize()
            times.append(time.perf_counter() - start)
        return min(times)

    def of(self, model: str, settings: Settings) -> Cost:
        """Estimates the cost of a model from all its settings."""
        # One column, multiplied with the pairs and then with their transpose.
        column = 2 * (self.pairs + self.users + self.items) * self.entry
        ranking = 400 * self.items * self.flop
        if model == 'ItemKNN':
            fit = 3 * self.shared * self.key
            per_user = 3 * self.pairs / self.users * settings['num_similar'] * self.key
        elif model == 'GraphFilter':
            rank = min(settings['rank'], self.users, self.items)
            degree = len(settings['coefficients'] or range(8)) - 1
            fit = self._svd(rank, column)
            per_user = (
                (degree + 1) * column + 2 * self.items * rank * self.flop + ranking
            )
        elif model == 'EASE':
            side = inverse_size(self.users, self.items)
            fit = 1.5 * side**3 * self.flop + side * column
            dual = column + 2 * side**2 * self.flop if side < self.items else 0
            per_user = dual + 3 * ranking
        elif model == 'XSimGCL':
            width, size = settings['embedding_dim'], settings['batch_size']
            anchors = min(settings['max_anchors'] or size, size)
            step = (2 * settings['num_layers'] + 2) * column + 600 * size * self.entry
            step += 12 * anchors * min(anchors, 2048) * self.flop
            steps = settings['epochs'] * self.pairs / size
            fit = self._svd(width, column) + steps * (width * step + 0.002)
            per_user = 2 * self.items * width * self.flop
        else:
            fit, per_user = 0, ranking / 20
        return Cost(START + fit + 3 * self.pairs * self.key, per_user)

    def _svd(self, rank: int, column: float) -> float:
        width = 1.15 * rank
        return (
            (NUM_ITERATIONS + 2) * width * (column + 8 * self.items * width * self.flop)
        )
