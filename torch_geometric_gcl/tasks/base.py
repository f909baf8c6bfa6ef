from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.protocol import protocol_of
from torch_geometric_gcl.tasks.lists import Lists
from torch_geometric_gcl.tasks.protocols import Recommender

Transform = Callable[[HeteroData], HeteroData]


class Batches(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[HeteroData]: ...


class Transformed:
    def __init__(self, batches: Batches, transform: Transform) -> None:
        self._batches, self._transform = batches, transform

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[HeteroData]:
        return map(self._transform, self._batches)


class Task(ABC):
    r"""What a model is trained for. A task owns its split, batches and metrics,
    so the trainer never asks which model it has.

    Attributes:
        name (str): Which form of :class:`~torch_geometric_gcl.datasets.Demo` it takes.
        split (Split): The graphs.
        monitor (str): The validation metric that chooses the epoch.
        maximize (bool): Whether more of it is better.
        user_type (str): The node type that gets recommendations.
        item_type (str): The node type that is recommended.
        is_sampled (bool): Whether its batches are subgraphs.
        takes_weights (bool): Whether it learns from the edges' :obj:`edge_weight`.
    """

    name: ClassVar[str]
    split: Split
    monitor: str
    maximize: bool = True
    user_type: str
    item_type: str
    is_sampled: bool = False
    takes_weights: ClassVar[bool] = False
    _ranks = ALONE  # Among which an evaluation is shared out.

    @abstractmethod
    def __init__(self, split: Split) -> None: ...

    @staticmethod
    @abstractmethod
    def read(source: Any) -> HeteroData:
        r"""Reads a user's files for this task."""

    @staticmethod
    def clean(data: HeteroData) -> HeteroData:
        r"""Drops what is not to be learned from, before the split."""
        return data

    @staticmethod
    @abstractmethod
    def make_split(data: HeteroData) -> Split:
        r"""Splits a graph for this task."""

    @abstractmethod
    def batches(
        self,
        device: torch.device,
        model: Recommender | None = None,
        select: Transform | None = None,
    ) -> Batches:
        r"""Returns the training batches; each pass over them is an epoch. Some
        negatives depend on the :obj:`model`. :obj:`select` is applied to each batch's
        rows, before any subgraph is sampled around them."""

    @abstractmethod
    def evaluate(self, model: Recommender, part: str) -> dict[str, float]:
        r"""Returns the metrics of :obj:`"valid"` or :obj:`"test"` by name, or
        none if the split lacks that part."""

    def validate(self, model: Recommender) -> dict[str, float]:
        r"""Returns the metrics that choose an epoch. The default is :meth:`evaluate`
        on :obj:`"valid"`."""
        return self.evaluate(model, 'valid')

    @abstractmethod
    def recommend(
        self,
        model: Recommender,
        users: Tensor,
        k: int,
        candidates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        r"""Returns the scores and indices of each user's best :obj:`k` new
        items, among a mask of :obj:`candidates`. A short list ends in index
        :obj:`-1`."""

    @abstractmethod
    def user_scores(self, model: Recommender, part: str) -> tuple[str, Tensor]:
        r"""Returns the name of a metric, and its value for each user with a
        held-out pair, in an order that does not depend on the model."""

    @abstractmethod
    def breakdown(self, model: Recommender, part: str) -> dict[str, float]:
        r"""Returns further metrics, for groups of users and items."""

    @abstractmethod
    def history(self, user: int) -> Tensor:
        r"""Returns the items that a user is known to have."""

    @abstractmethod
    def is_cold(self, users: Tensor) -> Tensor:
        r"""Returns which of the users have no training pair."""

    @abstractmethod
    def describe(self) -> list[str]:
        r"""Returns lines that say what the data holds."""

    @cached_property
    def _lists(self) -> Lists:
        return Lists(self.split, target_edge_type(self.split.train))

    @property
    def protocol(self) -> str:
        r""":obj:`"served"` if the metrics are those of the lists as they are served, or
        :obj:`"published"` if the model's own scores rank all items for all users."""
        return protocol_of(self.split.train)

    @contextmanager
    def among(self, ranks: Ranks) -> Iterator[None]:
        r"""Within this context, the processes share out each evaluation by user."""
        before, self._ranks = self._ranks, ranks
        try:
            yield
        finally:
            self._ranks = before

    def state_dict(self) -> dict[str, Tensor]:
        r"""Returns what the batches have learned, for a checkpoint."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:  # noqa: B027
        r"""The inverse of :meth:`state_dict`."""
