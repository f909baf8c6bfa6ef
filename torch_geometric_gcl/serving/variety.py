"""Lists that hold only so many items of one category."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from torch_geometric_gcl.scoring.kernels import Ranked, empty_lists
from torch_geometric_gcl.serving.catalogue import split_tags
from torch_geometric_gcl.serving.lists import Lists, Request

Tag = tuple[int, str]  # A column's number, and a value or a tag in it.

LONGER = 4  # Each round asks for lists of so many times the length.


@dataclass
class Picks:
    """Holds one list as it grows: each item's score, and how often each tag is had."""

    scores: dict[int, float] = field(default_factory=dict)
    counts: Counter[Tag] = field(default_factory=Counter)
    full: set[Tag] = field(default_factory=set)


@dataclass(frozen=True)
class Caps:
    """Holds each item's cell in some columns, and how many items may share a tag."""

    columns: Sequence[Sequence[str]]
    limits: Sequence[int]

    def rank(self, lists: Lists, users: np.ndarray, request: Request) -> Ranked:
        """Goes down each list, and skips the items whose category is full. A list that
        is still short is asked for again without those, until no item is left."""
        k, picks = request.k, [Picks() for _ in users]
        length = min(LONGER * k, lists.num_items)
        pending = [*range(len(users))]
        while pending:
            groups = defaultdict(list)
            for row in pending:
                groups[frozenset(picks[row].full)].append(row)
            pending = []
            for full, rows in groups.items():
                mask = self._outside(full, request.candidates)
                if not mask.any():
                    continue
                own = request.take(np.array(rows))._replace(k=length, candidates=mask)
                score, index = (x.tolist() for x in lists.rank(users[rows], own))
                for row, scores, items in zip(rows, score, index, strict=True):
                    self._extend(picks[row], items, scores, k)
                    may_have_more = items[-1] >= 0 and length < lists.num_items
                    if len(picks[row].scores) < k and may_have_more:
                        pending.append(row)

        score, index = empty_lists(len(users), k)
        for row, own_picks in enumerate(picks):
            best = sorted(own_picks.scores, key=lambda x: -own_picks.scores[x])
            index[row, : len(best)] = best
            score[row, : len(best)] = [own_picks.scores[item] for item in best]
        return score, index

    def _extend(
        self, picks: Picks, items: list[int], scores: list[float], k: int
    ) -> None:
        for item, score in zip(items, scores, strict=True):
            if item < 0 or len(picks.scores) == k:
                return
            tags = self._tags(item)
            if item not in picks.scores and picks.full.isdisjoint(tags):
                picks.scores[item] = score
                picks.counts.update(tags)
                picks.full |= {x for x in tags if picks.counts[x] == self.limits[x[0]]}

    def _tags(self, item: int) -> set[Tag]:
        cells = enumerate(column[item] for column in self.columns)
        return {(n, tag) for n, cell in cells for tag in split_tags(cell)}

    def _outside(
        self, full: frozenset[Tag], candidates: np.ndarray | None
    ) -> np.ndarray:
        """Marks the candidates that have none of these tags."""
        mask = np.ones(len(self.columns[0]), bool)
        for tag in full:
            mask[self._having[tag]] = False
        return mask if candidates is None else mask & candidates

    @cached_property
    def _having(self) -> dict[Tag, np.ndarray]:
        items = defaultdict(list)
        for item in range(len(self.columns[0])):
            for tag in self._tags(item):
                items[tag].append(item)
        return {tag: np.array(own) for tag, own in items.items()}
