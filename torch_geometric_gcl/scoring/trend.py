"""How popular each item is now. A model counts that from its rows, and an export does
so again as new rows come."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from torch_geometric_gcl.scoring.readings import MOST_HALVINGS

TREND = 0.25  # In periods, the half-life of what is popular now, unless one is chosen.
HALF_LIVES = tuple(4.0**n for n in range(-5, 2))  # In periods.
SHORT = 4.0**-2
VOTING = 0.25, 1.0  # At these, a further count gives each user one vote.
#: The tallies have a count for each of these, and then three ages.
COUNTED = (*HALF_LIVES, np.inf, *VOTING)
NOMINATING = 1, 3, 5, 7  # These columns name a blend's candidates.
PRIOR_WEIGHT = 1.2  # Of the logarithm of an item's trend, in a search by cosines.

Repeats = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class CountedRows:
    """Holds some rows, oldest first. What an item gets follows from its own rows alone.

    Attributes:
        votes: How much each row counts, unless all count in full.
        repeats: The rows that repeat a pair, and the first row of each one's pair.
    """

    item: np.ndarray
    age: np.ndarray
    weight: np.ndarray | None
    votes: np.ndarray | None
    repeats: Repeats | None
    num_items: int

    def popularity(
        self, half_life: float | None, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns how many people have taken each item lately. Of a user's rows of one
        item, only the heaviest counts. A `mask` marks the only rows to count."""
        weight = self._decayed(half_life)
        for factor in (self.votes, mask):
            weight = weight if factor is None else weight * factor
        if self.repeats is not None:
            rows, first = self.repeats
            own = weight[rows]
            weight[rows] = 0
            np.maximum.at(weight, first, own)
        return self._sums(weight)

    def tallies(
        self, period: float, share: np.ndarray, confirmed: np.ndarray | None
    ) -> np.ndarray:
        """Returns each item's counts at many half-lives, two in which a row has its
        `share` of one vote, and the least, greatest and mean age of its rows in
        periods. Any one row would decide the shortest counts and the ages, so those
        take only the `confirmed` ones."""
        counts = [
            self.popularity(h * period, confirmed if h <= SHORT else None)
            for h in (*HALF_LIVES, np.inf)
        ]
        counts += [self._sums(self._decayed(h * period) * share) for h in VOTING]
        return np.stack([*counts, *self._ages(period, confirmed)], axis=1)

    def _ages(self, period: float, mask: np.ndarray | None) -> Iterator[np.ndarray]:
        at = slice(None) if mask is None else mask
        item, age = self.item[at], self.age[at] / np.float32(period)
        count = np.bincount(item, minlength=self.num_items)
        least, most = (np.full(self.num_items, x, np.float32) for x in (np.inf, 0))
        np.minimum.at(least, item, age)
        np.maximum.at(most, item, age)
        mean = np.bincount(item, age, self.num_items) / count.clip(min=1)
        for found in (least, most, mean):
            yield np.where(count > 0, found, np.inf).astype(np.float32)

    def _decayed(self, half_life: float | None) -> np.ndarray:
        weight = decay(self.age, half_life)
        return weight if self.weight is None else weight * self.weight

    def _sums(self, weight: np.ndarray) -> np.ndarray:
        return np.bincount(self.item, weight, self.num_items).astype(np.float32)


def decay(age: np.ndarray, half_life: float | None) -> np.ndarray:
    """Returns a factor that halves with every `half_life` of an age."""
    halvings = age / np.float32(-(half_life or np.inf))
    return np.exp2(halvings.clip(min=-MOST_HALVINGS, out=halvings), out=halvings)


def confirmed_rows(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Marks those of some rows, oldest first, that are not of their item's latest user.
    One user cannot make an item look fresh by these."""
    last = np.zeros(item.max(initial=0) + 1, np.int64)
    np.maximum.at(last, item, np.arange(len(item)))
    return user != user[last[item]]


def aged(tallies: np.ndarray, periods: float) -> np.ndarray:
    """Returns the tallies of items that have had no row for so many more periods."""
    counts, ages = np.split(tallies, [len(COUNTED)], axis=1)
    factors = np.exp2(-periods / np.array(COUNTED)).astype(np.float32)
    return np.hstack([counts * factors, ages + np.float32(periods)])


def table_of(tallies: np.ndarray, num_usual: int | None = None) -> np.ndarray:
    """Returns what a blend reads: each count in the unit of a mean item, of which there
    are `num_usual`, and one over each age."""
    counts, ages = np.split(tallies, [len(COUNTED)], axis=1)
    return np.hstack(
        [unit_mean(counts, num_usual), 1 / (ages + np.float32(HALF_LIVES[0]))]
    )


def unit_mean(counts: np.ndarray, size: int | None = None) -> np.ndarray:
    mean = counts.sum(0, dtype=float) / (size or len(counts))
    return (counts / mean.clip(min=np.finfo(np.float32).tiny)).astype(np.float32)


def prior_of(table: np.ndarray) -> np.ndarray:
    """Returns the bias with which a blend's vectors search."""
    trend = table[:, 4] + 0.4 * table[:, 5] + 0.3 * table[:, 6] + 0.01
    return (PRIOR_WEIGHT * np.log(trend)).astype(np.float32)
