"""Trains the zoo with the presets in `benchmark/settings`, and prints the test
scores. Runs are kept, so it can be stopped, resumed, and shared out by `--only`."""

import argparse
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch_geometric_gcl as gcl
from torch_geometric_gcl.pipeline.settings import preset

VARIANTS = {
    '': {},
    **{ablation: {'ablation': ablation} for ablation in 'cdn'},
    'no-contrast': {'contrast_weight': 0.0},
    'no-contrast-or-reviews': {
        'contrast_weight': 0.0,
        'use_reviews': False,
        'review_encoder': None,
    },
}
COMPANIONS = {'recall@20': 'ndcg@20', 'auc': 'f1', 'mse': 'mae'}


class Row(NamedTuple):
    dataset: str
    model: str
    required: float | None = None
    published: float | None = None
    variant: str = ''
    seeds: int = 1
    metric: str = 'recall@20'

    @property
    def name(self) -> str:
        return f'{self.model}-{self.variant}' if self.variant else self.model


ROWS = [
    Row('yelp2018', 'Popularity'),
    Row('yelp2018', 'SGL', 0.0660, 0.0675),
    Row('yelp2018', 'SimGCL', 0.0710, 0.0721),
    Row('yelp2018', 'XSimGCL', 0.0715, 0.0723),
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
    Row('yelp', 'Popularity'),
    Row('yelp', 'SGL', 0.079, 0.0803),
    Row('yelp', 'XSimGCL', 0.090),
    Row('yelp', 'AdaGCL', 0.084, 0.0873),
    Row('music', 'Popularity', metric='auc', seeds=3),
    Row('music', 'MCCLK', 0.850, 0.8763, metric='auc', seeds=3),
    Row('music', 'MCCLK', variant='no-contrast', metric='auc', seeds=3),
    Row('book', 'Popularity', metric='auc', seeds=3),
    Row('book', 'MCCLK', 0.745, 0.7625, metric='auc', seeds=3),
    Row('book', 'MCCLK', variant='no-contrast', metric='auc', seeds=3),
    Row('youshu', 'Popularity'),
    Row('youshu', 'MIDGN', 0.255, 0.2682, seeds=3),
    Row('youshu', 'MIDGN', None, 0.2588, 'no-contrast', seeds=3),
    *(
        Row('musical_instruments', model, variant=variant, metric='mse', seeds=3)
        for model, variant in (
            ('GlobalMean', ''),
            ('UserItemBias', ''),
            ('RGCL', 'no-contrast-or-reviews'),
            ('RGCL', ''),
        )
    ),
]


def train(row: Row, seed: int, out: Path, data_dir: Path | None) -> dict:
    settings = {'seed': seed, **VARIANTS[row.variant]}
    if row.dataset == 'yelp2018':  # The papers' protocol: there is no validation.
        settings['valid_ratio'] = 0
    model = gcl.models.ZOO[row.model]
    if row.metric == 'auc':  # Popularity, too, is then scored on the labelled rows.
        model = type(row.model, (model,), {'task': gcl.tasks.ClickTask})
    return gcl.train(
        model,
        row.dataset,
        raw_dir=data_dir and data_dir / row.dataset,
        out=out / f'{row.dataset}-{row.name}-{seed}'.lower(),
        resume=True,
        # Named again, so that a run with older settings is refused.
        **preset(row.model, row.dataset) | settings,
    ).metrics


def line(row: Row, runs: list[dict]) -> str:
    def mean(part: str, metric: str) -> float | None:
        return fmean(run[part][metric] for run in runs) if runs[0][part] else None

    test, other = mean('test', row.metric), mean('test', COMPANIONS[row.metric])
    figures = mean('valid', row.metric), test, other, row.required, row.published
    cells = [
        row.dataset,
        row.name + (f', mean of {row.seeds} seeds' if row.seeds > 1 else ''),
        ', '.join(str(run['best_epoch']) for run in runs if run['best_epoch']),
        f'{row.metric}; {COMPANIONS[row.metric]}',
        *('' if figure is None else f'{figure:.4f}' for figure in figures),
    ]
    if test < (row.required or 0):
        cells[-2] += ', short'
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
    print('| Data | Model | Epoch | Metrics | Valid | Test | Second |', end=' ')
    print('Required | Published |\n' + '|---' * 9 + '|')
    for row in ROWS:
        if not only or only & labels[row]:
            runs = [
                train(row, seed, options.out, options.data_dir)
                for seed in range(row.seeds)
            ]
            print(line(row, runs), flush=True)


if __name__ == '__main__':
    main()
