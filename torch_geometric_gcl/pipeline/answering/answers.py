"""What a trained model is asked, in the log's own ids."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.protocol import FIRST_RELEASE
from torch_geometric_gcl.data.relations import node_ids
from torch_geometric_gcl.models import BASELINES, RankingModel
from torch_geometric_gcl.pipeline.settings import Settings, call
from torch_geometric_gcl.serving.catalogue import Ids, Where, listed
from torch_geometric_gcl.serving.questions import Questions, Ranked, Request
from torch_geometric_gcl.tasks import RankingTask, RatingTask, Task
from torch_geometric_gcl.tasks.lists import Limits
from torch_geometric_gcl.tasks.pairs import PairTask


class ScoredItem(NamedTuple):
    r"""An item with its similarity, or with its share in a score."""

    item: str
    score: float


class Answers(Questions):
    model: RankingModel
    task: Task
    settings: Settings

    @cached_property
    def users(self) -> list[str]:  # type: ignore[override]
        r"""The id of each user index."""
        return node_ids(self.task.split.train, self.task.user_type)

    @cached_property
    def items(self) -> list[str]:  # type: ignore[override]
        r"""The id of each item index."""
        return node_ids(self.task.split.train, self.task.item_type)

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
        at, request = (
            self._learned_item(item),
            self._request([], k, allow, deny, where, False, None),
        )
        if request.denied is not None:
            raise TypeError("'similar' has no user, so 'deny' must be a list of items")
        mask = self.task._lists.allowed(self.model, _limits(request).candidates)
        mask = mask if mask is None else mask.to(self.model.device)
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
        at, lists, model = self._learned_item(item), self.task._lists, self.model
        users = torch.tensor([self._user_index(self._one_user(user))])
        is_old = lists.protocol == FIRST_RELEASE
        is_asked = history is None and not (is_old or lists.reads_histories)
        if is_asked := is_asked and bool(lists.is_trained(users)):
            items, weight, _ = lists.histories('train', users)
        else:
            more = torch.from_numpy(self._find('item', listed(history)))
            items, weight, _ = lists.extended(model, int(users), more)
        if is_old:
            items, weight = items[items != at], weight[items != at]
        if len(items) == 0:
            raise ValueError('The history is empty: such a user gets popular items')
        # A model of one's own may take no weights.
        weights = [] if (weight == 1).all() else [weight.to(model.device)]
        share = model.contributions(items.to(model.device), at, *weights).cpu()
        if is_asked and (model.has_vectors or hasattr(model, 'members')):
            pair = torch.tensor([[int(users)], [at]], device=model.device)
            share += (model.predict(pair).cpu() - share.sum()) / len(share)
        best = share.argsort(descending=True, stable=True)[: check.count('k', k)]
        return [ScoredItem(self.items[items[n]], float(share[n])) for n in best]

    def _learned_item(self, item: str) -> int:
        [at] = self._find('item', [str(item)]).tolist()
        listable = self.task._lists.listable(self.model)
        if listable is not None and not listable[at]:
            raise ValueError(
                f'The model knows nothing of {item!r}, which has no training pair: '
                'train with --refit, or describe it in a table (--items)'
            )
        return at

    def _rank(self, users: np.ndarray, request: Request) -> Ranked:
        task, index, limits = self.task, torch.from_numpy(users), _limits(request)
        if type(task).recommend is PairTask.recommend:
            score, found = task._lists.serve(self.model, index, request.k, limits)
            return score.numpy(), found.numpy()
        if limits.denied is not None or limits.keep_seen is not None:
            raise ValueError(
                f"{type(task).__name__} makes its own lists, without 'keep_seen' or a "
                "'deny' for each user"
            )
        score, found = (
            torch.empty(len(users), request.k),
            index.new_empty(len(users), request.k),
        )
        if (own := task._lists.is_trained(index)).any():
            ranked = task.recommend(
                self.model, index[own], request.k, limits.candidates
            )
            score[own], found[own] = ranked[0].float(), ranked[1]
        if not own.all():
            score[~own], found[~own] = task._lists.serve(
                self.model, index[~own], request.k, limits
            )
        return score.numpy(), found.numpy()

    def _rank_history(
        self, user: int, items: np.ndarray, request: Request
    ) -> tuple[Ranked, bool]:
        lists, more = self.task._lists, torch.from_numpy(items)
        score, found = lists.serve_history(
            self.model, user, more, request.k, _limits(request)
        )
        is_popular = len(lists.extended(self.model, user, more).item) == 0
        return (score.numpy(), found.numpy()), is_popular

    def _count_popular(self, users: np.ndarray) -> int:
        lists, index = self.task._lists, torch.from_numpy(users)
        if not len(cold := index[~lists.is_trained(index)]):
            return 0
        return int((lists.folded(self.model, cold, lists.served).ptr.diff() == 0).sum())

    @property
    def _item_table(self) -> dict[str, Any] | None:  # type: ignore[override]
        return getattr(self.task.split.train, 'item_table', None)

    @cached_property
    def _trivial(self) -> RankingModel:
        cls = BASELINES[
            RatingTask if isinstance(self.task, RatingTask) else RankingTask
        ]
        model = call(cls, self.settings, self.task.split.train)
        return model.to(self.model.device).serve()


def _limits(request: Request) -> Limits:
    mask, denied = request.candidates, None
    if request.denied is not None:
        lengths = [len(items) for items in request.denied]
        rows = np.repeat(np.arange(len(lengths)), lengths)
        items = np.concatenate([rows[:0], *request.denied])
        denied = torch.from_numpy(np.stack([rows, items]))
    candidates: Tensor | None = None if mask is None else torch.from_numpy(mask)
    return Limits(candidates, denied, request.keep_seen)
