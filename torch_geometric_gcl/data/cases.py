"""The examples that held-out visits give: a part of a visit, and what it leads to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import EdgeStorage

from torch_geometric_gcl.data.config import SplitConfig
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.snapshot import Snapshot, among, of_target_kind
from torch_geometric_gcl.data.visits import Visits
from torch_geometric_gcl.scoring.histories import Histories, spans, stable_order
from torch_geometric_gcl.scoring.questions import LONGEST_VISIT, Question
from torch_geometric_gcl.scoring.readings import as_visit

GIVEN = 1, 2, 3, 5, 8  # A case gives so many items of a basket, or else all but one.


class HeldRows(NamedTuple):
    """Holds the rows after a cut, visit by visit. A held-out graph has each field as an
    attribute, with 'visit_' before its name.

    Attributes:
        pairs: The user and the item of each.
        number: The number of its visit.
        step: The number of its time, which rises through all visits.
        is_target: Whether a list could have offered it at the cut.
        turn: Its place in the order of time.
    """

    pairs: np.ndarray
    number: np.ndarray
    step: np.ndarray
    weight: np.ndarray
    is_target: np.ndarray
    turn: np.ndarray

    @classmethod
    def of_store(cls, store: EdgeStorage) -> Self | None:
        if 'visit_pairs' not in store:
            return None
        return cls(*(store[f'visit_{name}'].cpu().numpy() for name in cls._fields))

    def attributes(self) -> dict[str, Tensor]:
        return {f'visit_{k}': torch.from_numpy(x) for k, x in self._asdict().items()}

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(x[..., rows] for x in self))

    def first_in(self, group: np.ndarray) -> np.ndarray:
        """Marks the first row of each item within its group."""
        keys = group.astype(np.int64) << 32 | self.pairs[1]
        first = np.unique(keys, return_index=True)[1]
        return np.bincount(first, minlength=len(keys)) > 0


def held_rows(
    log: EventLog,
    after: Snapshot,
    targets: Tensor,
    renumbered: Callable[[Tensor], Tensor],
    config: SplitConfig,
) -> HeldRows:
    """Returns the likes of the part that some targets are in. `after` is what the log
    says at the end of that part, and `renumbered` gives the pairs of any rows."""
    is_held = log.part[after.events] == log.part[targets[0]]
    rows, weight = after.events[is_held], after.event_weight
    is_target = torch.zeros(len(log), dtype=torch.bool)
    is_target[of_target_kind(log, rows[among(log, rows, targets)], config)] = True
    weight = (
        torch.ones(len(rows)) if weight is None else weight[is_held] / weight.mean()
    )

    pairs, time = renumbered(rows).int().numpy(), log.needed('time')[rows].numpy()
    session = None if log.sessions is None else log.sessions[rows].numpy()
    order, number = Visits.of(pairs[0], time, session, log.clock)
    is_next = np.diff(number, prepend=-1) > 0
    is_next[1:] |= np.diff(time[order]) != 0
    return HeldRows(
        pairs[:, order],
        number,
        np.cumsum(is_next, dtype=np.int32),
        weight.numpy()[order],
        is_target[rows].numpy()[order],
        order.astype(np.int32),
    )


@dataclass(frozen=True, eq=False)
class Cases:
    """In case `n`, the rows from `start[n]` to `cut[n]` are given, and the targets
    among those from there to `stop[n]` are wanted.

    Attributes:
        takes_repeats: Whether a given item may be wanted again.
    """

    rows: HeldRows
    start: np.ndarray
    cut: np.ndarray
    stop: np.ndarray
    takes_repeats: bool

    @classmethod
    def of(cls, rows: HeldRows, question: Question, keeps_seen: bool) -> Self:
        if question is Question.CLICK:
            cases = cls._of_clicks(rows, keeps_seen)
        else:
            cases = cls._of_baskets(rows)
        before = np.append(0, np.cumsum(cases.rows.is_target))
        kept = (cases.start < cases.cut) & (before[cases.stop] > before[cases.cut])
        return cases._where(kept)

    @classmethod
    def _of_clicks(cls, rows: HeldRows, takes_repeats: bool) -> Self:
        """The rows of each time follow all earlier ones of their visit."""
        if not takes_repeats:
            rows = rows._replace(is_target=rows.is_target & rows.first_in(rows.number))
        cut, stop = _runs(rows.step)
        start = np.searchsorted(rows.number, rows.number[cut])
        return cls(rows, start.clip(min=cut - LONGEST_VISIT), cut, stop, takes_repeats)

    @classmethod
    def _of_baskets(cls, rows: HeldRows) -> Self:
        """The distinct items of one time are shuffled, and the first few are given."""
        rng = np.random.default_rng(0)
        kept = rng.permutation(np.flatnonzero(rows.first_in(rows.step)))
        rows = rows.take(kept[stable_order(rows.step[kept])])
        start, stop = _runs(rows.step)
        cut = (start + rng.choice(GIVEN, len(start))).clip(max=stop - 1)
        return cls(rows, start, cut, stop, takes_repeats=False)

    def __len__(self) -> int:
        return len(self.cut)

    @property
    def users(self) -> np.ndarray:
        return self.rows.pairs[0, self.cut].astype(np.int64)

    @property
    def share(self) -> float:
        """The share of the rows that follow a given part of their visit."""
        return float((self.stop - self.cut).sum() / len(self.rows.step))

    def earliest(self, count: int) -> Self:
        """Keeps about so many cases, which follow the cut most closely."""
        if len(self) <= count:
            return self
        turn = self.rows.turn[self.cut]
        return self._where(turn < np.partition(turn, count)[count])

    def _where(self, kept: np.ndarray) -> Self:
        start, cut, stop = self.start[kept], self.cut[kept], self.stop[kept]
        return replace(self, start=start, cut=cut, stop=stop)

    def given(self, cases: np.ndarray) -> Histories:
        """Returns the visit so far, for some of the cases."""
        ptr, at = spans(self.start[cases], self.cut[cases])
        rows = Histories(ptr, self.rows.pairs[1, at], self.rows.weight[at])
        first = self.rows.step[self.start[cases]]
        return as_visit(rows, self.rows.step[at] - first[rows.owner])

    def targets(self) -> Tensor:
        """Returns the distinct pairs of a case and a wanted item."""
        ptr, at = spans(self.cut, self.stop)
        rows = Histories(ptr, self.rows.pairs[1, at]).where(self.rows.is_target[at])
        rows = rows.rising()
        return torch.from_numpy(np.stack([rows.owner, rows.item], dtype=np.int64))


def question_of(train: HeteroData) -> Question:
    """Returns what the lists of a training graph are mainly for."""
    return Question(getattr(train, 'question', Question.PERIOD))


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each run of equal values starts, and where it stops."""
    start = np.flatnonzero(np.diff(values, prepend=-1))
    return start, np.append(start[1:], len(values))[: len(start)]
