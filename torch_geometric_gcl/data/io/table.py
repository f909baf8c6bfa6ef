"""A table in DuckDB, and the errors that name its rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import drop_pages, parked_array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PIECE, MOST_PIECES = 2**20, 16  # A column is fetched in pieces of so many rows.


class Table:
    """Its `rowid` counts the rows in their order, from 0."""

    def __init__(self, db: 'DuckDBPyConnection', name: str, query: str) -> None:
        self.db, self.name, self.sql = db, name, f'"{name}"'
        self._fill(query)

    def _fill(self, query: str) -> None:
        create = f'CREATE OR REPLACE TABLE {self.sql} AS {query}'
        [(self.size,)] = self.db.execute(create).fetchall()
        self._distinct: dict[str, Table] = {}

    def distinct(self, column: str) -> 'Table':
        """Returns a table of a column's distinct cells, which it calls `id`."""
        if column not in self._distinct:
            query = f'SELECT DISTINCT "{column}" AS id FROM {self.sql}'
            self._distinct[column] = Table(self.db, f'{self.name} {column}', query)
        return self._distinct[column]

    def pieces(self) -> Iterator[tuple[slice, str]]:
        """Yields ranges of rows, each with the condition that a row is in it. DuckDB
        makes two copies of a result, so a large one is fetched piece by piece."""
        step, row = max(PIECE, -(-self.size // MOST_PIECES)), f'{self.sql}.rowid'
        for start in range(0, max(self.size, 1), step):
            rows = slice(start, min(start + step, self.size))
            yield rows, f'{row} >= {rows.start} AND {row} < {rows.stop}'
            drop_pages()

    def fetch(self, values: dict[str, str]) -> dict[str, np.ndarray]:
        """Returns some values of each row, by name."""
        if not values:
            return {}
        cells = ', '.join(f'{sql} AS "{name}"' for name, sql in values.items())
        query = f'SELECT {self.sql}.rowid::INTEGER AS row, {cells} FROM {self.sql}'
        columns: dict[str, np.ndarray] = {}
        for _, is_in_piece in self.pieces():
            # `execute` would wait for its reader.
            found = self.db.sql(f'{query} WHERE {is_in_piece}').fetchnumpy()
            row = found.pop('row')
            for name, x in found.items():
                if name not in columns:
                    columns[name] = parked_array(self.size, x.dtype)
                columns[name][row] = x  # A join may shuffle the rows.
        return columns

    def one(self, select: str, where: str = 'true') -> tuple[Any, ...]:
        query = f'SELECT {select} FROM {self.sql} WHERE {where}'
        return self.db.execute(query).fetchall()[0]

    def any(self, condition: str) -> bool:
        query = f'SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1'
        return bool(self.db.execute(query).fetchall())

    def drop(self, condition: str) -> int:
        """Drops these rows, and counts them."""
        size = self.size
        if self.any(condition):
            self._fill(f'FROM {self.sql} WHERE ({condition}) IS NOT TRUE')
        return size - self.size

    def replace(self, column: str, value: str) -> None:
        self._fill(f'SELECT * REPLACE ({value} AS "{column}") FROM {self.sql}')

    def refuse(self, x: str, bad: str, what: str, fix: str = '') -> None:
        """If any row is `bad`, says how many are, and shows the `x` of the first."""
        count, first, value = self.one(
            f'count(*), min({self.sql}.rowid) + 1, arg_min_null({x}, {self.sql}.rowid)',
            bad,
        )
        if count:
            raise InputError(
                f'it has {count:,} row(s) {what}; the first is row {first:,}'
                + ('' if value is None else f', with {value[:40]!r}')
                + (fix and f'. {fix}')
            )
