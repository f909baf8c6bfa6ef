"""The ids of a run, and what its item table says of the items."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse
from numbers import Real
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from torch_geometric_gcl._utils.columns import ITEM, SESSION, USER, Column, plain
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.serving.schema import Schema

Ids = str | int | Iterable[str | int]
Where = Mapping[str, Any]
Boost = Mapping[Any, float | Mapping[Any, float]]


def listed(ids: Ids | None) -> list[str]:
    ids = ids.tolist() if hasattr(ids, 'tolist') else ids  # type: ignore[union-attr]
    if not is_collection(ids):
        return [] if ids is None else [as_id(ids)]
    return [*map(as_id, ids)]  # type: ignore[arg-type]


def as_id(value: Any) -> str:
    """Returns an id as text. A whole float stands for its integer, as in a log."""
    if type(value) is str:
        return value
    is_whole = isinstance(value, float | np.floating | Decimal) and value % 1 == 0
    return str(int(value) if is_whole else value)


def as_number(cell: str) -> float:
    """The result is NaN for a cell that is no finite number."""
    with suppress(ValueError):
        if math.isfinite(value := float(cell)):
            return value
    return math.nan


def is_missing(cell: Any) -> bool:
    """Returns whether a cell is empty, or one of the blanks of NumPy and pandas."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or str(cell) in ('nan', 'NaT', '<NA>')


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def split_tags(cell: str) -> list[str]:
    return [tag for part in cell.split('|') if (tag := part.strip())]


class Catalogue:
    """A subclass gives the `users`, the `items`, any `_item_table`, and the `_schema`
    of the log."""

    users: list[str]
    items: list[str]
    _item_table: dict[str, Any] | None
    _schema: Schema

    def item_info(self, item: str) -> dict[str, str]:
        r"""Returns an item's cells in the run's item table, by title. A missing cell is
        :obj:`""`."""
        own = self._now()
        [at] = own._find('item', [as_id(item)])
        return {title: cells[at] for title, cells in own._columns.items()}

    def _now(self) -> Self:
        """Returns what one answer comes from, whatever another thread then updates."""
        return self

    def _column(self, title: str) -> list[str]:
        found = [x for x in self._columns if x == title] or [
            x for x in self._columns if plain(x) == plain(str(title))
        ]
        if len(found) != 1:
            raise InputError(
                f'The item table has no column {title!r}. Choose from: '
                f'{", ".join(self._columns)}'
            )
        return self._columns[found[0]]

    def _listed(self, column: Column, ids: Any) -> list[str]:
        """Takes one id, several, or a data frame with a column of them."""
        if not hasattr(ids, 'columns'):
            return listed(ids)
        if (found := self._in_frame(column, ids)) is not None:
            return listed(found)
        if (
            len(titles := [*ids.columns]) > 1
            or self._in_frame(_other(column), ids) is not None
        ):
            raise InputError(f'The table needs a column {column.name!r} (got {titles})')
        return listed(ids[titles[0]])

    def _in_frame(self, column: Column, frame: Any) -> Any:
        """Finds a column of a data frame, or its index, by its title as in a log."""
        titles = [*frame.columns]
        levels = getattr(getattr(frame, 'index', None), 'names', ())
        titles += [x for x in levels if x is not None and x not in titles]
        wanted = column.as_in(self._schema.titles)._replace(optional=True, flag='')
        try:
            find = wanted.find_first if column is SESSION else wanted.find
            place = find([*map(str, titles)])
        except ValueError as error:
            raise InputError(f'Cannot read the table: {error}') from None
        if place is not None and place >= len(frame.columns):
            return frame.index.get_level_values(titles[place])
        return None if place is None else frame[titles[place]]

    def _find(
        self, kind: str, names: list[str], skip_unknown: bool = False
    ) -> np.ndarray:
        index = self._index[kind]
        if unknown := [name for name in names if name not in index]:
            cause = name_unknown(kind, unknown)
            if not skip_unknown:
                fix = (
                    "; give a new user's 'history', or set 'unknown_users' "
                    '(--unknown-users)'
                ) * (kind == 'user')
                raise InputError(f'{cause} (one id is {next(iter(index))!r}){fix}')
            warnings.warn(f'{cause}: skipped', stacklevel=4)
        return np.array([index[name] for name in names if name in index], np.int64)

    def _candidates(
        self, allow: Ids | None, deny: Ids | None, where: Where | None, skip: bool
    ) -> np.ndarray | None:
        """Returns a mask of the items that may be listed, unless all may."""
        if allow is None and deny is None and not where:
            return None
        mask = np.full(len(self.items), allow is None)
        for names, value in ((allow, True), (deny, False)):
            mask[self._find('item', self._listed(ITEM, names), skip)] = value
        for title, wanted in (where or {}).items():
            is_negated = str(title).endswith('!') and title not in self._columns
            column = title[:-1].strip() if is_negated else title
            has_any = np.zeros_like(mask)
            for cell in _values(wanted):
                has_any |= self._having(column, cell)
            mask &= has_any != is_negated
        return mask

    def _factors(self, boost: Boost, skip_unknown: bool) -> np.ndarray:
        """Returns each item's factor. Those of several entries are multiplied."""
        if not isinstance(boost, Mapping):
            raise InputTypeError(
                "'boost' maps items to factors, as {'sku-9': 2}, or columns to their "
                f"values' factors, as {{'brand': {{'acme': 2}}}} (got {boost!r})"
            )
        factors = np.ones(len(self.items))
        own = {as_id(k): x for k, x in boost.items() if not isinstance(x, Mapping)}
        found = self._find('item', [*own], skip_unknown)
        given = [_factor(x) for name, x in own.items() if name in self._index['item']]
        factors[found] = given
        conditions = {k: x for k, x in boost.items() if isinstance(x, Mapping)}
        for title, by_value in conditions.items():
            for value, factor in by_value.items():
                mask = self._candidates(None, None, {title: value}, skip_unknown)
                factors[mask] *= _factor(factor)
        return factors

    def _having(self, title: str, value: str) -> np.ndarray:
        """Returns the items whose cell is this value, has it as a tag or as a level of
        'a > b', or is a number in a range such as '10..20'. Letter case counts only if
        some item has the value just so."""
        if title not in self._by_value:
            found: dict[str, list[int]] = {}
            for item, cell in enumerate(self._column(title)):
                tags = split_tags(cell)
                for key in {
                    cell,
                    *tags,
                    *(x for tag in tags for x in tag.split(' > ')),
                }:
                    found.setdefault(key, []).append(item)
            self._by_value[title] = found
        found, mask = self._by_value[title], np.zeros(len(self.items), bool)
        keys = [value] if value in found else []
        keys = keys or [key for key in found if _folded(key) == _folded(value)]
        low, dots, high = value.partition('..')
        is_range = False
        with suppress(ValueError):
            bounds = float(low or '-inf'), float((high if dots else low) or 'inf')
            if not keys and value:
                numbers = {key: as_number(key) for key in found}
                keys = [
                    key for key, x in numbers.items() if bounds[0] <= x <= bounds[1]
                ]
                is_range = bool(dots) and not all(map(math.isnan, numbers.values()))
        if not (keys or is_range):
            some = ', '.join(repr(key[:40]) for key in [*filter(None, found)][:5])
            raise InputError(f'No item has {value!r} for {title!r} (some have {some})')
        for key in keys:
            mask[found[key]] = True
        return mask

    @cached_property
    def _by_value(self) -> dict[str, dict[str, list[int]]]:
        return {}

    @cached_property
    def _columns(self) -> dict[str, list[str]]:
        """Returns the cells of each item index."""
        if (table := self._item_table) is None:
            raise InputError("This run has no item table: train with 'items' (--items)")
        row = {name: n for n, name in enumerate(table['id'])}
        return {
            title: [cells[row[name]] if name in row else '' for name in self.items]
            for title, cells in table['cells'].items()
        }

    @cached_property
    def _index(self) -> dict[str, dict[str, int]]:
        return {'user': index_of(self.users), 'item': index_of(self.items)}

    @cached_property
    def _whole_ids(self) -> set[str]:
        """Which of 'user' and 'item' were given as whole numbers, as a graph's are."""
        schema, is_whole = self._schema, re.compile(r'0|-?[1-9]\d{0,17}').fullmatch
        ids = {'user': self.users, 'item': self.items}
        given = schema.whole_ids if 'item' in schema.titles else ids
        return {x for x in ids if x in given and all(map(is_whole, ids[x]))}

    @cached_property
    def _item_ids(self) -> np.ndarray:
        return np.array(self.items, object)


def index_of(ids: list[str], start: int = 0) -> dict[str, int]:
    """Returns the place of each id, also with its accents composed otherwise."""
    index = dict(zip(ids, range(start, start + len(ids)), strict=True))
    for name in filterfalse(str.isascii, ids):
        for form in ('NFC', 'NFD'):
            index.setdefault(normalize(form, name), index[name])
    return index


def _other(column: Column) -> Column:
    return ITEM if column is USER else USER


def _factor(value: Any) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 < value < math.inf:
        raise InputError(
            f"A factor of 'boost' must be a number above 0 (got {value!r}). To leave "
            "items out, use 'deny' or 'where'"
        )
    return float(value)


def _values(wanted: Any) -> list[str]:
    return [*map(str, wanted)] if is_collection(wanted) else [str(wanted)]


def _folded(text: str) -> str:
    return normalize('NFC', text).casefold()


def name_unknown(kind: str, names: list[str]) -> str:
    more = f' and {len(names) - 1:,} more' if names[1:] else ''
    return f'Unknown {kind} {names[0][:100]!r}{more}'
