"""A table about the items: reading it, and telling the kind of each column."""

import copy
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.config import ENCODING, ReadConfig
from torch_geometric_gcl.data.further import VECTORS, with_vectors
from torch_geometric_gcl.data.io.columns import ITEM, Column, plain
from torch_geometric_gcl.data.io.tables import open_tables
from torch_geometric_gcl.data.nodes import all_ids, with_nodes
from torch_geometric_gcl.data.relations import target_edge_type

KINDS = ('id', 'category', 'tags', 'number', 'text', 'label', 'vector')
FEW = 12  # So many distinct numbers are as good as categories.

Cells = dict[str, list[str]]  # By title. A missing cell is ''.


def add_item_table(
    data: HeteroData,
    table: Any,
    *,
    edge_type: EdgeType | str | None = None,
    item_kinds: Mapping[str, str] | str | None = None,
    item_col: str | None = None,
    encoding: str = ENCODING,
    known_items: Iterable[str] = (),
) -> HeteroData:
    r"""Returns the graph with an :obj:`item_table`, and with a node for each item that
    only the table has. :obj:`data.notes` count its repeated rows, missing cells and
    unmatched ids. Models learn from it through
    :class:`~torch_geometric_gcl.transforms.AttributesAsUsers`.

    Args:
        data (HeteroData): The graph, before it is split. It is left intact.
        table (str or Path or DataFrame or dict): A table with a header and a row per
            item, in any form that :func:`read_interactions` takes; or a dictionary or
            JSON object from each item to a list of its tags.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        item_kinds (dict or str, optional): By title, also as :obj:`"year=category"`,
            whether a column is the :obj:`"id"`, a :obj:`"category"`, :obj:`"tags"` that
            are joined by :obj:`|`, a :obj:`"number"`, :obj:`"text"`, a
            :obj:`"label"` that is shown but not learned from, or a :obj:`"vector"`,
            which becomes an attribute of the items. (default: inferred)
        item_col (str, optional): A further title that the ids may have.
        encoding (str, optional): That of a text file. (default: UTF-8)
        known_items (List[str], optional): Further ids that count as the log's.
    """
    key, given = target_edge_type(data, edge_type), _given_kinds(item_kinds)
    titles = *ITEM.spellings, *map(plain, filter(None, [item_col]))
    column = Column('id', 'item', titles, flag='--item-kinds TITLE=id').named(
        next((title for title, kind in given.items() if kind == 'id'), None)
    )
    label, cells = _read(table, column, encoding)
    ids = cells.pop(title := [*cells][column.find([*cells]) or 0])
    if unknown := [name for name in given if name not in (title, *cells)]:
        raise ValueError(check.unknown(f'column of {label}', unknown[0], cells))
    if not cells:
        raise ValueError(f'{label} has no column but its ids')
    for name in (name for name in cells if name.endswith(':token_seq')):  # RecBole's.
        words = [cell.split() for cell in cells[name]]
        if name not in given and len({x for row in words for x in row}) <= len(ids) / 2:
            cells[name], given[name] = [*map('|'.join, words)], 'tags'
    kinds = {name: given.get(name) or _kind(cells[name]) for name in cells}
    for name in (name for name in cells if kinds[name] == 'number'):
        for row, cell in enumerate(cells[name], start=1):
            if cell and math.isnan(as_number(cell)):
                raise ValueError(
                    f'Row {row:,} of {label} has {cell[:40]!r} for the number {name!r}'
                )

    names, merged, differing = _one_row_each(ids, cells, kinds)
    logged = {*all_ids(data, key, 1), *known_items} - {None}
    matched = len(logged.intersection(names))
    if not matched:
        raise ValueError(
            f'{label} matches no item: its {title!r} has ids such as '
            f'{"".join(names[:1])[:100]!r}, and the log {min(map(str, logged))!r}'
        )
    found = ', '.join(f'{name!r} as {kind}' for name, kind in kinds.items())
    missing = {name: merged[name].count('') for name in merged} | {title: ids.count('')}
    notes = [
        f'Read {len(names):,} items from {label}: id={title!r}, {found} '
        '(--item-kinds overrides)',
        f'{matched:,} of them are in the log, and {len(names) - matched:,} only in the '
        f'table; {len(logged) - matched:,} items of the log are not in the table',
    ]
    if repeated := len(ids) - missing[title] - len(names):
        notes.append(
            f'{repeated:,} row(s) of the table repeat an item, and {differing:,} of '
            'them differ: their categories and tags are joined, and otherwise the '
            'first cell counts'
        )
    if counts := [f'{n:,} in {name!r}' for name, n in missing.items() if n]:
        notes.append(f'Missing cells of the table: {", ".join(counts)}')
    out = copy.copy(with_nodes(data, key, 1, names))
    for name in [name for name in kinds if kinds[name] == 'vector']:
        x = _as_vectors(merged.pop(name))
        if x is None:
            raise ValueError(f'The {name!r} of {label} are no equally long vectors')
        out = with_vectors(out, key, name + VECTORS, names, x)
        del kinds[name]
    out.item_table = {'id': names, 'cells': merged, 'kinds': kinds}
    out.notes = [*getattr(data, 'notes', ()), *notes]
    return out


def merged_tables(old: dict | None, new: dict | None) -> dict | None:
    """Joins two item tables. A new cell replaces the old one, and all others stay."""
    if old is None or new is None:
        return old or new
    ids, cells = [*dict.fromkeys([*old['id'], *new['id']])], {}
    for title in old['cells'] | new['cells']:
        found: dict[str, str] = {}
        for table in (old, new):
            found.update(zip(table['id'], table['cells'].get(title, ()), strict=False))
        cells[title] = [found.get(name, '') for name in ids]
    kinds = new['kinds'] | old['kinds']  # A few new rows tell a column's kind badly.
    return {'id': ids, 'cells': cells, 'kinds': kinds}


def as_number(cell: str) -> float:
    """The result is NaN for a cell that is no finite number."""
    with suppress(ValueError):
        if math.isfinite(value := float(cell)):
            return value
    return math.nan


def _given_kinds(kinds: Mapping[str, str] | str | None) -> dict[str, str]:
    if isinstance(kinds, str):
        entries = (entry.rpartition('=') for entry in kinds.split(','))
        kinds = {title.strip(): kind.strip() for title, _, kind in entries}
    return {
        str(title): check.choice(f'item_kinds[{title}]', kind, KINDS)
        for title, kind in (kinds or {}).items()
    }


def _read(table: Any, column: Column, encoding: str) -> tuple[str, Cells]:
    label = f'the {type(table).__name__} of items'
    if isinstance(table, str | os.PathLike):
        label = f"'{(table := Path(table))}'"
        if not table.exists():
            raise FileNotFoundError(f'There is no file {label}')
        if table.suffix.lower() == '.json':
            with suppress(ValueError):  # JSON lines are read below.
                whole = json.loads(table.read_text(encoding))
                table = whole if isinstance(whole, dict) else table
    elif not (isinstance(table, Mapping) or hasattr(table, 'columns')):
        raise TypeError(f"'items' must be a path, a data frame or a dict (got {label})")
    if not isinstance(table, Mapping):
        with open_tables() as tables:
            cells = tables.cells(table, column, ReadConfig(encoding=encoding))
        return label, {k: [*map(_joined, values)] for k, values in cells.items()}
    if {plain(str(name)) for name in table}.isdisjoint(column.spellings):
        table = {'item': [*table], 'tags': [*table.values()]}
    if len({len(values) for values in table.values()}) > 1:
        raise ValueError(f'The columns of {label} are not equally long')
    return label, {str(k): [*map(_joined, values)] for k, values in table.items()}


def _joined(cell: Any) -> str:
    """A list, or a list in JSON, becomes tags."""
    if isinstance(cell, str) and cell.startswith('['):
        with suppress(ValueError):
            cell = json.loads(cell)
    if isinstance(cell, list | tuple | set):
        return '|'.join(map(_joined, sorted(cell) if isinstance(cell, set) else cell))
    return '' if cell is None or cell != cell else str(cell).strip()


def _kind(cells: list[str]) -> str:
    filled = [cell for cell in cells if cell]
    distinct = set(filled)
    if not any(math.isnan(as_number(cell)) for cell in distinct):
        return 'number' if len(distinct) > FEW else 'category'
    if (x := _as_vectors(filled)) is not None and x.size(1) > 2 and x.frac().any():
        return 'vector'
    words = sum(len(cell.replace('|', ' ').split()) for cell in filled)
    parts = sum(cell.count('|') + 1 for cell in filled)
    if parts > 1.02 * len(filled) and words < 5 * parts:
        return 'tags'
    if len(distinct) <= len(filled) / 2 and words < 5 * len(filled):
        return 'category'
    if words > 1.5 * len(filled):
        return 'text'
    return 'category' if len(distinct) < len(filled) else 'label'


def _as_vectors(cells: list[str]) -> Tensor | None:
    """Returns None unless all cells list equally many numbers. A gap becomes zeros."""
    rows: list[list[float]] = []
    for cell in cells:
        rows.append([*map(as_number, re.findall(r'[^\s|,;()\[\]]+', cell))])
        if any(map(math.isnan, rows[-1])):
            return None
    if len(widths := {*map(len, rows)} - {0}) != 1:
        return None
    return torch.tensor([row or [0.0] * max(widths) for row in rows])


def _one_row_each(
    ids: list[str], cells: Cells, kinds: dict[str, str]
) -> tuple[list[str], Cells, int]:
    """Returns the distinct ids, their cells, and how many repeated rows differ."""
    rows: dict[str, list[str]] = {}
    differing = 0
    for name, *row in zip(ids, *cells.values(), strict=True):
        if not name or (first := rows.setdefault(name, row)) == row:
            continue
        differing += 1
        for n, kind in enumerate(kinds.values()):
            if kind in ('category', 'tags'):
                both = filter(None, f'{first[n]}|{row[n]}'.split('|'))
                first[n] = '|'.join(dict.fromkeys(both))
            else:
                first[n] = first[n] or row[n]
    merged = {title: [row[n] for row in rows.values()] for n, title in enumerate(cells)}
    return list(rows), merged, differing
