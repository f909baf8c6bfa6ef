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
from torch_geometric_gcl._utils.dates import TICKS
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.quantiles import num_strays

SECONDS = {'s': 1, 'min': 60, 'h': 3600, 'd': 86_400, 'w': 604_800, 'y': 31_557_600}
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
        usual = _usual(time)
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
        if self is Clock.DATE or not re.fullmatch(
            r'[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?', text
        ):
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

    def converted(self, time: Tensor, clock: 'Clock') -> Tensor:
        """Returns the times of another clock in this one's unit."""
        if self.ticks is None or clock.ticks is None or self.ticks == clock.ticks:
            return time
        if self.ticks < clock.ticks:
            return time.double() / (clock.ticks // self.ticks)
        factor = self.ticks // clock.ticks
        return (
            (time * factor).round().long()
            if time.is_floating_point()
            else time * factor
        )

    def future_from(self, time: Tensor, now: float | None = None) -> float:
        """Returns the first of some times that is after tomorrow, such as 9999-12-31.
        It is infinite if none is, or all are."""
        now = wall.time() if now is None else now
        is_future = time > (now + 2 * SECONDS['d']) * (self.ticks or math.inf)
        if is_future.all() or not is_future.any():
            return math.inf
        return float(time[is_future].min())


def _usual(time: Tensor) -> float:
    return float(time[:: max(len(time) // 10_000, 1)].median())


def _compact_dates(time: Tensor) -> Tensor | None:
    """Reads numbers as YYYYMMDD and then any hhmmss, if they are such dates. A few that
    are none among many are an error."""
    usual = _usual(time)
    digits = next((n for n in (8, 10, 12, 14) if 19 <= usual / 10 ** (n - 2) < 21), 0)
    if not digits:
        return None
    has_digits = (time >= 10 ** (digits - 1)) & (time < 10**digits)
    number = time.where(has_digits, 0).long().numpy() * 10 ** (14 - digits)
    month, day, hour, minute, second = (number // 10**n % 100 for n in (8, 6, 4, 2, 0))
    months = (12 * (number // 10**10 - 1970) + month - 1).astype('M8[M]')
    date = months.astype('M8[D]') + (day - 1)
    fits = (date.astype('M8[M]') == months) & (month >= 1) & (month <= 12)
    wrong = np.flatnonzero(~(fits & (hour < 24) & (minute < 60) & (second < 60)))
    if len(wrong) > num_strays(len(time)):
        return None
    if len(wrong):
        raise InputError(
            f'The times are dates such as {usual:.0f}, but row {wrong[0] + 1:,} has '
            f"{time[wrong[0]]:.0f}. If they are plain numbers, pass '--time-format "
            "number'"
        )
    seconds = date.astype('M8[s]').astype(np.int64) + 3600 * hour + 60 * minute + second
    return torch.from_numpy(seconds)
