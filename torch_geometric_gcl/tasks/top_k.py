from functools import cached_property
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.sequences import time_order
from torch_geometric_gcl.data.timeline import has_times
from torch_geometric_gcl.metrics import ranking_metrics, user_recall
from torch_geometric_gcl.tasks.base import Task, TaskConfig
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.user_sample import of_sample
from torch_geometric_gcl.transforms import AttributesAsUsers, WeighByAge


class TopKConfig(TaskConfig):
    r"""The keywords that a :class:`RankingTask` and a :class:`WholeGraphTask` share."""

    valid_users: PositiveInt | None = None
    """Choices go by a fixed sample of so many users."""
    attribute_weight: NonNegativeFloat = 1.0
    """See :class:`~torch_geometric_gcl.transforms.AttributesAsUsers`."""
    text_weight: NonNegativeFloat = 1.0
    """The same transform takes this."""
    attribute_exponent: float = 0.5
    """The same transform takes this."""
    text_encoder: str | None = None
    """The same transform takes this."""
    age_half_life: PositiveFloat | str | None = None
    """The age that halves an edge's weight for this model, as 30d; or auto."""
    history_half_life: PositiveFloat | Literal['auto'] | None = None
    """If set, lists come from a user's items, whose weight so many later rows halve."""


class TopKTask(Task):
    """Stands for top-k recommendation from implicit feedback. A subclass gives the
    batches."""

    name, takes_weights = 'ranking', True
    config: TopKConfig

    def __init__(self, split: Split, **settings: Any) -> None:
        super().__init__(split, **settings)
        if self.config.history_half_life and not has_times(self.graph, self.edge_type):
            time_order(self.graph, self.edge_type)  # It says why there are no times.
        self.graph = self._for_models(self.graph)

    def sample(self, part: str, count: int | None) -> torch.Tensor:
        """Returns the held-out pairs of a fixed sample of users."""
        pairs = self.targets[part]
        return pairs[:, of_sample(pairs, count)]

    def to_save(self, split: Split) -> Split:
        transform = call(AttributesAsUsers, dict(self.config))
        return split._replace(train=transform.with_neighbors(split.train))

    def _for_models(self, graph: HeteroData) -> HeteroData:
        if (half_life := self.config.age_half_life) not in (None, 'auto'):
            graph = WeighByAge(half_life, edge_type=self.edge_type)(graph)
        return call(AttributesAsUsers, dict(self.config))(graph)

    def validate(self, model: RankingModule) -> dict[str, float]:
        if self.config.valid_users is None or 'valid' not in self.targets:
            return self.evaluate(model, 'valid')
        return self._evaluate(model, 'valid', self._valid_sample)

    def validation_score(self, model: RankingModule) -> float:
        name, _, k = self.monitor.partition('@')
        if name != 'recall':
            return super().validation_score(model)
        _, ranked, targets = self.ranked_lists(model, 'valid', self._valid_sample)
        return float(user_recall(ranked, targets, int(k)).mean())

    def validate_by_user(
        self, model: RankingModule
    ) -> tuple[dict[str, float], torch.Tensor]:
        """Returns the main metrics of `validate`, and each user's recall."""
        _, ranked, targets = self.ranked_lists(model, 'valid', self._valid_sample)
        metrics = ranking_metrics(ranked, targets, self.num_items, self.cutoffs)
        return metrics, user_recall(ranked, targets, self.cutoffs[-1])

    @cached_property
    def _valid_sample(self) -> torch.Tensor:
        return self.sample('valid', self.config.valid_users)
