"""Text whose cells are parted by a delimiter."""

import csv
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.files import MAX_LINE, Text
from torch_geometric_gcl.data.io.rows import Cell, Rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


DELIMITERS = '\t', ';', ',', '|'


class Header(NamedTuple):
    """Holds a table's titles, and the number of lines before its first row."""

    titles: list[str]
    delimiter: str
    skip: int


def splits(
    lines: list[str], delimiter: str | None, otherwise: str = ' '
) -> Iterator[tuple[Header, list[list[str]]]]:
    """Yields the first row and the further ones, by each delimiter that may part it."""
    if len(lines[0].encode()) >= MAX_LINE:
        raise InputError(f'it has a line longer than {MAX_LINE:,} bytes')
    found = [
        x for x in DELIMITERS if x in ''.join(lines[: 1 + lines[0].count('"') % 2])
    ]
    for between in [delimiter] if delimiter else found or [otherwise]:
        with _long_cells():
            rows = csv.reader(lines, delimiter=between, skipinitialspace=between != ' ')
            titles, skip = [*map(str.strip, next(rows))], rows.line_num
            rest = [*filter(None, rows)]
        yield Header(titles, between, skip), rest


def find_header(
    text: Text, required: Sequence[Column], delimiter: str | None, otherwise: str = ' '
) -> Header:
    """Finds the first line that names the columns; or else the likeliest header, which
    is as wide as the rows under it."""
    tried = []
    for start in (n for n, line in enumerate(text.top) if line.strip()):
        for header, rest in splits(text.top[start:], delimiter, otherwise):
            titles = header.titles
            merit = (
                sum(any(map(column.fits, titles)) for column in required),
                header.delimiter != ' ',
                sum(map(bool, titles)) > max(len(titles) / 2, 1),
                sum(len(row) == len(titles) for row in rest),
            )
            tried.append((merit, header._replace(skip=start + header.skip)))
    return max(tried, key=lambda entry: entry[0])[1]


def rows_of(db: 'DuckDBPyConnection', text: Text, found: Header, pads: bool) -> Rows:
    """With `pads`, a line may end early. A cell in quotes may span lines, unless each
    line is a whole row: then a quote is only a part of someone's review."""
    header, delimiter, skip = found
    names = [f'c{n}' for n in range(len(header))]

    def source(quote: str, pads: bool) -> str:
        return f"""read_csv(
            {literal(text.path)}, auto_detect = false, header = false, skip = {skip},
            delim = {literal(delimiter)}, quote = '{quote}', escape = '{quote}',
            columns = {dict.fromkeys(names, 'VARCHAR')}, max_line_size = {MAX_LINE},
            null_padding = {pads}, parallel = {not pads}, hive_partitioning = false)"""

    is_ours = header[:4] == ['user', 'rank', 'item', 'score']
    cells = [Cell(_unguarded(name) if is_ours else name) for name in names]
    quoted = Rows(
        source('"', pads), header, cells, has_header=skip > 0, delimiter=delimiter
    )
    if not text.has_quotes:
        return quoted
    with text.path.open('rb') as file:
        num_lines = sum(line != b'\n' for n, line in enumerate(file) if n >= skip)
    if (count := _count(db, quoted.source)) == num_lines:
        return quoted
    if len(header) > 1 and _count(db, source('', False)) == num_lines:
        cells = [_unquoted(name, delimiter) for name in names]
        return quoted._replace(source=source('', False), cells=cells)
    if count is not None and len(header) > 1:
        _warn_of_swallowed_rows(text, delimiter, len(header))
    return quoted


def _count(db: 'DuckDBPyConnection', source: str) -> int | None:
    import duckdb

    try:
        return db.execute(f'SELECT count(*) FROM {source}').fetchall()[0][0]
    except duckdb.InvalidInputException:
        return None


def _unguarded(name: str) -> str:
    """Our own lists have an apostrophe before what looks like a formula."""
    return rf"regexp_replace({name}, '^''(''*\s*[=+@-])', '\1')"


def _unquoted(name: str, delimiter: str) -> Cell:
    text = f"""CASE WHEN regexp_full_match({name}, ' *"([^"]|"")*" *')
        THEN replace(trim({name})[2:-2], '""', '"') ELSE {name} END"""
    if delimiter == '\t':
        return Cell(text)
    is_open = f"""regexp_full_match({name}, ' *"([^"]|"")*')"""
    return Cell(text, None, is_open, 'an unterminated quote')


def _warn_of_swallowed_rows(text: Text, delimiter: str, width: int) -> None:
    spans = []
    with (
        _long_cells(),
        text.path.open(encoding='utf-8') as file,
        text.path.open('rb') as again,
    ):
        records, start = csv.reader(file, delimiter=delimiter[0]), 0
        for _ in records:
            lines = [again.readline() for _ in range(records.line_num - start)]
            counts = [x.count(delimiter.encode()) for x in lines if x.strip()]
            if len(counts) > 1 and set(counts) == {width - 1}:
                spans.append(f'{start + 1:,} to {records.line_num:,}')
            start = records.line_num
    if spans:
        warnings.warn(
            f'In {len(spans):,} place(s), lines that look like rows are within one '
            f'quoted cell, and count as one row: lines {", ".join(spans[:5])}. If they '
            'are rows, remove the stray quotes',
            stacklevel=2,
        )


@contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(2**30)
    try:
        yield
    finally:
        csv.field_size_limit(limit)
