"""What a task asks of a model. The zoo lies on a higher floor."""

from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.readings import Reading


class RankingModule(Protocol):
    r"""What a task uses of a :class:`~torch_geometric_gcl.models.RankingModel`."""

    training: bool
    reading: Reading | None

    @property
    def device(self) -> torch.device: ...

    def __call__(self) -> tuple[Tensor, Tensor]: ...

    def train(self, mode: bool = True) -> Self: ...

    def scorer(self) -> Scorer: ...

    def listable_items(self) -> Tensor: ...

    def linked_users(self) -> Tensor | None: ...

    def for_strangers(self) -> np.ndarray | None: ...

    def predict(self, pairs: Tensor) -> Tensor: ...
