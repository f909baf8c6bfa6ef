"""Pretrains by the methods of `examples/contrast_methods.py`, and probes the encoders;
or measures what a GRACE step costs."""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import torch
from torch_geometric.data import Data

from benchmark import grace_races
from benchmark.results import record
from benchmark.timing import run_race
from examples import contrast_methods as methods

#: As the README of GraphMAE quotes them. GRACE's is that of DGL's example.
PUBLISHED = {
    ('GRACE', 'Cora'): 81.9,
    ('CCA-SSG', 'Cora'): 84.0,
    ('CCA-SSG', 'CiteSeer'): 73.1,
    ('BGRL', 'Cora'): 82.7,
    ('DGI', 'Cora'): 82.3,
    ('MVGRL', 'Cora'): 83.5,
    ('InfoGraph', 'MUTAG'): 89.0,
    ('InfoGraph', 'PROTEINS'): 74.4,
    ('GraphCL', 'MUTAG'): 86.8,
    ('GraphCL', 'PROTEINS'): 74.4,
}


def summary(scores: list[dict[str, float]]) -> dict:
    """Returns the means in percent, and the test's standard deviation over seeds."""
    figures = {name: 100 * fmean(x[name] for x in scores) for name in scores[0]}
    tests = [100 * x['test'] for x in scores]
    return figures | {'spread': stdev(tests) if len(tests) > 1 else 0, 'by_seed': tests}


def pretrained(
    recipe: methods.Recipe, graphs: list[Data], seed: int
) -> dict[str, float]:
    torch.manual_seed(seed)
    contrast = methods.build(recipe, graphs)
    untrained = methods.probe(contrast, graphs, seed)['test']
    methods.pretrain(contrast, graphs, recipe)
    return methods.probe(contrast, graphs, seed) | {'untrained': untrained}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('part', choices=('methods', 'cost'))
    parser.add_argument('--only', nargs='+', help='methods or datasets')
    parser.add_argument(
        '--data-dir', type=Path, default='data', help='where PyG keeps its downloads'
    )
    parser.add_argument('--seeds', type=int, default=5)
    parser.add_argument('--epochs', type=int, help="in place of each row's own")
    parser.add_argument('--nodes', type=int, default=20_000, help='for the memory')
    parser.add_argument('--rounds', type=int, default=7)
    options = parser.parse_args(args)
    seeds, root = range(options.seeds), str(options.data_dir)

    if options.part == 'methods':
        if unknown := set(options.only or ()).difference(*methods.RECIPES):
            parser.error(f'there is no method or dataset {sorted(unknown)}')
        for key, recipe in methods.RECIPES.items():
            if options.only and set(key).isdisjoint(options.only):
                continue
            recipe = recipe._replace(epochs=options.epochs or recipe.epochs)
            graphs = methods.load(key[1], root, recipe)
            figures = summary([pretrained(recipe, graphs, seed) for seed in seeds])
            settings = {'seeds': [*seeds], 'epochs': recipe.epochs}
            figures['published'] = PUBLISHED.get(key)
            record('pretraining', '/'.join(key), figures, settings)
        return
    recipe = methods.RECIPES['GRACE', 'Cora']
    [data] = methods.load('Cora', root, recipe)
    name = f"GRACE's loss on {options.nodes:,} nodes"
    record('memory', name, grace_races.loss_megabytes(options.nodes))
    race, cpu = grace_races.step(recipe, data), torch.device('cpu')
    figures = run_race(race, cpu, options.rounds, burst=options.rounds / 4)
    record('speed', race.name, figures, {'seed': 0, 'rounds': options.rounds})


if __name__ == '__main__':
    main()
