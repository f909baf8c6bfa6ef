"""What a task asks of a model. The zoo lies on a higher floor."""

from typing import Protocol, Self

import torch
from torch import Tensor

from torch_geometric_gcl import ops


class RankingModule(Protocol):
    r"""What a task uses of a :class:`~torch_geometric_gcl.models.RankingModel`."""

    training: bool

    @property
    def device(self) -> torch.device: ...

    def __call__(self) -> tuple[Tensor, Tensor]: ...

    def train(self, mode: bool = True) -> Self: ...

    def recommend(
        self,
        users: Tensor,
        k: int = 10,
        *,
        exclude: ops.CSR | None = None,
        candidates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]: ...

    def recommend_new(
        self,
        history: ops.CSR,
        k: int = 10,
        *,
        candidates: Tensor | None = None,
        exclude: ops.CSR | None = None,
    ) -> tuple[Tensor, Tensor]: ...

    def predict(self, pairs: Tensor) -> Tensor: ...
