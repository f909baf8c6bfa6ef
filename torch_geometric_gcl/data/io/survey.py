"""What the columns of a table hold, whatever their titles say."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils import dates
from torch_geometric_gcl._utils.columns import Column, shown_titles, words_of
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.io import times, values
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.io.time_parts import find_units

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SAMPLE = 1000  # So many rows tell what a column holds.
MOST = 0.8  # A column holds what this share of its cells are.
FEW = 12  # A column with no more distinct texts than this may hold kinds of event.
#: A date has two numbers that something separates, or a number beside a month's name.
DATE = re.compile(r'(?=.*\d{4}|\d\d\D\d\d\D\d\d|.*/|.*[a-z]{3})(?=.*\d).{6,40}', re.I)
#: In any language, a year beside a time of day, or after a day and a word, is a date.
FOREIGN = re.compile(
    r'(?=.*(19|20)\d\d)(.*\d:\d\d:\d\d.*|\d{8}T\d{4}.*|[0-3]?\d\W+[^\d]{3,16}\d{4}\b.*)'
)
#: A number that could be a date is none under such a title, and one under the other.
OF_IDS = re.compile(
    r'(id|no|nr|number|code|key|phone|mobile|session|invoice|order|ean|upc|isbn)\b'
)
OF_TIMES = re.compile(r'date|time|stamp|epoch|\b(dat|day|ts|dt|at|on|when|since)$')
UNIX = re.compile(r'(1\d|[89])\d{8}(\d{3}){0,3}(\.\d+)?')  # From 1995 to 2033.
COMPACT = re.compile(r'(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}')
DAY_AND_HOUR = re.compile(r'4\d{4}[.,](\d{4,}|[27]?5|[1368][27]5)')  # In a spreadsheet.
NUMBER = re.compile(r'[-+]?[\d.,]*\d(e[-+]?\d+)?', re.I)


class Survey:
    """Holds the first cells of some columns, by their places.

    Attributes:
        cells: Those that are not missing, in their order.
    """

    def __init__(
        self, db: 'DuckDBPyConnection', rows: Rows, places: Iterable[int]
    ) -> None:
        self._rows, self.cells = rows, {place: list[str]() for place in places}
        if not self.cells:
            return
        columns = (f'({rows.cells[n].text})::VARCHAR AS c{n}' for n in self.cells)
        is_filled = ' OR '.join(f'{x.text} IS NOT NULL' for x in rows.cells[:2])
        first = f'(FROM {rows.source} LIMIT {SAMPLE})'
        query = f'SELECT {", ".join(columns)} FROM {first} WHERE {is_filled}'
        self._table = Table(db, 'survey', query)
        found = db.execute(f'FROM {self._table.sql}').fetchall()
        self._size = len(found)
        for place, own in zip(self.cells, zip(*found, strict=True), strict=False):
            texts = (cell.strip() for cell in own if cell)
            self.cells[place] = [
                x for x in texts if x and x.lower() not in values.BLANKS
            ]

    def holds_numbers(self, place: int) -> bool:
        return self._are_most(NUMBER, place)

    def holds_verdicts(self, place: int) -> bool:
        return {cell.removesuffix('.0') for cell in self.cells[place]} == {'0', '1'}

    def holds_kinds(self, place: int) -> bool:
        """Returns whether a few short texts come again and again."""
        cells, kinds = self.cells[place], {*self.cells[place]}
        are_few = 0 < len(kinds) <= min(FEW, max(0.75 * len(cells), 1))
        are_words = all(re.fullmatch(r'[^\W\d][\w -]{0,29}', x) for x in kinds)
        return are_few and are_words

    def holds_dates(self, place: int, time_format: str | None) -> bool:
        """Returns whether most rows have a date there."""
        cells, words = self.cells[place], words_of(self._rows.header[place])
        if 2 * len(cells) <= self._size:
            return False
        is_titled = bool(OF_TIMES.search(words))
        if time_format and '%' in time_format:
            return self._share(times.formatted(f'trim(c{place})', time_format)) >= MOST
        if self._are_most(re.compile(r'[-+]?\d+([.,]\d+)?'), place):
            return holds_dates_as_numbers(self._rows.header[place], cells)
        if not self._are_most(DATE, place) or self.holds_times_of_day(place):
            return False
        has_year = self._are_most(re.compile(r'.*(19|20)\d\d.*'), place)
        if (is_titled and has_year) or self._are_most(FOREIGN, place):
            return True  # If we cannot read them, an error asks for their format.
        return times.share_of_dates(self._table, f'trim(c{place})') >= MOST

    def holds_times_of_day(self, place: int) -> bool:
        return self._are_most(re.compile(dates.TIME_OF_DAY, re.I), place)

    def decimal_mark(self, places: Iterable[int]) -> str | None:
        """Returns the mark that the numbers of these columns show to be decimal."""
        columns = [f'trim(c{n})' for n in places if self.holds_numbers(n)]
        return values.decimal_mark(self._table, columns) if columns else None

    def _are_most(self, pattern: re.Pattern, place: int) -> bool:
        return _are_most(pattern, self.cells[place])

    def _share(self, value: str) -> float:
        return self._table.one(f'count({value})')[0] / max(self._size, 1)


def holds_dates_as_numbers(title: str, cells: list[str]) -> bool:
    """Returns whether most of some numbers are dates. That is always in some doubt,
    which their title settles."""
    words = words_of(title)
    is_titled = bool(OF_TIMES.search(words))
    if any(_are_most(pattern, cells) for pattern in (UNIX, COMPACT, DAY_AND_HOUR)):
        return is_titled or not OF_IDS.search(words)
    return is_titled and _are_most(times.NUMBERED_DATES, cells)


def find_time(
    rows: Rows,
    column: Column,
    survey: Survey,
    time_format: str | None,
    taken: Collection[int] = (),
) -> list[int]:
    """Returns the place of the times among the surveyed columns but those `taken`, and
    then that of any time of day that has a column of its own. They are the only dates,
    or the only ones with a title such as 'time'. Without any, they may be a year and
    its finer units."""
    header = rows.header
    places = [n for n in survey.cells if n not in taken and header[n] != '_']
    if len(places) == 1 and column.fits(header[places[0]]):
        return places
    titled = [n for n in places if column.fits(header[n])]
    of_day = [n for n in titled if survey.holds_times_of_day(n)]
    titled = [n for n in titled if n not in of_day]
    time_of_day = of_day if len(of_day) == 1 else []

    def dated(some: Iterable[int]) -> list[int]:
        return [n for n in some if survey.holds_dates(n, time_format)]

    found = [n for n in titled if header[n] == column.usual] or dated(titled)
    if not found:
        units = find_units(header, places)
        others = (n for n in places if n not in units)
        rivals = dated(n for n in others if not (titled and survey.holds_numbers(n)))
        if units and not (titled or rivals):
            ends_with_day = len(units) == 3
            return units + time_of_day if ends_with_day else units
        found = sorted({*titled, *rivals}) or of_day
    if len(found) > 1:
        raise InputError(
            f'its time could be any of {shown_titles([header[n] for n in found])}'
            + (column.flag and f': name the right one ({column.flag})')
        )
    is_day = found and not any(':' in cell for cell in survey.cells[found[0]])
    return found + time_of_day if is_day else found


def _are_most(pattern: re.Pattern, cells: list[str]) -> bool:
    return sum(1 for cell in cells if pattern.fullmatch(cell)) >= MOST * len(cells) > 0
