"""The runs in `released/format-2`, which commit 336acb5 saved with this script.

Never save them anew: they are what later releases are held to. `expected.json` has
what that release made of each folder, as it is and once it was resumed.
"""

import json
import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

SAVED = Path(__file__).parent / 'released' / 'format-2'
SMALL = {'embedding_dim': 8, 'epochs': 2}
WEIGHTS = {
    'weight_col': 'quantity',
    'event_col': 'event',
    'event_weights': 'view=1,buy=4',
    'repeats': 'sum',
    'half_life': '30d',
    'min_rating': 2,
    'split': 'time',
}
BLEND = {'members': ['EASE', 'LightGCN'], 'LightGCN.embedding_dim': 8, 'epochs': 2}
AUTO = {'epochs': 1, 'monitor': 'ndcg@10'}

#: By name, the model, the data and the other arguments of `train`.
RUNS = {
    'EASE': ('EASE', 'log.csv', {}),
    'GraphFilter': ('GraphFilter', 'log.csv', {'rank': 8, 'k_core': 2}),
    'Popularity': ('Popularity', 'log.csv', {'split': 'time', 'keep_seen': True}),
    'Blend': ('Blend', 'log.csv', BLEND),
    'Blend-refit': ('Blend', 'log.csv', BLEND | {'refit': True}),
    'Auto': ('Auto', 'log.csv', AUTO),
    'Auto-refit': ('Auto', 'log.csv', AUTO | {'split': 'time', 'refit': True}),
    'Auto-own-test': ('Auto', 'parts', AUTO),
    'Auto-killed': ('Auto', 'log.csv', AUTO),
    'Auto-killed-late': ('Auto', 'log.csv', AUTO | {'refit': True}),
    'refit': ('XSimGCL', 'log.csv', SMALL | {'refit': True}),
    'refit-killed': ('XSimGCL', 'log.csv', SMALL | {'refit': True}),
    'warm-start': ('XSimGCL', 'later.csv', {'warm_start': 'refit'}),
    'weights': ('LightGCN', 'log.csv', SMALL | WEIGHTS),
    'item-table': ('LightGCN', 'log.csv', SMALL | {'items': 'items.csv'}),
    'sequences': ('SASRec', 'log.csv', SMALL | {'split': 'time', 'refit': True}),
    'ratings': ('UserItemBias', 'log.csv', {'refit': True}),
}
EXPORTS = 'EASE', 'GraphFilter', 'Popularity', 'Blend', 'weights', 'item-table'


def answers(run):
    """Whole lists, as scores by item, so that no tie can reorder them."""
    count, history = len(run.items), ['i2', 'i4', 'i6', 'i2']
    questions = {
        **{
            f'list of {user}': lambda user=user: run.recommend(user, count)
            for user in ('u0', 'u1', *sorted(run.users)[-2:])
        },
        'seen items': lambda: run.recommend('u0', count, keep_seen=True),
        'new user': lambda: run.recommend(k=count, history=history),
        'basket': lambda: run.recommend('u1', count, history=history),
        'nobody': lambda: run.recommend('nobody', count, unknown_users='popular'),
        'shelf': lambda: run.recommend('u0', count, where={'shelf': 'odd'}),
        'similar': lambda: run.similar('i2', count),
        'explain': lambda: run.explain('i8', 'u0', count),
    }
    found = {}
    for name, ask in questions.items():
        with suppress(ValueError, AttributeError):  # Not all can answer everything.
            found[name] = {line.item: line.score for line in ask()}
    return found


def resumed(name):
    """Resumes a copy of a run in the current folder, with one more epoch."""
    model, data, options = RUNS[name]
    out = shutil.copytree(SAVED / name, f'resumed-{name}')
    more = {'epochs': 3} if model != 'Auto' and 'epochs' in options else {}
    more |= {'items': SAVED / 'items.csv'} if 'items' in options else {}
    return gcl.train(model, SAVED / data, out=out, resume=True, progress=False, **more)


def write_files():
    rng, rows = np.random.RandomState(0), []
    for user in range(30):
        for day in rng.randint(60) + rng.randint(40, size=rng.randint(6, 18)):
            item = 2 * rng.randint(6 + day // 7) + user % 2
            time = pd.Timestamp('2024-01-01') + pd.Timedelta(days=day, minutes=user)
            values = rng.randint(1, 6), rng.randint(1, 4), rng.choice(['view', 'buy'])
            rows.append((f'u{user}', f'i{item}', time, *values))
    columns = ['user', 'item', 'time', 'rating', 'quantity', 'event']
    log = pd.DataFrame(rows, columns=columns).sort_values('time', kind='stable')
    log[:-30].to_csv('log.csv', index=False)
    log[-30:].to_csv('later.csv', index=False)
    pairs = log.drop_duplicates(['user', 'item'])[['user', 'item']]
    os.mkdir('parts')
    pairs[:-30].to_csv('parts/train.csv', index=False)
    pairs[-30:].to_csv('parts/test.csv', index=False)
    items = ({'item': f'i{n}', 'shelf': ('even', 'odd')[n % 2]} for n in range(44))
    pd.DataFrame(items).to_csv('items.csv', index=False)


def train(name):
    """A run whose name says so is interrupted just before it writes a certain file."""
    fatal = {
        'Auto-killed': 'winner/run.json',
        'Auto-killed-late': 'winner/metrics.json',
        'refit-killed': 'refit/metrics.json',
    }.get(name)

    def replace(source, target, real=os.replace):
        if Path(target) == Path(name, fatal or ''):
            raise KeyboardInterrupt
        real(source, target)

    model, data, options = RUNS[name]
    with patch('os.replace', replace), suppress(KeyboardInterrupt):
        gcl.train(model, data, out=name, progress=False, **options)


def describe(run):
    return {'answers': answers(run), 'metrics': run.metrics, 'settings': run.settings}


if __name__ == '__main__':
    warnings.simplefilter('ignore')
    SAVED.mkdir(parents=True)
    os.chdir(SAVED)
    write_files()
    expected = {}
    for name in RUNS:
        train(name)
        run = gcl.Run.load(name)
        expected[name] = describe(run) | {'resumed': describe(resumed(name))}
        shutil.rmtree(f'resumed-{name}')
        if name in EXPORTS:
            run.export(f'exports/{name}', 'numpy')
            expected[name]['export'] = answers(ExportedRun.load(f'exports/{name}'))
    Path('expected.json').write_text(json.dumps(expected) + '\n')
