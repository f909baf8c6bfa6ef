"""Reading one table of a log by a schema, and adding to that what the table shows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.events import OTHERS
from torch_geometric_gcl.data.io import ids, sessions, values
from torch_geometric_gcl.data.io.cleaning import Places, load_rows
from torch_geometric_gcl.data.io.database import cause_of
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.survey import Survey, find_time
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.io.time_parts import with_joined_time
from torch_geometric_gcl.data.io.times import read_times
from torch_geometric_gcl.data.io.unused import Unused
from torch_geometric_gcl.serving.schema import Schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Loaded(NamedTuple):
    """Holds a table, its columns of ids, and the SQL of each other column's values."""

    table: Table
    ids: list[Column]
    values: dict[str, str]


@dataclass
class TableReader:
    """Reads one table.

    Attributes:
        schema: What earlier tables have shown, and after `read` this one too.
        is_piece: Whether the table goes on with the log of that schema, and must fit
            it.
        places: The place of each column that is there.
        unread: By name, why an optional column cannot be read.
        remarks: What was done to the rows, and what was not read.
        has_dates: Whether the times were dates, and so are seconds.
        session: The place of any column of sessions.
    """

    db: 'DuckDBPyConnection'
    rows: Rows
    reading: ReadConfig
    schema: Schema
    is_piece: bool
    places: Places = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    has_dates: bool = False
    session: int | None = None

    def read(self, name: str, columns: Sequence[Column]) -> Loaded:
        """Loads these columns as a table of this name. That of 'train' is the one whose
        titles the schema records."""
        unused = self._find([x for x in columns if x.kind != 'session'])
        for column in (x for x in columns if x.kind == 'session'):
            self.session = sessions.find(self.db, column, self.places, unused)
        table = self._load(name, unused)
        self._settle_decimal_mark(table, unused)
        sql: dict[str, str] = {}
        for column in (column for column in self.places if not column.is_id):
            with self._excusing(column, table):
                sql[column.name] = self._value(table, column)
        if self.session is not None:
            sql['session'] = sessions.NUMBER
        if name == 'train':
            sql |= self._record(unused)
        unused = replace(unused, places=[n for n in unused.places if n != self.session])
        if unused.places:
            options = self._options(columns) if name == 'train' else set()
            self.remarks.append(unused.describe(table, options))
        return Loaded(table, [column for column in self.places if column.is_id], sql)

    @property
    def titles(self) -> dict[str, str]:
        """The title of each column that was read."""
        places = {
            x.name: n for x, n in self.places.items() if x.name not in self.unread
        }
        if self.session is not None:
            places['session'] = self.session
        return {name: self.rows.header[place] for name, place in places.items()}

    def _find(self, columns: Sequence[Column]) -> Unused:
        """Finds the columns by their titles, and the time by its cells too."""
        found: Places = {}
        time = next((x for x in columns if x.kind == 'time' and x.title is None), None)
        for column in (column for column in columns if column is not time):
            with self._excusing(column):
                place = column.find(self.rows.header)
                found |= {} if place is None else {column: place}
        free = [n for n in range(len(self.rows.header)) if n not in found.values()]
        survey, of_time = Survey(self.db, self.rows, free), list[int]()
        if time is not None and self._may_have_times(time):
            with self._excusing(time):
                of_time = find_time(self.rows, time, survey, self.schema.time_format)
                found |= {time: of_time[0]} if of_time else {}
        if of_time[1:]:
            self.rows = with_joined_time(self.rows, of_time)
        self.places = {column: found[column] for column in columns if column in found}
        return Unused(self.rows, survey, [n for n in free if n not in of_time])

    def _may_have_times(self, time: Column) -> bool:
        """After a table without times, only a title can make a column the time."""
        titles = self.schema.titles
        return not titles or 'time' in titles or any(map(time.fits, self.rows.header))

    def _load(self, name: str, unused: Unused) -> Table:
        skips, further = self.reading.skip_incomplete, unused.to_load()
        has_sessions = self.session is not None
        if self.session is not None:
            further.append(sessions.to_load(self.rows.cells[self.session]))
        found = load_rows(
            *(self.db, name, self.rows, self.places, self.schema),
            *(skips, further, has_sessions),
        )
        self.schema = found.schema or self.schema
        self.remarks += found.remarks
        for column, place in self.places.items():
            if column.kind == 'item':
                ids.refuse_lists(
                    found.table, f'"{column.name}"', self.rows.header[place]
                )
        return found.table

    @contextmanager
    def _excusing(self, column: Column, table: Table | None = None) -> Iterator[None]:
        """Notes the fault of a column that may not be needed, in place of raising
        it."""
        import duckdb

        try:
            yield
        except (InputError, duckdb.Error) as error:
            is_known = self.is_piece and column.name in self.schema.titles
            is_needed = is_known or not column.optional or column.name == 'label'
            if is_needed or (table and _has_returns(table, column)):
                raise
            self.unread[column.name] = cause_of(error)

    def _settle_decimal_mark(self, table: Table, unused: Unused) -> None:
        """Records the mark that this table's numbers show, unless the user gives it."""
        cells = self.rows.cells
        numeric = [
            f'"{column.name}"'
            for column, place in self.places.items()
            if column.kind in ('number', 'weight') and not cells[place].is_number
        ]
        if numeric and self.reading.decimal_mark is None:
            others = (place for place in unused.places if not cells[place].is_number)
            mark = values.decimal_mark(table, numeric) or unused.survey.decimal_mark(
                others
            )
            self.schema = replace(
                self.schema, decimal_mark=mark or self.schema.decimal_mark
            )

    def _value(self, table: Table, column: Column) -> str:
        """Returns the SQL of a column's values, once every row is known to have one."""
        x = f'{table.sql}."{column.name}"'
        if column.kind == 'text':
            return f"coalesce({x}, '')"
        if column.kind != 'time':
            return self._number(table, column, x)
        must_fit = self.is_piece and self.reading.time_format is None
        times = read_times(table, x, self.schema, must_fit)
        self.has_dates = times.are_dates
        self.schema = replace(
            self.schema, time_format=times.format, date_orders=times.orders
        )
        return times.sql

    def _number(self, table: Table, column: Column, x: str) -> str:
        mark = self.schema.decimal_mark
        if self.rows.cells[self.places[column]].is_number:
            mark = None
        elif mark is None:
            values.refuse_unclear_points(table, x, column.name, self.rows.delimiter)
        number = values.number(table, x, mark=mark)
        if not table.any(f'{number} IS NULL'):
            return number
        what, blank = f'without a number for {column.name!r}', values.is_blank(x)
        table.refuse(x, f'{number} IS NULL AND NOT {blank}', what, values.SPELL)
        if not (column.may_be_blank and (self.is_piece or table.any(f'NOT {blank}'))):
            table.refuse(x, blank, what, '' if column.optional else values.SKIP)
        [count] = table.one('count(*)', blank)
        self.remarks.append(f'{count:,} row(s) have no {column.name}')
        return f"coalesce({number}, 'NaN'::FLOAT)"

    def _record(self, unused: Unused) -> dict[str, str]:
        """Records the titles, and returns the SQL of any hash of the other cells."""
        unread = [column.name for column in self.places if column.name in self.unread]
        cells = self.rows.cells
        numbered = (
            x.name for x, n in self.places.items() if x.is_id and cells[n].is_number
        )
        self.schema = replace(
            self.schema,
            titles={**self.schema.titles, **self.titles},
            others_key=unused.key(self.db, unread),
            whole_ids=sorted({*self.schema.whole_ids, *numbered}),
        )
        row_hash = unused.row_hash(unread)
        return {} if row_hash is None else {OTHERS: row_hash}

    def _options(self, columns: Sequence[Column]) -> set[str]:
        """Returns which of 'rating' and 'event' an option could still name a column
        for. A later piece gets no such advice, which could quote a user who is to be
        forgotten."""
        takes_ratings = any(x.name == 'rating' and x.may_be_blank for x in columns)
        if self.is_piece or not takes_ratings:
            return set()
        return {'rating', 'event'} - self.titles.keys()


def _has_returns(table: Table, column: Column) -> bool:
    """Returns whether these are quantities with returns, which would count as purchases
    if they were ignored."""
    is_quantity = column.name == 'quantity'
    return is_quantity and table.any(values.number(table, 'quantity') + ' < 0')
