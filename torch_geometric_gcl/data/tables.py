"""Loading the columns of a user's logs, and numbering their ids together."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from torch_geometric_gcl.data import formats, values
from torch_geometric_gcl.data.columns import VALUES, Column
from torch_geometric_gcl.data.formats import Rows, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_ID = 1000  # Characters.
MAX_ROWS = 10**9  # Both directions of each must fit the kernels' 32-bit indices.


class Tables:
    """`notes` say what was read. An optional column that cannot be read is no
    error until it is needed: `unread` has the cause, by its name."""

    def __init__(
        self,
        db: 'DuckDBPyConnection',
        scratch: Path,
        encoding: str,
        time_format: str | None,
    ) -> None:
        self._db, self._scratch = db, scratch
        self._encoding, self._time_format = encoding, time_format
        self._readings: dict[str, dict[Column, str]] = {}  # The SQL of each value.
        self.notes: list[str] = []
        self.unread: dict[str, str] = {}
        self.has_dates = False  # Whether the times were dates, and so are seconds.

    def load(self, table: str, log: Any, columns: Sequence[Column]) -> None:
        """Ids are numbered in the order in which their tables are loaded."""
        with self._opened(table, log, columns) as rows:
            self._load(table, rows, columns)

    def cells(self, log: Any, column: Column) -> dict[str, list[str]]:
        """All columns of a table that has this one, by title. A missing cell is ''."""
        with self._opened('cells', log, [column]) as rows:
            column.find(rows.header)
            titles = [x or f'column {n + 1}' for n, x in enumerate(rows.header)]
            if len(set(titles)) < len(titles):
                raise ValueError(f'its header repeats a title: {str(titles)[:200]}')
            cells = ', '.join(f"coalesce({values.trimmed(x)}, '')" for x in rows.cells)
            found = self._db.execute(f'SELECT {cells} FROM {rows.source}').fetchall()
        header = tuple(rows.header)
        found = [row for row in found if any(row) and row != header]
        return {title: [row[n] for row in found] for n, title in enumerate(titles)}

    @contextmanager
    def _opened(
        self, table: str, log: Any, columns: Sequence[Column]
    ) -> Iterator[Rows]:
        """Any fault within this context becomes one error that names the log."""
        import duckdb

        self._label = (
            f"'{log}'" if isinstance(log, Path) else f'the {type(log).__name__}'
        )
        copy = self._scratch / table
        try:
            if isinstance(log, Path):
                yield formats.on_disk(self._db, log, columns, self._encoding, copy)
            else:
                yield formats.in_memory(self._db, log)
        except UnicodeError as error:
            cause = f"{error}. Name its encoding (--encoding), as 'cp1252' or 'utf-16'"
        except OSError as error:
            cause = f"{error} (it is unpacked to '{self._scratch}' first)"
        except (duckdb.Error, ValueError, LookupError, EOFError, zlib.error) as error:
            cause = re.split(r'\n\s*(Possible|LINE )', str(error))[0]
            cause = ' '.join(cause.replace(str(copy), str(log)).split())
            cause = cause if len(cause) < 500 else f'{cause[:300]} ... {cause[-150:]}'
        else:
            return
        finally:
            copy.unlink(missing_ok=True)
        raise ValueError(f'Cannot read {self._label}: {cause}')

    @contextmanager
    def _excusing(self, column: Column) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if not column.optional or column.name == 'label':
                raise
            self.unread[column.name] = f'Cannot read {self._label}: {error}'
            self.notes.append(f'Ignored the {column.name} in {self._label}: {error}')

    def _load(self, table: str, rows: Rows, columns: Sequence[Column]) -> None:
        places = {}
        for column in columns:
            with self._excusing(column):
                if (place := column.find(rows.header)) is not None:
                    places[column] = place
        titles = {column: rows.header[place] for column, place in places.items()}
        ids = {c: title for c, title in titles.items() if c.kind not in VALUES}
        if len({places[column] for column in ids}) < len(ids):
            raise ValueError('one column is named for two kinds of id')
        if inexact := [title for title in ids.values() if title in rows.inexact]:
            raise ValueError(
                f'the column {inexact[0]!r} holds floating-point numbers, which do '
                'not keep ids exact: make it whole numbers or text'
            )
        cells = ', '.join(
            f'{values.trimmed(rows.cells[place])} AS "{column.name}"'
            for column, place in places.items()
        )
        # Neither an empty row nor a repeat of the header, as joined files have.
        filled = ' OR '.join(f'"{column.name}" IS NOT NULL' for column in places)
        differs = ' OR '.join(
            f'"{column.name}" IS DISTINCT FROM {literal(title)}'
            for column, title in ids.items()
        )
        create, kept = (
            f'CREATE OR REPLACE TABLE "{table}" AS',
            f'({filled}) AND ({differs})',
        )
        [(count,)] = self._db.execute(
            f'{create} SELECT {cells} FROM {rows.source}'
        ).fetchall()
        if self._any(table, f'NOT ({kept})'):  # In one query, cells are computed anew.
            [(count,)] = self._db.execute(
                f'{create} FROM "{table}" WHERE {kept}'
            ).fetchall()
        if not 0 < count <= MAX_ROWS:
            raise ValueError(
                f'it has more than {MAX_ROWS:,} rows'
                if count
                else f'it has no rows of {" and ".join(c.name for c in ids)}'
            )
        readings = self._readings[table] = {}
        for column in places:
            with self._excusing(column):
                readings[column] = self._reading(table, column)
        found = ', '.join(f'{column.name}={titles[column]!r}' for column in readings)
        self.notes.append(f'Read {count:,} rows from {self._label}: {found}')

    def _reading(self, table: str, column: Column) -> str:
        x = f'"{table}"."{column.name}"'
        if column.kind == 'text':
            return f"coalesce({x}, '')"
        if column.kind == 'time':
            return self._time(table, x)
        if column.kind in ('number', 'weight'):
            what = f'without a number for {column.name!r}'
            self._refuse(table, x, f'{values.number(x)} IS NULL', what)
            if column.kind == 'weight':
                what = 'with a negative weight'
                self._refuse(table, x, f'{values.number(x)} < 0', what)
            return values.number(x)
        self._refuse(table, x, f'{x} IS NULL', f'without any {column.name!r}')
        what = f'whose {column.name!r} is longer than {MAX_ID:,} characters'
        self._refuse(
            table, x, f'strlen({x}) > {MAX_ID} AND length({x}) > {MAX_ID}', what
        )
        return f'{column.kind}_ids_{column.name}.number'

    def _time(self, table: str, x: str) -> str:
        fix = "Give their format (--time-format), as '%d/%m/%Y %H:%M'"
        self._refuse(table, x, f'{x} IS NULL', 'without a time')
        groups = values.times(x, self._time_format)
        for rivals in groups:
            if fits := [r for r in rivals if not self._any(table, f'{r} IS NULL')]:
                for other in fits[1:]:
                    what = 'whose date can be read in two ways'
                    self._refuse(table, x, f'{fits[0]} != {other}', what, fix)
                self.has_dates |= 'epoch(' in fits[0]
                return fits[0]
        unfit = ' AND '.join(f'{r} IS NULL' for rivals in groups for r in rivals)
        self._refuse(table, x, unfit, 'whose time is no number or date', fix)
        raise ValueError(f'its times are not all spelled in one way. {fix}')

    def _any(self, table: str, condition: str) -> bool:
        query = f'SELECT 1 FROM "{table}" WHERE {condition} LIMIT 1'
        return bool(self._db.execute(query).fetchall())

    def _refuse(self, table: str, x: str, bad: str, what: str, fix: str = '') -> None:
        [(count, first, value)] = self._db.execute(
            f'SELECT count(*), min(rowid) + 1, arg_min_null({x}, rowid) '
            f'FROM "{table}" WHERE {bad}'
        ).fetchall()
        if count:
            raise ValueError(
                f'it has {count:,} row(s) {what}; the first is row {first:,}'
                + ('' if value is None else f', with {value[:40]!r}')
                + (fix and f'. {fix}')
            )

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
            FROM ({sources}) GROUP BY id
        """)
        listed = len(self._readings) - (unlisted in self._readings)
        query = f'SELECT id, source FROM {kind}_ids ORDER BY number'
        ids, source = self._db.execute(query).fetchnumpy().values()
        return ids[source < listed].tolist(), ids[source >= listed].tolist()

    def fetch(self, table: str) -> dict[str, np.ndarray]:
        """The columns by name, with ids as their numbers."""
        readings = self._readings[table]
        cells = ', '.join(f'{sql} AS "{c.name}"' for c, sql in readings.items())
        joins = ' '.join(
            f'JOIN {kind}_ids {kind}_ids_{name} '
            f'ON {kind}_ids_{name}.id = "{table}"."{name}"'
            for name, kind, *_ in readings
            if kind not in VALUES
        )
        found = self._db.sql(  # Unlike `execute`, it need not wait for its reader.
            f'SELECT "{table}".rowid::INTEGER AS row, {cells} FROM "{table}" {joins}'
        ).fetchnumpy()
        row = found.pop('row')  # A join may shuffle the rows.
        for name, column in found.items():
            found[name] = np.empty(len(row), column.dtype)
            found[name][row] = column
        return found


@contextmanager
def open_tables(encoding: str, time_format: str | None = None) -> Iterator[Tables]:
    import duckdb

    with TemporaryDirectory() as scratch, duckdb.connect() as db:
        db.execute(f"""
            SET enable_progress_bar = false; SET TimeZone = 'UTC';
            SET temp_directory = {literal(Path(scratch, 'spill'))}""")
        yield Tables(db, Path(scratch), encoding, time_format)
