"""The ids of a run, and what its item table says of the items."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

Ids = str | int | Iterable[str | int]
Where = Mapping[str, Any]


def listed(ids: Ids | None) -> list[str]:
    ids = ids.tolist() if hasattr(ids, 'tolist') else ids  # type: ignore[union-attr]
    if not is_collection(ids):
        return [] if ids is None else [str(ids)]
    return [str(name) for name in ids]  # type: ignore[union-attr]


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def split_tags(cell: str) -> list[str]:
    return [tag for part in cell.split('|') if (tag := part.strip())]


class Catalogue:
    """A subclass gives the `users`, the `items` and any `_item_table`."""

    users: list[str]
    items: list[str]
    _item_table: dict[str, Any] | None

    def item_info(self, item: str) -> dict[str, str]:
        r"""Returns an item's cells in the run's item table, by title. A missing cell is
        :obj:`""`."""
        [at] = self._find('item', [str(item)])
        return {title: cells[at] for title, cells in self._columns.items()}

    def _column(self, title: str) -> list[str]:
        if title not in self._columns:
            raise ValueError(
                f'The item table has no column {title!r}. Choose from: '
                f'{", ".join(self._columns)}'
            )
        return self._columns[title]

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
                raise ValueError(f'{cause} (one id is {next(iter(index))!r}){fix}')
            warnings.warn(f'{cause}: skipped', stacklevel=4)
        return np.array([index[name] for name in names if name in index], np.int64)

    def _candidates(
        self, allow: Ids | None, deny: Ids | None, where: Where | None, skip: bool
    ) -> np.ndarray | None:
        """Returns a mask of the items that may be listed, unless all may."""
        if allow is None and deny is None and not where:
            return None
        if isinstance(allow, Mapping) and any(map(is_collection, allow.values())):
            raise TypeError("'allow' is one list for all users; 'deny' can be per user")
        mask = np.full(len(self.items), allow is None)
        for names, value in ((allow, True), (deny, False)):
            mask[self._find('item', listed(names), skip)] = value
        for title, wanted in (where or {}).items():
            mask &= np.any([self._having(title, x) for x in listed(wanted)], 0)
        return mask

    def _having(self, title: str, value: str) -> np.ndarray:
        """Returns the items whose cell is this value, has it as a tag, or is a number
        in a range such as '10..20'."""
        if title not in self._by_value:
            found: dict[str, list[int]] = {}
            for item, cell in enumerate(self._column(title)):
                for key in {cell, *split_tags(cell)}:
                    found.setdefault(key, []).append(item)
            self._by_value[title] = found
        found, mask = self._by_value[title], np.zeros(len(self.items), bool)
        if value in found:
            mask[found[value]] = True
            return mask
        low, dots, high = value.partition('..')
        with suppress(ValueError):
            bounds = float(low or '-inf'), float((high if dots else low) or 'inf')
            for key in filter(None, found):
                mask[found[key]] |= bounds[0] <= float(key) <= bounds[1]
            if dots or mask.any():
                return mask
        some = ', '.join(repr(key[:40]) for key in [*filter(None, found)][:5])
        raise ValueError(f'No item has {value!r} for {title!r} (some have {some})')

    @cached_property
    def _by_value(self) -> dict[str, dict[str, list[int]]]:
        return {}

    @cached_property
    def _columns(self) -> dict[str, list[str]]:
        """Returns the cells of each item index."""
        if (table := self._item_table) is None:
            raise ValueError("This run has no item table: train with 'items' (--items)")
        row = {name: n for n, name in enumerate(table['id'])}
        return {
            title: [cells[row[name]] if name in row else '' for name in self.items]
            for title, cells in table['cells'].items()
        }

    @cached_property
    def _index(self) -> dict[str, dict[str, int]]:
        return {
            kind: {name: index for index, name in enumerate(ids)}
            for kind, ids in (('user', self.users), ('item', self.items))
        }


def name_unknown(kind: str, names: list[str]) -> str:
    more = f' and {len(names) - 1:,} more' if names[1:] else ''
    return f'Unknown {kind} {names[0][:100]!r}{more}'
