"""Trains pipelines after PyG's examples with and without our lines, or times the
transforms and the sampler beside their peers."""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
from torch_geometric import seed_everything
from torch_geometric.datasets import Planetoid, TUDataset

import torch_geometric_gcl as gcl
from benchmark import block_races, logs
from benchmark import link_pipelines as links
from benchmark.recipe_pipelines import PIPELINES
from benchmark.results import record
from benchmark.timing import run_race
from torch_geometric_gcl.data import Split

SECONDS = {'lastfm': 10, 'beauty-time': 20}  # The CPU time of each training.
MODELS = {'LightGCN': links.Light, 'SAGE': links.Sage, 'SAGE by time': links.SageByTime}
TUNING_SEEDS = 100, 101


def split_of(name: str, folder: Path | None) -> Split:
    """Returns a dataset's own split, or cuts a log by time."""
    if name == 'lastfm':
        return gcl.data.split_edges(
            gcl.datasets.LastFM(raw_dir=logs.folder_of(name, folder))[0]
        )
    data = gcl.data.read_interactions(logs.file_of(name, folder))
    return gcl.data.split_edges(data, split='time')


def softmax_gcl(split: Split, seed: int) -> tuple[float, float]:
    with TemporaryDirectory() as out:
        run = gcl.train('SoftmaxGCL', split, out=out, seed=seed, progress=False)
    return run.metrics['valid']['recall@20'], run.metrics['test']['recall@20']


def means(scores: list[tuple[float, float]], scale: float = 1) -> dict:
    valid, test = ([scale * x for x in own] for own in zip(*scores, strict=True))
    return {'valid': fmean(valid), 'test': fmean(test), 'by_seed': test}


def recommenders(name: str, options: argparse.Namespace) -> None:
    split, seeds = split_of(name, options.data_dir), range(options.seeds)
    seconds = options.seconds or SECONDS.get(name, 20)
    best = means([softmax_gcl(split, seed) for seed in seeds])
    record('links', f'{name}/SoftmaxGCL', best, {'seeds': [*seeds]})
    for model in options.only:
        kind = MODELS[model]
        is_timed = kind is links.SageByTime
        if is_timed and 'time' not in split.train[links.KEY]:
            continue
        rows = {}
        for lines in links.LINES[:2] if is_timed else links.LINES:
            settings, scores = links.tuned(kind, lines, split, seconds), []
            for seed in seeds:
                valid, z = links.train(kind, lines, split, settings, seconds, seed)
                scores.append((valid, links.recall_on_test(z, split)))
            row = rows[lines] = means(scores)
            row['share'] = row['test'] / best['test']
            if lines != links.OWN and rows[links.OWN]['test']:
                row['over'] = row['test'] / rows[links.OWN]['test'] - 1
            own = {'seeds': [*seeds], 'seconds': seconds, **settings._asdict()}
            record('links', f'{name}/{model}/{lines}', row, own)


def with_recipe(options: argparse.Namespace) -> Iterator[tuple[str, dict, dict]]:
    """Yields each row with its settings. With and without the recipe, the mean
    validation score of two further seeds chooses among the same settings."""
    for title, (pipeline, names, epochs, grid) in PIPELINES.items():
        for name in (x for x in names if x in (options.data or names)):
            kind = TUDataset if name == 'PROTEINS' else Planetoid
            graphs = list(kind(str(options.data_dir or 'data'), name))
            arguments = {'graphs': graphs, 'epochs': options.epochs or epochs}
            figures, settings = {}, {'seeds': [*range(options.seeds)]}
            for label, with_ours in (('plain', False), ('ours', True)):
                train = partial(pipeline, with_ours=with_ours, **arguments)
                valid = [seeded(train, own, TUNING_SEEDS)['valid'] for own in grid]
                settings[label] = grid[valid.index(max(valid))]
                found = seeded(train, settings[label], settings['seeds'])
                figures |= {label: found['test'], f'{label}_by_seed': found['by_seed']}
            figures['points'] = figures['ours'] - figures['plain']
            yield f'{title}/{name}', figures, settings


def seeded(train: Callable, settings: dict, seeds: Iterable[int]) -> dict:
    scores = []
    for seed in seeds:
        seed_everything(seed)
        scores.append(train(**settings))
    return means(scores, scale=100)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('part', choices=('links', 'recipe', 'blocks'))
    parser.add_argument('--data', nargs='+', help='only these datasets')
    logs.add_data_dir(parser)
    parser.add_argument('--only', nargs='+', choices=MODELS, default=[*MODELS])
    parser.add_argument('--seeds', type=int, default=5)
    parser.add_argument('--seconds', type=float, help='of each training for links')
    parser.add_argument('--epochs', type=int, help='of each training with the recipe')
    parser.add_argument(
        '--edges', type=int, default=2_000_000, help='for the transforms'
    )
    parser.add_argument(
        '--nodes',
        type=int,
        nargs='+',
        default=[20_000, 4_000_000],
        help='for the sampler',
    )
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--burst', type=float, default=0.2, help='seconds per turn')
    options = parser.parse_args(args)
    torch.set_num_threads(1)
    warnings.simplefilter('ignore')
    if options.part == 'links':
        for name in options.data or SECONDS:
            recommenders(name, options)
    elif options.part == 'blocks':
        torch.manual_seed(0)
        samplers = map(block_races.sampler, options.nodes)
        for race in chain(block_races.transforms(options.edges), *samplers):
            figures = run_race(race, torch.device('cpu'), options.rounds, options.burst)
            record('blocks', race.name, figures, {'seed': 0, 'rounds': options.rounds})
    else:
        for name, figures, settings in with_recipe(options):
            record('recipe', name, figures, settings)


if __name__ == '__main__':
    main()
