"""What the numbers in a column of times stand for."""

import math
import re
import time as wall
from enum import StrEnum
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError

SECONDS = {'s': 1, 'min': 60, 'h': 3600, 'd': 86_400, 'w': 604_800, 'y': 31_557_600}
TICKS = {'date': 1, 's': 1, 'ms': 10**3, 'us': 10**6, 'ns': 10**9}  # In a second.
AUTO = ". To let validation choose one, set 'age_half_life' to auto"
UNIX_RANGE = 3e8, 5e9  # These are the years 1979 and 2128.


class Clock(StrEnum):
    """Dates are held as seconds since 1970, and Unix times in their own unit."""

    DATE = 'date'
    SECONDS = 's'
    MILLISECONDS = 'ms'
    MICROSECONDS = 'us'
    NANOSECONDS = 'ns'
    NUMBER = 'number'
    ROW_ORDER = 'order'

    @classmethod
    def read(cls, time: Tensor, has_dates: bool | None) -> tuple[Self, Tensor]:
        """Returns the clock and the times on it. Unless `has_dates` settles the matter,
        numbers such as 20240131 become dates, and Unix times go by their size."""
        if has_dates is not None or not len(time):
            return cls('date' if has_dates else 'number'), time
        if (seconds := _compact_dates(time)) is not None:
            return cls('date'), seconds
        usual = float(time[:: max(len(time) // 10_000, 1)].median())
        units = (x for x in TICKS if UNIX_RANGE[0] <= usual / TICKS[x] < UNIX_RANGE[1])
        return cls(next((unit for unit in units if unit != 'date'), 'number')), time

    @property
    def ticks(self) -> int | None:
        """Returns how many of its units make a second, if that is known."""
        return TICKS.get(self)

    def spell(self, time: float) -> str:
        if self.ticks is None:
            return f'the time {time}'
        moment = np.datetime64(math.floor(time / self.ticks), 's')
        return f'{str(moment).replace("T", " ")} UTC'

    def span(self, span: float | str, name: str = 'half_life') -> float:
        """Converts a span such as '30d' to this clock's unit. A number is in it."""
        text, flag = str(span).strip(), f"'{name}'"
        units = '|'.join(SECONDS)
        if found := re.fullmatch(rf'(\d*\.?\d+) ?({units})', text.lower()):
            if self.ticks is None:
                raise InputError(
                    f'The unit of the times is unclear, so {text!r} cannot be measured '
                    f'in it: give {flag} as a bare number in that unit, or pass '
                    "'--time-format unix' if they are seconds"
                )
            return check.positive(
                name, float(found[1]) * SECONDS[found[2]] * self.ticks
            )
        if self is Clock.DATE or not re.fullmatch(r'[-+]?[\d.]+(e[-+]?\d+)?', text):
            raise InputError(
                f"{flag} needs one of the units {', '.join(SECONDS)}, as '30d' (got "
                f'{span!r})' + AUTO * (text == 'auto')
            )
        return check.positive(name, float(text))

    def spell_span(self, span: float) -> float | str:
        """Reverses `span`, to two digits."""
        if self.ticks is None:
            return float(f'{span:.2g}')
        seconds = span / self.ticks
        unit = next((x for x in ('y', 'd', 'h', 'min') if seconds >= SECONDS[x]), 's')
        number = float(f'{seconds / SECONDS[unit]:.2g}')
        return np.format_float_positional(number, trim='-') + unit

    def end(self, time: Tensor) -> float:
        """Returns when a log ends, given its times in rising order. A few stray rows
        after a long silence do not move that: the last thousandth of the rows counts
        for no longer than the hundredth before it has taken."""
        time = time[~self.is_future(time)]
        last, late, earlier = (
            float(time[-1 - len(time) * count // 1000]) for count in (0, 1, 11)
        )
        return float(time[time.double() <= min(last, 2 * late - earlier)][-1])

    def is_future(self, time: Tensor) -> Tensor:
        """Marks the dates after tomorrow, such as 9999-12-31, unless all are."""
        limit = (wall.time() + 2 * SECONDS['d']) * (self.ticks or math.inf)
        return (mask := time > limit) & ~mask.all()

    def present(self, time: Tensor) -> Tensor:
        """Returns the latest time that is not in the future."""
        return time[~self.is_future(time)].max()


def _compact_dates(time: Tensor) -> Tensor | None:
    """Reads numbers as YYYYMMDD and then any hhmmss, if each is such a date."""
    low, high = (float(x) for x in time.aminmax())
    digits = next((n for n in (8, 10, 12, 14) if 19 * 10 ** (n - 2) <= low < 10**n), 0)
    if not digits or high >= 10**digits or low >= 21 * 10 ** (digits - 2):
        return None
    number = time.long().numpy() * 10 ** (14 - digits)
    month, day, hour, minute, second = (number // 10**n % 100 for n in (8, 6, 4, 2, 0))
    months = (12 * (number // 10**10 - 1970) + month - 1).astype('M8[M]')
    date = months.astype('M8[D]') + (day - 1)
    fits = (date.astype('M8[M]') == months) & (month >= 1) & (month <= 12)
    if not (fits & (hour < 24) & (minute < 60) & (second < 60)).all():
        return None
    seconds = date.astype('M8[s]').astype(np.int64) + 3600 * hour + 60 * minute + second
    return torch.from_numpy(seconds)
