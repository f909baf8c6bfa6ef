"""From a log's rows to a table of only real ones, whose ids are checked."""

import warnings
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.files import EmptyError
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_ROWS = 10**9  # Both directions of each must fit the kernels' 32-bit indices.


def load_rows(
    db: 'DuckDBPyConnection',
    name: str,
    rows: Rows,
    places: dict[Column, int],
    skip_incomplete: bool,
) -> tuple[Table, list[str]]:
    """The table has a column of text for each place. The remarks say what was done."""
    ids = {column: place for column, place in places.items() if column.is_id}
    if len(set(ids.values())) < len(ids):
        raise InputError('one column is named for two kinds of id')
    table, remarks = Table(db, name, _query(rows, places)), list[str]()
    for column, place in ids.items():
        if (cell := rows.cells[place]).is_no_id and column.kind != 'event':
            what = f'whose column {rows.header[place]!r} holds {cell.fault}'
            table.refuse(_x(column), f'"no {column.name}"', what)

    if not ids:
        return table, remarks
    is_odd = [f'{_x(x)} IS NULL OR {values.may_be_no_id(_x(x))}' for x in ids]
    is_title = _is_title(rows, ids)
    if has_odd := table.any(' OR '.join([*is_odd, is_title])):
        table.drop(' AND '.join(f'{_x(column)} IS NULL' for column in places))
        _drop_headers(table, rows, places, is_title)
        for column, place in ids.items():
            values.check_ids(table, _x(column), rows.header[place])
    needed = [x for x in places if not x.optional and x.kind != 'text']
    if rows.is_adjacency:
        lone = table.one('count(*)', f'{_x(needed[1])} IS NULL')[0]
        remarks += [f'{lone:,} line(s) have only their {needed[0].name}'] * bool(lone)
    elif skip_incomplete:
        count = table.drop(' OR '.join(map(_is_missing, needed)))
        names = ' or '.join(column.name for column in needed)
        remarks.append(f'skipped {count:,} row(s) without a {names}')
    elif has_odd:
        for column in (column for column in needed if column.is_id):
            what = f'without any {column.name!r}'
            table.refuse(_x(column), _is_missing(column), what, values.SKIP)

    if table.size > MAX_ROWS:
        raise InputError(f'it has more than {MAX_ROWS:,} rows')
    if needed and not table.any(' AND '.join(f'{_x(x)} IS NOT NULL' for x in ids)):
        raise EmptyError(f'it has no rows of {" and ".join(x.name for x in ids)}')
    for column, place in ids.items():
        title = rows.header[place]
        if column.kind != 'event' and values.as_whole_ids(table, column.name, title):
            remarks.append(f"the ids of {title!r} are read without their '.0'")
        is_named = column.title and rows.has_header and not rows.file_header
        if is_named and table.any(f'{_x(column)} = {literal(title)}'):
            warnings.warn(
                f'The title {title!r} is also an id in its column. If the file has no '
                'header, its first row is lost: name its columns (--columns) instead',
                stacklevel=2,
            )
    return table, remarks


def _x(column: Column) -> str:
    return f'"{column.name}"'


def _query(rows: Rows, places: dict[Column, int]) -> str:
    cells = []
    for column, place in places.items():
        cell = rows.cells[place]
        is_id = column.is_id and column.kind != 'event'
        text = (is_id and cell.id) or cell.text
        cells.append(f'{values.trimmed(text)} AS {_x(column)}')
        if is_id and cell.is_no_id:
            cells.append(f'({cell.is_no_id}) AS "no {column.name}"')
    return f'SELECT {", ".join(cells)} FROM {rows.source}'


def _is_missing(column: Column) -> str:
    return f'{_x(column)} IS NULL' if column.is_id else values.is_blank(_x(column))


def _is_title(rows: Rows, ids: dict[Column, int]) -> str:
    """Returns whether all ids of a row are titles of the header, in any usual letter
    case."""
    if not rows.has_header:
        return 'false'
    titles = {*(rows.file_header or rows.header), *(x.name for x in ids)}
    cases = {case(x) for x in titles for case in (str, str.lower, str.upper, str.title)}
    listed = ', '.join(map(literal, sorted(cases)))
    return '(' + ' AND '.join(f'{_x(x)} IN ({listed})' for x in ids) + ')'


def _drop_headers(
    table: Table, rows: Rows, places: dict[Column, int], is_title: str
) -> None:
    """Joined files repeat their header, and must agree on it."""
    header = rows.file_header or rows.header
    ids = {x: place for x, place in places.items() if x.is_id}
    telling = ids if len(ids) > 1 else places  # One id alone may be any word.
    same = ' AND '.join(
        f'lower({_x(x)}) IN (lower({literal(header[n])}), {literal(x.name)})'
        for x, n in telling.items()
        if header[n]
    )
    table.drop(f'{is_title} AND {same or "false"}')
    if len(ids) > 1:
        table.refuse(
            _x(next(iter(ids))),
            is_title,
            'with the titles of the header in another order',
            'Give the joined files one order of columns',
        )
