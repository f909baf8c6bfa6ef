"""The interface of a recommender, what it is fitted with, and what a fit leaves."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.dealing import Deal
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.models import BUILT_IN, Model, MultiViewGCL, RankingModel
from torch_geometric_gcl.models.ranking.relation_views import with_nearest
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.settings import parts
from torch_geometric_gcl.settings.layers import as_saved, defaults, layers, merge
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import History
from torch_geometric_gcl.training.seeding import seeded

Device = torch.device | str


@dataclass(frozen=True)
class FitContext:
    """Holds what a run contributes to a fit.

    Attributes:
        checkpoint: The file that the fit is saved to, and goes on from.
        saves_solved: Whether a model without a training loop is saved there too.
        start: The earlier fit whose weights this one starts from.
        on_ready: It is called once nothing is left to refuse, and before any write.
        started: The time from which a search counts its minutes.
        num_refits: How often the result will be fitted again.
    """

    device: Device = 'cpu'
    checkpoint: Path | None = None
    saves_solved: bool = True
    start: WarmStart | None = None
    progress: bool = False
    callbacks: Sequence[Callable[[dict[str, Any]], None]] = ()
    on_ready: Callable[[Task, RankingModel | None], None] = lambda task, model: None
    started: float = field(default_factory=time.perf_counter)
    num_refits: int = 0

    def child(self, checkpoint: Path | None, **changes: Any) -> Self:
        """Returns the context of a fit within this one."""
        quiet: Settings = {'on_ready': FitContext().on_ready, 'saves_solved': False}
        return replace(self, checkpoint=checkpoint, **quiet | changes)


@dataclass(frozen=True)
class Fit:
    """Holds a model with its task. `chosen` has the settings that validation has
    decided."""

    recommender: 'Recommender'
    model: RankingModel
    task: Task
    history: History = field(default_factory=History)
    chosen: Settings = field(default_factory=dict)

    def for_refit(self, will_learn_test: bool = False) -> 'Recommender':
        """Returns a recommender that makes the same choices without validation.
        `will_learn_test` says that its `learning_test` is going to be called."""
        return self.recommender.repeating(self, will_learn_test)

    def evaluate(self, part: str) -> dict[str, float]:
        return self.task.report(self.model, part)

    def schema(self) -> Schema:
        """Returns how the log is spelled, and what its rows have meant to this fit."""
        train, key = self.task.split.train, self.task.edge_type
        clock = str(Timeline.of(train, key).clock) if has_times(train, key) else None
        return replace(Schema.of(train), clock=clock).with_settings(
            self.recommender.settings
        )

    def lists(self) -> Lists:
        return self.task.lists.of(self.model)

    @property
    def has_loop(self) -> bool:
        """Returns whether the model, or a member of it, has a training loop."""
        return any(
            x.is_trainable() for x in self.model.modules() if isinstance(x, Model)
        )


@dataclass(frozen=True)
class Recommender(ABC):
    """Holds a model's class with its settings. It knows no split, so the same
    recommender can be fitted at any cut. Each method returns a new one.

    Attributes:
        given: The settings that the user has given.
        origins: The names of the settings that each preset or caller has decided.
        dataset: The name that its presets go by.
        solved: The state that is known already, on the split that it is fitted on next.
        may_change: The settings that may change when a run is resumed.
        searches: Whether it tries the baselines itself, and spends rows on choosing.
    """

    may_change: ClassVar[tuple[str, ...]] = 'epochs', 'patience'
    searches: ClassVar[bool] = False

    cls: type[RankingModel]
    settings: Settings = field(default_factory=dict)
    given: Settings = field(default_factory=dict)
    origins: dict[str, list[str]] = field(default_factory=dict)
    dataset: str | None = None
    solved: Mapping[str, torch.Tensor] = field(default_factory=dict)

    @abstractmethod
    def fit(self, split: Split, context: FitContext) -> Fit:
        """Learns the split's training graph, and makes its choices on validation."""

    def build(self, split: Split, device: Device) -> Fit:
        """Returns the model before it has learned anything."""
        raise InputError(
            f'{self.name} chooses and tunes its models itself: give it to train'
        )

    def load(self, split: Split, checkpoint: Path, device: Device) -> Fit:
        """Returns the fit that was saved to a checkpoint."""
        raise InputError(f'A run of {self.name} is opened without naming a model')

    @property
    def name(self) -> str:
        return self.cls.__name__

    @property
    def code(self) -> str | None:
        """Returns where its class comes from, if that is not the zoo."""
        return (
            None
            if self.cls in BUILT_IN.values()
            else f'{self.cls.__module__}:{self.name}'
        )

    @property
    def label(self) -> str:
        """Returns a name for tables, which takes no user's class for the zoo's."""
        return self.code if self.code and self.name in BUILT_IN else self.name

    def own_classes(self) -> list[type[RankingModel]]:
        """Returns the classes that are needed to open its fit."""
        return [self.cls]

    def defaults(self) -> Settings:
        return defaults(self.cls)

    def configured(
        self,
        given: Settings,
        dataset: str | None = None,
        start: WarmStart | None = None,
    ) -> 'Recommender':
        """Lays a preset or a warm start over the defaults, and what is given on top."""
        given = as_saved({k: v for k, v in given.items() if k != 'preset' or v})
        found = layers(self.cls, self.name, self.defaults(), dataset, given)
        found = found if start is None else start.laid_over(found, self.cls)
        settings, origins = merge(self.cls, found)
        return type(self)(self.cls, settings, given, origins, dataset)

    def sized(self, split: Split, start: WarmStart | None = None) -> Self:
        """Works out the settings that wait for the training graph."""
        return self

    def deal_for(self, split: Split) -> Deal | None:
        """Says what each rank needs, if the rows of its own users suffice for a fit."""
        return None

    def tuned(self, split: Split, device: Device) -> Self:
        """Chooses on validation the half-lives that are set to 'auto'."""
        return self

    def tuned_quickly(self, split: Split, device: Device) -> Self:
        """Does the same on the usual small sample, whatever its 'valid_users' is."""
        own = {'valid_users': self.settings['valid_users']}
        tuned = self.with_settings({'valid_users': None}).tuned(split, device)
        return replace(tuned, settings=tuned.settings | own)

    def repeating(self, fit: Fit, will_learn_test: bool) -> Self:
        """Does what `Fit.for_refit` says."""
        return self.with_settings(fit.chosen)

    def learning_test(self, fit: Fit) -> Self:
        """Returns a recommender for the last fit, which may have learned from the test
        part too. The `fit` that is scored on that part stays as it is."""
        return self

    def with_settings(self, changes: Settings) -> Self:
        """Returns a recommender with other settings, for any split. It has no `given`
        ones to warn about."""
        return replace(self, settings=self.settings | changes, given={}, solved={})

    def resumed(self, manifest: dict[str, Any]) -> 'Recommender':
        """Takes the saved settings, since presets change. It raises a `ValueError` if
        what was given disagrees with them."""
        before = as_saved(self.defaults()) | manifest['settings']
        given = without_choices(self.given)
        changes = [
            f'{key}={before[key]!r}'
            for key, value in given.items()
            if key not in self.may_change and not self._agrees(key, before[key], value)
        ]
        code = manifest.get('model_code')
        if manifest['model'] != self.name or (
            self.name in BUILT_IN and bool(code) != bool(self.code)
        ):
            changes = [f'the model {code or manifest["model"]}']
        if changes:
            raise InputError(f'it was trained with {", ".join(changes)}')
        origins = manifest.get('settings_from', {})
        return replace(self, settings=manifest['settings'] | given, origins=origins)

    def reopen(self, checkpoint: Path, before: Settings, task: Task) -> None:  # noqa: B027
        """Makes a saved fit ready to go on, after its `may_change` have changed."""

    def to_save(self, split: Split, task: Task) -> Split:
        """Adds to a split whatever its models would be slow to work out again."""
        train = with_nearest(split.train, task.edge_type, self.nearest_counts())
        return task.to_save(split._replace(train=train))

    def nearest_counts(self) -> set[int]:
        """Returns how many nearest vectors its models search for."""
        is_viewing = (
            issubclass(self.cls, MultiViewGCL) and 'num_similar' in self.settings
        )
        return {self.settings['num_similar']} if is_viewing else set()

    def task_for(self, split: Split) -> Task:
        kind = self.cls.task
        with seeded(self.settings['seed'], epoch=0):
            return kind(split, **dict(kind.Config.of(self.settings)))

    def _agrees(self, name: str, saved: Any, given: Any) -> bool:
        return parts.same(saved, given)


def without_choices(given: Settings) -> Settings:
    """Leaves out the half-lives that a saved run has replaced by its choice."""
    return {k: x for k, x in given.items() if x != 'auto' or 'half_life' not in k}
