"""A blend that mixes its members' scores by fixed shares."""

from dataclasses import dataclass

import numpy as np

from torch_geometric_gcl.scoring.base import Query, Scores, summing_to
from torch_geometric_gcl.scoring.dense import DenseScores, dense_block
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array, Order, Ranked, as_numpy
from torch_geometric_gcl.scoring.mixture import Mixture
from torch_geometric_gcl.scoring.readings import without_times


@dataclass(frozen=True, eq=False, kw_only=True)
class Shares(Mixture):
    """Standardises each member's score on the first member's best `num_candidates`
    items outside the history, and ranks all items by the weighted sum."""

    kind = 'shares'

    shares: np.ndarray
    num_candidates: int

    def __call__(self, query: Query) -> Scores:
        rows = self.rows_of(query)
        scores = [x.dense() for x in self.personal(query.users, rows)]
        weights, offset = self._weights(scores, rows)
        mixed = scores[0] * weights[0] - offset
        for own, weight in zip(scores[1:], weights[1:], strict=True):
            mixed += own * weight
        return DenseScores(self, mixed)

    @property
    def takes_histories(self) -> bool:
        return all(member.takes_histories for member in self.members)

    @property
    def most_users(self) -> int:
        return min(dense_block(self), super().most_users)

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> Ranked:
        alone = without_times(Histories.singles(items))
        return self.top(Query(rows=alone), k, alone, mask)

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns the members' own shares, unless it reads ages. The means, and what a
        member owes to no item, are spread evenly."""
        if self.takes_ages:
            return super().contributions(history, item)
        scores = [x.dense() for x in self.personal(None, history)]
        weights, offset = self._weights(scores, history)
        weight = np.array([float(x[0, 0]) for x in weights])
        score = weight @ [float(x[0, item]) for x in scores] - float(offset[0, 0])
        own = [member.contributions(history, item) for member in self.members]
        return summing_to(score, weight @ np.stack(own))

    def _weights(
        self, scores: list[Array], rows: Histories
    ) -> tuple[list[Array], Array]:
        """Returns each member's share over its deviation (B, 1), and the weighted sum
        of the means."""
        kernels, xp = self.kernels, self.kernels.xp
        by_index = Order.of(np.arange(self.num_items))
        length = min(self.num_candidates, self.num_items)
        short = kernels.best_of(scores[0], length, rows, None, by_index)[1]
        part = (short >= 0) / (short >= 0).sum(1, keepdims=True).clip(min=1)
        part = kernels.array(part.astype(np.float32))
        weights, offset = [], 0
        for own, share in zip(scores, as_numpy(self.shares).tolist(), strict=True):
            listed = kernels.gather(own, short.clip(min=0))
            mean = (listed * part).sum(1)[:, None]
            deviation = ((listed - mean) ** 2 * part).sum(1)[:, None] ** 0.5
            # A spread that is lost in the rounding of a member's scores says nothing.
            size = xp.maximum(xp.amax(own, 1)[:, None], abs(mean))
            weights.append(share / xp.where(deviation > 1e-6 * size, deviation, np.inf))
            offset = offset + weights[-1] * mean
        return weights, offset
