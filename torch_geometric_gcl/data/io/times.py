"""The ways in which people spell times, as SQL over the text `x`. Dates become seconds
since 1970. One without a zone is in the connection's, which is `time_zone` or UTC."""

import re
from typing import Any, NamedTuple

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.table import Table

NAMED = ['%d %b %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y', '%a %d %b %Y']
ORDERS = [  # Of a date without its separators. A two-digit year is tried first.
    ['%d %m %y', '%d %m %Y'],
    ['%m %d %y', '%m %d %Y'],
    ['%y %m %d'],
]
CLOCKS = ['%H:%M', '%H:%M:%S', '%H:%M:%S.%n', '%I:%M%p', '%I:%M:%S%p', '%I:%M:%S.%n%p']
ISO = r'\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?'
PARTS = r'(?i)^(.*?)(?:T?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AP]M\b)?)\s*(.*))?$'
OFFSET = r'^(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?$'
ZONES = {  # The hours east of UTC, for abbreviations with one usual meaning.
    'Z': 0,
    'UTC': 0,
    'GMT': 0,
    'WET': 0,
    'WEST': 1,
    'CET': 1,
    'CEST': 2,
    'EET': 2,
    'EEST': 3,
    'MSK': 3,
    'JST': 9,
    'KST': 9,
    'AEST': 10,
    'AEDT': 11,
    'EST': -5,
    'EDT': -4,
    'MST': -7,
    'MDT': -6,
    'PST': -8,
    'PDT': -7,
    'HST': -10,
}
SERIALS = 36526, 51136  # A spreadsheet numbers the days from 2000 to 2040 so.
FORMAT = "Give their format (--time-format), as '%d/%m/%Y %H:%M'"
ZONE = "Name the zone (--time-zone), as 'Europe/London'"
PLAIN = "If they are plain numbers, pass '--time-format number'"


class Times(NamedTuple):
    sql: str
    are_dates: bool
    first: Any
    last: Any


def read_times(table: Table, x: str, reading: ReadConfig) -> Times:
    skip = f'{values.SKIP}, and name the column (--time-col)'
    table.refuse(x, f'{x} IS NULL', 'without a time', skip)
    form = reading.time_format
    if form not in (None, 'number', 'unix'):
        return _formatted(table, x, str(form))
    # DuckDB would take 'epoch' and 'infinity' for dates.
    table.refuse(
        x, f"NOT regexp_matches({x}, '[0-9]')", 'whose time is no number or date'
    )
    whole = (
        f"CASE WHEN NOT regexp_matches({x}, '[.eE]') THEN TRY_CAST({x} AS BIGINT) END"
    )
    found = _fit(table, whole, False)
    found = found or _fit(table, number := values.number(table, x, 'DOUBLE'), False)
    if found is None and form is not None:
        table.refuse(x, f'{number} IS NULL', 'whose time is no number')
    if found is None:
        iso = f"""CASE WHEN regexp_full_match({x}, '{ISO}')
            THEN epoch(TRY_CAST({x} AS TIMESTAMPTZ)) END"""
        return _fit(table, iso, True) or _dates(table, x, reading.time_zone is not None)
    if form == 'unix':
        return _all(table, f'{found.sql} / {_unit(found.sql)}', True)
    if form is None and SERIALS[0] <= found.first and found.last < SERIALS[1]:
        moment = f"TIMESTAMP '1899-12-30' + to_seconds(round({found.sql} * 86400))"
        return _all(table, f'epoch(({moment})::TIMESTAMPTZ)', True)
    if form is None:
        _refuse_disguised(table, x, found)
    return found


def _fit(table: Table, sql: str, are_dates: bool) -> Times | None:
    """Returns the reading, if every row has it."""
    if table.any(f'rowid < 100 AND {sql} IS NULL'):
        return None
    query = f"""SELECT count(t), min(t), max(t)
        FROM (SELECT {sql} AS t FROM {table.sql}) WHERE isfinite(t)"""
    [(count, first, last)] = table.db.execute(query).fetchall()
    return Times(sql, are_dates, first, last) if count == table.size else None


def _all(table: Table, sql: str, are_dates: bool) -> Times:
    found = _fit(table, sql, are_dates)
    assert found is not None
    return found


def _unit(number: str) -> str:
    """Returns the ticks in a second, for a Unix time from 1973 on."""
    return f'pow(1000, floor((log10(greatest({number}, 1e8)) - 8) / 3))'


def _refuse_disguised(table: Table, x: str, found: Times) -> None:
    """Numbers whose order is not that of the times which they stand for."""
    day = r'(0?[1-9]|[12]\d|3[01])', r'(0[1-9]|[12]\d|3[01])'
    month = r'(0?[1-9]|1[0-2])', r'(0[1-9]|1[0-2])'
    start = f'({day[0]}{month[1]}|{month[0]}{day[1]})'
    long = rf"regexp_full_match({x}, '{start}(19|20)\d\d(\d{{4}}|\d{{6}})?')"
    short = rf"(strlen({x}) = 6 AND regexp_full_match({x}, '{start}\d\d'))"
    if not table.any(f'NOT {long}') or (
        not table.any(f'NOT {short}') and table.any(f"prefix({x}, '0')")
    ):
        raise InputError(
            f'its times, such as {table.one(f"first({x})")[0]!r}, could be dates that '
            f"end in the year. Give their format (--time-format), as '%d%m%Y'. {PLAIN}"
        )
    if found.last < 100 * max(found.first, 1e9):
        return
    unit, is_large = _unit(found.sql), f'{found.sql} >= 1e8'
    count, least, latest = table.one(
        f'count(DISTINCT {unit}), min({unit}), max({found.sql} / {unit})', is_large
    )
    if count > 1 and latest < 5e9:
        table.refuse(
            x,
            f'{unit} > {least}',
            'whose time seems to be in a finer unit than the rest, as milliseconds are',
            f"To read each by its size, pass '--time-format unix'. {PLAIN}",
        )


def _formatted(table: Table, x: str, form: str) -> Times:
    text = x
    if re.fullmatch(r'(%[dmyYHMS])+', form):  # As a number, it has lost its first 0.
        width = len(form) + 2 * form.count('Y')
        text = f"CASE WHEN strlen({x}) = {width - 1} THEN '0' || {x} ELSE {x} END"
    if '%Z' in form:
        unclear = rf"regexp_matches({x}, '\b([ABCINS]ST|ART|ECT)\b')"
        fix = f'{ZONE}, and give no format'
        table.refuse(x, unclear, 'whose zone could be one of several', fix)
    sql = f'epoch(try_strptime({text}, {literal(form)})::TIMESTAMPTZ)'
    if (found := _fit(table, sql, True)) is None:
        table.refuse(x, f'{sql} IS NULL', f'whose time does not fit {form!r}', FORMAT)
    return found or _all(table, sql, True)


def _dates(table: Table, x: str, has_zone: bool) -> Times:
    """Takes each distinct text apart, and reads it with each order of day and month."""
    name = f'{table.name} times'
    readings = Table(table.db, name, _readings(table, x, has_zone))

    def among(condition: str) -> str:
        return f'{x} IN (SELECT text FROM {readings.sql} WHERE {condition})'

    orders = [f'order{n}' for n in range(len(ORDERS))]
    unfit = ' AND '.join(f'{order} IS NULL' for order in orders)
    table.refuse(x, among('is_unclear'), 'whose zone could be one of several', ZONE)
    table.refuse(x, among(unfit), 'whose time is no number or date', FORMAT)
    fits = [order for order in orders if not readings.any(f'{order} IS NULL')]
    if not fits:
        raise InputError(f'its times are not all spelled in one way. {FORMAT}')
    for other in fits[1:]:
        what = 'whose date can be read in two ways'
        table.refuse(x, among(f'{fits[0]} != {other}'), what, FORMAT)
    sql = f'(SELECT {fits[0]} FROM {readings.sql} WHERE text = {x})'
    return Times(sql, True, *readings.one(f'min({fits[0]}), max({fits[0]})'))


def _readings(table: Table, x: str, has_zone: bool) -> str:
    hours = ' '.join(f"WHEN '{name}' THEN {n}" for name, n in ZONES.items())
    local = (
        rf"""clock + CASE WHEN regexp_matches(day, '^\d{{4}} ')
            THEN try_strptime(day, '%Y %m %d')
            ELSE try_strptime(day, {order + NAMED}) END"""
        for order in ORDERS
    )
    seconds = ', '.join(
        f"""CASE WHEN east IS NOT NULL THEN epoch({time}) - 3600 * east
            WHEN is_named THEN epoch(timezone(zone, {time}))
            WHEN zone = '' OR is_short THEN epoch(({time})::TIMESTAMPTZ)
            END AS order{n}"""
        for n, time in enumerate(local)
    )
    return rf"""
        WITH texts AS (SELECT DISTINCT {x} AS text FROM {table.sql}),
        parts AS (
            SELECT text,
                unnest(regexp_extract(text, '{PARTS}', ['date', 'hour', 'zone']))
            FROM texts),
        offsets AS (
            SELECT *, unnest(regexp_extract(zone, '{OFFSET}', ['sign', 'h', 'm']))
            FROM parts),
        found AS (
            SELECT text, zone,
                trim(regexp_replace(date, '[\s,./-]+', ' ', 'g')) AS day,
                try_strptime(
                    if(hour = '', '0:00', translate(hour, ', ', '.')), {CLOCKS}
                )::TIMESTAMP - TIMESTAMP '1900-01-01' AS clock,
                CASE upper(zone) {hours} ELSE TRY_CAST(sign || '1' AS INT)
                    * (TRY_CAST(h AS INT) + coalesce(TRY_CAST(m AS INT), 0) / 60)
                END AS east,
                contains(zone, '/') AND zone IN (SELECT name FROM pg_timezone_names())
                    AS is_named,
                regexp_full_match(zone, '[A-Z]{{2,5}}') AS is_short
            FROM offsets)
        SELECT text, {seconds},
            is_short AND east IS NULL AND {not has_zone} AS is_unclear
        FROM found"""
