"""The few lines of counts that a shop would write itself, in SciPy. Each takes rows
whose columns `user`, `item` and `visit` are numbers, and scores all items."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array


class Counts:
    """Counts the rows before some time. A row's weight halves with each `half_life`."""

    def __init__(self, rows: pd.DataFrame, shape: tuple[int, int], half_life: float):
        weight = 2 ** ((rows['seconds'] - rows['seconds'].max()) / half_life)
        self.rows = rows.assign(weight=weight)[weight > 1e-4]
        self.num_users, self.num_items = shape

    def transitions(self, user: int, given: np.ndarray) -> np.ndarray:
        """How often each item has come right after the latest one."""
        return self._transitions[given[-1:]].sum(0) + self._ties

    def cooccurrence(self, user: int, given: np.ndarray) -> np.ndarray:
        """The cosines over visits, of which the latest item's count most."""
        recency = 0.5 ** np.arange(len(given))[::-1]
        return recency @ self._cosines(given) + self._ties

    def cosine_and_own(self, user: int, given: np.ndarray, share: float) -> np.ndarray:
        """The mean cosine over baskets, plus the share of the user's baskets that have
        held an item."""
        own = self._own[[user]].sum(0)
        cosines = self._cosines(given).sum(0) / len(given)
        return cosines + share * own / max(own.max(), 1e-9) + self._ties

    @cached_property
    def _ties(self) -> np.ndarray:
        popularity = np.bincount(self.rows['item'], self.rows['weight'], self.num_items)
        return 1e-6 * popularity / popularity.max()

    @cached_property
    def _transitions(self) -> csr_array:
        rows = self.rows.sort_values('visit', kind='stable')
        visit, item, weight = (rows[x].to_numpy() for x in ('visit', 'item', 'weight'))
        at = np.flatnonzero(visit[1:] == visit[:-1])
        shape = self.num_items, self.num_items
        return csr_array((weight[at], (item[at], item[at + 1])), shape)

    @cached_property
    def _by_visit(self) -> csr_array:
        rows = self.rows.drop_duplicates(['visit', 'item'])
        shape = rows['visit'].max() + 1, self.num_items
        held = csr_array((rows['weight'] ** 0.5, (rows['visit'], rows['item'])), shape)
        return csr_array(held @ diags_array((held.power(2).sum(0) + 1) ** -0.5))

    @cached_property
    def _by_item(self) -> csr_array:
        return self._by_visit.T.tocsr()

    def _cosines(self, given: np.ndarray) -> csr_array:
        return self._by_item[given] @ self._by_visit

    @cached_property
    def _own(self) -> csr_array:
        rows = self.rows.drop_duplicates(['visit', 'item'])
        shape = self.num_users, self.num_items
        return csr_array((rows['weight'], (rows['user'], rows['item'])), shape)


def best(scores: np.ndarray, left_out: np.ndarray, k: int) -> np.ndarray:
    scores[left_out] = -1
    found = np.argpartition(-scores, k)[:k]
    return found[np.argsort(-scores[found])]
