"""The ways in which people spell times, as SQL over the text `x`. Dates become seconds
since 1970. One without a zone is in the connection's, which is `time_zone` or UTC."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch_geometric_gcl._utils import dates
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.quantiles import num_strays
from torch_geometric_gcl.serving.schema import Schema

CLOCKS = ['%H:%M', '%H:%M:%S', '%H:%M:%S.%n', '%I:%M%p', '%I:%M:%S%p', '%I:%M:%S.%n%p']
ISO = r'\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?'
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
NO_NUMBER = r':|\d[-/]\d'  # A time of day or a date has this, and no number does.
MONTH = r'(0?[1-9]|1[0-2])\.(19|20)\d\d|(19|20)\d\d\.(0?[1-9]|1[0-2])'
#: These numbers are dates if their column's title says so: days, or months.
NUMBERED_DATES = re.compile(rf'(3[6-9]|4\d|5[01])\d{{3}}([.,]\d+)?|{MONTH}')
FORMAT = "Give their format (--time-format), as '%d/%m/%Y %H:%M'"
ZONE = "Name the zone (--time-zone), as 'Europe/London'"
PLAIN = "If they are plain numbers, pass '--time-format number'"


class Values(NamedTuple):
    """Holds the SQL of a reading that every row has, and its range."""

    sql: str
    first: Any
    last: Any


class Times(NamedTuple):
    """Holds the SQL of the times, and the `format` and the date `orders` to record."""

    sql: str
    are_dates: bool
    format: str | None
    orders: Sequence[str]


def read_times(table: Table, x: str, schema: Schema, must_fit: bool) -> Times:
    """Reads times as the schema has them. Unless they `must_fit` it, dates may show an
    order of their own."""
    skip = f'{values.SKIP}, and name the column (--time-col)'
    table.refuse(x, f'{x} IS NULL', 'without a time', skip)
    form, orders = schema.time_format, schema.date_orders
    if form not in (None, 'number', 'unix', dates.DAYS):
        return Times(_by_format(table, x, str(form)), True, form, orders)
    is_months = form is None and not table.any(f"NOT regexp_full_match({x}, '{MONTH}')")
    numbers = None if is_months else _numbers(table, x)
    if numbers is not None:
        return _of_numbers(table, x, numbers, schema)
    if form == 'number' or (form == 'unix' and not _iso(table, x)):
        number = values.number(table, x, 'DOUBLE')
        table.refuse(x, f'{number} IS NULL', 'whose time is no number')
    iso = _iso(table, x)
    if iso is not None:
        return Times(iso.sql, True, form, orders)
    sql, orders = _dates(table, x, schema, must_fit)
    return Times(sql, True, form, orders)


def formatted(x: str, form: str) -> str:
    """Returns the seconds of a time in a given format, or NULL if it does not fit."""
    if re.fullmatch(r'(%[dmyYHMS])+', form):  # As a number, it has lost its first 0.
        width = len(form) + 2 * form.count('Y')
        x = f"CASE WHEN strlen({x}) = {width - 1} THEN '0' || {x} ELSE {x} END"
    return f'epoch(try_strptime({x}, {literal(form)})::TIMESTAMPTZ)'


def share_of_dates(table: Table, x: str) -> float:
    """Returns the share of the distinct texts that are dates in any order."""
    readings = Table(table.db, f'{table.name} times', _readings(table, x, True))
    seconds = ', '.join(f'"{order}"' for order in dates.ORDERS)
    count, size = readings.one(f'count(coalesce({seconds})), count(text)')
    return count / max(size, 1)


def _numbers(table: Table, x: str) -> Values | None:
    """Reads the times as whole numbers, which keep all their digits, or as floats."""
    if table.any(f"rowid < 100 AND regexp_matches({x}, '{NO_NUMBER}')"):
        return None
    whole = f'TRY_CAST({x} AS BIGINT)'
    is_exact = f"NOT (contains({x}, '.') OR contains({x}, 'e') OR contains({x}, 'E'))"
    found = _fit(table, f'CASE WHEN {is_exact} THEN {whole} END')
    return found or _fit(table, values.number(table, x, 'DOUBLE'))


def _of_numbers(table: Table, x: str, found: Values, schema: Schema) -> Times:
    """Says what numbers stand for. Once a log has shown that, nothing is guessed."""
    form, orders, number = schema.time_format, schema.date_orders, found.sql
    if form == 'unix':
        return Times(f'{number} / {_unit(number)}', True, form, orders)
    if form is None and schema.clock in (None, 'date') and _are_days(table, found):
        form = dates.DAYS
    if form == dates.DAYS and found.first <= dates.LAST_DAY:
        is_day = f'{number} BETWEEN 0 AND {dates.LAST_DAY}'
        table.refuse(x, f'NOT {is_day}', "whose time is no spreadsheet's day", PLAIN)
        moment = f"TIMESTAMP '{dates.DAY_ZERO}' + to_seconds(round({number} * 86400))"
        return Times(f'epoch(({moment})::TIMESTAMPTZ)', True, form, orders)
    if form != 'number' and schema.clock != 'number':
        _refuse_mixed_units(table, x, found)
        if schema.clock in (None, 'date'):
            _refuse_disguised(table, x)
    return Times(number, False, form, orders)


def _are_days(table: Table, found: Values) -> bool:
    if found.first >= SERIALS[1] or found.last < SERIALS[0]:
        return False
    is_day = f'{found.sql} >= {SERIALS[0]} AND {found.sql} < {SERIALS[1]}'
    return table.one('count(*)', f'NOT ({is_day})')[0] <= num_strays(table.size)


def _iso(table: Table, x: str) -> Values | None:
    seconds = f'epoch(TRY_CAST({x} AS TIMESTAMPTZ))'
    return _fit(table, f"CASE WHEN regexp_full_match({x}, '{ISO}') THEN {seconds} END")


def _fit(table: Table, sql: str) -> Values | None:
    """Returns the reading, if every row has it."""
    if table.any(f'rowid < 100 AND {sql} IS NULL'):
        return None
    query = f"""SELECT count(t), min(t), max(t)
        FROM (SELECT {sql} AS t FROM {table.sql}) WHERE isfinite(t)"""
    [(count, first, last)] = table.db.execute(query).fetchall()
    return Values(sql, first, last) if count == table.size else None


def _unit(number: str) -> str:
    """Returns the ticks in a second, for a Unix time from 1973 on."""
    return f'pow(1000, floor((log10(greatest({number}, 1e8)) - 8) / 3))'


def _refuse_disguised(table: Table, x: str) -> None:
    """Refuses numbers whose order is not that of the times which they stand for."""
    day = r'(0?[1-9]|[12]\d|3[01])', r'(0[1-9]|[12]\d|3[01])'
    month = r'(0?[1-9]|1[0-2])', r'(0[1-9]|1[0-2])'
    start = f'({day[0]}{month[1]}|{month[0]}{day[1]})'
    long = rf"regexp_full_match({x}, '{start}(19|20)\d\d(\d{{4}}|\d{{6}})?')"
    padded = rf'({day[1]}{month[1]}|{month[1]}{day[1]})\d\d|{day[1]}\.{month[1]}'
    short = f"regexp_full_match({x}, '{padded}')"
    if not table.any(f'NOT {long}') or (
        not table.any(f'NOT {short}') and table.any(f"prefix({x}, '0')")
    ):
        raise InputError(
            f'its times, such as {table.one(f"first({x})")[0]!r}, could be dates that '
            f"end in the year. Give their format (--time-format), as '%d%m%Y'. {PLAIN}"
        )


def _refuse_mixed_units(table: Table, x: str, found: Values) -> None:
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


def _by_format(table: Table, x: str, form: str) -> str:
    """Reads times by the user's format. ISO 8601 needs none, and may stand in."""
    if '%Z' in form:
        unclear = rf"regexp_matches({x}, '\b([ABCINS]ST|ART|ECT)\b')"
        fix = f'{ZONE}, and give no format'
        table.refuse(x, unclear, 'whose zone could be one of several', fix)
    sql = formatted(x, form)
    found = _fit(table, sql) or _iso(table, x)
    if found is None:
        table.refuse(x, f'{sql} IS NULL', f'whose time does not fit {form!r}', FORMAT)
    return sql if found is None else found.sql


def _dates(
    table: Table, x: str, schema: Schema, must_fit: bool
) -> tuple[str, Sequence[str]]:
    """Reads each distinct text with each order of day and month. Returns the SQL of the
    seconds, and the orders that fit."""
    query = _readings(table, x, schema.time_zone is not None)
    readings = Table(table.db, f'{table.name} times', query)

    def refuse(condition: str, what: str, fix: str = FORMAT) -> None:
        if readings.any(condition):
            texts = f'SELECT text FROM {readings.sql} WHERE {condition}'
            table.refuse(x, f'{x} IN ({texts})', what, fix)

    def fits_none(orders: Sequence[str]) -> str:
        return ' AND '.join(f'"{order}" IS NULL' for order in orders)

    refuse('is_unclear', 'whose zone could be one of several', ZONE)
    refuse(fits_none([*dates.ORDERS]), 'whose time is no number or date')
    if must_fit:
        what = f"whose date does not have the {schema.date_orders[0]}, as the run's do"
        refuse(fits_none(schema.date_orders), what)
    fits = [order for order in dates.ORDERS if not readings.any(fits_none([order]))]
    if not fits:
        raise InputError(f'its times are not all spelled in one way. {FORMAT}')
    first, *others = [order for order in fits if order in schema.date_orders] or fits
    for other in others:
        refuse(f'"{first}" != "{other}"', 'whose date can be read in two ways')
    return f'(SELECT "{first}" FROM {readings.sql} WHERE text = {x})', (first, *others)


def _readings(table: Table, x: str, has_zone: bool) -> str:
    hours = ' '.join(f"WHEN '{name}' THEN {n}" for name, n in ZONES.items())
    local = (
        rf"""clock + CASE WHEN regexp_matches(day, '^\d{{4}} ')
            THEN try_strptime(day, {dates.LONG_YEAR_FIRST})
            ELSE try_strptime(day, {formats + dates.NAMED + dates.MONTHS}) END"""
        for formats in dates.ORDERS.values()
    )
    seconds = ', '.join(
        f"""CASE WHEN east IS NOT NULL THEN epoch({time}) - 3600 * east
            WHEN is_named THEN epoch(timezone(zone, {time}))
            WHEN zone = '' OR is_short THEN epoch(({time})::TIMESTAMPTZ)
            END AS "{order}" """
        for order, time in zip(dates.ORDERS, local, strict=True)
    )
    return rf"""
        WITH texts AS (SELECT DISTINCT {x} AS text FROM {table.sql}),
        parts AS (
            SELECT text,
                unnest(regexp_extract(text, '{dates.PARTS}', ['date', 'hour', 'zone']))
            FROM texts),
        offsets AS (
            SELECT *, unnest(regexp_extract(zone, '{OFFSET}', ['sign', 'h', 'm']))
            FROM parts),
        found AS (
            SELECT text, zone,
                CASE WHEN regexp_matches(date, '[0-9]') -- Or 'epoch' would be a date.
                    THEN trim(regexp_replace(date, '{dates.SEPARATORS}', ' ', 'g'))
                END AS day,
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
