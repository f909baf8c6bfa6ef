"""What the reports of a run say about the model that it serves."""

from typing import NamedTuple, Self

from torch_geometric_gcl.models import Blend
from torch_geometric_gcl.recommenders import Fit


class Outline(NamedTuple):
    """Holds the facts of a fit that need neither its graphs nor its weights.

    Attributes:
        model: The name of its class.
        has_learned_weights: Whether it is a blend that has learned from validation.
    """

    model: str
    has_learned_weights: bool
    monitor: str
    maximize: bool
    protocol: str

    @classmethod
    def of(cls, fit: Fit) -> Self:
        model, task = fit.model, fit.task
        has_weights = isinstance(model, Blend) and bool(model.weights)
        name = type(model).__name__
        return cls(name, has_weights, task.monitor, task.maximize, task.protocol)
