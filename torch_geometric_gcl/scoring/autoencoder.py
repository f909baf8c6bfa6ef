"""Scores whose query is what a small network makes of a history."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from torch_geometric_gcl.scoring.base import drops_by_omission, summing_to
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array
from torch_geometric_gcl.scoring.vectors import MIN_NORM, Vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoencoder(Vectors):
    """Passes a history's weights, at unit length, through two layers with a tanh. The
    weights of the first are `history`. The last column of the items is their bias."""

    kind: ClassVar[str | None] = 'autoencoder'

    first_bias: Array
    second: Array
    second_bias: Array

    def fold_in(self, rows: Histories) -> Array:
        array, tanh = self.kernels.array, self.kernels.xp.tanh
        length = np.sqrt(rows.sums(rows.weights**2)).clip(min=MIN_NORM)
        x = self._pooled(rows) / array(length.astype(np.float32))[:, None]
        x = tanh(x + array(self.first_bias))
        query = self.kernels.zeros(len(rows), self.items.shape[1]) + 1
        query[:, :-1] = tanh(x @ array(self.second) + array(self.second_bias))
        return query

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns how far the score drops without each entry, plus an even share of the
        rest."""
        entries = np.arange(len(history.item))
        return summing_to(*drops_by_omission(self, history, item, entries))
