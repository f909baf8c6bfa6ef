import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.protocol import (
    FIRST_RELEASE,
    PUBLISHED,
    SERVED,
    protocol_of,
)
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    node_ids,
    pair_graph,
    pair_keys,
)
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.pipeline.answering.run import Run, build
from torch_geometric_gcl.pipeline.claiming import locked
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.fitting import LOOP, learns
from torch_geometric_gcl.pipeline.making.source import Source, make_split
from torch_geometric_gcl.pipeline.making.train import train
from torch_geometric_gcl.pipeline.settings import (
    GIVEN,
    Settings,
    as_saved,
    reading_settings,
    resolve,
    splitting_settings,
)
from torch_geometric_gcl.pipeline.studies.comparison_table import Comparison, Entry
from torch_geometric_gcl.pipeline.studies.folds import rolling_splits
from torch_geometric_gcl.pipeline.studies.variants import Variant, read_variants
from torch_geometric_gcl.tasks import RankingTask
from torch_geometric_gcl.transforms import EdgeAddition

SCORING = 'cutoffs', 'monitor'


def compare(
    models: Sequence | Mapping,
    data: Any,
    *,
    seeds: int = 3,
    noise_ratios: Sequence[float] = (),
    folds: int | None = None,
    raw_dir: str | Path | None = None,
    items: Any = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    r"""Trains several models of one task, with several seeds, on one split, and
    returns their test scores beside the task's trivial baseline. Each training is a
    run in :obj:`out`, so a second call goes on where the first one stopped.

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
    task = variants[0].cls.task
    ratios = sorted({0.0, *(check.rate('noise_ratios', r) for r in noise_ratios)})
    if ratios[1:] and task is not RankingTask:
        raise ValueError("'noise_ratios' (--noise) is only for plain ranking models")
    has_runs = any(variant.runs for variant in variants)
    if ratios[1:] and has_runs:
        raise ValueError("'noise_ratios' (--noise) cannot change a saved run")
    if folds is not None and (ratios[1:] or has_runs):
        raise ValueError("'folds' (--folds) goes with neither noise nor saved runs")
    check.count('seeds', seeds)
    source = Source(data.path if isinstance(data, Run) else data, raw_dir, items)
    splits, base = _shared_splits(source, variants[0], shared, folds)
    for run in (run for variant in variants for run in variant.runs):
        _check_comparable(run.before_refit or run, splits[0], base)

    folder, entries = Path(out or f'runs/compare-{source.label}'), []
    spent = reading_settings(task)
    scoring = {key: base[key] for key in SCORING if key in base}

    def runs(variant: Variant, suffix: str, split: Split) -> Iterator[Run]:
        given = {k: v for k, v in (variant.given | scoring).items() if k not in spent}
        for seed in range(base['seed'], base['seed'] + seeds):
            path = folder / f'{variant.stem}-{seed}{suffix}'
            _check_same_choices(RunFolder(path), given := given | {'seed': seed})
            options: Settings = given | {
                'resume': True,
                'device': device,
                'progress': progress,
            }
            with warnings.catch_warnings():
                # A shared setting is for the models that take it.
                if not LOOP & variant.given.keys() - shared.keys():
                    warnings.filterwarnings(
                        'ignore', '.* has no (training loop|fast recipe)'
                    )
                run = train(variant.cls, source.as_split(split), out=path, **options)
            yield run
            if not learns(run.model):
                return

    with locked(folder):
        for ratio, (fold, clean) in product(ratios, enumerate(splits, start=1)):
            split = _with_noise(clean, ratio, base) if ratio else clean
            suffix = f'-noise-{ratio:g}' * (ratio > 0) + f'-fold-{fold}' * bool(folds)
            where: Settings = {'noise': ratio, 'fold': fold if folds else None}
            for variant in variants:
                entries.append(Entry(variant.label, **where))
                for run in variant.runs or runs(variant, suffix, split):
                    run = _under_protocol(run.before_refit or run, split)
                    metric, by_user = run.task.user_scores(run.model, 'test')
                    entries[-1].add(run.metrics, by_user)
            if run.baseline['model'] not in (variant.label for variant in variants):
                entries.append(Entry(run.baseline['model'], **where))
                by_user = run.task.user_scores(run._trivial, 'test')[1]
                entries[-1].add(run.baseline, by_user)
            for entry in entries if folds else ():
                entry.users = entry.users or _test_users(run)
    return Comparison(source.label, entries, metric, run.task)


def _shared_splits(
    source: Source, first: Variant, shared: Settings, folds: int | None
) -> tuple[list[Split], Settings]:
    """With the settings that have made them, and those that score them."""
    task = first.cls.task
    if (folder := source.run_folder()) is not None:
        manifest, split = folder.read_manifest(), folder.read_split()
        for key in splitting_settings(task) - {'seed', 'protocol'} | {'folds'}:
            if key in shared or (key == 'folds' and folds):
                raise ValueError(f"'{key}' has no effect on the split of a saved run")
        source.label = manifest['data']
        source.presets = source.label if source.label in DATASETS else None
        if protocol_of(split.train) == FIRST_RELEASE and source.presets:
            split.train.protocol = SERVED if source.label == 'demo' else PUBLISHED
        base = manifest['settings'] | shared
        splits = [make_split(task, split, base)]
    else:
        base = resolve(first.cls, source.presets, first.given)
        data = source.read(task, base, shared)
        if folds is None:
            splits = [make_split(task, data, base)]
        else:
            splits = rolling_splits(
                task, data, base | {'split': 'time'} | shared, folds
            )
    if splits[0].test is None:
        raise ValueError("A comparison needs a test split: raise 'test_ratio'")
    return splits, base


def _under_protocol(run: Run, split: Split) -> Run:
    """A saved run is scored again if its protocol is not that of the comparison."""
    if run.task.protocol == protocol_of(split.train):
        return run
    train = copy.copy(run.task.split.train)
    train.protocol = protocol_of(split.train)
    own = run.task.split._replace(train=train)
    model, task = build(type(run.model), own, run.settings, run.model.device)
    model.load_state_dict(run.model.state_dict())
    again = Run(run.path, model, task, run.settings, run.history)
    again.metrics, again.baseline = again.evaluate(), again._score_baseline()
    return again


def _test_users(run: Run) -> list[str]:
    """Those of `user_scores`, by id. Folds may number them differently."""
    assert run.task.split.test is not None
    pairs = run.task.split.test[run.model.edge_type].edge_label_index
    return [run.users[n] for n in pairs[0].unique().tolist()]


def _check_comparable(run: Run, split: Split, settings: Settings) -> None:
    """The test pairs by id, so that each user's score has a partner."""

    def key(split: Split) -> tuple:
        relation = target_edge_type(split.train, settings['edge_type'])
        ids = [node_ids(split.train, name) for name in relation[::2]]
        held = (
            p if p is None else p[relation].edge_label_index.tolist()
            for p in split[1:3]
        )
        return ids, *held

    if key(run.task.split) != key(split):
        raise ValueError(
            f"'{run.path}' has held out other pairs, so its scores cannot be compared: "
            'give a run as the data (--data RUN) to take over its split'
        )
    for name in SCORING:
        if run.settings.get(name) != settings.get(name):
            raise ValueError(f"'{run.path}' has other '{name}': {run.settings[name]}")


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


def _with_noise(split: Split, ratio: float, settings: Settings) -> Split:
    """As in a log that really had them, the new pairs are left out of the lists."""
    key = target_edge_type(split.train, settings['edge_type'])
    pairs, users, items = checked_pairs(split.train, key)
    add = EdgeAddition(ratio, generator=torch.Generator().manual_seed(settings['seed']))
    train = pair_graph(key, pairs, (users, items))
    new = add(train)[key].edge_index[:, pairs.size(1) :]
    for part in (split.valid, split.test):
        if part is not None:
            held = pair_keys(part[key].edge_label_index)
            new = new[:, ~torch.isin(pair_keys(new), held)]
    train[key].edge_weight = pair_weights(split.train, key)
    for name in ('raw_ids', 'protocol', 'keep_seen', 'item_table'):
        setattr(train, name, getattr(split.train, name, None))
    graphs = [copy.copy(graph) for graph in (train, *split[1:])]
    for graph in graphs:
        if graph is not None:
            graph[key].edge_index = torch.cat([graph[key].edge_index, new], dim=1)
            if (weight := graph[key].get('edge_weight')) is not None:
                graph[key].edge_weight = F.pad(weight, (0, new.size(1)), value=1)
    return Split(*graphs)
