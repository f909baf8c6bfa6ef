"""Reading the table of a relation, once its columns are told apart."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from torch_geometric_gcl._utils.columns import (
    ITEM,
    RELATION,
    TIME,
    USER,
    WEIGHT,
    Column,
    plain,
)
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.id_sets import IdSet
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.database import label_of, open_database
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.loading import Loader
from torch_geometric_gcl.data.io.log import log_of
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.survey import Survey, find_time
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.io.unused import COUNTERS
from torch_geometric_gcl.data.relation_edges import KnownIds, RelationTable
from torch_geometric_gcl.data.relation_ends import ENTITY, TAIL, Candidate, End, Matcher
from torch_geometric_gcl.serving.schema import SETTINGS, Schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SHARED = *SETTINGS, 'skip_incomplete'  # These settings of the log hold here too.
MOST_IDS = 200_000  # The distinct ids among so many rows tell what a column holds.


def read_relation(
    source: Any, name: str, known: KnownIds, reading: ReadConfig, schema: Schema
) -> RelationTable:
    """Reads a relation beside a log with this schema. If that has a relation of the
    same name, the table is a further piece of it."""
    titles = schema.with_settings(dict(reading)).titles
    matcher, earlier = Matcher(known.sets, titles, name), schema.relations.get(name)
    time = TIME.as_in(earlier.titles if earlier else titles)._replace(flag='')
    own = ReadConfig(**{x: getattr(reading, x) for x in SHARED})
    start = earlier or replace(schema, titles={}, relations={}, others_key=None)
    with (
        open_database(own.time_zone or schema.time_zone) as database,
        database.opened(source, _wanted(titles, known), own) as rows,
    ):
        rows = _titled(rows, matcher)
        loader = Loader(database.db, own, start, is_piece=earlier is not None)
        candidates, signed = _survey(database.db, rows, time, matcher, loader.schema)
        ends = _ends(candidates, matcher, earlier)
        columns = _columns(ends, candidates, signed)
        loader.load('train', label_of(source), rows, [*columns, time])
        for cause in loader.unread.values():  # Without times it would tell the future.
            raise InputError(cause.removeprefix(f'Cannot read {label_of(source)}: '))
        log = log_of(loader)
    is_titled = any(matcher.named(end.title) for end in ends)
    found = replace(
        log.schema,
        id_kinds=dict(ends),
        takes_logged_items=ends[0].kind == 'item' and not is_titled,
    )
    return RelationTable(
        replace(log, schema=found),
        ends,
        [log.ids[column.kind] for column in columns[:2]],
        is_piece=earlier is not None,
    )


def _wanted(titles: Mapping[str, str], known: KnownIds) -> Wanted:
    """Returns what tells a relation's header from a title line, and from a row."""
    spellings = (x for column in (USER, ITEM) for x in column.as_in(titles).spellings)
    either = Column('user or item', 'item', (*spellings,))
    return Wanted(
        [either], takes_all=True, may_lack_header=True, is_known=known.has_any
    )


def _titled(rows: Rows, matcher: Matcher) -> Rows:
    """Gives each column a title of its own."""
    if rows.shape is not None:
        return rows._replace(header=matcher.titles_of_matrix(rows.shape))
    header = rows.titles if not any(rows.header) else rows.header
    unique = [f'{x} 2' if x and x in header[:n] else x for n, x in enumerate(header)]
    return rows._replace(header=unique)


def _survey(
    db: 'DuckDBPyConnection', rows: Rows, time: Column, matcher: Matcher, schema: Schema
) -> tuple[list[Candidate], set[str]]:
    """Returns the columns that may hold ids, and the titles of those with a minus."""
    survey = Survey(db, rows, range(len(rows.header)))
    cells = (values.trimmed(cell.id or cell.text) for cell in rows.cells)
    columns = ', '.join(f'{cell} AS c{n}' for n, cell in enumerate(cells))
    table = Table(db, 'ends', f'SELECT {columns} FROM {rows.source}')
    found = {
        n: Candidate(title, _ids_in(table, f'c{n}'), survey.holds_numbers(n))
        for n, title in enumerate(rows.header)
        if plain(title) not in COUNTERS and not WEIGHT.fits(title)
    }
    of_ids = [n for n, column in found.items() if matcher.evident(column)]
    of_time = find_time(rows, time, survey, schema.time_format, taken=of_ids)
    signed = {x.title for n, x in found.items() if table.any(f"prefix(c{n}, '-')")}
    return [column for n, column in found.items() if n not in of_time], signed


def _ids_in(table: Table, x: str) -> IdSet:
    """Returns the distinct cells among rows that are spread over the table."""
    query = f"""SELECT DISTINCT {values.without_point(x)} FROM {table.sql}
        WHERE {x} IS NOT NULL AND rowid % {table.size // MOST_IDS + 1} = 0"""
    return IdSet({name for (name,) in table.db.execute(query).fetchall()})


def _ends(
    candidates: list[Candidate], matcher: Matcher, earlier: Schema | None
) -> list[End]:
    """Returns the ends of a table. Those of a later piece are the earlier ones."""
    if earlier is None:
        return matcher.ends(candidates)
    titles, kinds = {plain(x.title): x.title for x in candidates}, earlier.id_kinds
    if all(plain(title) in titles for title in kinds):
        return [End(titles[plain(title)], kind) for title, kind in kinds.items()]
    ends = matcher.ends(candidates)
    if [end.kind for end in ends] != [*kinds.values()]:
        raise InputError(
            f"its columns must be those of the run's relation {matcher.name!r}, "
            f'{", ".join(map(repr, kinds))}: if it is another, rename it'
        )
    return ends


def _columns(
    ends: list[End], candidates: list[Candidate], signed: set[str]
) -> list[Column]:
    """Returns the columns to read but the time. The only further column of numbers is
    read if it has negative ones, such as those of distrust."""
    kinds = [
        end.kind if end.kind in ('user', 'item', ENTITY) else 'linked' for end in ends
    ]
    kinds = [ENTITY, ENTITY] if ends[1].kind == TAIL else kinds
    columns = [
        Column('source', kinds[0], title=ends[0].title),
        Column('target', kinds[1], title=ends[1].title),
        WEIGHT._replace(optional=True),
    ]
    others = [x.title for x in candidates if x.title not in dict(ends)]
    if ends[1].kind == TAIL and others:
        title = max(others, key=RELATION.fits)
        columns.append(Column('kind', 'text', title=title))
    numeric = {x.title for x in candidates if x.holds_numbers} - dict(ends).keys()
    numeric -= {x.title for x in columns}
    if len(numeric) == 1 and numeric <= signed:
        columns.append(
            Column('value', 'number', title=numeric.pop(), may_be_blank=True)
        )
    return columns
