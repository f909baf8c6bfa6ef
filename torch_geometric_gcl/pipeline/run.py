import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from torch_geometric_gcl import _check, _files
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.models import BASELINES, ZOO, Model
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.settings import Settings, call
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import History
from torch_geometric_gcl.training.seeding import seeded
from torch_geometric_gcl.training.trainer import load_best


class Recommendation(NamedTuple):
    r"""One line of a user's list, in the log's own ids. Ranks start at 1."""

    user: str
    rank: int
    item: str
    score: float


def build(
    cls: type[Model], split: Split, settings: Settings, device: torch.device | str
) -> tuple[Model, Task]:
    with seeded(_check.count('seed', settings['seed'], 0), epoch=0):
        task = call(cls.task, settings, split)
    with seeded(settings['seed'], epoch=0):
        model = call(cls, settings, split.train)
    return model.to(_available(device)), task


def _available(device: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device '{device}' is not available: {cause}") from None


class Run:
    r"""A trained model with its data, from :func:`train` or :meth:`load`.

    Attributes:
        path (Path): The run folder.
        model (Model): The model, with the weights of the best epoch.
        task (Task): The task, with the split.
        settings (dict): Every setting of the run.
        history (History): The epochs.
    """

    def __init__(
        self, path: Path, model: Model, task: Task, settings: Settings, history: History
    ) -> None:
        self.path = path
        self.model = model.eval()
        self.task = task
        self.settings = settings
        self.history = history

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: torch.device | str = 'cpu',
        model: type[Model] | None = None,
    ) -> Self:
        r"""Opens a run folder, finished or not. No code in it is run, and the
        training file is not needed.

        Args:
            path (str or Path): The run folder.
            device (torch.device or str, optional): Where to put the model.
                (default: :obj:`"cpu"`)
            model (type, optional): The class, if it is not in the zoo.
        """
        folder = RunFolder(path)
        manifest = folder.read_manifest()
        model = model or _check.lookup('model', manifest['model'], ZOO)
        module, task = build(model, folder.read_split(), manifest['settings'], device)
        history = History()
        if module.is_trainable():
            if not folder.checkpoint.exists():
                raise FileNotFoundError(f"'{path}' has not finished an epoch yet")
            history = load_best(folder.checkpoint, module)
        return cls(folder.path, module, task, manifest['settings'], history)

    def evaluate(self) -> dict[str, Any]:
        r"""Computes :attr:`metrics` again, from the weights."""
        return {**self._score(self.model), 'best_epoch': self.history.best_epoch}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        r"""The metrics under :obj:`"valid"` and :obj:`"test"`, and the
        :obj:`"best_epoch"`."""
        file = RunFolder(self.path).metrics
        return _files.load_json(file) if file.exists() else self.evaluate()

    @cached_property
    def baseline(self) -> dict[str, Any]:
        r"""The :obj:`"valid"` and :obj:`"test"` metrics of the task's trivial
        model, and its name under :obj:`"model"`."""
        file = RunFolder(self.path).baseline
        if file.exists():
            return _files.load_json(file)
        return {'model': type(self._trivial).__name__, **self._score(self._trivial)}

    @cached_property
    def users(self) -> list[str]:
        r"""The id of each user index."""
        return self._ids(self.task.user_type)

    @cached_property
    def items(self) -> list[str]:
        r"""The id of each item index."""
        return self._ids(self.task.item_type)

    def recommend(self, user: str | Sequence[str], k: int = 10) -> list[Recommendation]:
        r"""Returns the best items that a user has not yet met; fewer than
        :obj:`k` if no more are left. A user without a training pair gets the
        most popular items, and a warning says so.

        Args:
            user (str or List[str]): One id or several, as in the log.
            k (int, optional): The length of each list. (default: :obj:`10`)
        """
        names = [str(name) for name in ([user] if np.ndim(user) == 0 else user)]
        for name in names:
            if name not in self._user_index:
                raise ValueError(f'Unknown user {name!r} (one id is {self.users[0]!r})')
        k = min(_check.count('k', k), len(self.items))
        users = torch.tensor(
            [self._user_index[name] for name in names], dtype=torch.long
        )
        score, index = self.task.recommend(self.model, users, k)
        cold = self.task.is_cold(users)
        if cold.any():
            warnings.warn(
                f'{int(cold.sum()):,} user(s) have no training pair, and get the most '
                'popular items',
                stacklevel=2,
            )
            score[cold], index[cold] = self.task.recommend(
                self._trivial, users[cold], k
            )
        return [
            Recommendation(name, rank, self.items[item], value)
            for name, items, values in zip(
                names, index.tolist(), score.tolist(), strict=True
            )
            for rank, (item, value) in enumerate(
                zip(items, values, strict=True), start=1
            )
            if item >= 0
        ]

    def _score(self, model: Model) -> dict[str, Any]:
        return {part: self.task.evaluate(model, part) for part in ('valid', 'test')}

    def _ids(self, node_type: str) -> list[str]:
        data = self.task.split.train
        size = count_nodes(data, node_type)
        ids = getattr(data, 'raw_ids', {}).get(node_type, range(size))
        return [str(name) for name in (ids.tolist() if hasattr(ids, 'tolist') else ids)]

    @cached_property
    def _user_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.users)}

    @cached_property
    def _trivial(self) -> Model:
        cls = next(BASELINES[t] for t in type(self.task).__mro__ if t in BASELINES)
        return call(cls, self.settings, self.task.split.train).to(self.model.device)

    def __repr__(self) -> str:
        return f"Run('{self.path}', model={type(self.model).__name__})"
