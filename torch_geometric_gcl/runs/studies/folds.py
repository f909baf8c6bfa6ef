"""The folds that the models of a comparison share."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import Fold, Split, target_edge_type
from torch_geometric_gcl.data.events import TEST, TRAIN, VALID
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.interactions import EVENT_TIMES, EVENT_WEIGHTS, EVENTS
from torch_geometric_gcl.data.options import check_options
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    pair_graph,
    pair_keys,
    reverses,
)
from torch_geometric_gcl.data.split import protocol_of
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.recommenders import Recommender
from torch_geometric_gcl.runs.source import Source, cut
from torch_geometric_gcl.settings.layers import data_settings
from torch_geometric_gcl.storage import migrate
from torch_geometric_gcl.storage.folder import FIRST, stages_of
from torch_geometric_gcl.transforms import EdgeAddition


def shared_folds(
    source: Source, lead: Recommender, shared: Settings, count: int | None
) -> tuple[list[GivenFold], Settings]:
    """Returns the folds, oldest first, and the settings that cut and score them. Each
    of `count` rolling folds is a split by time of the rows before the next one's
    test."""
    task = lead.cls.task
    if (folder := source.run_folder()) is not None:
        fixed = data_settings(task) - {'seed', 'protocol'} & shared.keys()
        if key := min(fixed, default='folds' if count else None):
            raise InputError(f"'{key}' has no effect on the split of a saved run")
        manifest, views = folder.read_manifest(), {}
        for part, stage in ((TRAIN, FIRST), (VALID, 'test')):
            if (
                stage in stages_of(manifest)
                and (own := folder.stage(stage)).data.exists()
            ):
                views[part] = migrate.under_current_rules(own.read_split(), manifest)
                views[part].train.protocol = shared.get('protocol') or protocol_of(
                    views[part].train
                )
        source.label = manifest['data']
        source.dataset = source.label if source.label in DATASETS else None
        return [GivenFold(views, folder.read_log())], manifest['settings'] | shared

    settings = lead.configured(
        {k: shared[k] for k in shared.keys() & lead.defaults()}, source.dataset
    ).settings
    data = source.read(task, settings, shared)
    if count is None:
        fold, decided = source.fold(task, data, settings, shared)
        return [_with_views(fold)], settings | decided
    settings |= {'split': 'time'} | source.usual_settings(data, shared) | shared
    by_horizon = settings['horizon'] is not None and settings['test_ratio'] is None
    ratio = 0.1 if settings['test_ratio'] is None else settings['test_ratio']
    if not 0 < check.count('folds', count) * ratio < 1 and not by_horizon:
        raise InputError(
            f'{count} folds cannot each test on {ratio:g} of the log: change '
            "'test_ratio' (--test-ratio)"
        )
    log = None if isinstance(data, Split) else source.events(task, data, settings)
    if log is None or log.given_parts or settings['split'] != 'time':
        raise InputError(
            "'folds' (--folds) cuts one log by time, without valid or test parts"
        )
    check_options(log, shared)
    folds: list[GivenFold] = []
    for later in range(count):
        share = None if by_horizon else ratio / (1 - later * ratio)
        fold = cut(task, log, settings | {'test_ratio': share})[0]
        folds.insert(0, _with_views(fold))
        assert fold.log is not None
        log = log.take(fold.log.part != TEST)
    return folds, settings


def with_noise(fold: GivenFold, ratio: float, seed: int) -> GivenFold:
    """Adds random training pairs. As in a log that really had them, lists leave them
    out."""
    views = {part: _noisy(split, ratio, seed) for part, split in fold.views.items()}
    return GivenFold(views)


def _with_views(fold: Fold | GivenFold) -> GivenFold:
    """Makes the graphs once, for all runs."""
    return GivenFold(
        {n: fold.view(n) for n in (TRAIN, VALID)[: 1 + fold.retests]}, fold.log
    )


def _noisy(split: Split, ratio: float, seed: int) -> Split:
    key, train = target_edge_type(split.train), copy.copy(split.train)
    pairs, users, items = checked_pairs(train, key)
    add = EdgeAddition(ratio, generator=torch.Generator().manual_seed(seed))
    new = add(pair_graph(key, pairs, (users, items)))[key].edge_index[
        :, pairs.size(1) :
    ]
    for part in (part for part in (split.valid, split.test) if part is not None):
        new = new[:, ~torch.isin(pair_keys(new), pair_keys(part[key].edge_label_index))]
    for relation in (*reverses(train, key), key):
        del train[relation]
    train[key].edge_index, train[key].edge_weight = (
        pairs,
        pair_weights(split.train, key),
    )
    graphs = [copy.copy(graph) for graph in (train, *split[1:])]
    for store in (graph[key] for graph in graphs if graph is not None):
        store.edge_index = torch.cat([store.edge_index, new], dim=1)
        if (weight := store.get('edge_weight')) is not None:
            store.edge_weight = F.pad(weight, (0, new.size(1)), value=1)
    if has_times(split.train, key):
        time = Timeline.of(split.train, key).time
        rng = torch.Generator().manual_seed(seed)
        time = time[torch.randint(len(time), new.shape[1:], generator=rng)]
        for clean, graph in zip(split, graphs, strict=True):
            if graph is not None and has_times(clean, key):
                _add_rows(graph[key], Timeline.of(clean, key), new, time)
    return Split(*graphs)


def _add_rows(store: Any, rows: Timeline, pairs: Tensor, time: Tensor) -> None:
    """Each random pair has the time of some training row."""
    store[EVENT_TIMES], order = torch.cat([rows.time, time]).sort(stable=True)
    store[EVENTS], store.time = torch.cat([rows.pairs, pairs], dim=1)[:, order], None
    if rows.weight is not None:
        store[EVENT_WEIGHTS] = F.pad(rows.weight, (0, len(time)), value=1)[order]
