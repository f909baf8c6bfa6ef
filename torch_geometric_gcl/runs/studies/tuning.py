import json
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.memory import naming_sizes
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl._utils.terminal import report
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.recommenders import FitContext, Recommender, recommender_of
from torch_geometric_gcl.runs.fingerprint import fingerprint
from torch_geometric_gcl.runs.source import Source
from torch_geometric_gcl.runs.studies.journal import BEST, locked_study, open_study
from torch_geometric_gcl.runs.studies.search_space import (
    describe,
    including,
    search_space,
    suggest,
    worked_out,
)
from torch_geometric_gcl.settings.layers import TABLE, as_saved
from torch_geometric_gcl.settings.parts import is_part
from torch_geometric_gcl.transforms.attributes import table_weights


class OutOfTime(Exception):
    """A callback raises this to end a fit with its current epoch."""


class NothingToTune(InputError):
    """The model has no setting that is left to the search."""


class Tuning(NamedTuple):
    r"""The result of :func:`tune`.

    Attributes:
        settings (dict): The best found, with those given, to pass to :func:`train`.
        metric (str): The validation metric.
        value (float): Its best value.
        start (float): Its value with the untuned settings.
        num_trials (int): The finished and pruned trials.
        path (Path): The folder of the study.
    """

    settings: dict[str, Any]
    metric: str
    value: float
    start: float
    num_trials: int
    path: Path


def tune(
    model: str | type[Model],
    data: Any,
    *,
    trials: int = 30,
    minutes: float | None = None,
    space: dict[str, list | tuple] | None = None,
    raw_dir: str | Path | None = None,
    items: Any = None,
    relations: Any = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Tuning:
    r"""Searches for a model's best settings on the validation split, with Optuna
    (the :obj:`[tune]` extra). The test split is dropped first. The first trial has
    the untuned settings. From its tenth epoch on, a trial is pruned if it is worse
    than the median of five or more finished ones.

    Args:
        model (str or type): As for :func:`train`.
        data (Any): As for :func:`train`.
        trials (int, optional): How many to reach, those of a resumed study
            included. (default: :obj:`30`)
        minutes (float, optional): The time for this call. The running trial then
            ends with its epoch, and counts with its best score so far.
        space (dict, optional): By setting, a list of choices or a pair of bounds.
            (default: the model's own)
        raw_dir (str or Path, optional): As for :func:`train`.
        items (Any, optional): As for :func:`train`.
        relations (Any, optional): As for :func:`train`.
        out (str or Path, optional): The folder for the study and :obj:`best.json`.
            (default: :obj:`runs/tune-<model>-<data>`)
        device (torch.device or str, optional): As for :func:`train`.
        resume (bool, optional): Goes on with the study in :obj:`out`.
            (default: :obj:`False`)
        progress (bool, optional): Whether to report each trial on standard error.
            (default: :obj:`True`)
        **settings (optional): As for :func:`train`. These are not searched.
    """
    refuse_several('tune')
    optuna = check.extra('optuna', 'tune')
    check.count('trials', trials)
    budget = math.inf if minutes is None else 60 * check.positive('minutes', minutes)
    deadline = time.monotonic() + budget
    source = (
        data if isinstance(data, Source) else Source(data, raw_dir, items, relations)
    )
    recommender = recommender_of(model).configured(settings, source.dataset)
    cls, given, settings = recommender.cls, recommender.given, recommender.settings
    path = Path(out or f'runs/tune-{recommender.name.lower()}-{source.label}')
    with locked_study(path, resume), naming_sizes(settings):
        graph = source.read(cls.task, settings, given)
        fold, decided = source.fold(cls.task, graph, settings, given)
        split = fold.view()._replace(test=None, known=None)
        if split.valid is None:
            raise InputError("Tuning needs a validation split: raise 'valid_ratio'")
        recommender = recommender.sized(split).with_settings(as_saved(decided))
        module = recommender.build(split, device).model
        settings = worked_out(recommender.settings, module)
        if space is None:
            space = search_space(cls, settings, module.is_trainable())
            if cls.takes_attributes and TABLE[0] in settings:
                space |= {k: [0.0, 0.3, 1.0, 3.0] for k in table_weights(split.train)}
        space = {k: _with_texts(k, v) for k, v in space.items()}
        space = {k: v for k, v in including(space, settings).items() if k not in given}
        if not space:
            raise NothingToTune(f'{cls.__name__} has no setting left to tune')
        if progress:
            report(describe(space, cls, settings, given))

        task = recommender.task_for(split)
        identity = {
            'model': cls.__name__,
            'data': fingerprint(graph),
            'settings': settings,
            'space': as_saved(space),
        }
        study = open_study(optuna, path, task.maximize, identity)
        done = optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.PRUNED
        while len(finished := study.get_trials(states=done)) < trials:
            if finished and time.monotonic() > deadline:
                break
            if not finished:
                study.enqueue_trial({name: settings[name] for name in space})
            study.sampler = optuna.samplers.TPESampler(
                seed=settings['seed'] + len(finished)
            )
            trial = study.ask()
            drawn = suggest(trial, space)
            try:
                candidate = recommender.with_settings(settings | drawn)
                value = _score(
                    optuna,
                    trial,
                    candidate,
                    split,
                    device,
                    deadline,
                    module.is_trainable(),
                )
                study.tell(trial, value)
                outcome = f'valid {task.monitor} {value:.4f}'
            except (optuna.TrialPruned, FloatingPointError) as stop:
                if not finished:
                    raise
                study.tell(trial, state=done[1])
                outcome = (
                    'diverged' if isinstance(stop, FloatingPointError) else 'pruned'
                )
            disk.save_json(given | study.best_params, path / BEST)
            if progress:
                shown = ' '.join(f'{k}={_short(v)}' for k, v in drawn.items())
                report(f'trial {len(finished) + 1}: {outcome}  {shown}')
        disk.save_json(best := given | study.best_params, path / BEST)
    start = finished[0].value
    return Tuning(best, task.monitor, study.best_value, start, len(finished), path)


def _with_texts(name: str, options: list | tuple) -> list | tuple:
    """Parts can be choices too."""
    if not isinstance(options, list):
        return options
    return [as_saved({name: x})[name] if is_part(x) else x for x in options]


def _short(value: Any) -> str:
    return f'{value:.3g}' if isinstance(value, float) else json.dumps(value)


def _score(
    optuna: Any,
    trial: Any,
    candidate: Recommender,
    split: Split,
    device: torch.device | str,
    deadline: float,
    is_watched: bool,
) -> float:
    values: list[float] = []
    task = candidate.task_for(split)
    best = max if task.maximize else min

    def watch(record: dict[str, Any]) -> None:
        if record['valid']:
            values.append(record['valid'][task.monitor])
            trial.report(best(values), record['epoch'])
            if time.monotonic() > deadline:
                raise OutOfTime
            if trial.should_prune():
                raise optuna.TrialPruned

    with suppress(OutOfTime):
        fit = candidate.fit(split, FitContext(device, callbacks=[watch] * is_watched))
        return fit.task.validate(fit.model)[task.monitor]
    return best(values)
