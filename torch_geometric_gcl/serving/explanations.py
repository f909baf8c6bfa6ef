"""Asking which items are alike, and why one is recommended."""

from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl.serving.blending import summing_to
from torch_geometric_gcl.serving.catalogue import Ids, Where, listed
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.questions import Questions
from torch_geometric_gcl.serving.requests import whole_number


class ScoredItem(NamedTuple):
    r"""An item with its similarity, or with its share in a score."""

    item: str
    score: float


class Explanations(Questions):
    def similar(
        self,
        item: str,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        where: Where | None = None,
    ) -> list[ScoredItem]:
        r"""Returns the other items whose vectors have the largest cosine with that
        of :obj:`item`; for a model that scores histories, those that it scores highest
        for that item alone. The arguments are those of :meth:`recommend`."""
        at, request = self._learned_item(item), self._request([], k, allow, deny, where)
        if request.denied is not None:
            raise TypeError("'similar' has no user, so 'deny' must be a list of items")
        mask = self._lists.allowed(request.candidates)
        found = self._lists.ranker.similar(at, request.k, mask)
        return [ScoredItem(*line[2:]) for line in self._lines([''], *found)]

    def explain(
        self, item: str, user: str | None = None, k: int = 5, *, history: Any = None
    ) -> list[ScoredItem]:
        r"""Returns the :obj:`k` items of a user's history that add most to the score
        that :meth:`recommend` gives to :obj:`item`, whose arguments it takes (see
        :meth:`~torch_geometric_gcl.models.RankingModel.contributions`). What a trained
        user's own vector adds to the score is spread evenly over the items."""
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            self._find('user', listed(user))
        at, lists, ranker = self._learned_item(item), self._lists, self._lists.ranker
        users = np.array([self._user_index(self._one_user(user))])
        is_asked = (
            history is None and lists.policy.folds_in and lists.is_asked(users)[0]
        )
        if is_asked:
            read = ranker.trained(users)
        else:
            read = lists.histories(users, self._basket(history))
        if not lists.policy.folds_in:  # No list of such a run reads the item itself.
            read = read.where(read.item != at)
        if len(read.item) == 0:
            raise ValueError('The history is empty: such a user gets popular items')
        share = ranker.contributions(read, at)
        if is_asked and ranker.knows_users:
            [score] = ranker.scores(None, users, Histories.of([np.array([at])]))
            share = summing_to(score, share)
        totals: dict[str, float] = {}  # A history may hold an item several times.
        for index, value in zip(read.item.tolist(), share.tolist(), strict=True):
            totals[self.items[index]] = totals.get(self.items[index], 0) + value
        best = sorted(totals.items(), key=lambda entry: -entry[1])
        return [ScoredItem(*entry) for entry in best[: whole_number('k', k)]]
