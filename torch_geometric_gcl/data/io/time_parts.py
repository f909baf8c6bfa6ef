"""Times that are spread over several columns."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from torch_geometric_gcl._utils.columns import words_of
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.rows import Cell, Rows

UNITS = 'year', 'month', 'day', 'hour', 'minute', 'second'


def find_units(header: Sequence[str], places: Iterable[int]) -> list[int]:
    """Returns the places of a year, its month, and as many finer units as follow. Their
    titles differ only in the unit, as 'order_year' and 'order_month' do."""
    titled = {words_of(header[n]): n for n in places}
    longest = list[int]()
    for title in (x for x in titled if 'year' in x.split()):
        wanted = (title.replace('year', unit) for unit in UNITS)
        found = [titled[x] for x in takewhile(lambda x: x in titled, wanted)]
        longest = max(longest, found, key=len)
    return longest if len(longest) > 1 else []


def with_joined_time(rows: Rows, places: Sequence[int]) -> Rows:
    """Returns the rows with one column for a time in the place of its first part. The
    parts are a date and a time of day, or units that such a time may follow."""
    cells, header = [*rows.cells], [*rows.header]
    units = find_units(header, places)
    texts = [cells[n].text for n in places if n not in units]
    if units:
        numbers = [values.without_point(f'trim({cells[n].text})') for n in units]
        texts = [*_spelled(numbers), *texts]
        header[places[0]] = ' + '.join(header[n] for n in places)
    cells[places[0]] = Cell(" || ' ' || ".join(f'({text})' for text in texts))
    return rows._replace(cells=cells, header=header)


def _spelled(units: list[str]) -> list[str]:
    """Returns the SQL of the date, and of any time of day. A month may be a name."""
    year, month, day, *clock = units if len(units) > 2 else [*units, "'1'"]
    as_number = f"{year} || '-' || {month} || '-' || {day}"
    as_name = f"{day} || ' ' || {month} || ' ' || {year}"
    date = f"CASE WHEN {month} ~ '\\d+' THEN {as_number} ELSE {as_name} END"
    if not clock:
        return [date]
    clock = clock if len(clock) > 1 else [*clock, "'0'"]
    padded = (f"repeat('0', 2 - strlen({x})) || {x}" for x in clock)
    return [date, " || ':' || ".join(padded)]
