"""Turning what a caller asks for, in the log's own ids, into indices."""

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from torch_geometric_gcl._utils.columns import ITEM, TIME, USER
from torch_geometric_gcl.serving.baskets import Calendar, with_ages
from torch_geometric_gcl.serving.catalogue import (
    Catalogue,
    Ids,
    Where,
    as_id,
    is_collection,
    listed,
    name_unknown,
)
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Lists, Request

UNKNOWN_USERS = ('error', 'skip', 'popular')
ONLY = (None, 'new', 'again')


class Requests(Catalogue):
    """A subclass gives the `_lists`, which go by index, and the `_calendar`."""

    _lists: Lists
    _calendar: Calendar

    def _request(
        self,
        names: list[str],
        k: int,
        allow: Ids | None = None,
        deny: Any = None,
        where: Where | None = None,
        skip_unknown: bool = False,
        keep_seen: bool | None = None,
        only: str | None = None,
    ) -> Request:
        if keep_seen not in (None, True, False):
            raise TypeError(f"'keep_seen' must be true or false (got {keep_seen!r})")
        if only not in ONLY:
            raise ValueError(f"'only' must be 'new' or 'again' (got {only!r})")
        if (only, keep_seen) in (('new', True), ('again', False)):
            raise ValueError(f"'only' is {only!r}, which 'keep_seen' contradicts")
        deny, by_user = self._sorted_out('deny', deny)
        mask, denied = self._candidates(allow, deny, where, skip_unknown), None
        if by_user:
            strangers = by_user.keys() - self._index['user'].keys() - set(names)
            if strangers and not skip_unknown:
                raise ValueError(
                    f"{name_unknown('user', sorted(strangers))} in 'deny', which gives "
                    "each user's items. 'skip_unknown' (--skip-unknown) allows that"
                )
            denied = self._rows(names, by_user, skip_unknown)
        keep_seen = False if only == 'new' else keep_seen
        length = min(whole_number('k', k), len(self.items))
        return Request(length, mask, denied, keep_seen, only == 'again')

    def _sorted_out(
        self, name: str, given: Any
    ) -> tuple[list[str] | None, dict[str, list[str]]]:
        """Returns the items that are given for all users, and those of each user. A
        list may mix items and pairs."""
        if isinstance(given, Mapping):
            return None, {as_id(user): listed(items) for user, items in given.items()}
        if hasattr(given, 'columns'):
            given = self._entries(name, given)
        given = given.tolist() if hasattr(given, 'tolist') else given
        if not is_collection(given):
            return None if given is None else listed(given), {}
        shared: list[str] = []
        by_user: dict[str, list[str]] = {}
        for entry in given:
            entry = entry.tolist() if hasattr(entry, 'tolist') else entry
            if not is_collection(entry):
                shared.append(as_id(entry))
            elif len(pair := listed(entry)) == 2:
                by_user.setdefault(pair[0], []).append(pair[1])
            else:
                raise ValueError(
                    f"'{name}' takes items, or (user, item) pairs (got {entry!r})"
                )
        return shared, by_user

    def _entries(self, name: str, frame: Any) -> Iterable:
        """Returns a data frame's pairs, or its items if it has nothing else. Only
        columns without titles are taken in their order."""
        titles, ids = [*frame.columns], [self._in_frame(x, frame) for x in (USER, ITEM)]
        if titles == [0, 1]:
            ids = [frame[0], frame[1]]
        if ids[0] is None and len(titles) == 1:
            return self._listed(ITEM, frame)
        if ids[0] is None or ids[1] is None:
            raise ValueError(
                f"A table for '{name}' needs the columns 'user' and 'item', or the "
                f'titles that they have in the log (got {titles})'
            )
        return zip(*map(listed, ids), strict=True)

    def _rows(
        self, names: list[str], by_user: dict[str, list[str]], skip_unknown: bool
    ) -> Histories:
        """Returns a row of items for each of these users."""
        index = self._index['item']
        every = [item for items in by_user.values() for item in items]
        self._find('item', [*dict.fromkeys(every)], skip_unknown)
        own = ([index[x] for x in by_user.get(n, ()) if x in index] for n in names)
        return Histories.of([np.array(items, np.int64) for items in own])

    def _basket(self, history: Any, skip_unknown: bool = False) -> Histories:
        if hasattr(history, 'columns'):
            items, times = self._listed(ITEM, history), self._in_frame(TIME, history)
            history = items if times is None else [*zip(items, times, strict=True)]
        names, age = with_ages(history, self._calendar)
        found = self._find('item', names, skip_unknown)
        is_known = np.array([name in self._index['item'] for name in names], bool)
        return Histories(np.array([0, len(found)]), found, None, age[is_known])

    def _served(
        self, names: list[str], unknown_users: str | None, skip_unknown: bool
    ) -> tuple[list[str], np.ndarray]:
        """Returns the users who get an answer, and their indices."""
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
            warnings.warn(f'{cause}: served the most popular items', stacklevel=3)
        index = np.fromiter(map(self._user_index, names), np.int64, len(names))
        if count := self._lists.count_popular(index[index < len(self.users)]):
            warnings.warn(
                f'{count:,} user(s) have no training pair and no other item that the '
                'model knows, and get the most popular items',
                stacklevel=3,
            )
        return names, index

    def _learned_item(self, item: str) -> int:
        [at] = self._find('item', [as_id(item)]).tolist()
        if not self._lists.listable[at : at + 1].any():
            raise ValueError(
                f'The model knows nothing of {item!r}, which has no training pair: '
                'train with --refit, or describe it in a table (--items)'
            )
        return at

    def _user_index(self, name: str) -> int:
        return self._index['user'].get(name, len(self.users))

    def _one_user(self, user: Ids | None) -> str:
        name, *more = self._listed(USER, user) or ['']
        if more:
            raise ValueError("A 'history' is that of one user")
        return name


def whole_number(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"'{name}' must be a whole number (got {value!r})")
    if value < 1:
        raise ValueError(f"'{name}' must be at least 1 (got {value})")
    return int(value)
