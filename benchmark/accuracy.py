"""Trains the zoo with the presets of `torch-gcl train`, and records the scores. Runs
are kept, so it can be stopped, resumed, and shared out by `--only`."""

import argparse
from pathlib import Path
from statistics import fmean

import torch_geometric_gcl as gcl
from benchmark import logs
from benchmark.results import record
from benchmark.rows import ROWS, TABLES, VARIANTS, Row
from torch_geometric_gcl import tasks
from torch_geometric_gcl.settings.layers import defaults, preset

# Untuned runs stop sooner than by default. That cannot raise a validation score.
PATIENCE = {'lastfm': 20, 'yelp': 1, 'gowalla': 1, 'beauty': 4}
# Where Popularity is the baseline, it is scored on the task of its rivals.
TASKS = {
    'clicks': tasks.ClickTask,
    'next': tasks.NextItemTask,
    'cold': tasks.ColdStartTask,
}


def train(row: Row, seed: int, options: argparse.Namespace) -> gcl.Run:
    settings = {'seed': seed, 'preset': 'paper', **VARIANTS[row.variant][1], **row.own}
    if row.dataset == 'yelp2018':  # The papers' protocol: there is no validation.
        settings['valid_ratio'] = 0
    model = gcl.models.ZOO[row.model]
    if row.model == 'Popularity' and row.table in TASKS:
        model = type(row.model, (model,), {'task': TASKS[row.table]})
    if row.variant == 'pretrained':
        first = row._replace(model='SimCLR', variant='')
        settings['warm_start'] = train(first, seed, options).path
    chosen = preset(row.model, row.dataset)
    if row.variant == 'untuned':
        chosen = defaults(model) | preset(row.model, 'default')
        settings['patience'] = PATIENCE[row.dataset]
    return gcl.train(
        model,
        row.dataset,
        raw_dir=logs.folder_of(row.dataset, options.data_dir),
        device=options.device,
        out=options.out / f'{row.dataset}-{row.name}-{seed}'.lower(),
        resume=True,
        refit=False,
        # Named again, so that a run with older settings is refused.
        **chosen | settings,
    )


def measure(row: Row, options: argparse.Namespace) -> None:
    (main, *others), valid, test, epochs = TABLES[row.table], [], [], []
    for seed in range(row.seeds):
        run = train(row, seed, options)
        groups = run.task.breakdown(run.model, 'test') if row.table == 'tail' else {}
        valid += [run.metrics['valid'][main]] if run.metrics['valid'] else []
        test.append(run.metrics['test'] | groups)
        epochs.append(run.metrics['best_epoch'])
    figures = {
        'valid': fmean(valid) if valid else None,
        'test': fmean(scores[main] for scores in test),
        'others': {name: fmean(scores[name] for scores in test) for name in others},
        'published': row.published,
        'seeds': row.seeds,
        'by_seed': [scores[main] for scores in test],
        'best_epochs': epochs,
    }
    settings = run.settings | {'seed': [*range(row.seeds)]}
    record(row.place, row.title, figures, settings, options.device)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--only', nargs='+', default=[], help='lastfm, SGL, yelp/SGL, clicks...'
    )
    logs.add_data_dir(parser)
    parser.add_argument('--out', type=Path, default='runs/accuracy')
    parser.add_argument('--device', default='cpu')
    options = parser.parse_args(args)

    only = {name.lower() for name in options.only}
    if unknown := only.difference(*(row.labels for row in ROWS)):
        parser.error(f'no row matches {", ".join(sorted(unknown))}')
    for row in ROWS:
        if not only or only & row.labels:
            measure(row, options)


if __name__ == '__main__':
    main()
