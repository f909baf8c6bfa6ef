"""Asking for lists in the log's own ids. A run and an exported one share this."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.columns import USER
from torch_geometric_gcl.serving.catalogue import Ids, Where
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Ranked, Request
from torch_geometric_gcl.serving.requests import Requests, whole_number
from torch_geometric_gcl.serving.variety import Cap, with_caps

BLOCK = 2**17  # Lines made at a time, when streaming.


class Recommendation(NamedTuple):
    r"""One line of a user's list, in the log's own ids. Ranks start at 1."""

    user: str
    rank: int
    item: str
    score: float


class ScoredUser(NamedTuple):
    r"""A user with their score for one item."""

    user: str
    score: float


class Questions(Requests):
    def recommend(
        self,
        user: Ids | None = None,
        k: int = 10,
        *,
        history: Any = None,
        allow: Ids | None = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        only: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> list[Recommendation]:
        r"""Returns the best items that a user has not yet met; fewer than :obj:`k` if
        no more are left. A user without a training pair is served from the items that
        the log has. A user without any gets the most popular items, with a warning.

        Args:
            user (str or List[str], optional): One id or several, as in the log.
            k (int, optional): The length of each list. (default: :obj:`10`)
            history (list, optional): The items of one user, oldest first, or pairs of
                an item and its time, to recommend from without retraining. The
                :obj:`user` may then be new, or left out. For a known one, they join
                those in the log.
            allow (List[str], optional): The only items to list. (default: all)
            deny (list or dict or DataFrame, optional): Items not to list. For each user
                apart, give a dictionary from users to items, a list of (user, item)
                pairs, or a data frame whose titles are found as in a log.
            skip_unknown (bool, optional): Whether an unknown id is skipped with a
                warning, instead of being an error. (default: :obj:`False`)
            where (dict, optional): By column of the item table, the value or values
                of which a listed item must have one. For numbers, :obj:`"10..20"` is a
                range, and either end may be left out.
            keep_seen (bool, optional): Whether the user's own items may be listed.
                Those of a :obj:`history` may be only if this is given as :obj:`True`.
                (default: as the run was trained)
            unknown_users (str, optional): Whether an unknown user is an :obj:`"error"`,
                or with a warning gets no list (:obj:`"skip"`) or the :obj:`"popular"`
                items. (default: as :obj:`skip_unknown` says)
            only (str, optional): Whether to list only the items that are :obj:`"new"`
                to the user, or only those that they would take :obj:`"again"`.
            at_most (Dict[str, int], optional): By column of the item table, how many
                items of a list may share a value or a tag.
        """
        options: dict[str, Any] = {'allow': allow, 'deny': deny, 'where': where}
        options |= {'skip_unknown': skip_unknown, 'keep_seen': keep_seen, 'only': only}
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            options |= {'unknown_users': unknown_users, 'at_most': at_most}
            return [*self.stream(user, k, **options)]
        name, basket = self._one_user(user), self._basket(history, skip_unknown)
        users = np.array([self._user_index(name)])
        request = self._request([name], k, **options)
        ranked = self._rank(users, request, self._caps(at_most), basket)
        if self._lists.count_popular(users, basket):
            warnings.warn(
                'The history has no item that the model knows, so these are the most '
                'popular items',
                stacklevel=2,
            )
        return self._lines([name], *ranked)

    def stream(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        only: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> Iterator[Recommendation]:
        r"""Yields the lines of :meth:`recommend`, by default for everyone, in memory
        that does not grow with the number of users."""
        names = self.users if users is None else self._listed(USER, users)
        names, index = self._served(names, unknown_users, skip_unknown)
        options = allow, deny, where, skip_unknown, keep_seen, only
        request, caps = self._request(names, k, *options), self._caps(at_most)

        def lines() -> Iterator[Recommendation]:
            step = max(BLOCK // request.k, 1)
            for start in range(0, len(names), step):
                rows = np.arange(start, min(start + step, len(names)))
                ranked = self._rank(index[rows], _for_some(request, rows), caps)
                yield from self._lines(names[start : start + step], *ranked)

        return lines()

    def score(
        self,
        pairs: Any,
        *,
        skip_unknown: bool = False,
        unknown_users: str | None = None,
    ) -> list[Recommendation]:
        r"""Scores given pairs as :meth:`recommend` would, and ranks each user's own
        candidates. No pair is left out for being seen. An item that the model knows
        nothing of comes last, with the score :math:`-\infty`.

        Args:
            pairs (list or dict or DataFrame): A list of (user, item) pairs, a
                dictionary from users to items, or a data frame with these two columns.
            skip_unknown (bool, optional): As for :meth:`recommend`.
            unknown_users (str, optional): As for :meth:`recommend`.
        """
        alone, by_user = self._sorted_out('pairs', pairs)
        if alone:
            raise ValueError(f"'pairs' takes (user, item) pairs (got {alone[0]!r})")
        names, index = self._served([*by_user], unknown_users, skip_unknown)
        items, lines = self._rows(names, by_user, skip_unknown).distinct(), []
        step = max(BLOCK // items.lengths.max(initial=1), 1)
        for start in range(0, len(names), step):
            own = items.take(rows := np.arange(start, min(start + step, len(names))))
            scores = self._lists.scores(index[rows], own)
            ranked = self._lists.ordered(own, scores, own.lengths.max())
            lines += self._lines(names[start : start + step], *ranked)
        return lines

    def audience(
        self, item: str, k: int = 10, *, keep_seen: bool | None = None
    ) -> list[ScoredUser]:
        r"""Returns the :obj:`k` users who have the highest :meth:`score` for an item,
        among those whose list may hold it and who have any item that the model knows.

        Args:
            item (str): The item's id.
            k (int, optional): The number of users. (default: :obj:`10`)
            keep_seen (bool, optional): Whether the users who have the item count.
                (default: as the run was trained)
        """
        at, lists, k = self._learned_item(item), self._lists, whole_number('k', k)
        request, best = self._request([], 1, keep_seen=keep_seen), list[ScoredUser]()
        for start in range(0, len(self.users), BLOCK):
            users = np.arange(start, min(start + BLOCK, len(self.users)))
            barred = lists.exclusions(users, request).rows()
            is_open = lists.has_trained(users) | (lists.histories(users).lengths > 0)
            is_open[barred.owner[barred.item == at]] = False
            users = users[is_open]
            items = Histories(np.arange(len(users) + 1), np.full(len(users), at))
            names = (self.users[n] for n in users.tolist())
            best += map(ScoredUser, names, lists.scores(users, items).tolist())
            best = sorted(best, key=lambda line: (-line.score, line.user))[:k]
        return best

    def _caps(self, at_most: Mapping[str, int] | None) -> list[Cap]:
        if not isinstance(at_most, Mapping | None):
            raise TypeError(
                f"'at_most' maps columns to counts, as {{'brand': 2}} (got {at_most!r})"
            )
        return [
            (self._column(title), whole_number('at_most', count))
            for title, count in (at_most or {}).items()
        ]

    def _rank(
        self,
        users: np.ndarray,
        request: Request,
        caps: list[Cap],
        basket: Histories | None = None,
    ) -> Ranked:
        def rank(rows: np.ndarray, k: int) -> Ranked:
            own = _for_some(request, rows)._replace(k=k)
            return self._lists.rank(users[rows], own, basket)

        if caps:
            return with_caps(rank, len(users), request.k, caps)
        return self._lists.rank(users, request, basket)

    def _lines(self, names: list[str], score: Any, index: Any) -> list[Recommendation]:
        ids = self.items
        return [
            Recommendation(name, rank, ids[item], values[rank - 1])
            for name, items, values in zip(
                names, index.tolist(), score.tolist(), strict=True
            )
            for rank, item in enumerate(items, start=1)
            if item >= 0
        ]


def _for_some(request: Request, lists: np.ndarray) -> Request:
    return request._replace(denied=request.denied and request.denied.take(lists))
