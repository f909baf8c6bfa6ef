"""What a trained model is asked, in the log's own ids."""

from functools import cached_property
from typing import Any

from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.tasks import Task


class FitAnswers(Answers):
    """Answers with a fit's model, whose weights a caller may go on to change."""

    _part = 'known'
    _latest: tuple[Scorer, Lists] | None = None

    def __init__(self, fit: Fit, part: str = 'known') -> None:
        self.fit, self._part = fit, part

    @cached_property
    def model(self) -> RankingModel:
        return self.fit.model

    @cached_property
    def task(self) -> Task:
        return self.fit.task

    @cached_property
    def users(self) -> list[str]:  # type: ignore[override]
        return self.task.split.ids(0)

    @cached_property
    def items(self) -> list[str]:  # type: ignore[override]
        return self.task.split.ids(1)

    @cached_property
    def _item_table(self) -> dict[str, Any] | None:  # type: ignore[override]
        return getattr(self.task.split.train, 'item_table', None)

    @property
    def _lists(self) -> Lists:  # type: ignore[override]
        scorer = self.model.serve().scorer()
        if self._latest is None or self._latest[0] is not scorer:
            self._latest = scorer, self.task.lists.of(self.model, self._part)
        return self._latest[1]

    @cached_property
    def _schema(self) -> Schema:  # type: ignore[override]
        return self.fit.schema()

    @property
    def _present(self) -> float:  # type: ignore[override]
        return self.task.lists.present
