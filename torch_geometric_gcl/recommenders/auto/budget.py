"""What a search may spend. Its plan goes by work, and the clock is only a cap."""

import math
import time
from dataclasses import dataclass
from typing import Self

from torch_geometric_gcl.recommenders.auto.candidates import Candidates
from torch_geometric_gcl.recommenders.base import FitContext
from torch_geometric_gcl.recommenders.costs import Cost

# In trials of the contrastive model: what a family's trials may cost together, and how
# much dearer its lists for all users may be. A small log gets the least amounts.
TRIALS = {'SoftmaxGCL': 5.0, 'EASE': 3.3, 'GraphFilter': 4.0, 'ItemKNN': 0.5}
TRIALS['MultiViewGCL'] = 12.0  # It has one trial, in which each view costs a model.
LINEAR = 'Trending', 'BuyAgain', 'SequentialRules', 'HistoryGCL'  # Each is tried once.
LISTS, LEAST_UNIT, LEAST_LISTS = 3.0, 2.5, 30.0
MARGIN = 1.25  # Each estimate of a time is stretched by this.


@dataclass
class Budget:
    """Counts work in the unit of `Costs`.

    Attributes:
        unit: The cost of the contrastive model.
        sample: The number of users that a trial is scored on.
        users: The number of all users.
        final_users: The number of lists that the run makes after the search.
        baseline: The cost of the trivial model, which every fit is scored beside.
        seconds: The cap.
    """

    unit: Cost
    sample: int
    users: int
    final_users: int
    baseline: Cost
    seconds: float
    context: FitContext
    _work: float = 1.0  # These two tell how quick this machine is.
    _seconds: float = 1.0

    @classmethod
    def of(cls, candidates: Candidates, minutes: float, context: FitContext) -> Self:
        valid, test = candidates.costs.held_out.values()
        most = candidates.settings('Popularity', {})['scored_users'] or math.inf
        return cls(
            candidates.cost('SoftmaxGCL', {}),
            candidates.sample,
            candidates.num_users,
            int(min(valid, most) + min(test or valid, most)),
            candidates.cost('Popularity', {}),
            60 * minutes,
            context,
        )

    def admits(self, model: str, work: float, cost: Cost) -> bool:
        """Returns whether a family may have done so much work, and serve at this
        cost."""
        if model in LINEAR:
            return True
        lists = (cost.per_user - self.unit.per_user) * self.users
        unit = self.unit.total(self.sample)
        most = TRIALS[model] * max(unit, LEAST_UNIT)
        return work <= most and lists <= max(LISTS * unit, LEAST_LISTS)

    def observe(self, work: float, seconds: float) -> None:
        self._work, self._seconds = self._work + work, self._seconds + seconds

    def has_time(self, work: float, *winners: Cost) -> bool:
        """Returns whether there is time for so much more work, and then to finish the
        run with any of these models."""
        refits = self.context.num_refits
        work += (1 + refits) * self.baseline.total(self.final_users) + max(
            refits * 1.15 * fit + per_user * self.final_users
            for fit, per_user in winners
        )
        spent = time.perf_counter() - self.context.started
        return spent + MARGIN * work * self._seconds / self._work < self.seconds
