"""The daily cycle: an export that takes in each hour's rows, and a run that goes on
from the one of the week before."""

import argparse
import time
import warnings
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import torch_geometric_gcl as gcl
from benchmark import logs
from benchmark.future import K, scores
from benchmark.results import record
from benchmark.scale import import_all, use_threads
from benchmark.visits import as_logged, read
from torch_geometric_gcl.serving import ExportedRun

HOUR, WEEK = 3600, 7 * 86_400
HOURS, WEEKS, USERS = 24, 10, 1500
NEWS_DAY, FIRST_WEEK = '2017-10-11 11:00', '2012-07-01'


def between(rows: pd.DataFrame, start: float, stop: float) -> pd.DataFrame:
    return rows[slice(*rows['seconds'].searchsorted([start, stop]))]


def recall(answers: gcl.Run | ExportedRun, rows: pd.DataFrame) -> float:
    lines = answers.stream(rows['user'].unique(), K, unknown_users='popular')
    by_user = groupby(lines, lambda line: int(line.user))
    lists = {user: [int(line.item) for line in own] for user, own in by_user}
    return scores(lists, rows)['recall']


def last_hour(rows: pd.DataFrame, start: float, wanted: pd.DataFrame) -> float:
    """Lists the items with the most readers in the last hour, but for a user's own."""
    recent = between(rows, start - HOUR, start).drop_duplicates(['user', 'item'])
    top = recent['item'].value_counts().index[:200].tolist()
    past = between(rows, 0, start)
    had = past[past['user'].isin(wanted['user'])].groupby('user')['item'].agg(set)
    lists = {
        user: [item for item in top if item not in had.get(user, ())][:K]
        for user in wanted['user'].unique()
    }
    return scores(lists, wanted)['recall']


def hourly(folder: Path | None) -> None:
    rows, start = (
        read(logs.file_of('globo-full', folder)),
        pd.Timestamp(NEWS_DAY).timestamp(),
    )
    run = gcl.train(
        'Auto', as_logged(between(rows, 0, start)), out=False, progress=False
    )
    with TemporaryDirectory() as out:
        run.export(out, 'numpy')
        left_alone, updated = ExportedRun.load(out), ExportedRun.load(out)
    found, seconds = defaultdict(list), []
    for now in start + HOUR * np.arange(HOURS):
        new = between(rows, now, now + HOUR)
        users = np.random.default_rng(0).permutation(new['user'].unique())[:USERS]
        wanted = new[new['user'].isin(users)]
        found['A count of the last hour'].append(last_hour(rows, now, wanted))
        found['An export that is left alone'].append(recall(left_alone, wanted))
        found['An export that is updated'].append(recall(updated, wanted))
        before = time.process_time()
        updated.update(as_logged(new))
        seconds.append(time.process_time() - before)
    count = np.array(found['A count of the last hour'])
    for name, own in found.items():
        figures = {'recall': np.mean(own), 'below': int((own < count).sum())}
        figures |= {
            'worst': (own / count).min() - 1,
            'by_hour': np.round(own, 4).tolist(),
        }
        figures |= {'seconds': np.median(seconds)} if name.endswith('updated') else {}
        record('hourly', name, figures, {'from': NEWS_DAY, 'users': USERS})


def weekly(folder: Path | None) -> None:
    """Each run is scored on the week after its rows."""
    rows, found = read(logs.file_of('beauty-time', folder)), defaultdict(list)
    start, options = (
        pd.Timestamp(FIRST_WEEK).timestamp(),
        {'out': False, 'progress': False},
    )
    warm = gcl.train('Auto', as_logged(between(rows, 0, start)), **options)
    for now in start + WEEK * np.arange(1, WEEKS + 1):
        wanted, before = between(rows, now, now + WEEK), time.process_time()
        new = as_logged(between(rows, now - WEEK, now))
        warm = gcl.train('Auto', new, warm_start=warm, **options)
        found['Warm starts'].append(
            (time.process_time() - before, recall(warm, wanted))
        )
        before = time.process_time()
        fresh = gcl.train('Auto', as_logged(between(rows, 0, now)), **options)
        found['Fresh runs'].append(
            (time.process_time() - before, recall(fresh, wanted))
        )
    for name, own in found.items():
        seconds, recalls = np.transpose(own)
        figures = {
            'recall': recalls.mean(),
            'last': recalls[-1],
            'seconds': seconds.mean(),
        }
        figures['by_week'] = recalls.round(4).tolist()
        record('weekly', name, figures, {'from': FIRST_WEEK})


def main(args: list[str] | None = None) -> None:
    parts = {'hourly': hourly, 'weekly': weekly}
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_dir(parser)
    parser.add_argument('--only', nargs='+', choices=parts, default=parts)
    options = parser.parse_args(args)

    use_threads(1)
    warnings.simplefilter('ignore')
    import_all()
    for name in options.only:
        parts[name](options.data_dir)


if __name__ == '__main__':
    main()
