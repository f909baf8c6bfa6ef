import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import EventLog
from torch_geometric_gcl.metrics import embedding_metrics
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.recommenders.baselines import trivial_baseline
from torch_geometric_gcl.runs.answers import FitAnswers
from torch_geometric_gcl.runs.export import export
from torch_geometric_gcl.runs.later import LaterRows
from torch_geometric_gcl.runs.opening import Fits, OwnModels
from torch_geometric_gcl.runs.outline import Outline
from torch_geometric_gcl.runs.saved_lists import restore_lists
from torch_geometric_gcl.serving.catalogue import Ids, listed
from torch_geometric_gcl.serving.lines import Recommendation
from torch_geometric_gcl.storage.folder import FIRST, RunFolder, scored_by, stages_of
from torch_geometric_gcl.storage.tables import write_lists

Scores = dict[str, Any]


class Run(FitAnswers):
    r"""A trained model with its data, from :func:`train` or :meth:`load`. A pickle
    of it holds the files of its folder, and so no later change to :attr:`model`.

    Attributes:
        path (Path): The run folder.
        model (Model): The model that is served, with the weights of its best epoch.
        settings (dict): Every setting of that model and of its data.
        history (History): That model's epochs.
    """

    def __init__(
        self,
        fits: Fits,
        manifest: dict[str, Any],
        stages: list[str],
        last: Fit | None = None,
    ) -> None:
        """`last` is the fit that a training has just made, which may be a shard."""
        self.path, self._manifest, self._stages = fits.folder.path, manifest, stages
        self._open = fits
        last = last or self.fit
        self._outline, self.history = Outline.of(last), last.history
        self.settings = dict(last.recommender.settings)

    @cached_property
    def fit(self) -> Fit:  # type: ignore[override]
        """The fit that is served."""
        return self._open(self._stages[-1])

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: torch.device | str = 'cpu',
        model: OwnModels = None,
        parts: Mapping[str, Any] | None = None,
    ) -> Self:
        r"""Opens a run folder, finished or not. No code in it is run, and the
        training file is not needed.

        Args:
            path (str or Path): The run folder.
            device (torch.device or str, optional): Where to put the model;
                :obj:`"auto"` is the GPU, if there is one. (default: :obj:`"cpu"`)
            model (type or str, optional): The class, or :obj:`"module:Class"`, if it
                is not in the zoo. For a blend, it is such a member or a list of them.
            parts (dict, optional): By setting, each part that was code of your own.
        """
        folder = RunFolder(path)
        manifest, stages = folder.read_manifest(), folder.finished_stages()
        run = cls(Fits(folder, device, model, parts or {}), manifest, stages)
        if stages[-1] != stages_of(manifest)[-1]:
            message = f"The refit of '{path}' is not finished: resume it (--resume)"
            warnings.warn(message, stacklevel=2)
        return run

    @cached_property
    def before_refit(self) -> 'Run | None':
        r"""If the served model was fitted again on all rows, the run of the model that
        the test scores come from."""
        if self._stages[-1] != 'refit':
            return None
        return Run(self._open, self._manifest, self._stages[:-1])

    def scored_fit(self, part: str) -> Fit:
        r"""Returns the fit that :obj:`"valid"` or :obj:`"test"` is scored with."""
        stage = scored_by(self._manifest).get(part, FIRST)
        return self._open(stage if stage in self._stages else FIRST)

    def _with_saved_lists(self, part: str) -> Fit:
        """Returns the `scored_fit`, which need not make the part's lists again."""
        fit, stage = self.scored_fit(part), scored_by(self._manifest).get(part, FIRST)
        folder = RunFolder(self.path)
        if folder.metrics.exists():
            restore_lists(fit, part, folder.stage(stage))
        return fit

    @cached_property
    def log(self) -> EventLog:
        r"""Every row that the run has read."""
        return RunFolder(self.path).read_log()

    @property
    def trials(self) -> list[dict[str, Any]]:
        r"""What Auto has tried, in order: each :obj:`model` with its :obj:`settings`,
        :obj:`valid` score and :obj:`seconds`, or a :obj:`note` why it has no score."""
        return RunFolder(self.path).read_trials()

    @property
    def settings_from(self) -> dict[str, list[str]]:
        r"""For each preset, earlier run or caller, the settings that it has decided.
        All others are defaults. It is empty for a run that has not recorded this."""
        return self._manifest.get('settings_from', {})

    def evaluate(self, data: Any = None, **settings: Any) -> dict[str, Any]:
        r"""Computes :attr:`metrics` again, from the weights; or scores the lists that
        are served on the rows of a later log.

        For a later log, :obj:`"later"` has the metrics and :obj:`"baseline"` those of
        the trivial model. If the run goes by time, :obj:`"cheap"` in there is a count
        that is kept up to date. :obj:`"counts"` has its :obj:`unknown_users`, who get
        popular items, and its :obj:`unknown_items`, which count as missed. Its
        :obj:`known_rows`, its :obj:`earlier_rows` and its :obj:`seen_pairs` are no
        targets.

        Args:
            data (Any, optional): A graph, or a table as for
                :func:`~torch_geometric_gcl.data.read_interactions`.
            **settings (optional): The reader's keywords and :obj:`min_rating`, where
                they differ from those of the run.
        """
        if data is not None:
            later = LaterRows.read(self.fit, self.log, data, self.settings, settings)
            return later.scores(self.baseline.get('cheap'))
        if settings:
            raise InputError(f"'{next(iter(settings))}' goes only with 'data' (--data)")
        metrics = self._score(lambda fit: fit)
        metrics['best_epoch'] = self._open(FIRST).history.best_epoch
        return with_warm_scores(self._manifest, metrics, {})[0]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        r"""The metrics under :obj:`"valid"` and :obj:`"test"`, and the
        :obj:`"best_epoch"`. A name such as :obj:`"recall_margin@20"` has half the width
        of that metric's 95% interval over the users. If they go by a sample of the
        users, :obj:`"is_sampled"` is there too."""
        file = RunFolder(self.path).metrics
        return disk.load_json(file) if file.exists() else self.evaluate()

    @cached_property
    def baseline(self) -> dict[str, Any]:
        r"""The :obj:`"valid"` and :obj:`"test"` metrics of the task's trivial
        model, and its name under :obj:`"model"`. Under :obj:`"cheap"` is the same for
        the best simple model: on a split by time :obj:`Trending` or :obj:`BuyAgain`,
        and any without a training loop that took under a tenth of the run's time.
        :obj:`"click"` and :obj:`"basket"` have the counts that a blend's answers to
        those questions are scored beside."""
        file = RunFolder(self.path).baseline
        if file.exists():
            return disk.load_json(file)
        name = trivial_baseline(self.fit).recommender.name
        baseline = {'model': name, **self._score(trivial_baseline)}
        return with_warm_scores(self._manifest, {}, baseline)[1]

    @property
    def seconds(self) -> float | None:
        r"""The time by the clock that the first fit has taken, with its validation and
        any search. It is :obj:`None` for a run that has not saved it."""
        file = RunFolder(self.path).timing
        return disk.load_json(file)['seconds'] if file.exists() else None

    def measures(self, part: str = 'test') -> dict[str, float]:
        r"""Returns recall by group of items and users on :obj:`"valid"` or
        :obj:`"test"` (:func:`~torch_geometric_gcl.metrics.group_recall`), and if the
        model has vectors, their geometry on the training pairs
        (:func:`~torch_geometric_gcl.metrics.embedding_metrics`)."""
        fit = self._with_saved_lists(part)
        model, task = fit.model, fit.task
        measures = task.breakdown(model, part)
        if model.has_vectors:
            user, item = model.vectors()
            pairs, count = model.edge_index, task.num_users  # The rest are attributes.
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
        raw: bool = False,
        show: Ids | None = None,
        force: bool = False,
        **options: Any,
    ) -> None:
        r"""Streams the lists of some users, by default of all, to a :obj:`.csv` or
        :obj:`.parquet` file. In CSV, an id that a spreadsheet would run as a formula
        gets a leading :obj:`'`, unless :obj:`raw`. The columns of the item table that
        :obj:`show` names are added. A file that holds no such lists is overwritten only
        with :obj:`force`. The other arguments are those of :meth:`recommend`."""
        titles, blocks = listed(show), self._recommended(users, k, **options)
        header = *Recommendation._fields, *titles
        write_lists(self._shown(blocks, titles), Path(path), header, raw, force)

    def export(
        self, folder: str | Path, format: str = 'parquet', *, force: bool = False
    ) -> None:
        r"""Writes :obj:`bundle.npz`, which
        :class:`~torch_geometric_gcl.serving.ExportedRun` serves without torch. A model
        with vectors also gets the files :obj:`users` and :obj:`items`, each with an
        :obj:`id` and a float32 :obj:`vector` per row, for an index of inner products.
        They leave out the users and items that the model has learned nothing about. An
        earlier export in the folder is replaced as a whole.

        Args:
            folder (str or Path): Where to write.
            format (str, optional): Of the vectors: :obj:`"parquet"`, or :obj:`"numpy"`
                for :obj:`.npz` files. (default: :obj:`"parquet"`)
            force (bool, optional): Whether to overwrite files that are no earlier
                export, and to remove a bundle that gets no successor. (default:
                :obj:`False`)
        """
        export(self.fit, Path(folder), format, force)

    def _score(self, model_of: Callable[[Fit], Fit]) -> Scores:
        scores: Scores = {'valid': {}, 'test': {}}
        for part in scored_by(self._manifest):
            fit = model_of(self.scored_fit(part))
            scores[part] = fit.evaluate(part)
            if fit.task.is_scored_by_sample(part):
                scores['is_sampled'] = True
        return scores

    def __reduce__(self) -> tuple:
        return type(self), (self._open, self._manifest, self._stages)

    def __repr__(self) -> str:
        return f"Run('{self.path}', model={self._outline.model})"


def with_warm_scores(
    manifest: dict[str, Any], metrics: Scores, baseline: Scores
) -> tuple[Scores, Scores]:
    """A warm start without a test reports what the old lists scored on the new rows."""
    if not (scores := (manifest.get('warm_start') or {}).get('scores')):
        return metrics, baseline
    baseline = baseline | {'test': scores['baseline']['later']}
    for name, rival in scores['baseline'].items():
        if name not in ('model', 'later'):
            own = baseline.get(name, {})
            own = own if own.get('model') == rival['model'] else {'valid': {}}
            rest = {k: x for k, x in rival.items() if k != 'later'}
            baseline[name] = own | rest | {'test': rival['later']}
    return metrics | {'test': scores['later']}, baseline
