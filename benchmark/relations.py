"""Measures what further relations, and the contrast between their views, add to the
lists. Validation makes every choice."""

import argparse
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import torch_geometric_gcl as gcl
from benchmark.results import record

METRIC = 'recall@20'
Rows = dict[str, Callable[..., gcl.Run]]  # Each takes the keywords of a run.


def usual_rows(data: Path, relations: Any, **settings: Any) -> Rows:
    without = partial(gcl.train, data=data, **settings)
    given = partial(without, relations=relations)
    return {
        'MultiViewGCL': partial(given, 'MultiViewGCL'),
        'MultiViewGCL without the contrast': partial(
            given, 'MultiViewGCL', contrast_weight=0
        ),
        'MultiViewGCL without the relation': partial(without, 'MultiViewGCL'),
        'Auto': partial(given, 'Auto'),
        'Auto without the relation': partial(without, 'Auto'),
        'Popularity': partial(without, 'Popularity'),
    }


def retailrocket(source: Path, scratch: Path) -> Rows:
    """No test pair has an earlier event, so validation holds out whole pairs too."""
    shutil.copy(source / 'log.csv.gz', scratch / 'train.csv.gz')
    shutil.copy(source / 'test.csv.gz', scratch)
    settings = {'split': 'random', 'target_event': 'buy', 'any_event_seen': True}
    rows = usual_rows(scratch, None, **settings)
    del rows['Auto without the relation']
    rows['MultiViewGCL without the relation'] = partial(
        purchases_alone, scratch, settings
    )
    rows['SoftmaxGCL on all events as one'] = partial(
        gcl.train, 'SoftmaxGCL', scratch, **settings
    )
    return rows


def purchases_alone(data: Path, settings: dict, seed: int, **options: Any) -> gcl.Run:
    """Learns no other event, though lists still leave the items of those out."""
    graph = gcl.data.read_interactions(data, event_col='event')
    split = gcl.data.split_edges(graph, seed=seed, **settings)
    key, train = split.train.target_edge_type, split.train
    bought = train[key[0], 'buy events', key[2]].edge_index
    for relation in train.edge_types:
        del train[relation]
    train[key].edge_index = bought
    return gcl.train('MultiViewGCL', split, seed=seed, **options)


def friends(known: float, source: Path, scratch: Path) -> Rows:
    """The play counts are not read."""
    log, relation = source / 'log.csv.gz', source / 'friends.csv.gz'
    return usual_rows(log, relation, test_ratio=round(1 - known, 2))


def tiktok(source: Path, scratch: Path) -> Rows:
    rows = usual_rows(source, source / 'features.npz', protocol='published')
    rows['MultiViewGCL without popularity'] = partial(
        rows['MultiViewGCL'], popularity_weight=0
    )
    rows['Auto that learns the validation pairs too'] = partial(
        rows['Auto'], protocol='served'
    )
    return rows


def ifashion(source: Path, scratch: Path) -> Rows:
    """The shuffled graph has the same triples, with the items in a random order."""
    log, triples = source / 'log.csv.gz', source / 'kg.csv.gz'
    table, items = pd.read_csv(triples), pd.read_csv(log)['item'].unique()
    others = dict(zip(items, np.random.default_rng(0).permutation(items), strict=True))
    for end in ('head', 'tail'):
        table[end] = table[end].map(lambda entity: others.get(entity, entity))
    table.to_csv(shuffled := scratch / 'kg.csv', index=False)
    train = partial(gcl.train, data=log, scored_users=None)
    return {
        'MultiViewGCL': partial(train, 'MultiViewGCL', relations=triples),
        'MultiViewGCL with shuffled triples': partial(
            train, 'MultiViewGCL', relations=shuffled
        ),
        'SoftmaxGCL': partial(train, 'SoftmaxGCL'),
        'Popularity': partial(train, 'Popularity'),
    }


#: By the title of its rows, a dataset's folder and what is trained on it.
DATA = {
    'retailrocket': ('retailrocket', retailrocket),
    'friends-20': ('lastfm-friends', partial(friends, 0.2)),
    'friends-80': ('lastfm-friends', partial(friends, 0.8)),
    'tiktok': ('tiktok', tiktok),
    'ifashion': ('ifashion', ifashion),
}


def scores(train: Callable[..., gcl.Run], seeds: range) -> Iterator[dict[str, Any]]:
    for seed in seeds:
        with TemporaryDirectory() as out:
            yield train(seed=seed, out=out, refit=False, progress=False).metrics


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--data-dir', type=Path, required=True)
    parser.add_argument('--only', nargs='+', choices=DATA, default=[*DATA])
    parser.add_argument('--seeds', type=int, default=3)
    options = parser.parse_args(args)
    for name in options.only:
        (folder, rows), seeds = DATA[name], range(options.seeds)
        with TemporaryDirectory() as scratch:
            for title, train in rows(options.data_dir / folder, Path(scratch)).items():
                found = [*scores(train, seeds)]
                valid = [x['valid'][METRIC] for x in found if x['valid']]
                by_seed = [x['test'][METRIC] for x in found]
                figures = {
                    'valid': fmean(valid) if valid else None,
                    'test': fmean(by_seed),
                    'by_seed': by_seed,
                }
                record('relations', f'{name}/{title}', figures, {'seed': [*seeds]})


if __name__ == '__main__':
    main()
