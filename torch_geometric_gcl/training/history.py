from dataclasses import dataclass, field
from typing import Any


@dataclass
class History:
    r"""What a training has done so far.

    Attributes:
        epochs (List[dict]): For each epoch, its number :obj:`epoch` (from 1),
            the mean of each term in :obj:`loss`, the metrics in :obj:`valid`
            (none if it was not validated) and its :obj:`seconds`.
        best_epoch (int): The epoch whose weights are kept: the best on
            validation, or without validation the last. It is 0 before any.
    """

    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0

    def add(self, record: dict[str, Any], monitor: str, maximize: bool) -> bool:
        r"""Appends an epoch, and returns whether it is the new best."""
        best = self.epochs[self.best_epoch - 1]['valid'] if self.best_epoch else {}
        self.epochs.append(record)
        if best:
            if not record['valid']:
                return False
            gain = record['valid'][monitor] - best[monitor]
            if (gain if maximize else -gain) <= 0:
                return False
        self.best_epoch = record['epoch']
        return True
