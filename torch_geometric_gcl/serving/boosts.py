"""Lists in which some items have higher or lower odds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Ranked, joined
from torch_geometric_gcl.serving.lines import blocks_of
from torch_geometric_gcl.serving.lists import Lists, Request

FEW = 256  # If no more items share a factor, each is scored. Any others are searched.


@dataclass(frozen=True, eq=False)
class Boosts:
    """Holds the factor of each item's odds."""

    factors: np.ndarray

    def __call__(self, lists: Lists, users: np.ndarray, request: Request) -> Ranked:
        """A factor keeps the order of the items that share it. So the best of each
        group, and all of the few others, hold the best of all."""
        is_open = True if request.candidates is None else request.candidates
        is_logit = lists.has_logits(users, request.basket)[:, None]
        groups, few = self._groups
        found = [
            lists.rank(users, request._replace(candidates=is_open & x)) for x in groups
        ]
        found = [self._boosted(ranked, is_logit) for ranked in found]
        if few.any():
            own = request._replace(candidates=is_open & few)
            found.append(self._best_of_few(lists, users, own, is_logit))
        score, index = (np.concatenate(x, axis=1) for x in zip(*found, strict=True))
        return _best((score, index), request.k)

    @cached_property
    def _groups(self) -> tuple[list[np.ndarray], np.ndarray]:
        """A mask of each large group of one factor, and one of all other items."""
        factors, group, count = np.unique(self.factors, False, True, True)
        is_large = (count > FEW) | (factors == 1)
        return [group == n for n in np.flatnonzero(is_large)], ~is_large[group]

    def _best_of_few(
        self, lists: Lists, users: np.ndarray, request: Request, is_logit: np.ndarray
    ) -> Ranked:
        items = np.flatnonzero(self._groups[1])
        length = max(len(items), request.k)

        def block(at: np.ndarray) -> Ranked:
            own = request.take(at)._replace(k=length)
            if own.allowed is None:
                own = own._replace(allowed=Histories.of([items] * len(at)))
            ranked = lists.rank(users[at], own)
            return _best(self._boosted(ranked, is_logit[at]), request.k)

        return joined(map(block, blocks_of(np.full(len(users), length))))

    def _boosted(self, ranked: Ranked, is_logit: np.ndarray) -> Ranked:
        """A logit gains the logarithm of the factor. Any other score is multiplied by
        it, or if it is negative, divided."""
        score, index = ranked
        factor = self.factors[index]
        scaled = np.where(score < 0, score / factor, score * factor)
        return np.where(is_logit, score + np.log(factor), scaled).astype(
            np.float32
        ), index


def _best(ranked: Ranked, k: int) -> Ranked:
    order = np.argsort(-ranked[0], axis=1, kind='stable')[:, :k]
    score, index = (np.take_along_axis(x, order, axis=1) for x in ranked)
    return score, index
