"""What a trained model is asked, in the log's own ids."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data.relations import first_occurrence, node_ids
from torch_geometric_gcl.models import BASELINES, RankingModel
from torch_geometric_gcl.pipeline.settings import Settings, call
from torch_geometric_gcl.tasks import RankingTask, RatingTask, Task

Ids = str | int | Iterable[str | int]
BLOCK = 2**17  # Lines made at a time, when streaming.


class Recommendation(NamedTuple):
    r"""One line of a user's list, in the log's own ids. Ranks start at 1."""

    user: str
    rank: int
    item: str
    score: float


class ScoredItem(NamedTuple):
    r"""An item with its similarity, or with its share in a score."""

    item: str
    score: float


class Answers:
    model: RankingModel
    task: Task
    settings: Settings

    @cached_property
    def users(self) -> list[str]:
        r"""The id of each user index."""
        return node_ids(self.task.split.train, self.task.user_type)

    @cached_property
    def items(self) -> list[str]:
        r"""The id of each item index."""
        return node_ids(self.task.split.train, self.task.item_type)

    def recommend(
        self,
        user: Ids | None = None,
        k: int = 10,
        *,
        history: Ids | None = None,
        allow: Ids | None = None,
        deny: Ids | None = None,
        skip_unknown: bool = False,
    ) -> list[Recommendation]:
        r"""Returns the best items that a user has not yet met; fewer than
        :obj:`k` if no more are left. A user without a training pair, or with an
        empty history, gets the most popular items, and a warning says so.

        Args:
            user (str or List[str], optional): One id or several, as in the log.
            k (int, optional): The length of each list. (default: :obj:`10`)
            history (List[str], optional): The items of one user, oldest first, to
                recommend from without retraining. The :obj:`user` may then be new,
                or left out. For a known one, they follow those in the log.
            allow (List[str], optional): The only items to list. (default: all)
            deny (List[str], optional): Items not to list.
            skip_unknown (bool, optional): Whether an unknown item in these three
                is a warning instead of an error. (default: :obj:`False`)
        """
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            options = {'allow': allow, 'deny': deny}
            return [*self.stream(user, k, skip_unknown=skip_unknown, **options)]
        k, name = self._length(k), self._one_user(user)
        items = self._history(name, history, skip_unknown)
        candidates = self._candidates(allow, deny, skip_unknown)
        if len(items) == 0:
            warnings.warn(
                'The history is empty, so these are the most popular items',
                stacklevel=2,
            )
        model = self.model if len(items) else self._trivial
        row = ops.CSR.from_ptr(
            torch.tensor([0, len(items)]), items, num_cols=len(self.items)
        )
        if candidates is not None:
            candidates = candidates.to(model.device)
        return self._lines([name], *model.recommend_new(row, k, candidates=candidates))

    def stream(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        skip_unknown: bool = False,
    ) -> Iterator[Recommendation]:
        r"""As :meth:`recommend`, by default for everyone, in memory that does not
        grow with the number of users."""
        names, k = self.users if users is None else _listed(users), self._length(k)
        index = self._find('user', names)
        return self._stream(
            names, index, k, self._candidates(allow, deny, skip_unknown)
        )

    def similar(
        self,
        item: str,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
    ) -> list[ScoredItem]:
        r"""Returns the other items whose vectors have the largest cosine with that
        of :obj:`item`; for a model that scores histories, those that it scores highest
        for that item alone. The arguments are those of :meth:`recommend`."""
        [at] = self._find('item', [str(item)]).tolist()
        mask = self._candidates(allow, deny, False)
        mask = mask if mask is None else mask.to(self.model.device)
        found = self.model.similar_items(at, self._length(k), candidates=mask)
        return [ScoredItem(*line[2:]) for line in self._lines([''], *found)]

    def explain(
        self,
        item: str,
        user: str | None = None,
        k: int = 5,
        *,
        history: Ids | None = None,
    ) -> list[ScoredItem]:
        r"""Returns the :obj:`k` items of a user's history that add most to the
        score of :obj:`item` (see :meth:`~torch_geometric_gcl.models.RankingModel.
        contributions`). The arguments are those of :meth:`recommend`."""
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            self._find('user', [str(user)])
        [at] = self._find('item', [str(item)]).tolist()
        items = self._history(self._one_user(user), history, False)
        items = items[items != at]
        if len(items) == 0:
            raise ValueError('The history is empty: such a user gets popular items')
        share = self.model.contributions(items.to(self.model.device), at).cpu()
        best = share.argsort(descending=True, stable=True)[: _check.count('k', k)]
        return [ScoredItem(self.items[items[n]], float(share[n])) for n in best]

    def _stream(
        self, names: list[str], index: Tensor, k: int, candidates: Tensor | None
    ) -> Iterator[Recommendation]:
        cold, step = self.task.is_cold(index), max(BLOCK // k, 1)
        if count := int(cold.sum()):
            warnings.warn(
                f'{count:,} user(s) have no training pair, and get the most popular '
                'items',
                stacklevel=3,
            )
        for start in range(0, len(names), step):
            block = slice(start, start + step)
            score, items = self.task.recommend(self.model, index[block], k, candidates)
            if count and (new := cold[block]).any():
                score[new], items[new] = self.task.recommend(
                    self._trivial, index[block][new], k, candidates
                )
            yield from self._lines(names[block], score, items)

    def _lines(
        self, names: list[str], score: Tensor, index: Tensor
    ) -> list[Recommendation]:
        ids = self.items
        return [
            Recommendation(name, rank, ids[item], values[rank - 1])
            for name, items, values in zip(
                names, index.tolist(), score.tolist(), strict=True
            )
            for rank, item in enumerate(items, start=1)
            if item >= 0
        ]

    def _length(self, k: int) -> int:
        return min(_check.count('k', k), len(self.items))

    def _one_user(self, user: Ids | None) -> str:
        name, *more = _listed(user) or ['']
        if more:
            raise ValueError("A 'history' is that of one user")
        return name

    def _history(self, user: str, more: Ids | None, skip_unknown: bool) -> Tensor:
        items = self._find('item', _listed(more), skip_unknown)
        if user in self._index['user']:
            items = torch.cat([self.task.history(self._index['user'][user]), items])
        return items[first_occurrence(items)]

    def _candidates(
        self, allow: Ids | None, deny: Ids | None, skip_unknown: bool
    ) -> Tensor | None:
        if allow is None and deny is None:
            return None
        mask = torch.full((len(self.items),), allow is None)
        for names, value in ((allow, True), (deny, False)):
            mask[self._find('item', _listed(names), skip_unknown)] = value
        return mask

    def _find(self, kind: str, names: list[str], skip_unknown: bool = False) -> Tensor:
        index = self._index[kind]
        if unknown := [name for name in names if name not in index]:
            more = f' and {len(unknown) - 1:,} more' if unknown[1:] else ''
            cause = f'Unknown {kind} {unknown[0][:100]!r}{more}'
            if not skip_unknown:
                fix = "; give a new user's 'history'" if kind == 'user' else ''
                raise ValueError(f'{cause} (one id is {next(iter(index))!r}){fix}')
            warnings.warn(f'{cause}: skipped', stacklevel=4)
        found = [index[name] for name in names if name in index]
        return torch.tensor(found, dtype=torch.long)

    @cached_property
    def _index(self) -> dict[str, dict[str, int]]:
        return {
            kind: {name: index for index, name in enumerate(ids)}
            for kind, ids in (('user', self.users), ('item', self.items))
        }

    @cached_property
    def _trivial(self) -> RankingModel:
        cls = BASELINES[
            RatingTask if isinstance(self.task, RatingTask) else RankingTask
        ]
        model = call(cls, self.settings, self.task.split.train)
        return model.to(self.model.device).serve()


def _listed(ids: Ids | None) -> list[str]:
    ids = ids.tolist() if hasattr(ids, 'tolist') else ids  # type: ignore[union-attr]
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return [] if ids is None else [str(ids)]
    return [str(name) for name in ids]
