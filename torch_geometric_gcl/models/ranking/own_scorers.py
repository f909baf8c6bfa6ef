"""The scorers of a user's own classes, which call the methods that those have."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.scoring import as_matrix
from torch_geometric_gcl.scoring.base import (
    Query,
    Scorer,
    Scores,
    drops_by_omission,
)
from torch_geometric_gcl.scoring.dense import LEAST_BLOCK, Dense
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array, Ranked, as_numpy

if TYPE_CHECKING:
    from torch_geometric_gcl.models.ranking.base import RankingModel
    from torch_geometric_gcl.models.ranking.scoring import ScoringModel


@dataclass(frozen=True, eq=False, kw_only=True)
class ByScoreMethod(Dense):
    """Scores by the `score` or the `score_users` of a `ScoringModel`."""

    model: 'ScoringModel'

    @property
    def takes_histories(self) -> bool:
        return self.model.takes_histories

    @property
    def block(self) -> int:
        return LEAST_BLOCK

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        if self.model.is_additive:
            return super().contributions(history, item)
        return drops_by_omission(self, history, item, range(len(history.item)))[1]

    @torch.no_grad()
    def _scores(self, query: Query) -> Array:
        model = self.model
        if query.users is None:
            scores = model.score(
                as_matrix(query.histories, self.num_items, model.device)
            )
        else:
            scores = model.score_users(torch.from_numpy(query.users).to(model.device))
        if scores.shape != (len(query), self.num_items):
            raise InputError(
                f'{self.name} must score {self.num_items} items for each of '
                f'{len(query)} users (got the shape {list(scores.shape)})'
            )
        return self.kernels.array(scores.float())


@dataclass(frozen=True, eq=False, kw_only=True)
class ByOwnMethods(Scorer):
    """Ranks by a model's `recommend`, `recommend_new` and `predict`, and leaves the
    rest to the scorer that it has `inherited`."""

    model: 'RankingModel'
    inherited: Scorer

    @classmethod
    def of(cls, model: 'RankingModel', inherited: Scorer) -> Self:
        names = 'kernels', 'name', 'order'
        basics = {name: getattr(inherited, name) for name in names}
        return cls(**basics, model=model, inherited=inherited)

    def __call__(self, query: Query) -> Scores:
        return self.inherited(query)

    @property
    def takes_histories(self) -> bool:
        return self.inherited.takes_histories

    @property
    def is_sequential(self) -> bool:
        return self.inherited.is_sequential

    @property
    def reads_events(self) -> bool:
        return self.inherited.reads_events

    @property
    def knows_users(self) -> bool:
        return self.inherited.knows_users

    @torch.no_grad()
    def top(
        self, query: Query, k: int, barred: Histories, mask: np.ndarray | None
    ) -> Ranked:
        model, candidates = self.model, None if mask is None else self._tensor(mask)
        if query.users is None:
            history, exclude = (
                as_matrix(rows, self.num_items, model.device)
                for rows in (query.histories, barred)
            )
            lists = model.recommend_new(
                history, k, candidates=candidates, exclude=exclude
            )
        else:
            size = model.num_users, model.num_items
            exclude = ops.CSR(self._pairs(query.users, barred), size=size)
            users = self._tensor(query.users)
            lists = model.recommend(users, k, exclude=exclude, candidates=candidates)
        return as_numpy(lists[0].float()), as_numpy(lists[1])

    @torch.no_grad()
    def at(self, query: Query, items: Histories) -> np.ndarray:
        if query.users is None:
            return self.inherited.at(query, items)
        return as_numpy(self.model.predict(self._pairs(query.users, items)).float())

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        return self.inherited.contributions(history, item)

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> Ranked:
        return self.inherited.similar(items, k, mask)

    def _pairs(self, users: np.ndarray, rows: Histories) -> Tensor:
        return self._tensor(np.stack([users[rows.owner], rows.item]))

    def _tensor(self, x: np.ndarray) -> Tensor:
        return torch.from_numpy(x).to(self.model.device)
