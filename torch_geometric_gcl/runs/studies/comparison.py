from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.split import protocol_of
from torch_geometric_gcl.recommenders.baselines import trivial_baseline
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.source import FoldSource, Source
from torch_geometric_gcl.runs.studies.comparison_table import Comparison
from torch_geometric_gcl.runs.studies.entries import (
    Entry,
    check_comparable,
    under_rules,
    view_of,
)
from torch_geometric_gcl.runs.studies.folds import shared_folds, with_noise
from torch_geometric_gcl.runs.studies.search_space import Space
from torch_geometric_gcl.runs.studies.trainings import Trainings
from torch_geometric_gcl.runs.studies.variants import Variant, read_variants, stem_of
from torch_geometric_gcl.settings.layers import as_saved, data_settings
from torch_geometric_gcl.storage.lock import locked
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.tasks.knowledge import OF_PAIRS


class Plan(NamedTuple):
    """Holds what is done on each dataset."""

    variants: list[Variant]
    shared: Settings
    seeds: int
    trials: int
    space: Space | None
    ratios: list[float]
    folds: int | None
    metrics: list[str]
    options: Settings


def compare(
    models: Sequence | Mapping,
    data: Any,
    *,
    seeds: int = 3,
    metrics: Sequence[str] | str = (),
    baselines: Sequence[str] = (),
    trials: int = 0,
    space: Space | None = None,
    grid: Mapping[str, Sequence] | None = None,
    noise_ratios: Sequence[float] = (),
    folds: int | None = None,
    raw_dir: str | Path | None = None,
    items: Any = None,
    relations: Any = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    r"""Trains several models, with several seeds, on one split, and returns their test
    scores beside the trivial baseline. Each training is a run in :obj:`out`, without a
    refit, so a second call goes on where the first one stopped. A row whose code has
    changed since is trained again.

    .. code-block:: python

        quiet = {'model': 'XSimGCL', 'noise': 0}
        compare({'full': 'XSimGCL', 'no noise': quiet}, 'log.csv')

    Args:
        models (list or dict): Names, classes, or saved runs (a :class:`Run` or a
            :class:`~pathlib.Path`). A dictionary maps each name or class to settings of
            its own, or each label to a model, to settings with a :obj:`"model"`, or to
            saved runs, one for each seed.
        data (Any): As for :func:`train`, or a run whose split to take. Saved runs must
            have held out the same pairs. A list, or a dictionary by label, gives
            several datasets.
        seeds (int, optional): Trainings of each model, seeded from :obj:`seed` on.
            (default: :obj:`3`)
        metrics (List[str], optional): The columns of the table, as
            :obj:`["recall@20", "ndcg@40"]`. They may be those of
            :func:`~torch_geometric_gcl.metrics.group_recall`, :obj:`"seconds"` for the
            time of a training, or :obj:`"gain"` for that over the best baseline. None
            of them changes a training. (default: the main ones)
        baselines (List[str], optional): The labels of the rows that :obj:`"gain"` is
            measured against. (default: all other rows)
        trials (int, optional): First gives each row so many trials of :func:`tune`.
            (default: :obj:`0`)
        space (dict, optional): As for :func:`tune`. Each row searches those of its
            settings that it takes. (default: each model's own)
        grid (dict, optional): The values to try for one or two settings. Each model
            that takes them gets a row for each point.
        noise_ratios (List[float], optional): Trains again with these shares of
            random pairs added to the training graph, none of them held out.
        folds (int, optional): Splits by time so often. The last fold tests on the
            latest :obj:`test_ratio` of the log, and each earlier one on as many pairs
            just before. A fold knows nothing after its test. (default: one split)
        raw_dir (str or Path, optional): As for :func:`train`. For several datasets, it
            has a folder of each one's name.
        items (Any, optional): As for :func:`train`.
        relations (Any, optional): As for :func:`train`.
        out (str or Path, optional): The folder of the runs.
            (default: :obj:`runs/compare-<data>`)
        device (torch.device or str, optional): As for :func:`train`.
        progress (bool, optional): As for :func:`train`.
        **settings (optional): As for :func:`train`. Each goes to the models that
            take it.
    """
    refuse_several('compare')
    shown = metrics.split(',') if isinstance(metrics, str) else metrics
    shown = [*dict.fromkeys(name.strip().lower() for name in shown)]
    shared = as_saved(settings)
    variants = read_variants(models, shared, device, grid or {})
    ratios = sorted({0.0, *(check.rate('noise_ratios', r) for r in noise_ratios)})
    counts = check.count('seeds', seeds), check.count('trials', trials, 0)
    options = {'device': device, 'progress': progress}
    plan = Plan(variants, shared, *counts, space, ratios, folds, shown, options)
    _check(plan)
    for label in baselines:
        check.choice('baselines', label, [(x.point or [x.label])[0] for x in variants])
    sources = _sources(data, raw_dir, items, relations)
    # All data is read and cut first, so that a fault in the last costs no training.
    cuts = [_cut(source, plan) for source in sources]
    labels = (
        [*map(str, data)] if isinstance(data, Mapping) else [x.label for x in sources]
    )
    if len({label.lower() for label in labels}) < len(labels):
        raise InputError(
            f'The datasets {labels} need distinct labels: give a dictionary'
        )
    root = Path(out or f'runs/compare-{"-".join(x.label for x in sources)}')
    entries: list[Entry] = []
    with locked(root):
        for label, source, (views, base) in zip(labels, sources, cuts, strict=True):
            folder = root / stem_of(label) if labels[1:] else root
            folder.mkdir(exist_ok=True)
            entries += _entries(plan, label, source, views, base, folder)
    protocols = [protocol_of(views[0].view().train) for views, _ in cuts]
    return Comparison(
        dict(zip(labels, protocols, strict=True)), entries, shown, baselines
    )


def _check(plan: Plan) -> None:
    has_noise, has_runs = plan.ratios[1:], any(x.runs for x in plan.variants)
    if has_noise and any(_task(x).name not in OF_PAIRS for x in plan.variants):
        raise InputError("'noise_ratios' (--noise) is only for plain ranking models")
    if has_noise and has_runs:
        raise InputError("'noise_ratios' (--noise) cannot change a saved run")
    if has_noise and any(x.point for x in plan.variants):
        raise InputError("'noise_ratios' (--noise) goes with no 'grid' (--grid)")
    if plan.space and not plan.trials:
        raise InputError("'space' (--space) goes only with 'trials' (--trials)")
    known = {key for x in plan.variants for key in x.recommender.defaults()}
    for name in (plan.space or {}).keys() - known:
        raise InputError(check.unknown('setting', name, sorted(known)))
    if plan.folds is not None and (has_noise or has_runs):
        raise InputError("'folds' (--folds) goes with neither noise nor saved runs")


def _task(variant: Variant) -> type[Task]:
    return variant.recommender.cls.task


def _needs(variant: Variant) -> tuple[bool, bool]:
    """The data is read and cut for the row that asks the most of it."""
    return _task(variant).is_sequential, _task(variant).name == 'knowledge'


def _sources(
    data: Any, raw_dir: str | Path | None, items: Any, relations: Any
) -> list[Source]:
    listed = [*data.values()] if isinstance(data, Mapping) else data
    listed = listed if isinstance(listed, list) else [listed]
    listed = [x.path if isinstance(x, Run) else x for x in listed]
    if len(listed) == 1:
        return [Source(listed[0], raw_dir, items, relations)]
    if not listed or items is not None or relations:
        raise InputError(
            "'data' must list datasets, and several cannot share 'items' or 'relations'"
        )
    return [Source.among(x, raw_dir) for x in listed]


def _cut(source: Source, plan: Plan) -> tuple[list[GivenFold], Settings]:
    lead = max(plan.variants, key=_needs).recommender
    cuts, base = shared_folds(source, lead, plan.shared, plan.folds)
    if view_of(cuts[0], 'test').test is None:
        raise InputError("A comparison needs a test split: raise 'test_ratio'")
    for run in (run for variant in plan.variants for run in variant.runs):
        check_comparable(run, cuts[0], base)
    return cuts, base


def _entries(
    plan: Plan,
    label: str,
    source: Source,
    cuts: list[GivenFold],
    base: Settings,
    folder: Path,
) -> Iterator[Entry]:
    names = data_settings(_task(plan.variants[0])) - {'seed'}
    decided = {name: base[name] for name in names if name in base}
    for ratio, (number, clean) in product(plan.ratios, enumerate(cuts, start=1)):
        fold = with_noise(clean, ratio, base['seed']) if ratio else clean
        suffix = f'-noise-{ratio:g}' * (ratio > 0) + f'-fold-{number}' * bool(
            plan.folds
        )
        data, where = FoldSource(source, fold, decided), number if plan.folds else None
        maker = Trainings(
            data, folder, suffix, base, decided, plan.shared, plan.options
        )
        for variant in plan.variants:
            entry = Entry(variant.label, label, ratio, where, variant.point)
            variant, trials = maker.tuned(variant, plan.trials, plan.space)
            for run in variant.runs or maker.runs(variant, plan.seeds, trials):
                parts = 'valid', 'test'
                fits = {x: under_rules(run.scored_fit(x), fold) for x in parts}
                entry.add(fits, None if variant.runs else run.metrics, plan.metrics)
                if (seconds := run.seconds) is not None:
                    entry.seconds.append(seconds)
            entry.recipe |= {'trials': trials} if plan.trials else {}
            yield entry
        trivial = {part: trivial_baseline(fit) for part, fit in fits.items()}
        baseline = trivial['test'].recommender
        same = [x for x in plan.variants if x.label == baseline.name]
        if not any(x.recommender.cls is baseline.cls for x in same):
            entry = Entry(
                baseline.name + ' (baseline)' * bool(same), label, ratio, where
            )
            entry.add(trivial, None, plan.metrics)
            yield entry
