"""The edges into each node, and drawing some of them. A draw costs what it returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl.ops.csr import Rows

RESOLUTION = 2**30  # A node's weights become whole numbers with about this sum.


@dataclass(frozen=True)
class Incoming:
    """Holds the edges of one relation by their targets, and those of a target oldest
    first.

    Attributes:
        ptr: Where each target's edges start.
        edge: The place of each edge in the graph.
        times: The distinct times of the edges, rising.
        moment: For each edge, its target above the place of its time among those.
        mass: Before each edge, the sum of all earlier ones' weights.
    """

    ptr: np.ndarray
    source: np.ndarray
    edge: np.ndarray
    times: np.ndarray | None = None
    moment: np.ndarray | None = None
    mass: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, time: Tensor | None, weight: Tensor | None) -> Self:
        """Takes a row for each target. An edge of weight 0 is left out."""
        ptr, source, edge = rows.ptr.numpy(), rows.col.numpy(), rows.edge.numpy()
        if time is None and weight is None:
            return cls(ptr, source, edge)
        target, order = rows.row_of_entries().numpy(), np.arange(len(edge))
        times = moment = mass = None
        if weight is not None:
            order = order[weight.numpy()[edge] > 0]
        if time is not None:
            times, place = np.unique(time.numpy()[edge], return_inverse=True)
            moment = target << 32 | place
            order = order[moment[order].argsort(kind='stable')]
            moment = moment[order]
        target, source, edge = target[order], source[order], edge[order]
        if weight is not None:
            own = weight.double().numpy()[edge]
            share = own / np.bincount(target, own)[target]
            mass = np.pad(np.ceil(share * RESOLUTION).astype(np.int64).cumsum(), (1, 0))
        ptr = target.searchsorted(np.arange(len(ptr)))
        return cls(ptr, source, edge, times, moment, mass)

    def draw(
        self,
        nodes: np.ndarray,
        until: np.ndarray | None,
        count: int,
        takes_latest: bool,
        generator: torch.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns up to `count` distinct edges into each node, as their places here,
        and the place of each one's node. None is later than its node's `until`."""
        begin, end = self.ptr[nodes], self.ptr[nodes + 1]
        if until is not None and self.times is not None and self.moment is not None:
            later = self.times.searchsorted(until, 'right')
            end = self.moment.searchsorted(nodes << 32 | later)
        length = end - begin
        taken = length if count < 0 else np.minimum(length, count)
        owner = np.repeat(np.arange(len(nodes)), taken)
        entry = np.arange(len(owner)) + (end - taken.cumsum())[owner]  # The last ones.
        is_long = length > taken
        if (
            count > 0
            and is_long.any()
            and not (takes_latest and self.times is not None)
        ):
            shape = count, int(is_long.sum())
            draws = torch.randint(2**62, shape, generator=generator).numpy()
            pick = _uniformly if self.mass is None else self._by_weight
            entry[is_long[owner]] = pick(begin[is_long], end[is_long], draws).T.ravel()
        return entry, owner

    def _by_weight(
        self, begin: np.ndarray, end: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """Draws one after another by the inverse of the cumulative weights, and steps
        over the edges that are drawn already."""
        assert self.mass is not None
        mass, picks = self.mass, np.empty_like(draws)
        for step, draw in enumerate(draws):
            earlier = np.sort(picks[:step], axis=0)
            held = mass[earlier + 1] - mass[earlier]
            at = mass[begin] + draw % (mass[end] - mass[begin] - held.sum(0))
            is_passed = mass[earlier + 1] - held.cumsum(0) <= at
            picks[step] = mass.searchsorted(at + (held * is_passed).sum(0), 'right') - 1
        return picks


def _uniformly(begin: np.ndarray, end: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Draws by Floyd's algorithm, whose time does not grow with the ranges."""
    last = end - np.arange(len(draws), 0, -1)[:, None]
    picks = begin + draws % (last + 1 - begin)
    for step in range(1, len(picks)):
        is_taken = (picks[:step] == picks[step]).any(0)
        np.copyto(picks[step], last[step], where=is_taken)
    return picks
