"""Reading a time that a caller gives, as the times of the log were read."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from torch_geometric_gcl._utils import dates
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.serving.schema import Schema

TIMES_OF_DAY = '%H:%M', '%H:%M:%S', '%H:%M:%S.%f', '%I:%M%p', '%I:%M:%S%p'
COMPACT = '%Y%m%d%H%M%S'  # A number may also end after its day, hour or minute.


def time_on_clock(time: Any, schema: Schema) -> float:
    """Returns a date, or a time as the log spells it, in the unit of the log."""
    text, ticks = str(time).strip(), dates.TICKS.get(schema.clock or 'date')
    try:
        if text.lower() in ('', 'nan', 'nat', 'none', '<na>'):
            raise InputError('it is missing')
        if ticks is None:
            return _number(text)
        moment = _formatted(text, schema)
        if moment is None and re.fullmatch(r'-?\d+(\.\d*)?(e\+\d+)?', text):
            moment = _numbered(_number(text), schema)
            if moment is None:
                return _unix(_number(text), ticks)
        moment = moment or _spelled(text, schema)
        if moment.tzinfo is None:
            zone = ZoneInfo(schema.time_zone) if schema.time_zone else UTC
            moment = moment.replace(tzinfo=zone)
        return moment.timestamp() * ticks
    except ValueError as error:
        raise InputError(
            f'Cannot read the time {time!r} ({error}): give a date such '
            "as '2024-05-31 14:00', or a number in the log's own unit"
        ) from None


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise InputError("the log's times are plain numbers")


def _formatted(text: str, schema: Schema) -> datetime | None:
    """Reads a time by the format that the user has given for the log."""
    form = schema.time_format
    return _parsed(text, [form]) if form and '%' in form else None


def _numbered(number: float, schema: Schema) -> datetime | None:
    """Reads a spreadsheet's day, or a date such as 20240131."""
    if schema.time_format == dates.DAYS and 0 <= number <= dates.LAST_DAY:
        seconds = timedelta(seconds=round(number * 86_400))
        return datetime.fromisoformat(dates.DAY_ZERO) + seconds
    digits = f'{number:.0f}'
    may_be_date = len(digits) == 8 or schema.clock in (None, 'date')
    if may_be_date and re.fullmatch(r'(19|20)(\d\d){3,6}', digits):
        return _parsed(digits, [COMPACT[: len(digits) - 2]])
    return None


def _unix(number: float, ticks: int) -> float:
    """Converts a Unix time from 1973 on, whose size tells its unit. A smaller number is
    in the log's unit already."""
    if number < 1e8:
        return number
    own = 1000 ** ((len(f'{number:.0f}') - 9) // 3)
    return number if own == ticks else number * ticks / own


def _spelled(text: str, schema: Schema) -> datetime:
    """Reads a date in ISO 8601, or with its day and month in the order of the log."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    parts = re.fullmatch(dates.PARTS, text)
    date, hour, zone = parts.groups('') if parts else ('', '', '')
    date = re.sub(dates.SEPARATORS, ' ', date).strip()
    clear = [*dates.LONG_YEAR_FIRST, *dates.NAMED, *dates.MONTHS]
    days = {_parsed(date, dates.ORDERS[x] + clear) for x in schema.date_orders}
    found = [day for day in days if day is not None]
    clock = _parsed(hour.replace(' ', '').replace(',', '.') or '0:00', TIMES_OF_DAY)
    if found[1:]:
        raise InputError('it can be read in two ways')
    if not found or clock is None or zone:
        raise InputError('it is spelled as no date of the log')
    return datetime.combine(found[0], clock.time())


def _parsed(text: str, formats: Iterable[str]) -> datetime | None:
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return None
