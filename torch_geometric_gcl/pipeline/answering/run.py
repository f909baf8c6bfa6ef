import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any, Self

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check, devices, disk
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.protocol import FIRST_RELEASE
from torch_geometric_gcl.metrics import embedding_metrics
from torch_geometric_gcl.models import ZOO, Blend, Model, RankingModel
from torch_geometric_gcl.pipeline.answering.answers import Answers
from torch_geometric_gcl.pipeline.answering.bundling import bundle, obstacle
from torch_geometric_gcl.pipeline.answering.export import write_lists, write_vectors
from torch_geometric_gcl.pipeline.answering.later import score_later
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.outputs import (
    check_replaceable,
    is_bundle,
    is_vectors,
)
from torch_geometric_gcl.pipeline.parts import is_part, same
from torch_geometric_gcl.pipeline.settings import (
    Settings,
    as_saved,
    call,
    construct,
    model_class,
)
from torch_geometric_gcl.serving import archive
from torch_geometric_gcl.serving.catalogue import Ids, Where, listed
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import History
from torch_geometric_gcl.training.checkpoint import load_best
from torch_geometric_gcl.training.seeding import seeded
from torch_geometric_gcl.transforms import AttributesAsUsers

UNFINISHED = "'{}' has not finished an epoch yet: resume it (--resume)"


def build(
    cls: type[Model], split: Split, settings: Settings, device: torch.device | str
) -> tuple[RankingModel, Task]:
    with seeded(check.count('seed', settings['seed'], 0), epoch=0):
        task = call(cls.task, settings, split)
    model = _built(cls, split, settings)
    return model.to(devices.available(device)), task


def _built(cls: type[Model], split: Split, settings: Settings) -> RankingModel:
    """A blend's member starts as it would in a run of its own."""
    if issubclass(cls, Blend):
        members = [
            _built(check.lookup('model', own['model'], ZOO), split, own)
            for own in settings['members'].values()
        ]
        settings = settings | {'members': members}
    with seeded(settings['seed'], epoch=0):
        return construct(cls, settings, learning_graph(cls, split.train, settings))


def learning_graph(
    cls: type[Model], train: HeteroData, settings: Settings
) -> HeteroData:
    """With the item table's attributes as users, for the models that take them."""
    if 'attribute_weight' in settings and getattr(cls, 'takes_attributes', False):
        return call(AttributesAsUsers, settings)(train)
    return train


def _zoo_class(manifest: dict[str, Any], path: str | Path) -> type[Model]:
    name, code = manifest['model'], manifest.get('model_code')
    advice = (
        f"'{path}' holds {code or name}, a model of your own. Opening a run runs no "
        'code that it names, so give the class: model=..., or --model module:Class'
    )
    if name not in ZOO:
        raise ValueError(advice)
    if code:
        warnings.warn(f"{advice}. It is opened as the zoo's {name}", stacklevel=3)
    return ZOO[name]


def _with_own_parts(saved: Settings, parts: Mapping[str, Any]) -> Settings:
    given = as_saved(dict(parts))
    for name, part in given.items():
        if not is_part(part) or not same(saved.get(name), part):
            raise ValueError(f"The run's '{name}' is {saved.get(name)}, not {part}")
    return saved | given


class Run(Answers):
    r"""A trained model with its data, from :func:`train` or :meth:`load`.

    Attributes:
        path (Path): The run folder.
        model (Model): The model, with the weights of the best epoch.
        task (Task): The task, with the split.
        settings (dict): Every setting of the run.
        history (History): The epochs.
    """

    def __init__(
        self,
        path: Path,
        model: RankingModel,
        task: Task,
        settings: Settings,
        history: History,
    ) -> None:
        self.path = path
        self.model = model.serve() if isinstance(model, RankingModel) else model.eval()
        self.task = task
        self.settings = settings
        self.history = history
        self._before: Callable[[], Run] | None = None

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: torch.device | str = 'cpu',
        model: str | type[Model] | None = None,
        parts: Mapping[str, Any] | None = None,
    ) -> Self:
        r"""Opens a run folder, finished or not. No code in it is run, and the
        training file is not needed.

        Args:
            path (str or Path): The run folder.
            device (torch.device or str, optional): Where to put the model;
                :obj:`"auto"` is the GPU, if there is one. (default: :obj:`"cpu"`)
            model (type or str, optional): The class, or :obj:`"module:Class"`, if it
                is not in the zoo.
            parts (dict, optional): By setting, each part that was code of your own.
        """
        folder = RunFolder(path)
        manifest = folder.read_manifest()
        folder.verify()
        if manifest['model'] == 'Auto' and not model:
            is_done = folder.winner.metrics.exists()
            run = (
                cls.load(folder.winner.path, device=device)
                if is_done
                else cls._best_trial(folder, device)
            )
            run.path = folder.path
            return run
        scored = partial(cls._open, folder, device, model, parts or {})
        if folder.serving() is folder:
            if manifest.get('refit'):
                warnings.warn(
                    f"The refit of '{path}' is not finished: resume it (--resume)",
                    stacklevel=2,
                )
            return scored()
        folder.refit.verify()
        run = cls._open(folder.refit, device, model, parts or {})
        run.path, run._before = folder.path, cache(scored)
        return run

    @classmethod
    def _open(
        cls,
        folder: RunFolder,
        device: torch.device | str,
        model: str | type[Model] | None,
        parts: Mapping[str, Any],
    ) -> Self:
        manifest = folder.read_manifest()
        kind = model_class(model) if model else _zoo_class(manifest, folder.path)
        settings = _with_own_parts(manifest['settings'], parts)
        return cls._from_files(folder, kind, settings, folder.checkpoint, device)

    @classmethod
    def _best_trial(cls, folder: RunFolder, device: torch.device | str) -> Self:
        """The answer of a search that was cut short."""
        scored = [trial for trial in folder.read_trials() if trial['valid'] is not None]
        if not scored:
            raise FileNotFoundError(UNFINISHED.format(folder.path))
        best = max(scored, key=lambda trial: trial['valid'])
        kind, file = (
            check.lookup('model', best['model'], ZOO),
            folder.trial(best['number']),
        )
        return cls._from_files(folder, kind, best['all_settings'], file, device)

    @classmethod
    def _from_files(
        cls,
        folder: RunFolder,
        kind: type[Model],
        settings: Settings,
        checkpoint: Path,
        device: torch.device | str,
    ) -> Self:
        if not folder.data.exists():
            raise FileNotFoundError(UNFINISHED.format(folder.path))
        model, task = build(kind, folder.read_split(), settings, device)
        history = History()
        if checkpoint.exists():
            history = load_best(checkpoint, model)
        elif isinstance(model, Blend) or model.is_trainable():
            raise FileNotFoundError(UNFINISHED.format(folder.path))
        return cls(folder.path, model, task, settings, history)

    def _standing_for(self, scored: 'Run') -> Self:
        """Makes this refitted run serve from the folder of the one that was scored."""
        self.path, self._before = scored.path, lambda: scored
        self.metrics, self.baseline = scored.metrics, scored.baseline
        return self

    @property
    def before_refit(self) -> 'Run | None':
        r"""If the served model was fitted again on all rows, the run from before that,
        which all metrics come from."""
        return self._before() if self._before else None

    @property
    def trials(self) -> list[dict[str, Any]]:
        r"""What Auto has tried, in order: each :obj:`model` with its :obj:`settings`,
        :obj:`valid` score and :obj:`seconds`, or a :obj:`note` why it has no score."""
        return RunFolder(self.path).read_trials()

    @property
    def settings_from(self) -> dict[str, list[str]]:
        r"""For each preset, earlier run or caller, the settings that it has decided.
        All others are defaults. It is empty for a run that has not recorded this."""
        return RunFolder(self.path).read_manifest().get('settings_from', {})

    def evaluate(self, data: Any = None, **settings: Any) -> dict[str, Any]:
        r"""Computes :attr:`metrics` again, from the weights; or scores the lists that
        are served on the rows of a later log.

        For a later log, :obj:`"later"` has the metrics and :obj:`"baseline"` those of
        the trivial model. :obj:`"counts"` has its :obj:`unknown_users`, who get popular
        items, its :obj:`unknown_items`, which count as missed, and its
        :obj:`seen_pairs`, which the run had already and which are no targets.

        Args:
            data (Any, optional): A graph, or a table as for
                :func:`~torch_geometric_gcl.data.read_interactions`.
            **settings (optional): The reader's keywords and :obj:`min_rating`, where
                they differ from those of the run.
        """
        if data is not None:
            saved = RunFolder(self.path).read_manifest()['settings']
            return score_later(self, data, saved, settings)
        if settings:
            raise ValueError(f"'{next(iter(settings))}' goes only with 'data' (--data)")
        if self.before_refit:
            return self.before_refit.evaluate()
        return {**self._score(self.model), 'best_epoch': self.history.best_epoch}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        r"""The metrics under :obj:`"valid"` and :obj:`"test"`, and the
        :obj:`"best_epoch"`."""
        file = RunFolder(self.path).metrics
        return disk.load_json(file) if file.exists() else self.evaluate()

    @cached_property
    def baseline(self) -> dict[str, Any]:
        r"""The :obj:`"valid"` and :obj:`"test"` metrics of the task's trivial
        model, and its name under :obj:`"model"`. Under :obj:`"cheap"` is the same for
        the best model without a training loop, if that took under a tenth of the
        run's time."""
        file = RunFolder(self.path).baseline
        return disk.load_json(file) if file.exists() else self._score_baseline()

    def measures(self, part: str = 'test') -> dict[str, float]:
        r"""Returns recall by group of items and users on :obj:`"valid"` or
        :obj:`"test"` (:func:`~torch_geometric_gcl.metrics.group_recall`), and if the
        model has vectors, their geometry on the training pairs
        (:func:`~torch_geometric_gcl.metrics.embedding_metrics`)."""
        if self.before_refit:
            return self.before_refit.measures(part)
        measures = self.task.breakdown(self.model, part)
        if self.model.has_vectors:
            user, item = self.model.vectors()
            pairs, count = self.model.edge_index, len(self.users)  # Not the attributes.
            measures |= embedding_metrics(
                user[:count], item, pairs[:, pairs[0] < count]
            )
        return measures

    def save_lists(
        self,
        path: str | Path,
        users: Ids | None = None,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Any = None,
        skip_unknown: bool = False,
        raw: bool = False,
        show: Ids | None = None,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        force: bool = False,
    ) -> None:
        r"""Streams the lists of some users, by default of all, to a :obj:`.csv` or
        :obj:`.parquet` file. In CSV, an id that a spreadsheet would run as a formula
        gets a leading :obj:`'`, unless :obj:`raw`. The columns of the item table that
        :obj:`show` names are added. A file that holds no such lists is overwritten only
        with :obj:`force`. The other arguments are those of :meth:`recommend`."""
        lines = self.stream(
            users,
            k,
            allow=allow,
            deny=deny,
            skip_unknown=skip_unknown,
            where=where,
            keep_seen=keep_seen,
            unknown_users=unknown_users,
        )
        titles = listed(show)
        write_lists(self._shown(lines, titles), Path(path), raw, titles, force)

    def _shown(self, lines: Iterable[Any], titles: list[str]) -> Iterable[Sequence]:
        """Each line with its item's cells in these columns."""
        columns, index = [*map(self._column, titles)], self._index['item']
        if not columns:
            return lines
        return ((*x, *(cells[index[x.item]] for cells in columns)) for x in lines)

    def export(
        self, folder: str | Path, format: str = 'parquet', *, force: bool = False
    ) -> None:
        r"""Writes :obj:`bundle.npz`, which
        :class:`~torch_geometric_gcl.serving.ExportedRun` serves without torch. A model
        with vectors also gets the files :obj:`users` and :obj:`items`, each with an
        :obj:`id` and a float32 :obj:`vector` per row, for an index of inner products.
        They leave out the users and items that the model has learned nothing about.

        Args:
            folder (str or Path): Where to write.
            format (str, optional): Of the vectors: :obj:`"parquet"`, or :obj:`"numpy"`
                for :obj:`.npz` files. (default: :obj:`"parquet"`)
            force (bool, optional): Whether to overwrite files that are no earlier
                export. (default: :obj:`False`)
        """
        check.choice('format', format, ('parquet', 'numpy'))
        folder, cause = Path(folder), obstacle(self)
        if cause and not self.model.has_vectors:
            raise ValueError(f'{cause}, and it has no learned vectors to export')
        names, suffix = ('users', 'items'), '.npz' if format == 'numpy' else '.parquet'
        check_replaceable(folder / archive.NAME, is_bundle, force)
        for name in names if self.model.has_vectors else ():
            check_replaceable(folder / (name + suffix), is_vectors, force)
        folder.mkdir(parents=True, exist_ok=True)
        if cause:
            warnings.warn(f'{cause}, so only its vectors are exported', stacklevel=2)
            (folder / archive.NAME).unlink(missing_ok=True)
        else:
            with disk.replacing(folder / archive.NAME) as file:
                archive.write(bundle(self), file)
        if not self.model.has_vectors:
            return
        lists = self.task._lists
        masks = (
            lists.is_trained(torch.arange(len(self.users))),
            lists.listable(self.model),
        )
        for name, x, mask in zip(names, self.model.vectors(), masks, strict=True):
            ids = getattr(self, name)
            x = x[: len(ids)].float().cpu()
            if mask is not None and lists.protocol != FIRST_RELEASE:
                ids, x = [*compress(ids, mask.tolist())], x[mask]
            write_vectors(ids, x.numpy(), folder / (name + suffix))

    def _score_baseline(self) -> dict[str, Any]:
        return {'model': type(self._trivial).__name__, **self._score(self._trivial)}

    def _score(self, model: RankingModel) -> dict[str, Any]:
        return {part: self.task.evaluate(model, part) for part in ('valid', 'test')}

    def __repr__(self) -> str:
        return f"Run('{self.path}', model={type(self.model).__name__})"
