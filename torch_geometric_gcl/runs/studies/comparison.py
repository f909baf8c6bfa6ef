import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.split import protocol_of
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.recommenders.baselines import trivial_baseline
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.source import FoldSource, Source
from torch_geometric_gcl.runs.studies.comparison_table import Comparison, Entry
from torch_geometric_gcl.runs.studies.folds import shared_folds, with_noise
from torch_geometric_gcl.runs.studies.variants import SCORING, Variant, read_variants
from torch_geometric_gcl.runs.training import train
from torch_geometric_gcl.settings.layers import GIVEN, LOOP, as_saved, data_settings
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.storage.lock import locked


def compare(
    models: Sequence | Mapping,
    data: Any,
    *,
    seeds: int = 3,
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
    refit, so a second call goes on where the first one stopped.

    .. code-block:: python

        quiet = {'model': 'XSimGCL', 'noise': 0}
        compare({'full': 'XSimGCL', 'no noise': quiet}, 'log.csv')

    Args:
        models (list or dict): Names, classes, or saved runs (a :class:`Run` or a
            :class:`~pathlib.Path`). A dictionary maps each name or class to settings of
            its own, or each label to a model, to settings with a :obj:`"model"`, or to
            saved runs, one for each seed.
        data (Any): As for :func:`train`, or a run whose split to take. Saved runs must
            have held out the same pairs.
        seeds (int, optional): Trainings of each model, seeded from :obj:`seed` on.
            (default: :obj:`3`)
        noise_ratios (List[float], optional): Trains again with these shares of
            random pairs added to the training graph, none of them held out.
        folds (int, optional): Splits by time so often. The last fold tests on the
            latest :obj:`test_ratio` of the log, and each earlier one on as many pairs
            just before. A fold knows nothing after its test. (default: one split)
        raw_dir (str or Path, optional): As for :func:`train`.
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
    shared = as_saved(settings)
    variants = read_variants(models, shared, device)
    tasks = [variant.recommender.cls.task for variant in variants]
    ratios = sorted({0.0, *(check.rate('noise_ratios', r) for r in noise_ratios)})
    if ratios[1:] and any(task.name != 'ranking' for task in tasks):
        raise ValueError("'noise_ratios' (--noise) is only for plain ranking models")
    has_runs = any(variant.runs for variant in variants)
    if ratios[1:] and has_runs:
        raise ValueError("'noise_ratios' (--noise) cannot change a saved run")
    if folds is not None and (ratios[1:] or has_runs):
        raise ValueError("'folds' (--folds) goes with neither noise nor saved runs")
    check.count('seeds', seeds)
    source = Source(
        data.path if isinstance(data, Run) else data, raw_dir, items, relations
    )
    lead = max(variants, key=lambda x: x.recommender.cls.task.is_sequential).recommender
    cuts, base = shared_folds(source, lead, shared, folds)
    if _view(cuts[0], 'test').test is None:
        raise ValueError("A comparison needs a test split: raise 'test_ratio'")
    for run in (run for variant in variants for run in variant.runs):
        _check_comparable(run, cuts[0], base)

    folder, entries = Path(out or f'runs/compare-{source.label}'), []
    decided = {k: base[k] for k in data_settings(tasks[0]) - {'seed'} if k in base}
    scoring = {key: base[key] for key in SCORING if key in base}

    def runs(variant: Variant, suffix: str, fold: GivenFold) -> Iterator[Run]:
        given = {k: v for k, v in (variant.given | scoring).items() if k not in decided}
        options: Settings = {'resume': True, 'device': device, 'progress': progress}
        for seed in range(base['seed'], base['seed'] + seeds):
            path = folder / f'{variant.stem}-{seed}{suffix}'
            _check_same_choices(
                RunFolder(path), (given := given | {'seed': seed}) | decided
            )
            with warnings.catch_warnings():
                # A shared setting is for the models that take it.
                if not LOOP & variant.given.keys() - shared.keys():
                    warnings.filterwarnings(
                        'ignore', '.* has no (training loop|fast recipe)'
                    )
                data = FoldSource(source, fold, decided)
                run = train(variant.model, data, out=path, **given, **options)
            yield run
            if not run.fit.has_loop:
                return

    with locked(folder):
        for ratio, (number, clean) in product(ratios, enumerate(cuts, start=1)):
            fold = with_noise(clean, ratio, base['seed']) if ratio else clean
            suffix = f'-noise-{ratio:g}' * (ratio > 0) + f'-fold-{number}' * bool(folds)
            where: Settings = {'noise': ratio, 'fold': number if folds else None}
            for variant in variants:
                entries.append(Entry(variant.label, **where))
                for run in variant.runs or runs(variant, suffix, fold):
                    fits = {
                        x: _under_rules(run.scored_fit(x), fold)
                        for x in ('valid', 'test')
                    }
                    metric = _add(
                        entries[-1], fits, None if variant.runs else run.metrics
                    )
            trivial = {part: trivial_baseline(fit) for part, fit in fits.items()}
            if (name := trivial['test'].recommender.name) not in (
                x.label for x in variants
            ):
                entries.append(Entry(name, **where))
                _add(entries[-1], trivial, None)
    return Comparison(source.label, entries, metric, fits['valid'].task)


def _add(entry: Entry, fits: dict[str, Fit], metrics: dict[str, Any] | None) -> str:
    """Adds one seed's scores, and returns the name of the metric of its users. Those
    are sorted by id, because two fits may number them differently."""
    fit = fits['test']
    metric, users, values = fit.task.user_scores(fit.model, 'test')
    names = _names(fit.task.split, 0, users.tolist())
    entry.users, order = sorted(names), sorted(range(len(names)), key=names.__getitem__)
    entry.add(
        metrics or {part: x.evaluate(part) for part, x in fits.items()}, values[order]
    )
    return metric


def _view(fold: GivenFold, part: str) -> Split:
    """Returns the graphs that a part is scored with."""
    return fold.view(max(fold.views) if part == 'test' else min(fold.views))


def _names(split: Split, side: int, nodes: list[int]) -> list[str]:
    node_type = target_edge_type(split.train)[2 * side]
    ids = split.ids(side) + getattr(split.train, 'test_only_ids', {}).get(node_type, [])
    return [ids[n] if n < len(ids) else f'\0{n}' for n in nodes]


def _under_rules(fit: Fit, fold: GivenFold) -> Fit:
    """A saved run is scored by the protocol and the list policy of the comparison."""
    split, protocol = fit.task.split, protocol_of(fold.view().train)
    if fit.task.protocol == protocol and not hasattr(split.train, 'list_policy'):
        return fit
    train = copy.copy(split.train)
    train.protocol, train.list_policy = protocol, None
    return replace(fit, task=fit.recommender.task_for(split._replace(train=train)))


def _check_comparable(run: Run, fold: GivenFold, settings: Settings) -> None:
    """The held-out pairs must agree by id, so that each user's score has a partner."""

    def held_out(split: Split, part: str) -> set[tuple[str, ...]]:
        if (graph := getattr(split, part)) is None:
            return set()
        sides = enumerate(
            graph[target_edge_type(split.train)].edge_label_index.tolist()
        )
        return set(zip(*(_names(split, *side) for side in sides), strict=True))

    for part in ('valid', 'test'):
        if held_out(run.scored_fit(part).task.split, part) != held_out(
            _view(fold, part), part
        ):
            raise ValueError(
                f"'{run.path}' has held out other pairs, so its scores cannot be "
                'compared: give a run as the data (--data RUN) to take over its split'
            )
    for name in SCORING:
        if run.settings.get(name) != settings.get(name, run.settings.get(name)):
            raise ValueError(
                f"'{run.path}' has other '{name}': {run.settings.get(name)}"
            )


def _check_same_choices(folder: RunFolder, given: Settings) -> None:
    """Resuming would keep a setting that this call no longer gives."""
    if folder.manifest.is_file():
        saved = folder.read_manifest()
        before = saved.get('settings_from', {}).get(GIVEN, [])
        dropped = [key for key in before if key not in given]
        minutes = saved['settings'].get('minutes')
        if folder.metrics.exists() and given.get('minutes', minutes) != minutes:
            dropped.append('minutes')  # A search that has ended does not go on.
        if dropped:
            raise ValueError(
                f"'{folder.path}' was trained with its own '{dropped[0]}': give that "
                'again, or choose another folder (--out)'
            )
