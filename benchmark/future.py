"""Hides the last tenth of a log by time, trains on the rest with default settings, and
scores a list for every user of the hidden rows, whether or not the run knows them. Each
row has a process of its own, with one thread, and is saved as it ends."""

import argparse
import time
import warnings
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

import torch_geometric_gcl as gcl
from benchmark import als, logs
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import apart, import_all, use_threads

LOGS = {
    'online-retail': {'keep_seen': True},
    'beauty-time': {},
    'globo-news': {},
    'complete-journey': {'keep_seen': True},
    'globo-full': {},
}
ROWS = {
    'Popularity': ('Popularity', {}),
    'Trending': ('Trending', {}),
    'BuyAgain': ('BuyAgain', {}),
    'SequentialRules': ('SequentialRules', {}),
    'ALS': ('ALS', {}),
    'Auto without SoftmaxGCL': ('Auto', {'without': 'SoftmaxGCL'}),
    'Auto': ('Auto', {}),
}
K = 20


def past_and_future(file: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keeps the user, the item and the time of each row that is no return. The future
    starts at the time by which nine tenths of them have passed."""
    rows = pd.read_csv(file, dtype={'user': str, 'item': str})
    rows = rows.query('quantity > 0') if 'quantity' in rows else rows
    rows = rows[['user', 'item', 'time']]
    if not pd.api.types.is_numeric_dtype(rows['time']):
        rows = rows.assign(time=pd.to_datetime(rows['time']))
    is_past = rows['time'] < np.sort(rows['time'])[9 * len(rows) // 10]
    return rows[is_past], rows[~is_past]


def scores(lists: dict[str, list[str]], future: pd.DataFrame) -> dict[str, float]:
    """Every item of a user's future is a target, even one that no list could hold."""
    discounts, recalls, ndcgs = 1 / np.log2(np.arange(2, K + 2)), [], []
    for user, items in future.groupby('user')['item']:
        targets = set(items)
        ranks = [n for n, item in enumerate(lists[user]) if item in targets]
        recalls.append(len(ranks) / len(targets))
        ndcgs.append(discounts[ranks].sum() / discounts[: len(targets)].sum())
    margin = 1.96 * np.std(recalls, ddof=1) / len(recalls) ** 0.5
    return {'recall': np.mean(recalls), 'margin': margin, 'ndcg': np.mean(ndcgs)}


def enlarged(rows: pd.DataFrame, copies: int) -> pd.DataFrame:
    """Each copy has users of its own. The items grow with the root of the copies."""
    catalogues = round(copies**0.5)
    return pd.concat(
        rows.assign(
            user=rows['user'] + f'/{n}', item=rows['item'] + f'/{n % catalogues}'
        )
        for n in range(copies)
    )


def exported(run: gcl.Run, folder: str) -> dict:
    """The median time of one user's list, without torch."""
    run.export(Path(folder, 'served'), 'numpy')
    served, times = gcl.serving.ExportedRun.load(Path(folder, 'served')), []
    for user in served.users[:: -(-len(served.users) // 300)]:
        start = time.perf_counter()
        served.recommend(user, K)
        times.append(1000 * (time.perf_counter() - start))
    return {'items': len(served.items), 'ms': np.median(times)}


def measure(file: Path, model, settings: dict, copies: int) -> dict:
    torch.set_num_threads(1)
    warnings.simplefilter('ignore')
    import_all()
    past, future = past_and_future(file)
    if model == 'ALS':
        graph = gcl.data.read_interactions(past)
        found = als.tuned(graph, als.WIDTHS[:2], split='time', **settings)
        settings = settings | max(found, key=lambda own: own.pop('valid'))
    past = enlarged(past, copies) if copies > 1 else past
    with TemporaryDirectory() as out:
        start = time.process_time()
        run = gcl.train(model, past, out=out, progress=model == 'Auto', **settings)
        figures = {'seconds': time.process_time() - start, 'rows': len(past)}
        figures['peak'] = resident_peak() / 1e9
        figures |= exported(run, out) if model == 'Auto' else {}
    figures |= {'reported': run.metrics['test'][f'recall@{K}'], 'settings': settings}
    if copies > 1:
        return figures
    lines = run.stream(future['user'].unique(), K, unknown_users='popular')
    lists = {u: [x.item for x in own] for u, own in groupby(lines, lambda x: x.user)}
    members = ', '.join(run.settings.get('members', ())) or None
    return figures | scores(lists, future) | {'members': members}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_dir(parser)
    parser.add_argument('--data', nargs='+', default=LOGS, metavar='NAME')
    parser.add_argument('--only', nargs='+', choices=ROWS, default=ROWS)
    parser.add_argument(
        '--copies',
        nargs='+',
        type=int,
        help='only time Auto, on so many times the rows',
    )
    options = parser.parse_args(args)

    use_threads(1)
    for data in options.data:
        file, flags = logs.file_of(data, options.data_dir), LOGS.get(data, {})
        for copies in options.copies or ():
            figures = apart(measure, file, 'Auto', flags, copies)
            record('growth', f'{data}/{copies}x', figures, figures.pop('settings'))
        for name in () if options.copies else options.only:
            model, settings = ROWS[name]
            if model != 'BuyAgain' or flags:
                figures = apart(measure, file, model, flags | settings, 1)
                record(f'future {data}', name, figures, figures.pop('settings'))


if __name__ == '__main__':
    main()
