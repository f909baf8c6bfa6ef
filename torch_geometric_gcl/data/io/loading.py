"""Loading the tables of one log, each by what the earlier ones have shown."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io import numbering
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table_reader import Loaded, TableReader
from torch_geometric_gcl.serving.schema import SETTINGS, Schema
from torch_geometric_gcl.serving.spellings import canonical, folded

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Fetched(NamedTuple):
    """Holds the columns of each table by name, with ids as their numbers, and the ids
    of each kind. Those that only the table 'test' has are listed apart."""

    tables: dict[str, dict[str, np.ndarray]]
    ids: dict[str, list[str]]
    test_only_ids: dict[str, list[str]]


class Loader:
    """Reads tables by a schema, and adds to it what they show.

    Args:
        schema: What earlier tables have shown.
        is_piece: Whether the tables go on with the log of that schema, and must fit it.

    Attributes:
        notes: A line for each table, which says what was read and what was not.
        unread: By name, why an optional column cannot be read. That is no error until
            the column is needed.
        has_dates: Whether the times were dates, and so are seconds.
    """

    def __init__(
        self,
        db: 'DuckDBPyConnection',
        reading: ReadConfig,
        schema: Schema,
        is_piece: bool = False,
    ) -> None:
        given = {name: getattr(reading, name) for name in SETTINGS}
        self.schema, self._reading = schema.with_settings(given), reading
        self._db, self._is_piece = db, is_piece
        self._loaded: dict[str, Loaded] = {}
        self.notes: list[str] = []
        self.unread: dict[str, str] = {}
        self.has_dates = False

    def load(
        self, name: str, label: str, rows: Rows, columns: Sequence[Column]
    ) -> None:
        """Loads a table. Ids are numbered in the order in which their tables come."""
        reader = TableReader(self._db, rows, self._reading, self.schema, self._is_piece)
        loaded = self._loaded[name] = reader.read(name, columns)
        self.schema = reader.schema
        self.has_dates |= reader.has_dates
        [count] = loaded.table.one(f'count("{loaded.ids[-1].name}")')
        titles = ', '.join(f'{name}={title!r}' for name, title in reader.titles.items())
        line = f'Read {count:,} rows from {label}{rows.remark}: {titles}'
        self.notes.append('; '.join([line, *reader.remarks]))
        for column, cause in reader.unread.items():
            self.unread[column] = f'Cannot read {label}: {cause}'
            self.notes.append(f'Ignored the {column} in {label}: {cause}')

    def has_any(self, words: list[str]) -> bool:
        """Returns whether one of them is an id of a table so far."""
        listed = ', '.join(map(literal, words))
        return any(
            table.distinct(column.name).any(f'id IN ({listed})')
            for table, of_ids, _ in self._loaded.values()
            for column in of_ids
        )

    def fetch(self) -> Fetched:
        """Returns all tables. The table 'test' must have come last."""
        found = Fetched({name: {} for name in self._loaded}, {}, {})
        for kind in sorted({x.kind for own in self._loaded.values() for x in own.ids}):
            self._number(kind, found)
        for name, (table, of_ids, sql) in self._loaded.items():
            columns = {x.name: found.tables[name][x.name] for x in of_ids}
            columns |= table.fetch(sql)
            has_pair = columns[of_ids[-1].name] >= 0  # A line may have only its user.
            if not has_pair.all():
                columns = {title: x[has_pair] for title, x in columns.items()}
            found.tables[name] = columns
        return found

    def _number(self, kind: str, found: Fetched) -> None:
        """Adds the ids of one kind to what is found, and the columns that have them."""
        columns = {
            name: [x.name for x in own.ids if x.kind == kind]
            for name, own in self._loaded.items()
        }
        encoded = [
            [numbering.encoded(self._loaded[name].table, x) for x in own]
            for name, own in columns.items()
        ]
        key = folded if kind == 'event' else canonical
        num_early = len(columns) - ('test' in columns)
        names, numbers, count = numbering.numbered(encoded, num_early, key)
        found.ids[kind], found.test_only_ids[kind] = names[:count], names[count:]
        places = ((name, column) for name, own in columns.items() for column in own)
        for (name, column), number in zip(places, numbers, strict=True):
            found.tables[name][column] = number
