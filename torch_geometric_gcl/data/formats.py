"""Each form of log as a query that DuckDB can run."""

import gzip
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch_geometric_gcl.data.columns import Column, plain

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SUFFIXES = ('.csv', '.tsv', '.txt', '.json', '.jsonl', '.parquet', '.inter')
MOVIELENS = {'.dat': '::', '.data': '\t', '.base': '\t', '.test': '\t'}
MAX_LINE = 2_000_000  # Bytes.
MAX_TITLE_LINES = 20


class Rows(NamedTuple):
    """What to select from, and the SQL of each title's cell, as text."""

    source: str
    header: list[str]
    cells: list[str]
    inexact: tuple[str, ...] = ()  # The titles of floating-point columns.


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def in_memory(db: 'DuckDBPyConnection', log: Any) -> Rows:
    """A data frame, or a SciPy matrix with a row for each user."""
    if hasattr(log, 'tocoo'):
        matrix = log.tocoo()
        stored = matrix.data != 0
        cells = {'user': matrix.row, 'item': matrix.col, 'rating': matrix.data * 1.0}
        log = {name: values[stored] for name, values in cells.items()}
    db.register('log', log)
    return _typed(db, 'log')


def on_disk(
    db: 'DuckDBPyConnection',
    file: Path,
    columns: Sequence[Column],
    encoding: str,
    copy: Path,
) -> Rows:
    """DuckDB reads a `copy`: unpacked, and if text, in UTF-8 with one kind of line."""
    name = file.name.lower()
    packed, suffix = name.endswith('.gz'), Path(re.sub(r'\.gz(ip)?$', '', name)).suffix
    if suffix == '.parquet':
        with suppress(gzip.BadGzipFile), gzip.open(file) as old, copy.open('wb') as new:
            shutil.copyfileobj(old, new)
        if not copy.stat().st_size:  # It is not packed, or only its pages are.
            shutil.copyfile(file, copy)
        return _typed(db, f'read_parquet({literal(copy)})')

    opener: Any = gzip.open if packed else open
    with opener(file, 'rt', encoding=encoding) as old, copy.open('wb') as new:
        while block := old.read(2**20):
            new.write(block.encode())
    if suffix in ('.json', '.jsonl', '.ndjson'):
        source = f'read_json({literal(copy)}, sample_size = -1, maximum_depth = 1)'
        return _typed(db, source, "#{}::JSON ->> '$'")._replace(inexact=())

    with copy.open('rb') as text:
        lines = [text.readline(MAX_LINE) for _ in range(MAX_TITLE_LINES + 1)]
    top = [line.decode(errors='replace') for line in lines]
    if suffix != '.txt' and len(lines[0]) == MAX_LINE:
        raise ValueError(f'its first line is longer than {MAX_LINE:,} bytes')
    if suffix in MOVIELENS and top[0][:1].isdigit():
        return _csv(copy, MOVIELENS[suffix], 0, ['user', 'item', 'rating', 'time'])
    required = [column for column in columns if not column.optional]
    if suffix == '.txt' and not _has_header(top, required):
        return _words(db, copy, required)
    return _under_header(db, copy, top, required)


def _typed(db: 'DuckDBPyConnection', source: str, cell: str = '#{}::VARCHAR') -> Rows:
    described = db.execute(f'DESCRIBE FROM {source}').fetchall()
    return Rows(
        source,
        [row[0] for row in described],
        [
            ('to_json(#{})::VARCHAR' if row[1].endswith(']') else cell).format(n + 1)
            for n, row in enumerate(described)
        ],
        tuple(row[0] for row in described if row[1] in ('FLOAT', 'DOUBLE')),
    )


def _csv(file: Path, delimiter: str, skip: int, header: list[str]) -> Rows:
    cells = [f'c{n}' for n in range(len(header))]
    source = f"""read_csv(
        {literal(file)}, auto_detect = false, header = false, skip = {skip},
        delim = {literal(delimiter)}, quote = '"', escape = '"',
        columns = {dict.fromkeys(cells, 'VARCHAR')}, max_line_size = {MAX_LINE})"""
    return Rows(source, header, cells)


def _under_header(
    db: 'DuckDBPyConnection', file: Path, top: list[str], required: list[Column]
) -> Rows:
    """The header is the first line that names the columns. DuckDB takes the
    delimiter from that line alone, so a faulty row below is reported as such."""
    alone, tried = file.with_suffix('.header'), []
    for number, line in enumerate(top, start=1):
        if not line.strip():
            continue
        alone.write_bytes(line.encode())
        sniff = 'SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true)'
        [(delimiter,)] = db.execute(sniff, [str(alone)]).fetchall()
        if delimiter not in line:
            delimiter = ' '
        [titles] = db.execute(
            f"""FROM read_csv({literal(alone)}, header = false, all_varchar = true,
                delim = {literal(delimiter)}, quote = '"', strict_mode = false)"""
        ).fetchall()
        header = [(title or '').strip() for title in titles]
        found = [c for c in required if set(c.spellings) & set(map(plain, header))]
        tried.append((len(found), len(header), _csv(file, delimiter, number, header)))
        if len(found) == len(required) and (delimiter != ' ' or len(header) <= 4):
            return tried[-1][2]
    if not tried:
        raise ValueError('it is empty')
    return max(tried, key=lambda entry: entry[:2])[2]  # To name what it lacks.


def _has_header(top: list[str], required: list[Column]) -> bool:
    return any(column.title for column in required) or any(
        all(words & set(column.spellings) for column in required)
        for words in ({*map(plain, re.split(r'[\s,;|]', line))} for line in top)
    )


def _words(db: 'DuckDBPyConnection', file: Path, required: list[Column]) -> Rows:
    """Lines without a header. With two columns, they are an adjacency list."""
    source = rf"""(
        SELECT regexp_extract_all(line, '\S+') AS words FROM (
            SELECT unnest(string_split(content, chr(10))) AS line
            FROM read_text({literal(file)})))"""
    cells = [f'words[{n + 1}]' for n in range(len(required))]
    if len(required) == 2:
        cells[1] = 'unnest(words[2:])'
        [(is_table,)] = db.execute(f"""
            SELECT min(len(words)) = max(len(words)) AND max(len(words)) > 2
                AND count(DISTINCT words[1]) < count(*)
            FROM {source} WHERE len(words) > 0""").fetchall()
        if is_table:
            raise ValueError(
                'its lines are equally long and repeat their first id, so it seems a '
                "table, not an adjacency list: give it a header, as 'user item rating'"
            )
    return Rows(source, [column.name for column in required], cells)


def find_file(folder: Path, stem: str, required: bool) -> Path | None:
    names = [stem + suffix for suffix in SUFFIXES]
    found = [
        file
        for file in folder.iterdir()
        if file.name.lower().removesuffix('.gz') in names
    ]
    if len(found) > 1 or (required and not found):
        raise ValueError(f"'{folder}' must hold exactly one of {', '.join(names)}")
    return found[0] if found else None
