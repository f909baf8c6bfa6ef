"""Loading the columns of a user's logs, and numbering their ids together."""

import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import connect, literal
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io import formats, values
from torch_geometric_gcl.data.io.cleaning import load_rows
from torch_geometric_gcl.data.io.files import EmptyError
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.io.times import read_times
from torch_geometric_gcl.data.io.vectors import take_vectors

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Cells(NamedTuple):
    """Holds each column of a table by its title, as texts and as numbers. A missing
    text is '', and a cell that is no number is NaN. The texts of a column that has
    `vectors` only point to their rows."""

    label: str
    remark: str
    id_title: str
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    vectors: dict[str, np.ndarray]


class Tables:
    """`notes` say what was read. An optional column that cannot be read is no
    error until it is needed: `unread` has the cause, by its name."""

    def __init__(self, db: 'DuckDBPyConnection', scratch: Path) -> None:
        self._db, self._scratch = db, scratch
        self._tables: dict[str, Table] = {}
        self._readings: dict[str, dict[Column, str]] = {}  # The SQL of each value.
        self._has_table = False  # Whether a split file has been no adjacency list.
        self.notes: list[str] = []
        self.unread: dict[str, str] = {}
        self.has_dates = False  # Whether the times were dates, and so are seconds.

    def load(
        self,
        name: str,
        log: Any,
        columns: Sequence[Column],
        reading: ReadConfig,
        is_split: bool,
    ) -> None:
        """Ids are numbered in the order in which their tables are loaded."""
        beside = is_split and self._has_table
        wanted = Wanted(columns, is_split, is_beside_table=beside, is_known=self._has)
        with self._opened(log, wanted, reading) as rows:
            self._load(name, rows, columns, reading)
        self._has_table |= is_split and not rows.is_adjacency

    def header(self, log: Any, column: Column, reading: ReadConfig) -> list[str]:
        """Returns the titles of a table, at least one of which fits the column."""
        with self._opened(log, Wanted([column], takes_all=True), reading) as rows:
            if not any(map(column.fits, rows.header)):
                column.find(rows.header)
            return [*rows.header]

    def ids(self, log: Any, wanted: Wanted, reading: ReadConfig) -> list[tuple]:
        """Returns the rows of the wanted columns of ids. There may be none."""
        with suppress(EmptyError), self._opened(log, wanted, reading) as rows:
            places = {x: x.find(rows.header) or 0 for x in wanted.columns}
            table = load_rows(self._db, 'ids', rows, places, False)[0]
            cells = ', '.join(f'"{x.name}"' for x in places)
            query = f'SELECT {cells} FROM {table.sql}'
            return [row for row in self._db.execute(query).fetchall() if all(row)]
        return []

    def cells(
        self,
        log: Any,
        column: Column,
        reading: ReadConfig,
        choose: Callable[[dict[str, list[str]]], str],
        may_be_vector: Callable[[str], bool] = lambda title: False,
    ) -> Cells:
        """Returns all of a table. From its texts, `choose` gives the title of its
        ids."""
        with self._opened(log, Wanted([column], takes_all=True), reading) as rows:
            titles = [x or f'column {n + 1}' for n, x in enumerate(rows.header)]
            if len(set(titles)) < len(titles):
                raise InputError(f'its header repeats a title: {str(titles)[:200]}')
            rows, matrices = take_vectors(
                self._db, rows, lambda n: may_be_vector(titles[n])
            )
            chosen = choose(self._texts(rows, titles, None)[1])
            table, texts = self._texts(rows, titles, chosen)
            numbers = {}
            mark = values.decimal_mark(table, [f'c{n}' for n in range(len(titles))])
            for n, title in enumerate(titles):
                value = (
                    f"coalesce({values.number(table, f'c{n}', 'DOUBLE', mark)}, 'NaN')"
                )
                found = self._db.execute(f'SELECT {value} AS x FROM {table.sql}')
                numbers[title] = np.asarray(found.fetchnumpy()['x'])
        vectors = {titles[place]: matrix for place, matrix in matrices.items()}
        return Cells(self._label, rows.remark, chosen, texts, numbers, vectors)

    def _texts(
        self, rows: Rows, titles: list[str], ids: str | None
    ) -> tuple[Table, dict[str, list[str]]]:
        places = {
            Column(f'c{n}', 'item' if title == ids else 'text', optional=True): n
            for n, title in enumerate(titles)
        }
        table = load_rows(self._db, 'cells', rows, places, False)[0]
        cells = ', '.join(f"coalesce({x.name}, '')" for x in places)
        found = self._db.execute(f'SELECT {cells} FROM {table.sql}').fetchall()
        if not any(map(any, found)):
            raise EmptyError('it has no rows')
        return table, {x: [row[n] for row in found] for n, x in enumerate(titles)}

    def _has(self, words: list[str]) -> bool:
        """Returns whether one of them is an id of an earlier table."""
        return any(
            self._tables[name].any(f'"{x.name}" IN ({", ".join(map(literal, words))})')
            for name, columns in self._readings.items()
            for x in columns
            if x.is_id
        )

    @contextmanager
    def _opened(self, log: Any, wanted: Wanted, reading: ReadConfig) -> Iterator[Rows]:
        """Any fault within this context becomes one error that names the log."""
        import duckdb

        self._label = (
            f"'{log}'" if isinstance(log, Path) else f'the {type(log).__name__}'
        )
        faults = duckdb.Error, ValueError, LookupError, EOFError
        with TemporaryDirectory(dir=self._scratch) as scratch:
            try:
                yield formats.open_rows(self._db, log, wanted, reading, Path(scratch))
            except EmptyError as error:
                raise EmptyError(f'Cannot read {self._label}: {error}') from None
            except OSError as error:
                cause = f"{error} (it is unpacked to '{self._scratch}' first)"
            except (*faults, zlib.error, lzma.LZMAError) as error:
                copy = re.escape(scratch) + r'.(text|part-\d+)'
                cause = re.sub(copy, lambda _: str(log), _cause(error))
            else:
                return
        raise InputError(f'Cannot read {self._label}: {cause}')

    @contextmanager
    def _excusing(self, column: Column, table: Table | None = None) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (ValueError, duckdb.Error) as error:
            is_needed = not column.optional or column.name == 'label'
            if is_needed or (table and _has_returns(table, column)):
                raise
            if column.kind != 'verdict':
                cause = _cause(error)
                self.unread[column.name] = f'Cannot read {self._label}: {cause}'
                self.notes.append(
                    f'Ignored the {column.name} in {self._label}: {cause}'
                )

    def _load(
        self, name: str, rows: Rows, columns: Sequence[Column], reading: ReadConfig
    ) -> None:
        places = {}
        for column in columns:
            with self._excusing(column):
                if (place := column.find(rows.header)) is not None:
                    places[column] = place
        table, remarks = load_rows(
            self._db, name, rows, places, reading.skip_incomplete
        )
        self._tables[name], readings = table, {}
        numeric = [f'"{x.name}"' for x in places if x.kind in ('number', 'weight')]
        mark = values.decimal_mark(table, numeric)
        for column, place in places.items():
            with self._excusing(column, table):
                if column.kind != 'verdict':
                    readings[column] = self._value(
                        table, column, reading, mark, remarks
                    )
                elif 'rating' not in (x.name for x in readings):
                    remarks += _refusals(table, column, rows.header[place])
        self._readings[name] = readings
        found = ', '.join(f'{x.name}={rows.header[places[x]]!r}' for x in readings)
        last = [x for x in readings if x.is_id][-1]
        [count] = table.one(f'count("{last.name}")')
        read = f'Read {count:,} rows from {self._label}{rows.remark}: {found}'
        self.notes.append('; '.join([read, *remarks]))

    def _value(
        self,
        table: Table,
        column: Column,
        reading: ReadConfig,
        mark: str | None,
        remarks: list[str],
    ) -> str:
        x = f'{table.sql}."{column.name}"'
        if column.is_id:
            return f'{column.kind}_ids_{column.name}.number'
        if column.kind == 'text':
            return f"coalesce({x}, '')"
        if column.kind == 'time':
            times = read_times(table, x, reading)
            self.has_dates |= times.are_dates
            return times.sql
        number = values.number(table, x, mark=mark)
        if table.any(f'{number} IS NULL'):
            what, blank = f'without a number for {column.name!r}', values.is_blank(x)
            fix = 'Write numbers as 1234.5'
            table.refuse(x, f'{number} IS NULL AND NOT {blank}', what, fix)
            if not (column.may_be_blank and table.any(f'NOT {blank}')):
                table.refuse(x, blank, what, '' if column.optional else values.SKIP)
            [count] = table.one('count(*)', blank)
            remarks.append(f'{count:,} row(s) have no {column.name}')
            return f"coalesce({number}, 'NaN'::FLOAT)"
        return number

    def number(self, kind: str, unlisted: str = '') -> tuple[list[str], list[str]]:
        """Numbers a set of ids as they first appear. Returns them in two lists: the
        second has those that only `unlisted` has, which must be the last table."""
        sources = ' UNION ALL '.join(
            f"""SELECT "{column.name}" AS id,
                       ({place}::BIGINT << 48) + 8 * rowid + {side} AS place
                FROM "{table}" """
            for place, (table, columns) in enumerate(self._readings.items())
            for side, column in enumerate(columns)
            if column.kind == kind
        )
        self._db.execute(f"""
            CREATE TABLE {kind}_ids AS
            SELECT id, min(place) >> 48 AS source,
                   (row_number() OVER (ORDER BY min(place)) - 1)::INTEGER AS number
            FROM ({sources}) GROUP BY id HAVING id IS NOT NULL
        """)
        listed = len(self._readings) - (unlisted in self._readings)
        query = f'SELECT id, source FROM {kind}_ids ORDER BY number'
        ids, source = self._db.execute(query).fetchnumpy().values()
        return ids[source < listed].tolist(), ids[source >= listed].tolist()

    def fetch(self, table: str) -> dict[str, np.ndarray]:
        """Returns the columns by name, with ids as their numbers."""
        readings = self._readings[table]
        cells = ', '.join(f'{sql} AS "{c.name}"' for c, sql in readings.items())
        joins = ' '.join(self._join(table, x) for x in readings if x.is_id)
        found = self._db.sql(  # Unlike `execute`, it need not wait for its reader.
            f'SELECT "{table}".rowid::INTEGER AS row, {cells} FROM "{table}" {joins}'
        ).fetchnumpy()
        row = found.pop('row')  # A join may shuffle the rows.
        if len(row) < self._tables[table].size:  # Some lines had only their first id.
            row = row.argsort().argsort()
        for name, column in found.items():
            found[name] = np.empty(len(row), column.dtype)
            found[name][row] = column
        return found

    def _join(self, table: str, column: Column) -> str:
        """Hashes join faster than texts, and as exactly if no two ids share one."""
        ids, name = f'{column.kind}_ids', f'{column.kind}_ids_{column.name}'
        [(is_exact,)] = self._db.execute(f"""
            SELECT count(DISTINCT hash(id)) = count(*)
            FROM (SELECT id FROM {ids} UNION ALL SELECT NULL)""").fetchall()
        key = 'hash' * is_exact
        return (
            f'JOIN {ids} {name} ON {key}({name}.id) = {key}("{table}"."{column.name}")'
        )


def _has_returns(table: Table, column: Column) -> bool:
    """Without their quantities, they would count as purchases."""
    is_quantity = column.name == 'quantity'
    return is_quantity and table.any(values.number(table, 'quantity') + ' < 0')


def _refusals(table: Table, column: Column, title: str) -> list[str]:
    """Returns a remark on a column such as 'clicked', which no option has named."""
    [count] = table.one('count(*)', f'TRY_CAST("{column.name}" AS FLOAT) <= 0')
    return [
        f'{count:,} row(s) whose {title!r} is 0 or less count as likes: to drop them, '
        f'pass --rating-col {title!r} --min-rating 1'
    ] * bool(count)


def _cause(error: Exception) -> str:
    """DuckDB's own advice names options that our users do not have."""
    cause = ' '.join(re.split(r'\n\s*(Possible|LINE )', str(error))[0].split())
    cause = cause if len(cause) < 500 else f'{cause[:300]} ... {cause[-150:]}'
    counts = re.search(r'Columns: (\d+) Found: (\d+)$', cause)
    is_short = counts and int(counts[2]) < int(counts[1])
    return f'{cause}. {values.SKIP}' if is_short else cause


@contextmanager
def open_tables(time_zone: str | None = None) -> Iterator[Tables]:
    with TemporaryDirectory() as scratch, connect(Path(scratch)) as db:
        db.execute("SET TimeZone = 'UTC'")
        if time_zone not in (None, 'UTC'):
            query = "FROM pg_timezone_names() WHERE name = ? AND contains(name, '/')"
            if not db.execute(f'SELECT 1 {query}', [str(time_zone)]).fetchall():
                raise InputError(
                    "'time_zone' (--time-zone) must be a name such as 'Europe/London' "
                    f'(got {time_zone!r})'
                )
            db.execute(f'SET TimeZone = {literal(time_zone)}')
        yield Tables(db, Path(scratch))
