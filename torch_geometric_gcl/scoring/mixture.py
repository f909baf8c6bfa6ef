"""What both kinds of blend share: members, and the signals that are read of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl.scoring.base import (
    HistoryScorer,
    Query,
    Scorer,
    Scores,
    drops_by_omission,
    summing_to,
)
from torch_geometric_gcl.scoring.dense import DenseScores
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.readings import Reading, read


class Signal(NamedTuple):
    """Stands for a member's scores of each user's rows under a reading. Without one,
    a trained user gets the member's own score."""

    member: int
    reading: Reading | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(HistoryScorer):
    """Scores by the personal `signals` of its `members`.

    Attributes:
        takes_ages: Whether it reads every row of a history, with its age.
    """

    members: Sequence[Scorer]
    signals: Sequence[Signal]
    takes_ages: bool

    @property
    def reads_events(self) -> bool:
        return self.takes_ages

    @property
    def knows_users(self) -> bool:
        return True

    @property
    def needs_torch(self) -> bool:
        return any(member.needs_torch for member in self.members)

    @property
    def block(self) -> int:
        return min(self.kernels.block, self.most_users)

    @property
    def most_users(self) -> int:
        return min(member.most_users for member in self.members)

    def queries(self, users: np.ndarray | None, rows: Histories) -> list[Query]:
        """Returns what each signal asks of its member."""
        pairs, weights = read(rows, [x.reading or Reading() for x in self.signals])
        queries = []
        for (place, reading), weight in zip(self.signals, weights, strict=True):
            if self.members[place].is_sequential:
                queries.append(Query(rows=rows))
            elif reading is None and users is not None:
                queries.append(Query(users))
            else:
                weighed = replace(pairs, weight=weight)
                is_partial = reading is not None and reading.of_visit is not None
                queries.append(
                    Query(rows=weighed.where(weight > 0) if is_partial else weighed)
                )
        return queries

    def personal(self, users: np.ndarray | None, rows: Histories) -> list[Scores]:
        """Returns the scores under each signal. A member gives 0 to a user whom it
        cannot score."""
        found = []
        for signal, query in zip(self.signals, self.queries(users, rows), strict=True):
            member = self.members[signal.member]
            if query.users is not None or member.takes_histories:
                found.append(member(query))
            else:
                zeros = self.kernels.zeros(len(rows), self.num_items)
                found.append(DenseScores(self, zeros))
        return found

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns how far the score drops without each entry's item, and an even part
        of what those drops do not account for."""
        _, group, count = np.unique(history.item, False, True, True)
        score, drops = drops_by_omission(self, history, item, group)
        return (summing_to(score, drops) / count)[group]

    def _grown(self, size: int) -> dict[str, Any]:
        return {'members': [member.grown(size) for member in self.members]}
