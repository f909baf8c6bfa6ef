"""The columns of a table that are not read. They are named, and they tell rows
apart."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.columns import plain
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.events import OTHERS
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.survey import FEW, Survey
from torch_geometric_gcl.data.io.table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_HASHED = 32  # So many of these columns tell rows apart.
COUNTERS = '', 'unnamed0', 'index'  # These titles only number the rows of one file.


@dataclass(frozen=True)
class Unused:
    """Holds the `places` of such columns among the `rows`, and a `survey` of them."""

    rows: Rows
    survey: Survey
    places: list[int]

    def to_load(self) -> list[str]:
        """Returns the SQL of what a table keeps of them: any kinds, and a hash."""
        cells = self.rows.cells
        kept = [f'{values.trimmed(cells[n].text)} AS c{n}' for n in self._with_kinds]
        if self._hashed:
            kept.append(f'{_hash(cells[n].text for n in self._hashed)} AS {OTHERS}')
        return kept

    def row_hash(self, unread: Collection[str]) -> str | None:
        """Returns the SQL of a number above 0 that tells rows apart by these cells, and
        by those of some loaded columns that have turned out to be `unread`."""
        parts = [OTHERS] if self._hashed else []
        parts += [f'"{name}"' for name in unread]
        return f'((hash({", ".join(parts)}) >> 33) | 1)::INTEGER' if parts else None

    def key(self, db: 'DuckDBPyConnection', unread: Collection[str]) -> int | None:
        """Returns a number that two tables share only if their `row_hash` is of the
        same columns, and by the same function."""
        titles = [*(plain(self.rows.header[n]) for n in self._hashed), *unread]
        if not titles:
            return None
        query = f'SELECT ({_hash(map(literal, titles))} >> 1)::BIGINT'
        return db.execute(query).fetchall()[0][0]

    def describe(self, table: Table, options: Collection[str]) -> str:
        """Names the columns, and says which of the `options` 'rating' and 'event' could
        read them."""
        entries, hint = [], ''
        for place in self.places:
            entry = title = repr(self.rows.titles[place])
            if 'event' in options and place in self._with_kinds:
                kinds = _commonest(table, f'c{place}')
                entry += f' (the kinds {kinds}; --event-col reads kinds of event)'
            elif 'rating' in options and self.survey.holds_verdicts(place):
                entry += f' (to drop its 0s, pass --rating-col {title} --min-rating 1)'
            elif 'rating' in options and self.survey.holds_numbers(place):
                hint = ' (--rating-col or --weight-col reads numbers)'
            entries.append(entry)
        return f'not used: {", ".join(entries)}{hint}'

    @cached_property
    def _with_kinds(self) -> list[int]:
        return [place for place in self.places if self.survey.holds_kinds(place)]

    @cached_property
    def _hashed(self) -> list[int]:
        """The places of the columns that tell rows apart, in the order of their
        titles."""
        titled = sorted((plain(self.rows.header[n]), n) for n in self.places)
        return [
            place
            for title, place in titled
            if title not in COUNTERS and not self.rows.cells[place].is_nested
        ][:MOST_HASHED]


def _hash(cells: Iterable[str]) -> str:
    texts = (f"coalesce(({cell})::VARCHAR, '')" for cell in cells)
    return f'hash({", ".join(texts)})'


def _commonest(table: Table, x: str) -> str:
    query = f"""SELECT {x}[:30] FROM {table.sql} WHERE {x} IS NOT NULL
        GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT {FEW + 1}"""
    kinds = [repr(kind) for (kind,) in table.db.execute(query).fetchall()]
    return ', '.join(kinds if len(kinds) <= FEW else [*kinds[:FEW], '...'])
