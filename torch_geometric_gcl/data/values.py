"""The ways in which people spell numbers and times, as SQL over the text `x`.
A reading is NULL where it does not fit."""

from torch_geometric_gcl.data.formats import literal

NAMED = ['%d %b %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y', '%a %d %b %Y']
ORDERS = [  # Of a date without its separators. A two-digit year is tried first.
    ['%d %m %y', '%d %m %Y'],
    ['%m %d %y', '%m %d %Y'],
    ['%y %m %d'],
]
CLOCKS = ['%H:%M', '%H:%M:%S', '%H:%M:%S.%f', '%I:%M %p', '%I:%M:%S %p']


def _finite(value: str) -> str:
    return f'CASE WHEN isfinite({value}) THEN {value} END'


def trimmed(cell: str) -> str:
    """`trim` is slow, so ASCII without a space at either end is spared it."""
    x = f'({cell})'
    bare = f"strlen({x}) = length({x}) AND {x} >= '!' AND NOT suffix({x}, ' ')"
    return f"CASE WHEN {bare} THEN {x} ELSE nullif(trim({x}), '') END"


def number(x: str, kind: str = 'FLOAT') -> str:
    """A comma is decimal unless three digits follow, which could be thousands."""
    comma = rf"regexp_replace({x}, '^(-?\d+),(\d\d?)$', '\1.\2')"
    return _finite(f'coalesce(TRY_CAST({x} AS {kind}), TRY_CAST({comma} AS {kind}))')


def times(x: str, time_format: str | None) -> list[list[str]]:
    """Groups of readings, to be tried in order. Those of one group are rivals.
    Dates become seconds since 1970, in UTC unless they name a zone."""
    if time_format is not None:
        return [[f'epoch(try_strptime({x}, {literal(time_format)}))']]
    whole = (
        f"CASE WHEN NOT regexp_matches({x}, '[.eE]') THEN TRY_CAST({x} AS BIGINT) END"
    )
    iso = rf"""CASE WHEN regexp_matches({x}, '^\d{{4}}\D')
        THEN epoch(TRY_CAST(replace({x}, '/', '-') AS TIMESTAMPTZ)) END"""
    at = r"'\d\d?:\d\d.*'"
    day = rf"trim(regexp_replace(regexp_replace({x}, {at}, ''), '[\s,./-]+', ' ', 'g'))"
    clock = f"coalesce(nullif(regexp_extract({x}, {at}), ''), '0:00')"
    seconds = f'epoch(try_strptime({clock}, {CLOCKS})::TIME)'
    dates = [
        f"""coalesce({iso}, CASE WHEN NOT regexp_matches({x}, '^\\d{{4}}')
            THEN epoch(try_strptime({day}, {order + NAMED})) + {seconds} END)"""
        for order in ORDERS
    ]
    return [[whole], [number(x, 'DOUBLE')], [iso], dates]
