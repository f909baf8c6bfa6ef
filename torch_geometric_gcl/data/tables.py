"""Loading the columns of a user's files, and numbering their ids together."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SUFFIXES = ('.csv', '.tsv', '.txt', '.json', '.jsonl')
CSV = """read_csv(
    $path, header = true, all_varchar = true, quote = '"', escape = '"', comment = ''
)"""
JSON = """read_json(
    $path, format = 'newline_delimited', sample_size = -1, maximum_depth = 1
)"""
LINES = r"""(
    SELECT regexp_extract_all(line, '[^\s\x{feff}]+') AS words FROM (
        SELECT unnest(regexp_split_to_array(content, '[\r\n]')) AS line
        FROM read_text($path)))"""


class Column(NamedTuple):
    """`kind` is 'number', 'text' (which may be missing), or the name of a set of
    ids. `titles` are further headers, in lower case and without separators."""

    name: str
    kind: str
    titles: tuple[str, ...] = ()
    optional: bool = False


class Tables:
    def __init__(self, db: 'DuckDBPyConnection') -> None:
        self._db = db
        self._columns: dict[str, list[Column]] = {}

    def load(self, table: str, file: Path, columns: Sequence[Column]) -> None:
        """Ids are numbered in the order in which their tables are loaded."""
        import duckdb

        values = {'path': glob.escape(str(file.resolve()))}
        try:
            rows, found = self._rows(file, columns, values)
            self._db.execute(f'CREATE TABLE "{table}" AS {rows}', values)
        except duckdb.Error as error:
            cause = ' '.join(str(error).split('\nPossible')[0].split())[:300]
            raise ValueError(f"Cannot read '{file}': {cause}") from None
        self._columns[table] = found
        self._validate(table, file)

    def _rows(
        self, file: Path, columns: Sequence[Column], values: dict
    ) -> tuple[str, list[Column]]:
        """A query for the columns as text, and which of them the file has."""
        suffix = Path(file.name.lower().removesuffix('.gz')).suffix
        if suffix == '.txt':
            source, found = LINES, [column for column in columns if not column.optional]
            cells = [f'words[{n}]' for n in range(1, len(found) + 1)]
            if len(found) == 2:  # An adjacency list.
                cells[1] = 'unnest(words[2:])'
        else:
            source = JSON if suffix.startswith('.json') else CSV
            described = self._db.execute(f'DESCRIBE FROM {source}', values).fetchall()
            places = {c: _find(file, [row[0] for row in described], c) for c in columns}
            found = [column for column in columns if places[column]]
            cell = "#{}::JSON ->> '$'" if source is JSON else '#{}'
            cells = [cell.format(places[column]) for column in found]
        names = [f'"{column.name}"' for column in found]
        pairs = zip(cells, names, strict=True)
        chosen = ', '.join(
            f"nullif(trim({cell}), '') AS {name}" for cell, name in pairs
        )
        filled = f'coalesce({", ".join(names)}) IS NOT NULL'
        return f'FROM (SELECT {chosen} FROM {source}) WHERE {filled}', found

    def _validate(self, table: str, file: Path) -> None:
        columns = self._columns[table]
        if not self._db.execute(f'FROM "{table}" LIMIT 1').fetchall():
            names = [column.name for column in columns]
            raise ValueError(
                f"'{file}' holds no rows. Expected a table under the header "
                f"'{','.join(names)}', or in a .txt file, lines of '{' '.join(names)}'"
            )
        for name, kind, *_ in columns:
            bad = f'"{name}" IS NULL'
            if kind == 'number':
                bad = f'isfinite(TRY_CAST("{name}" AS FLOAT)) IS NOT TRUE'
            [(count, first, value)] = self._db.execute(
                f'SELECT count(*), min(rowid) + 1, first("{name}" ORDER BY rowid) '
                f'FROM "{table}" WHERE {bad}'
            ).fetchall()
            if count and kind != 'text':
                what = f'a number for {name!r}' if kind == 'number' else f'any {name!r}'
                raise ValueError(
                    f"'{file}' has {count:,} row(s) without {what}; the first is "
                    f'row {first:,}'
                    + ('' if value is None else f', with {value[:40]!r}')
                )

    def number(self, kind: str, unlisted: str = '') -> list[str]:
        """Numbers a set of ids as they first appear, and returns them, but for
        those that first appear in the table `unlisted`, which must be the last."""
        sources = ' UNION ALL '.join(
            f"""SELECT "{column.name}" AS id, '{table}' AS source,
                       ({place}::BIGINT << 48) + 4 * rowid + {side} AS place
                FROM "{table}" """
            for place, (table, columns) in enumerate(self._columns.items())
            for side, column in enumerate(columns)
            if column.kind == kind
        )
        self._db.execute(f"""
            CREATE TABLE {kind}_ids AS
            SELECT id, arg_min(source, place) AS source,
                   row_number() OVER (ORDER BY min(place)) - 1 AS number
            FROM ({sources}) GROUP BY id
        """)
        listed = f'SELECT id FROM {kind}_ids WHERE source != ? ORDER BY number'
        return self._db.execute(listed, [unlisted]).fetchnumpy()['id'].tolist()

    def fetch(self, table: str) -> dict[str, np.ndarray]:
        """The columns by name, with ids as their numbers."""
        cells, joins = [], []
        for name, kind, *_ in self._columns[table]:
            cell = {
                'number': f't."{name}"::FLOAT',
                'text': f"""coalesce(t."{name}", '')""",
            }
            cells.append(f'{cell.get(kind, f"of_{name}.number")} AS "{name}"')
            if kind not in cell:
                joins.append(f'JOIN {kind}_ids of_{name} ON of_{name}.id = t."{name}"')
        query = f'SELECT {", ".join(cells)} FROM "{table}" t {" ".join(joins)}'
        return self._db.execute(f'{query} ORDER BY t.rowid').fetchnumpy()


@contextmanager
def open_tables() -> Iterator[Tables]:
    import duckdb

    with duckdb.connect() as db:
        db.execute('SET enable_progress_bar = false')
        yield Tables(db)


def _find(file: Path, header: list[str], column: Column) -> int | None:
    titles = column.name, f'{column.name}id', *column.titles
    found = [
        position
        for position, title in enumerate(header, start=1)
        if re.sub(r'[\s_-]', '', title.lower()) in titles
    ]
    if len(found) > 1 or not (found or column.optional):
        raise ValueError(
            f"'{file}' needs one column named '{column.name}' "
            f'(its header is {str(header)[:200]})'
        )
    return found[0] if found else None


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
