"""Exact lists for one query at a time, which is bound by the reading of the keys."""

import numpy as np

from torch_geometric_gcl._utils import native
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Ranked, empty_lists

PANEL = 64  # The keys whose words lie side by side.


class Sketch:
    """Holds a byte for each entry of the keys. That bounds every score from above, so
    only the few keys that could enter a list are read in full."""

    def __init__(self, key: np.ndarray) -> None:
        self._key = key
        with np.errstate(invalid='ignore'):  # A NaN makes no bound, and so no harm.
            self._column_scale = np.abs(key).max(0).clip(min=1e-30)
            rows = key / self._column_scale
            self._row_scale = np.abs(rows).max(1).clip(min=1e-30) / 127
            rows = (rows / self._row_scale[:, None]).round().astype(np.int8)
        padding = (0, -len(key) % PANEL), (0, -key.shape[1] % 4)
        words = np.pad(rows, padding).view(np.int32)
        self._words = words.reshape(-1, PANEL, words.shape[1]).swapaxes(1, 2).copy()

    def top_k(
        self, query: np.ndarray, k: int, barred: Histories, mask: np.ndarray | None
    ) -> Ranked:
        """Does what `Kernels.top_k` does, for one query."""
        score, index = empty_lists(1, k)
        native.call(
            'sketched_top_k',
            *(query.astype(np.float32), self._key, *self._key.shape),
            *(self._words, self._row_scale, self._column_scale),
            *(k, barred.item, len(barred.item), mask, score, index),
        )
        return score, index
