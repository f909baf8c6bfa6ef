"""A table about the items: finding its ids, and joining it to the graph of a log."""

import copy
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.columns import ITEM, Column, plain, shown_titles
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.further import VECTORS, with_vectors
from torch_geometric_gcl.data.io.tables import Cells, read_cells
from torch_geometric_gcl.data.io.vectors import rows_of
from torch_geometric_gcl.data.item_columns import KINDS, ItemColumn, TypedVectors
from torch_geometric_gcl.data.nodes import all_ids, with_nodes
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import speller

ID = ITEM._replace(titles=(*ITEM.titles, 'id', 'variantsku', 'handle'))
TOTALS = 'total', 'totals', 'grand total', 'sum'  # Such a last row is no item.
NAME_THE_IDS = 'name the column of ids (--item-kinds TITLE=id)'

Texts = dict[str, list[str]]  # By title. A missing cell is ''.


def add_item_table(
    data: HeteroData,
    table: Any,
    *,
    edge_type: EdgeType | str | None = None,
    item_kinds: Mapping[str, str] | str | None = None,
    item_col: str | None = None,
    encoding: str | None = None,
    known_items: Iterable[str] = (),
    known_kinds: Mapping[str, str] | None = None,
) -> HeteroData:
    r"""Returns the graph with an :obj:`item_table`, and with a node for each item that
    only the table has. :obj:`data.notes` say how each column is read, and count the
    repeated rows and unmatched ids. Models learn from it through
    :class:`~torch_geometric_gcl.transforms.AttributesAsUsers`.

    Args:
        data (HeteroData): The graph, before it is split. It is left intact.
        table (str or Path or DataFrame or dict): A table with a header and a row per
            item, in any form that :func:`read_interactions` takes; or a dictionary or
            JSON object from each item to its record, or to a list of its tags.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        item_kinds (dict or str, optional): By title, also as :obj:`"year=category"`,
            whether a column is the :obj:`"id"`, a :obj:`"category"`, :obj:`"tags"`,
            a :obj:`"number"`, :obj:`"text"`, a
            :obj:`"label"` that is shown but not learned from, or a :obj:`"vector"`,
            which becomes an attribute of the items. (default: inferred)
        item_col (str, optional): A further title that the ids may have.
        encoding (str, optional): That of a text file that is not Unicode.
            (default: :obj:`"cp1252"`)
        known_items (List[str], optional): Further ids that count as the log's.
        known_kinds (dict, optional): The kinds of the columns of an earlier table.
    """
    key, given = target_edge_type(data, edge_type), _given_kinds(item_kinds)
    logged = {x for x in (*all_ids(data, key, 1), *known_items) if x is not None}
    named = next((title for title, kind in given.items() if kind == 'id'), None)
    usual = Schema.of(data).titles.get('item') if item_col is None else str(item_col)
    column = ID._replace(usual=usual, flag='').named(named)
    named_kinds = {**(known_kinds or {}), **given}
    found = _with_parents(_read(table, column, encoding, logged, named_kinds))
    ids, label = [*map(speller(logged), found.texts[found.id_title])], found.label
    if ids[-1].casefold().strip(':') in TOTALS and ids[-1] not in logged:
        ids[-1] = ''
    columns = _columns(found, given, known_kinds or {})
    kinds = {x.title: x.kind for x in columns}
    cells = {x.title: x.cells for x in columns if x.kind != 'vector'}
    names, merged, differing = _one_row_each(ids, cells, kinds)

    out, matched = copy.copy(with_nodes(data, key, 1, names)), len(logged & {*names})
    for x in columns:
        if x.kind == 'vector' and x.vectors is not None:
            rows = {ids[n]: n for n in np.flatnonzero(x.vectors.any(1))[::-1] if ids[n]}
            vectors = torch.from_numpy(x.vectors[[*rows.values()]])
            out = with_vectors(out, key, x.title + VECTORS, [*rows], vectors)
    notes = [
        f'Read {len(names):,} items from {label}{found.remark}: '
        f'id={found.id_title!r}, and these columns (--item-kinds overrides a kind)',
        *(f'  {x.describe()}' for x in columns),
        f'{matched:,} of its items are in the log, and {len(names) - matched:,} only '
        f'in the table; {len(logged) - matched:,} items of the log are not in the '
        'table',
    ]
    if missing := ids.count(''):
        notes.append(f'{missing:,} row(s) of the table have no id, and are skipped')
    if repeated := len(ids) - missing - len(names):
        notes.append(
            f'{repeated:,} row(s) of the table repeat an item, and {differing:,} of '
            'them differ: their categories and tags are joined, and otherwise the '
            'first cell counts'
        )
    out.item_table = {'id': names, 'cells': merged, 'kinds': kinds}
    out.notes = [*getattr(data, 'notes', ()), *notes]
    return out


def merged_tables(old: dict | None, new: dict | None) -> dict | None:
    """Joins two item tables. A new cell replaces the old one, and all others stay."""
    if old is None or new is None:
        return old or new
    titles = {
        plain(title): title for title in old['kinds'].keys() - new['kinds'].keys()
    }
    new = new | {
        part: {titles.get(plain(title), title): x for title, x in new[part].items()}
        for part in ('cells', 'kinds')
    }
    ids, cells = [*dict.fromkeys([*old['id'], *new['id']])], {}
    for title in old['cells'] | new['cells']:
        found: dict[str, str] = {}
        for table in (old, new):
            found.update(zip(table['id'], table['cells'].get(title, ()), strict=False))
        cells[title] = [found.get(name, '') for name in ids]
    kinds = new['kinds'] | old['kinds']  # A few new rows tell a column's kind badly.
    return {'id': ids, 'cells': cells, 'kinds': kinds}


def _given_kinds(kinds: Mapping[str, str] | str | None) -> dict[str, str]:
    if isinstance(kinds, str):
        entries = (entry.rpartition('=') for entry in kinds.split(','))
        kinds = {title.strip(): kind.strip() for title, _, kind in entries}
    return {
        str(title): check.choice(f'item_kinds[{title}]', kind, KINDS)
        for title, kind in (kinds or {}).items()
    }


def _read(
    table: Any,
    column: Column,
    encoding: str | None,
    logged: set[str],
    kinds: Mapping[str, str],
) -> Cells:
    others = {plain(title) for title, kind in kinds.items() if kind != 'vector'}
    if isinstance(table, str | os.PathLike):
        if not (table := Path(table)).exists():
            raise FileNotFoundError(f"There is no file '{table}'")
    elif not (isinstance(table, Mapping | list) or hasattr(table, 'columns')):
        raise InputTypeError(
            "'items' must be a path, a data frame or a dict (got "
            f'{type(table).__name__})'
        )
    return read_cells(
        table,
        column,
        ReadConfig(encoding=encoding),
        partial(_id_title, column, logged),
        lambda title: plain(title) not in others,
    )


def _id_title(column: Column, logged: set[str], texts: Texts) -> str:
    """Finds the column that has most of the log's ids. A usual title counts for much,
    since any column of small numbers has some by chance."""
    titles, spell = [*texts], speller(logged)
    if column.title is not None:
        titles = [titles[column.find(titles) or 0]]
    usual = [title for title in titles if column.fits(title)]
    if not usual and (row := [x for x in titles if spell(x) in logged]):
        raise InputError(
            f'its first line has the item {row[0][:100]!r}, so it is no header: give '
            "it one, as 'item,title'"
        )
    likely, merit = usual or [x for x in titles if x != 'column 1'][:1], {}
    for title in titles:
        ids = logged.intersection(map(spell, {*texts[title]}))
        if title not in likely:
            ids = {x for x in ids if not (x.isdigit() and len(x) < 5)}
        merit[title] = len(ids) * (2 if title in usual else 1), title == column.usual
    best, *others = sorted(titles, key=merit.__getitem__, reverse=True)
    if not merit[best][0]:
        shown = (likely or titles)[0]
        raise InputError(
            f'it matches no item: its {shown!r} has ids such as '
            f'{next(filter(None, texts[shown]), "")[:100]!r}, and the log '
            f'{min(logged)!r}. If they are in another of {shown_titles(titles)}, '
            f'{NAME_THE_IDS}'
        )
    for other in others:
        if merit[other] == merit[best] and any(
            x != y and spell(x) in logged and spell(y) in logged
            for x, y in zip(texts[best], texts[other], strict=True)
        ):
            raise InputError(
                f'both its {best!r} and its {other!r} match the log: {NAME_THE_IDS}'
            )
    return best


def _with_parents(cells: Cells) -> Cells:
    """Fills a variant's empty cells from its product's row. In Shopify that is the
    first with its handle, and in WooCommerce the one that it names as its parent."""
    by_title = {plain(title): x for title, x in cells.texts.items()}
    if 'handle' in by_title:
        own, wanted = [*enumerate(by_title['handle'])], by_title['handle']
    elif 'parent' in by_title:
        own = [(n, f'id:{x}') for n, x in enumerate(by_title.get('id', ()))]
        own, wanted = [*own, *enumerate(by_title.get('sku', ()))], by_title['parent']
    else:
        return cells
    first = {name: row for row, name in reversed(own) if name}
    texts, numbers = dict(cells.texts), dict(cells.numbers)
    for title, x in cells.texts.items():
        if title != cells.id_title and not plain(title).startswith('variant'):
            rows = [n if x[n] else first.get(name, n) for n, name in enumerate(wanted)]
            texts[title], numbers[title] = [x[n] for n in rows], numbers[title][rows]
    return cells._replace(texts=texts, numbers=numbers)


def _columns(
    cells: Cells, given: Mapping[str, str], known: Mapping[str, str]
) -> list[ItemColumn]:
    """Reads the columns beside the ids, as the `given` kinds or else the `known`."""
    titles = {plain(title): title for title in cells.texts}
    kinds = {titles[plain(x)]: kind for x, kind in known.items() if plain(x) in titles}
    for name, kind in given.items():
        if (title := name if name in cells.texts else titles.get(plain(name))) is None:
            raise InputError(
                check.unknown(f'column of {cells.label}', name, cells.texts)
            )
        kinds[title] = kind
    columns = []
    for title, texts in cells.texts.items():
        if title == cells.id_title or (title.startswith('column ') and not any(texts)):
            continue
        if title in cells.vectors:
            x: ItemColumn = TypedVectors(title, rows_of(texts), cells.vectors[title])
        else:
            x = ItemColumn(title, texts, cells.numbers[title], kinds.get(title))
        columns.append(x)
        if not x.fits:
            row = x.misfits[0]
            raise InputError(
                f'Row {row + 1:,} of {cells.label} has {texts[row][:40]!r} for the '
                f'{x.kind} {x.title!r}'
            )
    if not columns:
        raise InputError(f'{cells.label} has no column but its ids')
    return columns


def _one_row_each(
    ids: list[str], cells: Texts, kinds: dict[str, str]
) -> tuple[list[str], Texts, int]:
    """Returns the distinct ids, their cells, and how many repeated rows differ."""
    rows: dict[str, list[str]] = {}
    differing = 0
    for name, *row in zip(ids, *cells.values(), strict=True):
        if not name or (first := rows.setdefault(name, row)) == row:
            continue
        differing += 1
        for n, title in enumerate(cells):
            if kinds[title] in ('category', 'tags'):
                both = filter(None, f'{first[n]}|{row[n]}'.split('|'))
                first[n] = '|'.join(dict.fromkeys(both))
            else:
                first[n] = first[n] or row[n]
    merged = {title: [row[n] for row in rows.values()] for n, title in enumerate(cells)}
    return list(rows), merged, differing
