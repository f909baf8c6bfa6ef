"""What a trained model is asked, in the log's own ids."""

from functools import cached_property

from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.schema import Schema


class FitAnswers(Answers):
    """Answers with a fit's model, whose weights a caller may go on to change."""

    def __init__(self, fit: Fit, part: str = 'known') -> None:
        self.fit, self.model, self.task = fit, fit.model, fit.task
        self.users, self.items = fit.task.split.ids(0), fit.task.split.ids(1)
        self._item_table = getattr(fit.task.split.train, 'item_table', None)
        self._part = part
        self._latest: tuple[Scorer, Lists] | None = None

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
