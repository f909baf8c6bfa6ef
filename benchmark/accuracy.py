"""Trains the zoo with the presets in `benchmark/settings`, and prints the test
scores. Runs are kept, so it can be stopped, resumed, and shared out by `--only`."""

import argparse
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch_geometric_gcl as gcl
from torch_geometric_gcl.pipeline.settings import preset


class Row(NamedTuple):
    dataset: str
    model: str
    required: float | None = None  # Recall@20.
    published: float | None = None
    ablation: str | None = None
    seeds: int = 1

    @property
    def name(self) -> str:
        return f'{self.model}-{self.ablation}' if self.ablation else self.model


ROWS = [
    Row('yelp2018', 'Popularity'),
    Row('yelp2018', 'SGL', 0.0660, 0.0675),
    Row('yelp2018', 'SimGCL', 0.0710, 0.0721),
    Row('yelp2018', 'XSimGCL', 0.0715, 0.0723),
    Row('lastfm', 'Popularity'),
    Row('lastfm', 'ItemKNN'),
    Row('lastfm', 'MFBPR'),
    Row('lastfm', 'DirectAU', 0.230, 0.2422),
    Row('lastfm', 'LightGCN', 0.230, 0.2349),
    Row('lastfm', 'SGL', 0.238, 0.2427),
    Row('lastfm', 'SimGCL'),
    Row('lastfm', 'XSimGCL', 0.261, seeds=3),
    Row('lastfm', 'NCL', 0.230, 0.2353),
    Row('lastfm', 'AdaGCL', 0.252, 0.2603),
    Row('lastfm', 'LightGCL', 0.230),
    Row('lastfm', 'MFCCL', 0.230),
    *(Row('lastfm', 'MFCCL', ablation=ablation) for ablation in 'cdn'),
    Row('lastfm', 'RecDCL', 0.230),
    Row('yelp', 'Popularity'),
    Row('yelp', 'SGL', 0.079, 0.0803),
    Row('yelp', 'XSimGCL', 0.090),
    Row('yelp', 'AdaGCL', 0.084, 0.0873),
]


def train(row: Row, seed: int, out: Path, data_dir: Path | None) -> dict:
    settings = {'seed': seed, **({'ablation': row.ablation} if row.ablation else {})}
    if row.dataset == 'yelp2018':  # The papers' protocol: there is no validation.
        settings['valid_ratio'] = 0
    return gcl.train(
        row.model,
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

    recall = mean('test', 'recall@20')
    valid, ndcg = mean('valid', 'recall@20'), mean('test', 'ndcg@20')
    figures = valid, recall, ndcg, row.required, row.published
    cells = [
        row.dataset,
        row.name + (f', mean of {row.seeds} seeds' if row.seeds > 1 else ''),
        ', '.join(str(run['best_epoch'] or '') for run in runs),
        *('' if figure is None else f'{figure:.4f}' for figure in figures),
    ]
    if recall < (row.required or 0):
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
    print('| Data | Model | Epoch | Valid | Test | Test NDCG | Required | Published |')
    print('|---' * 8 + '|')
    for row in ROWS:
        if not only or only & labels[row]:
            runs = [
                train(row, seed, options.out, options.data_dir)
                for seed in range(row.seeds)
            ]
            print(line(row, runs), flush=True)


if __name__ == '__main__':
    main()
