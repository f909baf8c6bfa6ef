"""Text whose cells are parted by a delimiter."""

import csv
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch_geometric_gcl.data.io.columns import Column
from torch_geometric_gcl.data.io.files import MAX_LINE, Text
from torch_geometric_gcl.data.io.rows import Cell, Rows, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def split_line(
    db: 'DuckDBPyConnection', text: Text, line: str, delimiter: str | None = None
) -> tuple[str, list[str]]:
    """Returns its delimiter and cells. DuckDB sees this line alone, so that a faulty
    row below is reported as such."""
    if len(line.encode()) >= MAX_LINE:
        raise ValueError(f'it starts with a line longer than {MAX_LINE:,} bytes')
    alone = text.path.with_name('line')
    alone.write_bytes(line.encode())
    options = f'{literal(alone)}, header = false, all_varchar = true'
    if delimiter is None:
        [(delimiter,)] = db.execute(
            f'SELECT Delimiter FROM sniff_csv({options})'
        ).fetchall()
        delimiter = delimiter if delimiter and delimiter in line else ' '
    cells = db.execute(
        f"""FROM read_csv({options}, delim = {literal(delimiter)}, quote = '"',
            strict_mode = false, hive_partitioning = false)"""
    ).fetchone()
    return delimiter, [(cell or '').strip() for cell in cells or ()]


def find_header(
    db: 'DuckDBPyConnection',
    text: Text,
    required: Sequence[Column],
    delimiter: str | None,
) -> tuple[str, int, list[str]]:
    """Returns the delimiter, number and titles of the first line that names the
    columns; or else of the likeliest, so that an error can say what it lacks."""
    tried = []
    for number, line in enumerate(text.top, start=1):
        if not line.strip():
            continue
        between, header = split_line(db, text, line, delimiter)
        found = sum(any(map(column.fits, header)) for column in required)
        tried.append(((found, len(header)), (between, number, header)))
        if found == len(required) and (between != ' ' or len(header) <= 4):
            return tried[-1][1]
    return max(tried, key=lambda entry: entry[0])[1]


def rows_of(
    db: 'DuckDBPyConnection',
    text: Text,
    delimiter: str,
    skip: int,
    header: list[str],
    pads: bool,
) -> Rows:
    """With `pads`, a line may end early. A cell in quotes may span lines, unless each
    line is a whole row: then a quote is only a part of someone's review."""
    names = [f'c{n}' for n in range(len(header))]

    def source(quote: str, pads: bool) -> str:
        return f"""read_csv(
            {literal(text.path)}, auto_detect = false, header = false, skip = {skip},
            delim = {literal(delimiter)}, quote = '{quote}', escape = '{quote}',
            columns = {dict.fromkeys(names, 'VARCHAR')}, max_line_size = {MAX_LINE},
            null_padding = {pads}, parallel = {not pads}, hive_partitioning = false)"""

    quoted = Rows(source('"', pads), header, [*map(Cell, names)], has_header=skip > 0)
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


def _unquoted(name: str, delimiter: str) -> Cell:
    text = f"""CASE WHEN regexp_full_match({name}, ' *"([^"]|"")*" *')
        THEN replace(trim({name})[2:-2], '""', '"') ELSE {name} END"""
    if delimiter == '\t':
        return Cell(text)
    is_open = f"""regexp_full_match({name}, ' *"([^"]|"")*')"""
    return Cell(text, None, is_open, 'an unterminated quote')


def _warn_of_swallowed_rows(text: Text, delimiter: str, width: int) -> None:
    spans = []
    with text.path.open(encoding='utf-8') as file, text.path.open('rb') as again:
        limit = csv.field_size_limit(MAX_LINE)
        records, start = csv.reader(file, delimiter=delimiter[0]), 0
        for _ in records:
            lines = [again.readline() for _ in range(records.line_num - start)]
            counts = [x.count(delimiter.encode()) for x in lines if x.strip()]
            if len(counts) > 1 and set(counts) == {width - 1}:
                spans.append(f'{start + 1:,} to {records.line_num:,}')
            start = records.line_num
        csv.field_size_limit(limit)
    if spans:
        warnings.warn(
            f'In {len(spans):,} place(s), lines that look like rows are within one '
            f'quoted cell, and count as one row: lines {", ".join(spans[:5])}. If they '
            'are rows, remove the stray quotes',
            stacklevel=2,
        )
