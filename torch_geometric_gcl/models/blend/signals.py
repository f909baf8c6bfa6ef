"""The signals that a blend reads from its members, for a block of users."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.models.ranking.base import RankingModel, SignalPlan
from torch_geometric_gcl.ops.dense_ranking import best_of, best_of_shared
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.readings import Reading, read
from torch_geometric_gcl.tasks.rankers import as_matrix


class Panel:
    """Numbers the signals of some members: first the personal ones, and then the
    columns of the `table`.

    Attributes:
        readings: The member and the reading of each personal signal.
        owners: The member of each signal.
        nominators: The signals that name candidates.
        alike: The signals that say which items are like one.
    """

    def __init__(
        self, members: Sequence[RankingModel], plans: Sequence[SignalPlan]
    ) -> None:
        self._members = members
        self.readings: list[tuple[int, Reading | None]] = []
        self.nominators: list[int] = []
        self.alike: list[int] = []
        for member, plan in enumerate(plans):
            start = len(self.readings)
            self.readings += [(member, reading) for reading in plan.readings]
            self.nominators += range(start, len(self.readings))[:2]
            self.alike += [start] * plan.tells_alike
        self.owners = [member for member, _ in self.readings]
        tables = [torch.empty(members[0].num_items, 0, device=members[0].device)]
        for member, plan in enumerate(plans):
            if plan.table is not None:
                self.nominators += (len(self.owners) + n for n in plan.nominating)
                self.owners += [member] * plan.table.size(1)
                tables.append(plan.table.float())
        self.table = torch.cat(tables, dim=1)

    def personal(self, users: Tensor | None, rows: Histories) -> list[Tensor]:
        """Returns the scores of all items under each personal signal. The `users` are
        the trained ones that have these rows. A member gives 0 to an item that it has
        learned nothing about, and to a user whom it cannot score."""
        size, device = len(self.table), self.table.device
        items, weights = read(rows, [x or Reading() for _, x in self.readings])
        pattern, scores = None, []
        for (place, reading), weight in zip(self.readings, weights, strict=True):
            member = self._members[place]
            if reading is None and users is not None and not member.task.is_sequential:
                x = member.score_all(users)
            elif not member.takes_histories:
                x = self.table.new_zeros(len(rows), size)
            elif member.task.is_sequential:
                x = member.score_all(as_matrix(rows, size).to(device))
            else:
                pattern = pattern or as_matrix(items, size).to(device)
                weighted = pattern.with_weight(torch.from_numpy(weight).to(device))
                x = member.score_all(weighted)
            known = self._listable[place]
            scores.append(x.float() if known is None else x.float() * known)
        return scores

    @cached_property
    def _listable(self) -> list[Tensor | None]:
        masks = (member.listable_items() for member in self._members)
        return [None if mask.all() else mask for mask in masks]

    def orders(self, order: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
        """Returns each column that names candidates, and the `order` sorted by it."""
        start = len(self.readings)
        shared = (n for n in self.nominators if n >= start)
        columns = {n: self.table[:, n - start].contiguous() for n in shared}
        return {
            n: (x, order[x[order].argsort(descending=True, stable=True)])
            for n, x in columns.items()
        }


@dataclass(frozen=True)
class DenseSignals:
    """Holds the personal signals of some users, for the `Mixer`."""

    personal: list[Tensor]

    def at(self, signal: int, items: np.ndarray) -> np.ndarray:
        scores = self.personal[signal]
        return scores.gather(1, torch.from_numpy(items).to(scores.device)).cpu().numpy()

    def mean_and_top(self, signal: int) -> tuple[np.ndarray, np.ndarray]:
        scores = self.personal[signal]
        mean, top = scores.mean(1, keepdim=True), scores.amax(1, keepdim=True)
        if not mean.isfinite().all():  # Some items score -inf, and count as the mean.
            mean = scores.where(scores.isfinite(), torch.nan).nanmean(1, keepdim=True)
        return mean.nan_to_num().cpu().numpy(), top.nan_to_num(neginf=0).cpu().numpy()


@dataclass(frozen=True)
class Nominations(DenseSignals):
    """Each user's list leaves out their one of the `rows` of `exclude`, and holds only
    the items of `order`, which is that of a tie. `shared` is from `Panel.orders`."""

    exclude: ops.CSR
    rows: Tensor
    order: Tensor
    shared: dict[int, tuple[Tensor, Tensor]]

    def best(self, signal: int, count: int) -> np.ndarray:
        if signal in self.shared:
            score, order = self.shared[signal]
            found = best_of_shared(score, count, self.exclude, self.rows, order)
        else:
            scores = self.personal[signal]
            found = best_of(scores, count, self.exclude, self.rows, self.order)
        return found[1].cpu().numpy()
