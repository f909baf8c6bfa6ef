"""How the rows of a comparison stand to each other: choices, gains and tests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import torch

from torch_geometric_gcl.metrics import paired_test
from torch_geometric_gcl.runs.studies.entries import GAIN, SECONDS, Entry

ERRORS = 'mse', 'rmse', 'mae'  # Of these metrics, less is better.


@dataclass
class Standings:
    """Holds all rows, the `metric` of a gain, and the labels of any `baselines`."""

    entries: list[Entry]
    metric: str
    baselines: Sequence[str]

    def beside(self, entry: Entry) -> list[Entry]:
        """Returns all rows on the same data, noise and fold."""
        place = entry.data, entry.noise, entry.fold
        return [x for x in self.entries if (x.data, x.noise, x.fold) == place]

    def is_chosen(self, entry: Entry) -> bool:
        """Of a model's points in a grid, only one competes with the other rows."""
        own = [x for x in self.beside(entry) if _label(x) == _label(entry)]
        return reference(own) is entry

    def values(self, entry: Entry, column: str) -> list[float]:
        """Returns those of the seeds. A gain is that of their mean."""
        if column == SECONDS:
            return entry.seconds
        if column != GAIN:
            return entry.values('test', column)
        scores = [
            fmean(x.values('test', self.metric))
            for x in self.beside(entry)
            if _label(x) != _label(entry) and self.is_chosen(x)
            if _label(x) in self.baselines or not self.baselines
        ]
        sign = -1 if self.metric in ERRORS else 1
        best = max(scores, key=lambda score: sign * score, default=0)
        if not best or _label(entry) in self.baselines:
            return []
        return [sign * (fmean(entry.values('test', self.metric)) / best - 1)]

    def p(self, entry: Entry, metric: str) -> float | None:
        """Returns the corrected p-value of its test against the reference."""
        return self._p_values.get((id(entry), metric))

    @cached_property
    def _p_values(self) -> dict[tuple[int, str], float]:
        adjusted = {}
        for family in grouped(self.entries, 'noise', 'fold'):
            raw = {
                (id(x), name): paired_test(_by_user(best, name), _by_user(x, name))
                for entries in grouped(family, 'data')
                for best in [reference(entries)]
                for x in entries
                for name in best.by_user
                if x is not best
            }
            floor = 0.0
            for rank, key in enumerate(sorted(raw, key=raw.__getitem__)):
                adjusted[key] = floor = max(floor, min((len(raw) - rank) * raw[key], 1))
        return adjusted


def grouped(entries: list[Entry], *names: str) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[tuple(getattr(entry, name) for name in names)].append(entry)
    return [*groups.values()]


def reference(entries: list[Entry]) -> Entry:
    """Returns the best on validation, or without that the first."""
    if not entries[0].metrics[0]['valid']:
        return entries[0]
    monitor = entries[-1].monitor
    best = min if monitor in ERRORS else max
    return best(entries, key=lambda entry: fmean(entry.values('valid', monitor)))


def _label(entry: Entry) -> str:
    """The points of a grid have their model's."""
    return entry.point[0] if entry.point else entry.model


def valid_score(entry: Entry) -> float | None:
    values = entry.values('valid', entry.monitor)
    return fmean(values) if values else None


def _by_user(entry: Entry, metric: str) -> torch.Tensor:
    return torch.stack(entry.by_user[metric]).mean(0)
