"""The rows just before and after each row of a log, within its user's history."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.scoring.histories import Histories, stable_order
from torch_geometric_gcl.scoring.kernels import Order, as_numpy


@dataclass(frozen=True)
class Windows:
    """Each matrix is a view with a window for each row of the log, which lies in its
    middle. The log is sorted by user and then by time.

    Attributes:
        moment: Rows of one time have the same number here.
        weight: It is missing if all rows weigh the same.
    """

    user: np.ndarray
    item: np.ndarray
    moment: np.ndarray
    weight: np.ndarray | None

    @classmethod
    def of(
        cls,
        rows: Timeline,
        ties: Order,
        half_life: float | None,
        reach: int,
        within_visits: bool,
    ) -> Self:
        """Puts the rows of one time in the order of a tie, and not of the file. With
        `within_visits`, each visit takes the place of a user."""
        user, item = as_numpy(rows.pairs)
        user = rows.visits.by_row if within_visits else user
        time = as_numpy(rows.time)
        moment = np.append(0, np.cumsum(time[1:] != time[:-1]))[: len(time)]
        order = np.argsort(moment << 32 | ties.place[item], kind='stable')
        order = order[stable_order(user[order])]

        def windows(x: np.ndarray, dtype: type, outside: int) -> np.ndarray:
            padded = np.pad(x[order].astype(dtype), reach, constant_values=outside)
            return sliding_window_view(padded, 2 * reach + 1)

        weight = rows.counted
        if half_life is not None or rows.weight is not None:
            weight = rows.decayed(half_life) * (1 if weight is None else weight)
        return cls(
            windows(user, np.int32, -1),
            windows(item, np.int32, 0),
            windows(moment, np.int32, -1),
            None if weight is None else windows(as_numpy(weight), np.float32, 0),
        )

    @property
    def reach(self) -> int:
        return self.item.shape[1] // 2

    def rows_by_item(self, num_items: int) -> Histories:
        """Returns for each item the places of its rows."""
        item = self.item[:, self.reach]
        return Histories.grouped(item, np.arange(len(item), dtype=np.int32), num_items)

    def counts(
        self, rows: np.ndarray, decay: float, backward_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the items around some rows, and what each adds to the rule that leads
        from the row's item to it. A pair has the weight of its later row."""
        own = slice(self.reach, self.reach + 1)
        gap = np.arange(-self.reach, self.reach + 1)
        nearness = (decay ** np.abs(gap)).astype(np.float32)
        in_order = nearness * np.where(gap > 0, 1, backward_weight).astype(np.float32)
        at_once = nearness * np.float32((1 + backward_weight) / 2)

        user, item, moment = self.user[rows], self.item[rows], self.moment[rows]
        count = np.where(moment == moment[:, own], at_once, in_order)
        count *= (user == user[:, own]) & (item != item[:, own])
        if self.weight is not None:
            weight = self.weight[rows]
            count *= np.where(gap > 0, weight, weight[:, own])
        return item, count
