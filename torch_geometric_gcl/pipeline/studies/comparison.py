import copy
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl import _check
from torch_geometric_gcl._ranks import refuse_several
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    node_ids,
    pair_graph,
    pair_keys,
)
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.fitting import LOOP, learns
from torch_geometric_gcl.pipeline.making.source import Source, make_split
from torch_geometric_gcl.pipeline.making.train import train
from torch_geometric_gcl.pipeline.settings import (
    GIVEN,
    Settings,
    as_saved,
    keywords,
    resolve,
)
from torch_geometric_gcl.pipeline.studies.comparison_table import Comparison, Entry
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
    raw_dir: str | Path | None = None,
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
        raw_dir (str or Path, optional): As for :func:`train`.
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
    ratios = sorted({0.0, *(_check.rate('noise_ratios', r) for r in noise_ratios)})
    if ratios[1:] and task is not RankingTask:
        raise ValueError("'noise_ratios' (--noise) is only for plain ranking models")
    if ratios[1:] and any(variant.runs for variant in variants):
        raise ValueError("'noise_ratios' (--noise) cannot change a saved run")
    _check.count('seeds', seeds)
    source, clean, base = _shared_split(data, raw_dir, variants[0], shared)
    for run in (run for variant in variants for run in variant.runs):
        _check_comparable(run.before_refit or run, clean, base)

    folder, entries = Path(out or f'runs/compare-{source.label}'), []
    spent = (keywords(task.read) | keywords(task.clean)).keys() - {'edge_type'}
    scoring = {key: base[key] for key in SCORING if key in base}

    def runs(variant: Variant, ratio: float, split: Split) -> Iterator[Run]:
        given = {k: v for k, v in (variant.given | scoring).items() if k not in spent}
        for seed in range(base['seed'], base['seed'] + seeds):
            path = folder / (
                f'{variant.stem}-{seed}' + f'-noise-{ratio:g}' * (ratio > 0)
            )
            _check_same_choices(RunFolder(path), given := given | {'seed': seed})
            options: Settings = given | {
                'resume': True,
                'device': device,
                'progress': progress,
            }
            with (
                warnings.catch_warnings()
            ):  # A shared setting is for those that take it.
                if not LOOP & variant.given.keys() - shared.keys():
                    warnings.filterwarnings(
                        'ignore', '.* has no (training loop|fast recipe)'
                    )
                run = train(variant.cls, source.as_split(split), out=path, **options)
            yield run
            if not learns(run.model):
                return

    for ratio in ratios:
        split = _with_noise(clean, ratio, base) if ratio else clean
        for variant in variants:
            entries.append(Entry(variant.label, ratio))
            for run in variant.runs or runs(variant, ratio, split):
                run = run.before_refit or run
                metric, by_user = run.task.user_scores(run.model, 'test')
                entries[-1].add(run.metrics, by_user)
        if run.baseline['model'] not in (variant.label for variant in variants):
            entries.append(Entry(run.baseline['model'], ratio))
            entries[-1].add(run.baseline, run.task.user_scores(run._trivial, 'test')[1])
    return Comparison(source.label, entries, metric, run.task)


def _shared_split(
    data: Any, raw_dir: str | Path | None, first: Variant, shared: Settings
) -> tuple[Source, Split, Settings]:
    """With the settings that have made it, and those that score it."""
    data, task = data.path if isinstance(data, Run) else data, first.cls.task
    source = Source(data, raw_dir)
    if (
        isinstance(data, str | os.PathLike)
        and (folder := RunFolder(data)).manifest.is_file()
    ):
        manifest, split = folder.read_manifest(), folder.read_split()
        takers = task.read, task.clean, task.make_split
        for key in {key for taker in takers for key in keywords(taker)} - {'seed'}:
            if key in shared:
                raise ValueError(f"'{key}' has no effect on the split of a saved run")
        source.label = manifest['data']
        source.presets = source.label if source.label in DATASETS else None
        base = manifest['settings'] | shared
    else:
        base = resolve(first.cls, source.presets, first.given)
        split = make_split(task, source.read(task, base, shared), base)
    if split.test is None:
        raise ValueError("A comparison needs a test split: raise 'test_ratio'")
    return source, split, base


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
        before = folder.read_manifest().get('settings_from', {}).get(GIVEN, [])
        if dropped := [key for key in before if key not in given]:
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
    train.raw_ids = getattr(split.train, 'raw_ids', {})
    graphs = [copy.copy(graph) for graph in (train, *split[1:])]
    for graph in graphs:
        if graph is not None:
            graph[key].edge_index = torch.cat([graph[key].edge_index, new], dim=1)
    return Split(*graphs)
