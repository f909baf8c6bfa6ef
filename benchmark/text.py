"""Measures what the items' titles tell of items that nobody has bought. A random tenth
of the items lose all their rows, and each model trains on the rest of the log."""

import argparse
import warnings
from itertools import groupby, product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import torch_geometric_gcl as gcl
from benchmark import logs
from benchmark.results import record
from torch_geometric_gcl.data.reviews import DEFAULT_ENCODER

K = 20
#: The column of the item table that each row learns from, and its settings.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    'without text, by price': ('price', {}),
    'titles by TF-IDF': ('title', {}),
    'titles by MiniLM': ('title', {'text_encoder': DEFAULT_ENCODER}),
}


def recall(lines: Any, targets: pd.Series) -> float:
    """A user without a list scores 0."""
    lists = {u: {x.item for x in own} for u, own in groupby(lines, lambda x: x.user)}
    return fmean(
        len(own & lists.get(u, set())) / len(own) for u, own in targets.items()
    )


def measure(
    log: pd.DataFrame, items: pd.DataFrame, model: str, seed: int, **settings: Any
) -> dict[str, float]:
    """The lists of new items hold only those. The run's own test is on the others."""
    new = items['item'].sample(frac=0.1, random_state=seed)
    old, hidden = log[~log['item'].isin(new)], log[log['item'].isin(new)]
    targets = hidden[hidden['user'].isin(old['user'])].groupby('user')['item'].agg(set)
    with TemporaryDirectory() as out, warnings.catch_warnings(action='ignore'):
        run = gcl.train(model, old, items=items, out=out, progress=False, **settings)
        return {
            'new': recall(run.stream(targets.index, K, allow=new), targets),
            'chance': K / len(new),
            'old': run.metrics['test'][f'recall@{K}'],
        }


def read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keeps the rows that are no returns."""
    log = pd.read_csv(folder / 'log.csv.gz', dtype={'user': str, 'item': str})
    items = pd.read_csv(folder / 'items.csv.gz', dtype={'item': str})
    return log.query('quantity > 0')[['user', 'item', 'time']], items


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_dir(parser)
    parser.add_argument('--models', nargs='+', default=['EASE', 'SoftmaxGCL'])
    parser.add_argument('--only', nargs='+', choices=ROWS, default=ROWS)
    parser.add_argument('--seeds', type=int, default=3)
    options = parser.parse_args(args)
    log, items = read(logs.file_of('online-retail', options.data_dir).parent)
    seeds = range(options.seeds)
    for model, name in product(options.models, options.only):
        column, settings = ROWS[name]
        table = items[['item', column]]
        found = [measure(log, table, model, seed, **settings) for seed in seeds]
        figures = {key: fmean(x[key] for x in found) for key in found[0]}
        record('text', f'{model}/{name}', figures, settings | {'seed': [*seeds]})


if __name__ == '__main__':
    main()
