"""Telling the form of a log, from what the user says or else from its name."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch_geometric_gcl._utils.columns import Column, shown_titles
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import Format, ReadConfig
from torch_geometric_gcl.data.io import (
    delimited,
    files,
    layouts,
    nested,
    records,
    typed,
)
from torch_geometric_gcl.data.io.delimited import Header
from torch_geometric_gcl.data.io.files import Text
from torch_geometric_gcl.data.io.pickles import read_matrix
from torch_geometric_gcl.data.io.rows import Rows, check_width, shown
from torch_geometric_gcl.data.io.words import Words

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BY_SUFFIX: dict[str, Format] = {
    '.parquet': 'parquet',
    '.json': 'json',
    '.jsonl': 'json',
    '.ndjson': 'json',
}
MOVIELENS = ('.dat', '.data', '.base', '.test')


class Wanted(NamedTuple):
    """Holds the columns of a table, and what is known from the tables before it."""

    columns: Sequence[Column]
    takes_columns: bool = False  # Whether `--columns` names those of this table.
    takes_all: bool = False  # Whether any column may turn out to hold the ids.
    is_list: bool = False  # Whether each line may be one id, without a header.
    may_lack_header: bool = False  # Whether a first line with known ids is a row.
    is_beside_table: bool = False
    is_known: Callable[[list[str]], bool] = lambda words: False

    @property
    def required(self) -> list[Column]:
        return [column for column in self.columns if not column.optional]

    @property
    def without_header(self) -> str:
        """Returns the advice for a file that has no header."""
        names = [column.name for column in self.required]
        if not self.takes_columns:
            return f"give it a header, as '{' '.join(names)}'"
        return (
            f'give it a header or name its columns (--columns {",".join(names)},... '
            'with _ for one to skip)'
        )


def open_rows(
    db: 'DuckDBPyConnection',
    log: Any,
    wanted: Wanted,
    reading: ReadConfig,
    scratch: Path,
) -> Rows:
    """Returns the rows of a table in any form. DuckDB reads copies in `scratch`, so
    that it never sees the user's paths."""
    rows = _rows(db, log, wanted, reading, scratch)
    return rows if wanted.takes_all else nested.flattened(db, rows, wanted.columns)


def _rows(
    db: 'DuckDBPyConnection',
    log: Any,
    wanted: Wanted,
    reading: ReadConfig,
    scratch: Path,
) -> Rows:
    form, titles, copy = reading.format, reading.titles, scratch / 'text'
    if not isinstance(log, Path):
        if form is not None or (titles and not hasattr(log, 'columns')):
            name = 'format' if form else 'columns'
            raise InputError(f"'{name}' has no effect on it")
        if isinstance(log, Mapping | list):
            return records.of_value(db, log, wanted.required, copy)
        if hasattr(log, 'tocoo'):
            return typed.matrix(db, log)
        if not hasattr(log, 'columns'):
            return typed.events(db, log)
        ids = [column for column in wanted.columns if column.is_id]
        columns = None if wanted.takes_all else wanted.columns
        return typed.frame(db, log, columns, ids, titles)

    suffix = files.suffix_of(log)
    if form is None and log.suffix.lower() in ('.pkl', '.pickle'):
        return typed.matrix(db, read_matrix(log), has_ratings=False)
    if form is None and not log.is_dir():
        files.refuse_foreign(log)
    form = form or ('parquet' if log.is_dir() else BY_SUFFIX.get(suffix))
    if form == 'parquet':
        return typed.parquet(db, log, scratch, titles)
    is_workbook = form is None and suffix in files.WORKBOOKS
    if is_workbook:
        text, form = files.copy_sheet(log, wanted.required[0].fits, copy), 'tsv'
    else:
        text = files.copy_text(log, reading.encoding, copy)
    if form in ('json', 'jsonl'):
        if titles:
            raise InputError(
                "JSON names its own columns, so drop 'columns' (--columns)"
            )
        rows = records.of_text(db, text, wanted.required)
    else:
        rows = _of_text(db, text, wanted, reading.replace(format=form), suffix)
    if is_workbook:
        rows = rows._replace(cells=[x._replace(is_number=True) for x in rows.cells])
    return rows._replace(remark=text.remark + rows.remark)


def _of_text(
    db: 'DuckDBPyConnection',
    text: Text,
    wanted: Wanted,
    reading: ReadConfig,
    suffix: str,
) -> Rows:
    form, titles, pads = reading.format, reading.titles, reading.skip_incomplete
    delimiter = '\t' if form == 'tsv' else None
    if wanted.is_list:
        return _list(db, text, wanted, delimiter)
    if wanted.takes_all:
        found = delimited.find_header(text, wanted.required, delimiter)
        if wanted.may_lack_header and _is_row(found.titles, wanted):
            return _untitled(db, text, found, pads)
        return layouts.movies(db, text) or delimited.rows_of(db, text, found, pads)
    may_list = form in (None, 'adjacency') and not titles and len(wanted.required) == 2
    if may_list and (sequences := Words.of_sequences(db, text)) is not None:
        return sequences.adjacency(wanted.required)
    if form == 'adjacency':
        words = Words(db, text)
        is_table = words.least == words.most and _has_header(text, wanted, named=False)
        if len(wanted.required) == 2 and not is_table:
            return words.adjacency(wanted.required)
        if wanted.takes_columns and not is_table:
            names = ', '.join(column.name for column in wanted.required)
            raise InputError(f'an adjacency list has only pairs, and it needs {names}')
        form = None  # Another file of the folder is meant.
    if form == 'movielens' or (
        form is None and suffix in MOVIELENS and text.top[0][:1].isdigit()
    ):
        delimiter = next((x for x in ('::', '\t') if x in text.first), None)
        if delimiter or form:
            titles = titles or ['user', 'item', 'rating', 'time']
    if titles:
        return _named(db, text, wanted, titles, delimiter, pads)
    if form is None and suffix == '.txt' and not _has_header(text, wanted):
        rows = _without_header(db, text, wanted)
        if rows is not None:
            return rows
    found = delimited.find_header(text, wanted.required, delimiter)
    if not any(any(map(column.fits, found.titles)) for column in wanted.columns):
        try:
            wanted.required[0].find(found.titles)
        except ValueError as error:
            raise InputError(
                f'{error}. If that line is no header, {wanted.without_header}'
            ) from None
    return delimited.rows_of(db, text, found, pads)


def _is_row(cells: list[str], wanted: Wanted) -> bool:
    """Returns whether a first line has a known id, or only numbers."""
    if any(map(wanted.required[0].fits, cells)):
        return False
    are_numbers = all(re.fullmatch(r'[-+]?[\d.]+', cell) for cell in cells)
    return are_numbers or wanted.is_known(cells)


def _untitled(db: 'DuckDBPyConnection', text: Text, found: Header, pads: bool) -> Rows:
    """Reads a table from its first line on, whose columns have no titles."""
    if found.delimiter == ' ':
        words = Words(db, text)
        if line := words.misfit(len(text.first.split()), may_be_short=pads):
            raise InputError(f'{line} does not have as many words as the first')
        return words.table([''] * words.most)
    found = found._replace(titles=[''] * len(found.titles), skip=0)
    rows = delimited.rows_of(db, text, found, pads)
    return rows._replace(remark=', which has no header')


def _list(
    db: 'DuckDBPyConnection', text: Text, wanted: Wanted, delimiter: str | None
) -> Rows:
    """Reads a table that has the column, or else takes each line for an id."""
    [column] = wanted.columns
    found = delimited.find_header(text, [column], delimiter, ',')
    has_header = any(map(column.fits, found.titles)) and not wanted.is_known(
        [text.first.strip(), text.top[found.skip - 1].strip()]
    )
    if has_header and len(found.titles) > 1:
        return delimited.rows_of(db, text, found, pads=True)
    return Words(db, text).lines(column.name, found.skip if has_header else 0)


def _named(
    db: 'DuckDBPyConnection',
    text: Text,
    wanted: Wanted,
    titles: list[str],
    delimiter: str | None,
    pads: bool,
) -> Rows:
    """A header that the file has after all must agree with the `titles`."""
    ids = [column for column in wanted.required if column.is_id]
    if delimiter != '::' and _has_header(text, Wanted(ids), named=False):
        found = delimited.find_header(text, ids, delimiter)
        own = found.titles
        if any(column.find(own) != column.find(titles) for column in ids):
            raise InputError(
                f'it has the header {shown_titles(own)}, so drop --columns'
            )
        found = found._replace(titles=titles if len(titles) == len(own) else own)
        return delimited.rows_of(db, text, found, pads)._replace(file_header=own)
    if delimiter == '::':
        check_width(titles, text.first.count(delimiter) + 1)
        return delimited.rows_of(db, text, Header(titles, delimiter, 0), pads)
    found, rest = min(
        delimited.splits(text.top[text.top.index(text.first) :], delimiter),
        key=lambda entry: abs(len(entry[0].titles) - len(titles)),
    )
    if found.delimiter != ' ' or text.has_quotes:
        check_width(titles, len(found.titles))
        _refuse_header(titles, found.titles, rest, ids)
        return delimited.rows_of(db, text, found._replace(titles=titles, skip=0), pads)
    words, (first, *rest) = Words(db, text), filter(None, map(str.split, text.top))
    check_width(titles, len(first))
    _refuse_header(titles, first, rest, ids)
    if line := words.misfit(len(titles), may_be_short=pads):
        raise InputError(f'{line} does not have {len(titles)} words')
    return words.table(titles)


def _refuse_header(
    titles: list[str], first: list[str], rest: list[list[str]], ids: list[Column]
) -> None:
    """A first row is a header if it has a known title, or if it has only words, above a
    column whose other cells all have digits."""
    places = [n for n, title in enumerate(titles) if title != '_']
    is_titled = any(column.fits(first[n]) for column in ids for n in places)
    is_unlike = not any(re.search(r'\d', first[n]) for n in places) and any(
        rest and all(re.search(r'\d', ''.join(row[n : n + 1])) for row in rest)
        for n in places
        if first[n]
    )
    if is_titled or is_unlike:
        raise InputError(
            f'its line 1, {str(first)[:200]}, seems to be a header: drop --columns, '
            'and name its titles instead '
            f'({", ".join(x.flag for x in ids if x.flag)}). If it is a row, put the '
            f"line '{','.join(titles)}' above it"
        )


def _without_header(
    db: 'DuckDBPyConnection', text: Text, wanted: Wanted
) -> Rows | None:
    """Reads the lines, or returns None if the first one turns out to be a header that
    lacks a column."""
    columns, words = wanted.required, Words(db, text)
    if len(columns) < 2:
        return None
    is_text = columns[-1].kind == 'text'
    is_pairs = len(columns) == 2 and not is_text
    if is_pairs and words.has_unit_weights():
        return words.table([column.name for column in columns])
    doubt = words.doubt(columns, wanted.is_beside_table, wanted.is_known)
    if doubt is None and is_pairs:
        return words.adjacency(columns)
    if doubt is None:
        return words.table([column.name for column in columns], rest=is_text)
    if any(any(map(column.fits, _titles(text.first))) for column in columns):
        return None
    first, second, *_ = (column.name for column in columns)
    flags = ', '.join(column.flag for column in columns if column.flag)
    raise InputError(
        f'its form is unclear, since {doubt}. It starts with {shown(text.first)}. '
        + f'If that is a header, name the columns ({flags}). ' * bool(flags)
        + f'If it is a table without one, {wanted.without_header}'
        + f". If each line is '{first} {second} {second} ...', pass --format adjacency"
        * is_pairs
    )


def _has_header(text: Text, wanted: Wanted, named: bool = True) -> bool:
    """Returns whether a line names all the columns; or if `named`, the user names
    any."""
    required = wanted.required
    return (named and any(column.title for column in required)) or any(
        all(any(map(column.fits, titles)) for column in required)
        for titles in map(_titles, text.top)
    )


def _titles(line: str) -> list[str]:
    """Returns its words, and its cells by any usual delimiter."""
    line = line[:2000]
    return re.split(r'[\s,;|]', line) + re.split(r'[\t,;|]', line)
