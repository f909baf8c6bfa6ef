"""What a trained model is asked, in the log's own ids."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.serving.catalogue import Ids, Where, listed
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.questions import Questions


class ScoredItem(NamedTuple):
    r"""An item with its similarity, or with its share in a score."""

    item: str
    score: float


class Answers(Questions):
    def __init__(self, fit: Fit) -> None:
        self.fit, self.model, self.task = fit, fit.model, fit.task
        self.users, self.items = fit.task.split.ids(0), fit.task.split.ids(1)
        self._item_table = getattr(fit.task.split.train, 'item_table', None)

    @cached_property
    def _lists(self) -> Lists:  # type: ignore[override]
        return self.fit.lists()

    @cached_property
    def _trained(self) -> Histories:
        return self.task.lists.histories('train')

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
        at = self._learned_item(item)
        request = self._request([], k, allow, deny, where, False, None)
        if request.denied is not None:
            raise TypeError("'similar' has no user, so 'deny' must be a list of items")
        allowed = self._lists.allowed(request.candidates)
        mask = (
            None if allowed is None else torch.from_numpy(allowed).to(self.model.device)
        )
        found = self.model.similar_items(at, request.k, candidates=mask)
        return [ScoredItem(*line[2:]) for line in self._lines([''], *found)]

    def explain(
        self,
        item: str,
        user: str | None = None,
        k: int = 5,
        *,
        history: Ids | None = None,
    ) -> list[ScoredItem]:
        r"""Returns the :obj:`k` items of a user's history that add most to the score
        that :meth:`recommend` gives to :obj:`item`, whose arguments it takes (see
        :meth:`~torch_geometric_gcl.models.RankingModel.contributions`). What a trained
        user's own vector adds to the score is spread evenly over the items."""
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            self._find('user', [str(user)])
        at, lists, model = self._learned_item(item), self._lists, self.model
        users = np.array([self._user_index(self._one_user(user))])
        is_asked = (
            history is None and lists.policy.folds_in and lists.is_asked(users)[0]
        )
        if is_asked:
            read = self._trained.take(users)
        else:
            read = lists.histories(users, self._find('item', listed(history)))
        if not lists.policy.folds_in:  # No list of such a run reads the item itself.
            read = read.where(read.item != at)
        if len(read.item) == 0:
            raise ValueError('The history is empty: such a user gets popular items')
        items, weight = (
            torch.from_numpy(x).to(model.device) for x in (read.item, read.weights)
        )
        share = model.contributions(items, at, weight).cpu()
        if is_asked and model.knows_users:
            pair = torch.tensor([[users[0]], [at]], device=model.device)
            share += (model.predict(pair).cpu() - share.sum()) / len(share)
        totals: dict[str, float] = {}  # A sequence may hold an item several times.
        for index, value in zip(read.item.tolist(), share.tolist(), strict=True):
            totals[self.items[index]] = totals.get(self.items[index], 0) + value
        best = sorted(totals.items(), key=lambda entry: -entry[1])
        return [ScoredItem(*entry) for entry in best[: check.count('k', k)]]

    def _learned_item(self, item: str) -> int:
        [at] = self._find('item', [str(item)]).tolist()
        if not self._lists.listable[at : at + 1].any():
            raise ValueError(
                f'The model knows nothing of {item!r}, which has no training pair: '
                'train with --refit, or describe it in a table (--items)'
            )
        return at
