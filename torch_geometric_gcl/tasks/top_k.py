from functools import cached_property
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt

from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.metrics import ranking_metrics, user_recall
from torch_geometric_gcl.tasks.base import Task, TaskConfig
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.transforms import AttributesAsUsers


class TopKConfig(TaskConfig):
    r"""The keywords that a :class:`RankingTask` and a :class:`WholeGraphTask` share."""

    valid_users: PositiveInt | None = None
    """Choices go by a fixed sample of so many users. All are in the metrics."""
    attribute_weight: NonNegativeFloat = 1.0
    """See :class:`~torch_geometric_gcl.transforms.AttributesAsUsers`."""
    text_weight: NonNegativeFloat = 1.0
    """The same transform takes this."""
    attribute_exponent: float = 0.5
    """The same transform takes this."""
    text_encoder: str | None = None
    """The same transform takes this."""


class TopKTask(Task):
    """Stands for top-k recommendation from implicit feedback. A subclass gives the
    batches."""

    name, takes_weights = 'ranking', True
    config: TopKConfig

    def __init__(self, split: Split, **settings: Any) -> None:
        super().__init__(split, **settings)
        self.graph = call(AttributesAsUsers, dict(self.config))(self.split.train)

    def validate(self, model: RankingModule) -> dict[str, float]:
        if self.config.valid_users is None or 'valid' not in self.targets:
            return self.evaluate(model, 'valid')
        return self._evaluate(model, 'valid', self._valid_sample)

    def validation_score(self, model: RankingModule) -> float:
        name, _, k = self.monitor.partition('@')
        if name != 'recall':
            return super().validation_score(model)
        _, ranked, targets = self._ranked_lists(model, 'valid', self._valid_sample)
        return float(user_recall(ranked, targets, int(k)).mean())

    def validate_by_user(
        self, model: RankingModule
    ) -> tuple[dict[str, float], torch.Tensor]:
        """Returns the main metrics of `validate`, and each user's recall."""
        _, ranked, targets = self._ranked_lists(model, 'valid', self._valid_sample)
        metrics = ranking_metrics(ranked, targets, self.num_items, self.cutoffs)
        return metrics, user_recall(ranked, targets, self.cutoffs[-1])

    @cached_property
    def _valid_sample(self) -> torch.Tensor:
        pairs = self.targets['valid']
        users, generator = pairs[0].unique(), torch.Generator().manual_seed(0)
        order = torch.randperm(len(users), generator=generator)
        return pairs[:, torch.isin(pairs[0], users[order[: self.config.valid_users]])]
