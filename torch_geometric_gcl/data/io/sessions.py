"""The column of sessions or baskets. Only which rows share one matters, so each is
kept as a hash. It still tells rows apart, as the columns that are not read do."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.rows import Cell
from torch_geometric_gcl.data.io.unused import Unused
from torch_geometric_gcl.serving.spellings import visitor_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_X = '"session"'
#: These are the SQL of a loaded session, of its number, and of its stand-in for a user.
TEXT = f'CASE WHEN strlen({_X}) > 4 OR NOT {values.is_blank(_X)} THEN {_X} END'
NUMBER = f'CASE WHEN {TEXT} IS NULL THEN -1 ELSE (hash({_X}) >> 33)::INTEGER END'
VISITOR = f'{literal(visitor_of(""))} || {TEXT}'

SAMPLE = 20_000  # So many rows tell whether a column holds users.
FEWEST_USERS, MOST_SESSIONS = 10, 30  # The second is for each user, on average.


def find(
    db: 'DuckDBPyConnection',
    column: Column,
    taken: Mapping[Column, int],
    unused: Unused,
) -> int | None:
    """Returns the place of the sessions. It is that of the users in a log that has
    none, and otherwise one that no other column has `taken`."""
    rows = unused.rows
    place = column.find_first(rows.header)
    if place is None or rows.cells[place].is_nested:
        return None
    other = next((x for x, n in taken.items() if n == place), None)
    if other is None:
        return place
    if other.stand_in is None:
        return None
    if column.title is None and column.usual is None:
        _refuse_likely_users(db, place, unused)
    return place


def to_load(cell: Cell) -> str:
    return f'({values.trimmed(cell.id or cell.text)})::VARCHAR AS {_X}'


def _refuse_likely_users(db: 'DuckDBPyConnection', place: int, unused: Unused) -> None:
    """A log is not taken for anonymous if another column groups its sessions as users
    would."""
    rows = unused.rows
    for other in (n for n in unused.places if not rows.cells[n].is_nested):
        query = f"""
            SELECT count(DISTINCT a), count(DISTINCT b), count(DISTINCT (a, b))
            FROM (SELECT {rows.cells[place].text} AS a, {rows.cells[other].text} AS b
                FROM {rows.source} LIMIT {SAMPLE})
            WHERE a IS NOT NULL AND b IS NOT NULL"""
        [(sessions, users, pairs)] = db.execute(query).fetchall()
        least = max(FEWEST_USERS, sessions / MOST_SESSIONS)
        if pairs == sessions and least <= users < sessions:
            raise InputError(
                f"it has no column named 'user', and {rows.titles[other]!r} looks like "
                'one: name it (--user-col), or if the visitors are anonymous, name the '
                f'sessions (--session-col {rows.titles[place]!r})'
            )
