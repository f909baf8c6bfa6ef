"""From a log's rows to a table of only real ones, whose ids are checked."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io import ids, sessions, values
from torch_geometric_gcl.data.io.files import EmptyError
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.serving.schema import Schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_ROWS = 10**9  # Both directions of each must fit the kernels' 32-bit indices.

Places = dict[Column, int]


@dataclass
class Cleaned:
    """Holds a table with a column of text for each place.

    Attributes:
        schema: It has what the ids have shown, and is empty for a table that is no log.
        remarks: They say what was done to the rows.
    """

    table: Table
    rows: Rows
    places: Places
    schema: Schema | None
    remarks: list[str] = field(default_factory=list)

    @property
    def id_places(self) -> Places:
        return {column: n for column, n in self.places.items() if column.is_id}

    @property
    def needed(self) -> list[Column]:
        return [x for x in self.places if not x.optional and x.kind != 'text']


def load_rows(
    db: 'DuckDBPyConnection',
    name: str,
    rows: Rows,
    places: Places,
    schema: Schema | None = None,
    skip_incomplete: bool = False,
    further: Sequence[str] = (),
    has_sessions: bool = False,
) -> Cleaned:
    """Loads the columns at some places, and any `further` ones that are given in SQL.
    The ids of a log are spelled as its `schema` says. If the further ones include
    sessions, those stand in for missing users."""
    of_ids = [place for column, place in places.items() if column.is_id]
    if len(set(of_ids)) < len(of_ids):
        raise InputError('one column is named for two kinds of id')
    table = Table(db, name, _query(rows, places, further))
    found = Cleaned(table, rows, places, schema)
    if not of_ids:
        return found
    for column, place in found.id_places.items():
        cell = rows.cells[place]
        if cell.is_no_id and column.kind != 'event':
            what = f'whose column {rows.header[place]!r} holds {cell.fault}'
            table.refuse(_x(column), f'"no {column.name}"', what)

    has_odd = _has_odd_ids(found)
    if has_odd:
        _tidy(found)
    if has_odd and has_sessions:
        _name_visitors(found)
    if has_odd or skip_incomplete:
        _handle_gaps(found, skip_incomplete)
    if table.size > MAX_ROWS:
        raise InputError(f'it has more than {MAX_ROWS:,} rows')
    is_whole = ' AND '.join(f'{_x(x)} IS NOT NULL' for x in found.id_places)
    if found.needed and not table.any(is_whole):
        names = ' and '.join(column.name for column in found.id_places)
        raise EmptyError(f'it has no rows of {names}')
    for column, place in found.id_places.items():
        _mend_floats(found, column, rows.header[place])
        _warn_of_title(found, column, rows.header[place])
    return found


def _x(column: Column) -> str:
    return f'"{column.name}"'


def _query(rows: Rows, places: Places, further: Sequence[str]) -> str:
    """Selects the cells. Ids are trimmed later, if any of the distinct ones needs
    it."""
    cells = []
    for column, place in places.items():
        cell = rows.cells[place]
        is_node = column.is_id and column.kind != 'event'
        text = (is_node and cell.id) or cell.text
        text = text if column.is_id else values.trimmed(text)
        cells.append(f'({text})::VARCHAR AS {_x(column)}')
        if is_node and cell.is_no_id:
            cells.append(f'({cell.is_no_id}) AS "no {column.name}"')
    return f'SELECT {", ".join([*cells, *further])} FROM {rows.source}'


def _has_odd_ids(found: Cleaned) -> bool:
    """Tells from the distinct ids whether any row needs a closer look."""
    tables = [found.table.distinct(column.name) for column in found.id_places]
    if any(table.any(ids.may_be_odd('id')) for table in tables):
        return True
    titles = _titles(found)
    return bool(titles) and all(table.any(f'id IN ({titles})') for table in tables)


def _tidy(found: Cleaned) -> None:
    """Trims the ids, drops empty rows and repeated headers, and checks the rest."""
    table = found.table
    for column in found.id_places:
        if table.distinct(column.name).any(
            f'id IS DISTINCT FROM {values.trimmed("id")}'
        ):
            table.replace(column.name, values.trimmed(_x(column)))
    table.drop(' AND '.join(f'{_x(column)} IS NULL' for column in found.places))
    if _titles(found):
        _drop_headers(found)
    for column, place in found.id_places.items():
        ids.check_ids(table, _x(column), found.rows.header[place])


def _name_visitors(found: Cleaned) -> None:
    """Makes a user of each session whose rows lack one."""
    table = found.table
    [(user, place)] = (x for x in found.places.items() if x[0].kind == 'user')
    x, is_missing = _x(user), _is_missing(found, user)
    [count] = table.one('count(*)', f'({is_missing}) AND {sessions.TEXT} IS NOT NULL')
    if count:
        table.replace(user.name, f'CASE WHEN NOT ({is_missing}) THEN {x} END')
        _mend_floats(found, user, found.rows.header[place])
        table.replace(user.name, f'coalesce({x}, {sessions.VISITOR})')
        found.remarks.append(
            f'{count:,} row(s) have no user, so their session stands for one'
        )


def _handle_gaps(found: Cleaned, skips: bool) -> None:
    """Skips or refuses the rows that lack a needed cell."""
    table, needed = found.table, found.needed
    if found.rows.is_adjacency:
        [count] = table.one('count(*)', f'{_x(needed[1])} IS NULL')
        if count:
            found.remarks.append(f'{count:,} line(s) have only their {needed[0].name}')
    elif skips:
        count = table.drop(' OR '.join([_is_missing(found, x) for x in needed]))
        names = ' or '.join(column.name for column in needed)
        found.remarks.append(f'skipped {count:,} row(s) without a {names}')
    else:
        for column in (column for column in needed if column.is_id):
            what = f'without any {column.name!r}'
            table.refuse(_x(column), _is_missing(found, column), what, values.SKIP)


def _is_missing(found: Cleaned, column: Column) -> str:
    """Tests for a missing cell, and records which words stand for a missing id."""
    x, table, schema = _x(column), found.table, found.schema
    if not column.is_id:
        return values.is_blank(x)
    has_words = table.any(f'strlen({x}) < 5 AND {values.is_blank(x)}')
    if schema is None or column.kind == 'event' or not has_words:
        return f'{x} IS NULL'
    words = ids.missing_words(table, x, schema.missing_ids)
    found.schema = replace(schema, missing_ids={**schema.missing_ids, **words})
    tests = (f'{x} = {literal(word)}' for word in words if words[word])
    return ' OR '.join([f'{x} IS NULL', *tests])


def _mend_floats(found: Cleaned, column: Column, title: str) -> None:
    """Reads 17850.0 as 17850, or records that this column's ids keep their points."""
    schema = found.schema or Schema()
    if column.kind in ('event', *schema.decimal_ids):
        return
    if not ids.has_float_ids(found.table, column.name):
        return
    if ids.as_whole_ids(found.table, column.name, title):
        found.remarks.append(f"the ids of {title!r} are read without their '.0'")
    elif found.schema is not None:
        found.schema = replace(schema, decimal_ids=(*schema.decimal_ids, column.kind))


def _warn_of_title(found: Cleaned, column: Column, title: str) -> None:
    rows = found.rows
    is_named = column.title and rows.has_header and not rows.file_header
    if is_named and found.table.distinct(column.name).any(f'id = {literal(title)}'):
        warnings.warn(
            f'The title {title!r} is also an id in its column. If the file has no '
            'header, its first row is lost: name its columns (--columns) instead',
            stacklevel=2,
        )


def _titles(found: Cleaned) -> str:
    """Lists in SQL the titles of the header, in each usual letter case."""
    rows = found.rows
    if not rows.has_header:
        return ''
    titles = {*(rows.file_header or rows.header), *(x.name for x in found.id_places)}
    cases = {case(x) for x in titles for case in (str, str.lower, str.upper, str.title)}
    return ', '.join(map(literal, sorted(cases)))


def _drop_headers(found: Cleaned) -> None:
    """Drops the headers that joined files repeat. They must agree on their order."""
    table, of_ids = found.table, found.id_places
    header = found.rows.file_header or found.rows.header
    is_title = ' AND '.join(f'{_x(x)} IN ({_titles(found)})' for x in of_ids)
    telling = of_ids if len(of_ids) > 1 else found.places  # One id may be any word.
    same = ' AND '.join(
        f'lower({_x(x)}) IN (lower({literal(header[n])}), {literal(x.name)})'
        for x, n in telling.items()
        if header[n]
    )
    table.drop(f'{is_title} AND {same or "false"}')
    if len(of_ids) > 1:
        table.refuse(
            _x(next(iter(of_ids))),
            is_title,
            'with the titles of the header in another order',
            'Give the joined files one order of columns',
        )
