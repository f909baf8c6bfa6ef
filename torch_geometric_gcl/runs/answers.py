"""What a trained model is asked, in the log's own ids."""

from functools import cached_property

from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.serving.baskets import Calendar
from torch_geometric_gcl.serving.explanations import Explanations
from torch_geometric_gcl.serving.lists import Lists


class Answers(Explanations):
    def __init__(self, fit: Fit) -> None:
        self.fit, self.model, self.task = fit, fit.model, fit.task
        self.users, self.items = fit.task.split.ids(0), fit.task.split.ids(1)
        self._item_table = getattr(fit.task.split.train, 'item_table', None)
        self._titles = fit.titles()

    @cached_property
    def _lists(self) -> Lists:  # type: ignore[override]
        return self.fit.lists()

    @cached_property
    def _calendar(self) -> Calendar:  # type: ignore[override]
        return self.fit.calendar()
