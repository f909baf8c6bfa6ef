import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl import _check
from torch_geometric_gcl._ranks import refuse_several
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import checked_pairs, pair_graph, pair_keys
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.comparison_table import Comparison, Entry
from torch_geometric_gcl.pipeline.settings import (
    Settings,
    as_saved,
    defaults,
    keywords,
    model_class,
    resolve,
)
from torch_geometric_gcl.pipeline.source import Source, make_split
from torch_geometric_gcl.pipeline.train import train
from torch_geometric_gcl.tasks import RankingTask
from torch_geometric_gcl.transforms import EdgeAddition

Name = str | type[Model]


def compare(
    models: Sequence[Name] | Mapping[Name, dict[str, Any]],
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

    Args:
        models (list or dict): Names or classes, or for each, settings of its own.
        data (Any): As for :func:`train`.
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
    source, shared = Source(data, raw_dir), as_saved(settings)
    plans = _plans(models, source.dataset, shared)
    first, base = next(iter(plans.items()))
    ratios = sorted({0.0, *(_check.rate('noise_ratios', r) for r in noise_ratios)})
    if ratios[1:] and first.task is not RankingTask:
        raise ValueError("'noise_ratios' (--noise) is only for plain ranking models")
    _check.count('seeds', seeds)
    clean = make_split(first.task, source.read(first.task, base, shared), base)
    if clean.test is None:
        raise ValueError("A comparison needs a test split: raise 'test_ratio'")

    folder, entries = Path(out or f'runs/compare-{source.label}'), []
    spent = keywords(first.task.read).keys() | keywords(first.task.clean).keys()
    for ratio in ratios:
        split = _with_noise(clean, ratio, base) if ratio else clean
        for cls, plan in plans.items():
            plan = {k: v for k, v in plan.items() if k not in spent - {'edge_type'}}
            entry = Entry(cls.__name__, ratio)
            for seed in range(base['seed'], base['seed'] + seeds):
                name = f'{entry.model}-{seed}' + f'-noise-{ratio:g}' * (ratio > 0)
                plan |= {'seed': seed, 'device': device, 'progress': progress}
                run = train(cls, split, out=folder / name.lower(), resume=True, **plan)
                metric, by_user = run.task.user_scores(run.model, 'test')
                entry.add(run.metrics, by_user)
                if not run.model.is_trainable():
                    break
            entries.append(entry)
        if run.baseline['model'] not in (cls.__name__ for cls in plans):
            entries.append(Entry(run.baseline['model'], ratio))
            entries[-1].add(run.baseline, run.task.user_scores(run._trivial, 'test')[1])
    return Comparison(source.label, entries, metric, run.task)


def _plans(
    models: Sequence[Name] | Mapping[Name, Settings],
    dataset: str | None,
    shared: Settings,
) -> dict[type[Model], Settings]:
    """Every setting of each model."""
    if isinstance(models, str | type) or not models:
        raise ValueError("'models' must list at least one model")
    own = {
        model_class(name): as_saved(models[name]) if isinstance(models, Mapping) else {}
        for name in models
    }
    task = next(iter(own)).task
    if others := [cls.__name__ for cls in own if cls.task is not task]:
        raise ValueError(
            f'{others[0]} has another task than {next(iter(own)).__name__}, so they '
            'cannot share a split'
        )
    known = {key for cls in own for key in defaults(cls)}
    if unknown := [key for key in shared if key not in known]:
        raise ValueError(_check.unknown('setting', unknown[0], sorted(known)))
    parts = task.read, task.clean, task.make_split
    common = {'cutoffs', 'monitor', *(key for part in parts for key in keywords(part))}
    if mixed := [key for settings in own.values() for key in settings if key in common]:
        raise ValueError(f"'{mixed[0]}' must be the same for all models")
    return {
        cls: resolve(
            cls, dataset, {k: v for k, v in shared.items() if k in defaults(cls)} | more
        )
        for cls, more in own.items()
    }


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
