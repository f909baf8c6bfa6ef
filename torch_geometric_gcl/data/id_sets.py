"""Telling whether some ids are those of a log, or only match them by chance."""

import math
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

LEAST_SHARE = 0.2  # So many of the ids must match, beyond what chance gives.


@dataclass(frozen=True, eq=False)
class IdSet:
    """Holds the distinct ids of a column, or those of a kind of node."""

    names: Set[str]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The ids that are whole numbers, in rising order."""
        found = (x for x in self.names if x.isascii() and x.isdigit() and len(x) < 19)
        return np.sort(np.fromiter(map(int, found), np.int64))

    @property
    def is_numbered(self) -> bool:
        return 0 < len(self.numbers) == len(self.names)

    def share_in(self, known: 'IdSet') -> float:
        return len(self.names & known.names) / max(len(self.names), 1)

    def is_surely_of(self, known: 'IdSet') -> bool:
        """Returns whether more of these ids are known than chance explains. Any numbers
        match the share of their range that the known ones fill."""
        chance = 0.0
        if self.is_numbered:
            low, high = int(self.numbers[0]), int(self.numbers[-1])
            start, stop = known.numbers.searchsorted([low, high + 1])
            chance = min((stop - start) / (high - low + 1), 1)
        noise = 3 * math.sqrt(chance * (1 - chance) / max(len(self.names), 1))
        gain = self.share_in(known) - chance
        return gain > 1e-9 and gain >= max(LEAST_SHARE * (1 - chance), noise)

    def spans(self, known: 'IdSet') -> bool:
        """Returns whether these numbers are nearly all known, up to the last ones."""
        if not (self.is_numbered and len(known.numbers)):
            return False
        reaches_end = self.numbers[-1] >= 0.9 * known.numbers[-1]
        return bool(reaches_end) and self.share_in(known) >= 0.95

    @property
    def has_gaps(self) -> bool:
        return self.is_numbered and bool(np.ptp(self.numbers) >= len(self.numbers))
