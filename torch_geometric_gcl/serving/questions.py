"""Asking for lists in the log's own ids. A run and an exported one share this."""

import warnings
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl.serving.catalogue import (
    Catalogue,
    Ids,
    Where,
    is_collection,
    listed,
    name_unknown,
)
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Lists, Request

BLOCK = 2**17  # Lines made at a time, when streaming.
UNKNOWN_USERS = ('error', 'skip', 'popular')


class Recommendation(NamedTuple):
    r"""One line of a user's list, in the log's own ids. Ranks start at 1."""

    user: str
    rank: int
    item: str
    score: float


class Questions(Catalogue):
    """A subclass gives the `_lists`, which go by index."""

    _lists: Lists

    def recommend(
        self,
        user: Ids | None = None,
        k: int = 10,
        *,
        history: Ids | None = None,
        allow: Ids | None = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
    ) -> list[Recommendation]:
        r"""Returns the best items that a user has not yet met; fewer than :obj:`k` if
        no more are left. A user without a training pair is served from the items that
        the log has. A user without any gets the most popular items, with a warning.

        Args:
            user (str or List[str], optional): One id or several, as in the log.
            k (int, optional): The length of each list. (default: :obj:`10`)
            history (List[str], optional): The items of one user, oldest first, to
                recommend from without retraining. The :obj:`user` may then be new,
                or left out. For a known one, they follow those in the log.
            allow (List[str], optional): The only items to list. (default: all)
            deny (list or dict or DataFrame, optional): Items not to list. For each user
                apart, give a dictionary from users to items, a list of (user, item)
                pairs, or a data frame of these two columns.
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
        """
        options: dict[str, Any] = {'allow': allow, 'deny': deny, 'where': where}
        options |= {'skip_unknown': skip_unknown, 'keep_seen': keep_seen}
        if history is None:
            if user is None:
                raise ValueError("Give a 'user' (--user) or a 'history' (--history)")
            return [*self.stream(user, k, unknown_users=unknown_users, **options)]
        name = self._one_user(user)
        items = self._find('item', listed(history), skip_unknown)
        users = np.array([self._user_index(name)])
        ranked = self._lists.rank(users, self._request([name], k, **options), items)
        if self._lists.count_popular(users, items):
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
    ) -> Iterator[Recommendation]:
        r"""Yields the lines of :meth:`recommend`, by default for everyone, in memory
        that does not grow with the number of users."""
        names = self.users if users is None else listed(users)
        policy = unknown_users or ('skip' if skip_unknown else 'error')
        if policy not in UNKNOWN_USERS:
            raise ValueError(
                f"'unknown_users' must be one of {list(UNKNOWN_USERS)} (got {policy!r})"
            )
        if policy != 'popular':
            self._find('user', names, policy == 'skip')
            names = [name for name in names if name in self._index['user']]
        elif unknown := [name for name in names if name not in self._index['user']]:
            cause = name_unknown('user', unknown)
            warnings.warn(f'{cause}: served the most popular items', stacklevel=2)
        request = self._request(names, k, allow, deny, where, skip_unknown, keep_seen)
        index = np.fromiter(map(self._user_index, names), np.int64, len(names))
        if count := self._lists.count_popular(index[index < len(self.users)]):
            warnings.warn(
                f'{count:,} user(s) have no training pair and no other item that the '
                'model knows, and get the most popular items',
                stacklevel=2,
            )
        return self._stream(names, index, request)

    def _stream(
        self, names: list[str], index: np.ndarray, request: Request
    ) -> Iterator[Recommendation]:
        step = max(BLOCK // request.k, 1)
        for start in range(0, len(names), step):
            rows = np.arange(start, min(start + step, len(names)))
            own = request._replace(denied=request.denied and request.denied.take(rows))
            ranked = self._lists.rank(index[rows], own)
            yield from self._lines(names[start : start + step], *ranked)

    def _request(
        self,
        names: list[str],
        k: int,
        allow: Ids | None,
        deny: Any,
        where: Where | None,
        skip_unknown: bool,
        keep_seen: bool | None,
    ) -> Request:
        if keep_seen not in (None, True, False):
            raise TypeError(f"'keep_seen' must be true or false (got {keep_seen!r})")
        deny, by_user = _sorted_out(deny)
        mask, denied = self._candidates(allow, deny, where, skip_unknown), None
        if by_user:
            strangers = by_user.keys() - self._index['user'].keys() - set(names)
            if strangers and not skip_unknown:
                raise ValueError(
                    f"{name_unknown('user', sorted(strangers))} in 'deny', which gives "
                    "each user's items. 'skip_unknown' (--skip-unknown) allows that"
                )
            index = self._index['item']
            every = [item for items in by_user.values() for item in items]
            self._find('item', [*dict.fromkeys(every)], skip_unknown)
            own = ([index[x] for x in by_user.get(n, ()) if x in index] for n in names)
            denied = Histories.of([np.array(items, np.int64) for items in own])
        return Request(self._length(k), mask, denied, keep_seen)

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

    def _length(self, k: int) -> int:
        if isinstance(k, bool) or not isinstance(k, Integral):
            raise TypeError(f"'k' must be a whole number (got {k!r})")
        if k < 1:
            raise ValueError(f"'k' must be at least 1 (got {k})")
        return min(int(k), len(self.items))

    def _user_index(self, name: str) -> int:
        return self._index['user'].get(name, len(self.users))

    def _one_user(self, user: Ids | None) -> str:
        name, *more = listed(user) or ['']
        if more:
            raise ValueError("A 'history' is that of one user")
        return name


def _sorted_out(deny: Any) -> tuple[list[str] | None, dict[str, list[str]]]:
    """Returns the items that are denied to all, and those of each user. A list may mix
    items and pairs."""
    if isinstance(deny, Mapping):
        return None, {str(user): listed(items) for user, items in deny.items()}
    if hasattr(deny, 'columns'):
        titles = [*deny.columns]
        if not {'user', 'item'} <= {*titles} and len(titles) != 2:
            raise ValueError(
                f"A table for 'deny' needs the columns 'user' and 'item' (got {titles})"
            )
        titles = ['user', 'item'] if {'user', 'item'} <= {*titles} else titles
        deny = zip(*(listed(deny[title]) for title in titles), strict=True)
    deny = deny.tolist() if hasattr(deny, 'tolist') else deny
    if not is_collection(deny):
        return None if deny is None else listed(deny), {}
    shared: list[str] = []
    by_user: dict[str, list[str]] = {}
    for entry in deny:
        if not is_collection(
            entry := entry.tolist() if hasattr(entry, 'tolist') else entry
        ):
            shared.append(str(entry))
        elif len(pair := listed(entry)) == 2:
            by_user.setdefault(pair[0], []).append(pair[1])
        else:
            raise ValueError(
                f"'deny' takes items, or (user, item) pairs (got {entry!r})"
            )
    return shared, by_user
