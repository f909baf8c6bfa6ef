"""Telling the form of a log, from what the user says or else from its name."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch_geometric_gcl.data.config import Format, ReadConfig
from torch_geometric_gcl.data.io import delimited, files, typed
from torch_geometric_gcl.data.io.columns import Column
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
    takes_all: bool = False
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
    """DuckDB reads copies in `scratch`, so that it never sees the user's paths."""
    form, titles = reading.format, reading.titles
    if not isinstance(log, Path):
        if form is not None or (titles and not hasattr(log, 'columns')):
            name = 'format' if form else 'columns'
            raise ValueError(f"'{name}' has no effect on it")
        if hasattr(log, 'tocoo'):
            return typed.matrix(db, log)
        if not hasattr(log, 'columns'):
            return typed.events(db, log)
        ids = [column for column in wanted.columns if column.is_id]
        columns = None if wanted.takes_all else wanted.columns
        return typed.frame(db, log, columns, ids, titles)

    suffix = files.suffix_of(log)
    if form is None and re.search(r'mat\.pkl$', log.name, re.IGNORECASE):
        return typed.matrix(db, read_matrix(log), has_ratings=False)
    if form is None and not log.is_dir():
        files.refuse_foreign(log)
    form = form or ('parquet' if log.is_dir() else BY_SUFFIX.get(suffix))
    if form == 'parquet':
        return typed.parquet(db, log, scratch, titles)
    text = files.copy_text(log, reading.encoding, scratch / 'text')
    if form in ('json', 'jsonl'):
        if titles:
            raise ValueError(
                "JSON names its own columns, so drop 'columns' (--columns)"
            )
        return typed.json_records(db, text.path)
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
            raise ValueError(f'an adjacency list has only pairs, and it needs {names}')
        form = None  # Another file of the folder is meant.
    delimiter = '\t' if form == 'tsv' else None
    if form == 'movielens' or (
        form is None and suffix in MOVIELENS and text.top[0][:1].isdigit()
    ):
        delimiter = next((x for x in ('::', '\t') if x in text.first), None)
        if delimiter or form:
            titles = titles or ['user', 'item', 'rating', 'time']
    if titles:
        return _named(db, text, wanted, titles, delimiter, reading.skip_incomplete)
    if form is None and suffix == '.txt' and not _has_header(text, wanted):
        rows = _without_header(db, text, wanted)
        if rows is not None:
            return rows
    found = delimited.find_header(db, text, wanted.required, delimiter)
    if not any(any(map(column.fits, found[2])) for column in wanted.columns):
        try:
            wanted.required[0].find(found[2])
        except ValueError as error:
            raise ValueError(
                f'{error}. If that line is no header, {wanted.without_header}'
            ) from None
    return delimited.rows_of(db, text, *found, reading.skip_incomplete)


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
    if _has_header(text, Wanted(ids), named=False):
        found = delimited.find_header(db, text, ids, delimiter)
        if any(column.find(found[2]) != column.find(titles) for column in ids):
            raise ValueError(
                f'it has the header {str(found[2])[:200]}, so drop --columns'
            )
        header = titles if len(titles) == len(found[2]) else found[2]
        return delimited.rows_of(db, text, *found[:2], header, pads)._replace(
            file_header=found[2]
        )
    delimiter, cells = delimited.split_line(db, text, text.first_row, delimiter)
    if delimiter != ' ' or text.has_quotes:
        check_width(titles, len(cells))
        return delimited.rows_of(db, text, delimiter, 0, titles, pads)
    words = Words(db, text)
    check_width(titles, len(text.first.split()))
    if line := words.misfit(len(titles), may_be_short=pads):
        raise ValueError(f'{line} does not have {len(titles)} words')
    return words.table(titles)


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
    raise ValueError(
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
