"""Trains the zoo with the presets of `torch-gcl train`, and prints the test
scores. Runs are kept, so it can be stopped, resumed, and shared out by `--only`."""

import argparse
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch_geometric_gcl as gcl
from torch_geometric_gcl import tasks
from torch_geometric_gcl.loader.negatives import STRATEGIES
from torch_geometric_gcl.pipeline.settings import defaults, preset

VARIANTS = {
    '': {},
    **{ablation: {'ablation': ablation} for ablation in 'cdn'},
    'no-contrast': {'contrast_weight': 0.0},
    'no-contrast-or-reviews': {
        'contrast_weight': 0.0,
        'use_reviews': False,
        'review_encoder': None,
    },
    **{name: {'negatives': name} for name in STRATEGIES},
    'untuned': {},  # As for a log without a preset.
    'large': {'batch_size': 8192, 'learning_rate': 0.004, 'epochs': 10},
    'sampled': {'num_neighbors': [10, 5, 2], 'learning_rate': 0.004, 'epochs': 4},
    'pretrained': {},  # Starts from SimCLR.
}
# Untuned runs stop sooner than by default. That cannot raise a validation score.
PATIENCE = {'lastfm': 20, 'yelp': 1, 'gowalla': 1, 'beauty': 4}
RANKING = 'recall@20', 'ndcg@20'
TAIL = *RANKING, 'tail_recall@20', 'coverage@20'
NEXT, CLICK, RATING = ('hit_ratio@20', 'ndcg@20'), ('auc', 'f1'), ('mse', 'mae')
COLD = 'cold_recall@20', 'cold_ndcg@20', 'recall@20'
# Where Popularity is the baseline, it is scored on the task of its rivals.
TASKS = {CLICK: tasks.ClickTask, NEXT: tasks.NextItemTask, COLD: tasks.ColdStartTask}


class Row(NamedTuple):
    dataset: str
    model: str
    required: float | None = None
    published: float | None = None
    variant: str = ''
    seeds: int = 1
    metrics: tuple[str, ...] = RANKING

    @property
    def name(self) -> str:
        return f'{self.model}-{self.variant}' if self.variant else self.model


ROWS = [
    Row('yelp2018', 'Popularity'),
    Row('yelp2018', 'SGL', 0.0660, 0.0675),
    Row('yelp2018', 'SimGCL', 0.0710, 0.0721),
    Row('yelp2018', 'XSimGCL', 0.0715, 0.0723),
    *(Row('yelp2018', 'XSimGCL', variant=name) for name in ('large', 'sampled')),
    Row('lastfm', 'Popularity'),
    Row('lastfm', 'ItemKNN'),
    Row('lastfm', 'DirectAU', 0.230, 0.2422),
    Row('lastfm', 'LightGCN', 0.230, 0.2349),
    Row('lastfm', 'SGL', 0.238, 0.2427),
    Row('lastfm', 'XSimGCL', 0.261, seeds=3),
    Row('lastfm', 'NCL', 0.230, 0.2353),
    Row('lastfm', 'AdaGCL', 0.252, 0.2603),
    Row('lastfm', 'LightGCL', 0.230),
    Row('lastfm', 'MFCCL', 0.230),
    *(Row('lastfm', 'MFCCL', variant=ablation) for ablation in 'cdn'),
    Row('lastfm', 'RecDCL', 0.230),
    *(Row('lastfm', name, 0.15, metrics=TAIL) for name in ('RCL', 'TwoTower')),
    Row('lastfm', 'LongTail', 0.15, metrics=TAIL),
    *(Row('lastfm', 'MFBPR', variant=name, metrics=TAIL) for name in STRATEGIES),
    Row('yelp', 'Popularity'),
    Row('yelp', 'SGL', 0.079, 0.0803),
    Row('yelp', 'XSimGCL', 0.090),
    Row('yelp', 'AdaGCL', 0.084, 0.0873),
    Row('gowalla', 'XSimGCL'),
    *(Row(dataset, 'XSimGCL', variant='untuned') for dataset in PATIENCE),
    Row('beauty', 'Popularity', metrics=NEXT),
    Row('beauty', 'SASRec', 0.087, 0.0894, metrics=NEXT),
    Row('beauty', 'CL4SRec', 0.095, 0.0974, metrics=NEXT),
    Row('beauty', 'ICLRec', 0.103, 0.1058, metrics=NEXT),
    Row('music', 'Popularity', metrics=CLICK, seeds=3),
    Row('music', 'MCCLK', 0.850, 0.8763, metrics=CLICK, seeds=3),
    Row('music', 'MCCLK', variant='no-contrast', metrics=CLICK, seeds=3),
    Row('book', 'Popularity', metrics=CLICK, seeds=3),
    Row('book', 'MCCLK', 0.745, 0.7625, metrics=CLICK, seeds=3),
    Row('book', 'MCCLK', variant='no-contrast', metrics=CLICK, seeds=3),
    Row('youshu', 'Popularity'),
    Row('youshu', 'MIDGN', 0.255, 0.2682, seeds=3),
    Row('youshu', 'MIDGN', None, 0.2588, 'no-contrast', seeds=3),
    *(
        Row('musical_instruments', model, variant=variant, metrics=metrics, seeds=3)
        for model, variant, metrics in (
            ('GlobalMean', '', RATING),
            ('UserItemBias', '', RATING),
            ('RGCL', 'no-contrast-or-reviews', RATING),
            ('RGCL', '', RATING),
            ('Popularity', '', COLD),
            ('SimCLR', '', COLD),
            ('ContentBPR', '', COLD),
            ('ContentBPR', 'pretrained', COLD),
        )
    ),
]


def train(row: Row, seed: int, options: argparse.Namespace) -> gcl.Run:
    settings = {'seed': seed, 'preset': 'paper', **VARIANTS[row.variant]}
    if row.dataset == 'yelp2018':  # The papers' protocol: there is no validation.
        settings['valid_ratio'] = 0
    model = gcl.models.ZOO[row.model]
    if row.model == 'Popularity' and row.metrics in TASKS:
        model = type(row.model, (model,), {'task': TASKS[row.metrics]})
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
        raw_dir=options.data_dir and options.data_dir / row.dataset,
        device=options.device,
        out=options.out / f'{row.dataset}-{row.name}-{seed}'.lower(),
        resume=True,
        # Named again, so that a run with older settings is refused.
        **chosen | settings,
    )


def scores(run: gcl.Run) -> dict:
    groups = run.task.breakdown(run.model, 'test')
    return run.metrics | {'test': run.metrics['test'] | groups}


def line(row: Row, runs: list[dict]) -> str:
    def mean(part: str, metric: str) -> float | None:
        return fmean(run[part][metric] for run in runs) if runs[0][part] else None

    main, *others = row.metrics
    test = mean('test', main)
    figures = mean('valid', main), test, row.required, row.published
    cells = [
        row.dataset,
        row.name + (f', mean of {row.seeds} seeds' if row.seeds > 1 else ''),
        ', '.join(str(run['best_epoch']) for run in runs if run['best_epoch']),
        main,
        *('' if figure is None else f'{figure:.4f}' for figure in figures),
        '; '.join(f'{name} {mean("test", name):.4f}' for name in others),
    ]
    if test < (row.required or 0):
        cells[-3] += ', short'
    return f'| {" | ".join(cells)} |'


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--only', nargs='+', default=[], help='lastfm, SGL, yelp/SGL...'
    )
    parser.add_argument(
        '--data-dir', type=Path, help='a folder per dataset (default: download)'
    )
    parser.add_argument('--out', type=Path, default='runs/accuracy')
    parser.add_argument('--device', default='cpu')
    options = parser.parse_args(args)

    only = {name.lower() for name in options.only}
    labels = {
        row: {
            name.lower()
            for name in (row.dataset, row.name, f'{row.dataset}/{row.name}')
        }
        for row in ROWS
    }
    if unknown := only.difference(*labels.values()):
        parser.error(f'no row matches {", ".join(sorted(unknown))}')
    print('| Data | Model | Epoch | Metric | Valid | Test | Required |', end=' ')
    print('Published | Also on test |\n' + '|---' * 9 + '|')
    for row in ROWS:
        if not only or only & labels[row]:
            runs = [scores(train(row, seed, options)) for seed in range(row.seeds)]
            print(line(row, runs), flush=True)


if __name__ == '__main__':
    main()
