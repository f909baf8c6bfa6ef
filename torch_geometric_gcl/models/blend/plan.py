"""Numbering the signals that a blend reads of its members."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torch_geometric_gcl.models.ranking.base import SignalPlan
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.mixture import Signal
from torch_geometric_gcl.scoring.reranker import Nominator
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.scoring.trend import prior_of
from torch_geometric_gcl.scoring.vectors import Cosines

WIDE = 80  # In a wide search, every nominator names so many candidates.


@dataclass(frozen=True)
class BlendPlan:
    """The personal signals come first, and then the columns of the table. From
    `num_members` on, the scorers are the blend's own counters."""

    members: Sequence[Scorer]
    plans: Sequence[SignalPlan]
    num_members: int

    @cached_property
    def signals(self) -> list[Signal]:
        own = enumerate(self.plans)
        return [Signal(n, reading) for n, plan in own for reading in plan.readings]

    @cached_property
    def owners(self) -> list[int]:
        """The member of each personal signal, and then of each column."""
        owners = [signal.member for signal in self.signals]
        for member, plan in enumerate(self.plans):
            if plan.table is not None:
                owners += [member] * plan.table.size(1)
        return owners

    @cached_property
    def table(self) -> np.ndarray:
        nothing = np.empty((self.members[0].num_items, 0), np.float32)
        tables = (x.table.float() for x in self.plans if x.table is not None)
        return np.concatenate([nothing, *map(as_numpy, tables)], axis=1)

    @property
    def prior(self) -> np.ndarray | None:
        start = self.trend_column
        return None if start is None else prior_of(self.table[:, start:])

    @property
    def trend_column(self) -> int | None:
        """Where the first trend starts in the table."""
        member = next((n for n, x in enumerate(self.plans) if x.is_trend), None)
        of_columns = self.owners[len(self.signals) :]
        return None if member is None else of_columns.index(member)

    @property
    def alike(self) -> list[int]:
        own = enumerate(self.plans)
        return [
            self.owners.index(n)
            for n, plan in own
            if plan.tells_alike and plan.readings
        ]

    def nominators(self, is_wide: bool) -> list[Nominator]:
        """Returns the first two signals of each member, and its nominating columns.
        Unless the search is wide, a member's cosines make one search together. It
        finds most candidates, so a blend without any always searches widely."""
        is_wide |= not any(isinstance(member, Cosines) for member in self.members)
        found = []
        for place, (member, plan) in enumerate(
            zip(self.members, self.plans, strict=True)
        ):
            numbers = [n for n, owner in enumerate(self.owners) if owner == place]
            personal, columns = np.split(numbers, [len(plan.readings)])
            length = WIDE if is_wide else member.num_nominees
            if isinstance(member, Cosines) and len(personal) and not is_wide:
                found.append(Nominator(personal.tolist(), length))
            else:
                found += (Nominator([n], length) for n in personal[:2].tolist())
            length = WIDE if is_wide else Shared.num_nominees
            found += (Nominator([int(columns[n])], length) for n in plan.nominating)
        return found
