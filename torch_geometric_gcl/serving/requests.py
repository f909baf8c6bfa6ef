"""Turning what a caller asks for, in the log's own ids, into indices."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from torch_geometric_gcl._utils.columns import (
    EVENT,
    ITEM,
    QUANTITY,
    RATING,
    SESSION,
    TIME,
    USER,
    WEIGHT,
)
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.serving.baskets import (
    Basket,
    basket_of,
    basket_of_rows,
)
from torch_geometric_gcl.serving.catalogue import (
    Catalogue,
    Ids,
    Where,
    as_id,
    is_collection,
    is_missing,
    listed,
    name_unknown,
)
from torch_geometric_gcl.serving.lists import Lists, Request
from torch_geometric_gcl.serving.row_tables import as_table, is_records
from torch_geometric_gcl.serving.spellings import visitor_of

UNKNOWN_USERS = ('error', 'skip', 'popular')
ONLY = (None, 'new', 'again')


class Requests(Catalogue):
    """A subclass gives the `_lists`, which go by index, and the `_present` at which the
    model's rows end."""

    _lists: Lists
    _present: float

    def _request(
        self,
        names: list[str],
        k: int,
        allow: Any = None,
        deny: Any = None,
        where: Where | None = None,
        skip_unknown: bool = False,
        keep_seen: bool | None = None,
        only: str | None = None,
    ) -> Request:
        if keep_seen not in (None, True, False):
            raise InputTypeError(
                f"'keep_seen' must be true or false (got {keep_seen!r})"
            )
        if only not in ONLY:
            raise InputError(f"'only' must be 'new' or 'again' (got {only!r})")
        if (only, keep_seen) in (('new', True), ('again', False)):
            raise InputError(f"'only' is {only!r}, which 'keep_seen' contradicts")
        deny, denied = self._for_each('deny', deny, names, skip_unknown)
        allow, allowed = self._for_each('allow', allow, names, skip_unknown)
        if allowed is not None and allow:  # These are allowed to all users as well.
            shared = self._find('item', allow, skip_unknown)
            allowed = allowed.then(Histories.of([shared] * len(names)))
        allow = allow if allowed is None else None
        mask = self._candidates(allow, deny, where, skip_unknown)
        keep_seen = False if only == 'new' else keep_seen
        length = min(whole_number('k', k), len(self.items))
        return Request(length, mask, denied, keep_seen, only == 'again', allowed)

    def _for_each(
        self, option: str, given: Any, names: list[str], skip_unknown: bool
    ) -> tuple[list[str] | None, Histories | None]:
        """Returns the items that an option gives for all users, and any rows that it
        gives for each of these."""
        is_table = hasattr(given, 'columns')
        has_pairs = is_table and all(
            self._in_frame(x, given) is not None for x in (USER, ITEM)
        )
        if (
            option == 'allow'
            and is_table
            and not has_pairs
            and [*given.columns] != [0, 1]
        ):
            return self._listed(ITEM, given), None
        is_flat = isinstance(given, Mapping) and not _has_collections(given)
        if option == 'allow' and is_flat:  # Its keys are the items.
            return listed(given), None
        shared, by_user = self._sorted_out(option, given)
        if not by_user:
            return shared, None
        strangers = {x for x in by_user if x not in self._index['user']} - {*names}
        if strangers and not skip_unknown:
            raise InputError(
                f"{name_unknown('user', sorted(strangers))} in '{option}', which gives "
                "each user's items. 'skip_unknown' (--skip-unknown) allows that"
            )
        return shared, self._rows(names, by_user, skip_unknown)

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
            if type(entry) is tuple and [*map(type, entry)] == [
                str,
                str,
            ]:  # It is quicker.
                by_user.setdefault(entry[0], []).append(entry[1])
                continue
            entry = entry.tolist() if hasattr(entry, 'tolist') else entry
            if not is_collection(entry):
                shared.append(as_id(entry))
            elif len(pair := listed(entry)) == 2:
                by_user.setdefault(pair[0], []).append(pair[1])
            else:
                raise InputError(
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
            raise InputError(
                f"A table for '{name}' needs the columns 'user' and 'item', or the "
                f'titles that they have in the log (got {titles})'
            )
        return zip(*map(listed, ids), strict=True)

    def _rows(
        self, names: list[str], by_user: dict[str, list[str]], skip_unknown: bool
    ) -> Histories:
        """Returns a row of items for each of these users."""
        index = self._index['item']
        every = dict.fromkeys(chain.from_iterable(by_user.values()))
        self._find('item', [*every], skip_unknown)
        rows = [by_user.get(name, ()) for name in names]
        items = np.array([index.get(x, -1) for row in rows for x in row], np.int64)
        ptr = np.cumsum([0, *map(len, rows)])
        return Histories(ptr, items).where(items >= 0)

    def _baskets(self, user: Ids | None, history: Any) -> dict[str, Basket]:
        """Returns each user's history. It is that of the one `user`, unless it names
        its users itself."""
        names = self._listed(USER, user)
        if hasattr(history, 'columns') or is_records(history):
            baskets = self._baskets_in(as_table(history), self._present)
        elif isinstance(history, Mapping) and _has_collections(history):
            baskets = {as_id(k): self._baskets(None, x)[''] for k, x in history.items()}
        else:
            baskets = {'': basket_of(history, self._schema, self._present)}
        if len(baskets) == 1 and len(names) == 1:
            return {names[0]: next(iter(baskets.values()))}
        if '' in baskets and names:
            raise InputError(
                "This 'history' is that of one user. For several, give a dictionary by "
                "user, or a table with a column 'user'"
            )
        nothing = basket_of([], self._schema, self._present)
        return {name: baskets.get(name, nothing) for name in names} or baskets

    def _baskets_in(self, frame: Any, present: float) -> dict[str, Basket]:
        items = self._listed(ITEM, frame)
        columns: dict[str, list] = {'item': items}
        for column in (TIME, RATING, QUANTITY, WEIGHT, EVENT, SESSION):
            found = self._in_frame(column, frame)
            if found is not None:
                columns[column.name] = [*found]
        users = self._visitors(frame, columns.get('session'))
        rows: dict[str, list[int]] = {} if users is not None else {'': []}
        for n, name in enumerate([''] * len(items) if users is None else users):
            rows.setdefault(name, []).append(n)
        return {
            name: basket_of_rows(
                {title: [cells[n] for n in own] for title, cells in columns.items()},
                self._schema,
                present,
            )
            for name, own in rows.items()
        }

    def _visitors(self, frame: Any, sessions: list | None) -> list[str] | None:
        """Returns the user of each row of a table, if it has any. Where one is missing,
        the session stands in."""
        users = self._in_frame(USER, frame)
        if users is None:
            return listed(sessions) if sessions and self._schema.is_anonymous else None
        names = listed(users)
        for n in (n for n, user in enumerate(users) if is_missing(user)):
            if sessions is None or is_missing(sessions[n]):
                raise InputError(f'Row {n + 1:,} has neither a user nor a session')
            names[n] = visitor_of(as_id(sessions[n]))
        return names

    def _with_baskets(
        self, request: Request, baskets: dict[str, Basket], skip_unknown: bool = False
    ) -> Request:
        """Adds to a request the history of each of its lists."""
        index, own = self._index['item'], baskets.values()
        names = [item for basket in own for item in basket.items]
        self._find('item', names, skip_unknown)
        item = np.array([index.get(name, -1) for name in names], np.int64)
        ptr = np.cumsum([0, *(len(basket.items) for basket in own)])
        age = np.concatenate([np.empty(0, np.float32), *(x.age for x in own)])
        weight = None
        if any(basket.weight is not None for basket in own):
            weights = (
                np.ones_like(x.age) if x.weight is None else x.weight for x in own
            )
            weight = np.concatenate([*weights])
        barred = {name: [*basket.barred] for name, basket in baskets.items()}
        return request._replace(
            basket=Histories(ptr, item, weight, age).where(item >= 0),
            denied=self._rows([*baskets], barred, skip_unknown).then(request.denied),
        )

    def _served(
        self, names: list[str], unknown_users: str | None, skip_unknown: bool
    ) -> tuple[list[str], np.ndarray]:
        """Returns the users who get an answer, and their indices."""
        policy = unknown_users or ('skip' if skip_unknown else 'error')
        if policy not in UNKNOWN_USERS:
            raise InputError(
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

    def _learned_items(self, items: Any) -> np.ndarray:
        """Finds items that the model knows. `None` stands for all of those."""
        if items is None:
            return np.flatnonzero(self._lists.listable)
        found = self._find('item', self._listed(ITEM, items))
        for item in found[~self._lists.knows(found)][:1]:
            raise InputError(
                f'The model knows nothing of {self.items[item]!r}, which has no '
                'training pair: train with --refit, or describe it in a table '
                '(--items)'
            )
        return found

    def _user_index(self, name: str) -> int:
        return self._index['user'].get(name, len(self.users))


def _has_collections(given: Mapping) -> bool:
    return any(map(is_collection, given.values()))


def whole_number(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"'{name}' must be a whole number (got {value!r})")
    if value < 1:
        raise InputError(f"'{name}' must be at least 1 (got {value})")
    return int(value)
