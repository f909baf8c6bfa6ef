"""Carrying out a plan: fitting, scoring and saving, and any refit."""

import shutil
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.ranks import joined
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.answering.run import Run, build
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.cheap import cheap_baseline
from torch_geometric_gcl.pipeline.making.fitting import check, fit, learns
from torch_geometric_gcl.pipeline.making.plan import Plan
from torch_geometric_gcl.pipeline.making.refit import chosen_settings
from torch_geometric_gcl.pipeline.parts import OwnPart
from torch_geometric_gcl.pipeline.settings import Settings, as_saved, reading_settings


class Options(NamedTuple):
    device: torch.device | str
    progress: bool
    callbacks: Sequence[Callable[[dict[str, Any]], None]]
    fitted: Path | None = None  # A checkpoint to take over.
    finds_cheap: bool = True


def carry_out(
    cls: type[Model],
    make_plan: Callable[[], Plan],
    given: Settings,
    options: Options,
) -> Run:
    """Only rank 0 makes the plan."""
    with joined(options.device) as (ranks, device):
        shared = None
        if ranks.rank == 0:
            plan = make_plan()
            model, task, frozen = plan.start(device)
            check(model, task, plan.settings)
            if options.progress:
                print(*plan.lines, *task.describe(), sep='\n', file=sys.stderr)
            plan.write()
            if options.fitted and options.fitted.exists():
                disk.copy_tensors(options.fitted, plan.folder.checkpoint)
            shared = plan.folder.path, plan.settings, frozen, plan.whole is not None
        own = {k: v for k, v in as_saved(given).items() if isinstance(v, OwnPart)}
        path, settings, frozen, refit = ranks.from_first(shared)
        settings |= own
        if ranks.size > 1:
            split = ranks.from_first(None if ranks.rank else task.split.to_dict())
            if ranks.rank > 0:
                model, task = build(cls, Split.from_dict(split), settings, device)

        folder, start = RunFolder(path), time.perf_counter()
        history = fit(
            model,
            task,
            settings,
            folder.checkpoint,
            progress=options.progress,
            callbacks=options.callbacks,
            frozen=frozen,
        )
        seconds = max(
            time.perf_counter() - start, sum(e['seconds'] for e in history.epochs)
        )
        finds_cheap = options.finds_cheap and learns(model) and ranks.size == 1
        cheap = finds_cheap and cheap_baseline(task, settings, model.device, seconds)
        run = Run(path, model, task, settings, history)
        with task.among(ranks):
            run.baseline, run.metrics = run._score_baseline(), run.evaluate()
    again = chosen_settings(run) if refit else {}
    if ranks.rank == 0:
        if cheap:
            run.baseline['cheap'] = cheap
        if refit and _has_chosen_anew(folder.refit, again):
            shutil.rmtree(folder.refit.path)
        save_scores(run, folder)
    if not refit:
        return run

    def refit_plan() -> Plan:
        assert plan.whole is not None
        return inner_plan(plan, cls, plan.whole, again, folder.refit, False)

    return carry_out(
        cls, refit_plan, given, options._replace(fitted=None)
    )._standing_for(run)


def _has_chosen_anew(refit: RunFolder, settings: Settings) -> bool:
    """Whether a run was resumed after its refit, and now has another best epoch."""
    old = refit.read_manifest()['settings'] if refit.manifest.exists() else settings
    return any(
        old.get(key) != settings.get(key)
        for key in ('epochs', 'patience', 'members', 'shares')
    )


def inner_plan(
    outer: Plan,
    cls: type[Model],
    split: Split,
    settings: Settings,
    folder: RunFolder,
    refit: bool,
) -> Plan:
    """That of a run within a run, on data that is read already."""
    spent = reading_settings(cls.task)
    given = {k: v for k, v in settings.items() if k not in spent}
    source, origin = outer.source.as_split(split), outer.origin or {}
    source.presets = None
    with warnings.catch_warnings(action='ignore'):  # The outer run has given them.
        plan = Plan(
            cls,
            source,
            given,
            folder.path,
            True,
            origin.get('run'),
            origin.get('freeze', False),
            refit,
        )
    plan.is_inner, plan.lines = True, plan.lines[:1]
    return plan


def save_scores(run: Run, folder: RunFolder) -> None:
    disk.save_json(run.baseline, folder.baseline)
    disk.save_json(run.metrics, folder.metrics)
