"""The runs in `released/format-3`, which commit b53c881 saved with this script.

Never save them anew: they are what later releases are held to. `expected.json` has
what that release made of each folder, and of its export.
"""

import json
import os
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

SAVED = Path(__file__).parent / 'released' / 'format-3'
SMALL = {'embedding_dim': 8, 'epochs': 1}
TIMED = {'Trending': {}, 'SequentialRules': {'num_rules': 10}, 'SoftmaxGCL': SMALL}
UNTIMED = {'Popularity': {}, 'GraphFilter': {'rank': 4}, 'LightGCN': SMALL}
COUNTS = {'Trending': {}, 'BuyAgain': {}, 'EASE': {}, 'ItemKNN': {'num_similar': 10}}
TABLE = {
    'Trending': {},
    'XSimGCL': SMALL | {'attribute_weight': 0},
    'SoftmaxGCL': SMALL,
}
WEIGHTS = {'weight_col': 'quantity', 'repeats': 'sum', 'half_life': '30d'}

#: By name, the model, the data and the other arguments of `train`.
RUNS = {
    'timed': ('Blend', 'log.csv', {'members': TIMED}),
    'untimed': (
        'Blend',
        'log.csv',
        {'members': UNTIMED, 'split': 'random', 'refit': False},
    ),
    'weights': ('Blend', 'log.csv', {'members': COUNTS, 'keep_seen': True, **WEIGHTS}),
    'item-table': ('Blend', 'log.csv', {'members': TABLE, 'items': 'items.csv'}),
    'shares': ('Blend', 'log.csv', {'members': TIMED, 'shares': [1, 2, 3]}),
    'Auto': ('Auto', 'log.csv', {'keep_seen': True, 'without': 'EASE,SoftmaxGCL'}),
    'Auto-killed': ('Auto', 'log.csv', {'without': 'EASE,SoftmaxGCL'}),
    'MultiViewGCL': (
        'MultiViewGCL',
        'log.csv',
        SMALL | {'relations': ['friends.csv', 'vectors.npz']},
    ),
    'warm-start': ('Blend', 'later.csv', {'warm_start': 'timed'}),
}
EXPORTS = [name for name in RUNS if name != 'Auto-killed']


def answers(run):
    """Scores by id. The short lists show that the candidates are the same."""
    history, users = ['i2', 'i4', 'i6', 'i2'], ['u0', 'u1', 'u7', run.users[-1]]
    timed = [('i2', '2024-02-20'), ('i8', '2024-03-30')]
    pairs = {'u3': run.items[::3]}
    questions = {
        **{f'list of {x}': lambda x=x: run.recommend(x, 10) for x in users},
        'long list': lambda: run.recommend('u2', len(run.items)),
        'seen items': lambda: run.recommend('u0', 20, keep_seen=True),
        'again': lambda: run.recommend('u0', 20, only='again'),
        'new user': lambda: run.recommend(k=10, history=history),
        'with times': lambda: run.recommend(k=10, history=timed),
        'basket': lambda: run.recommend('u1', 10, history=history),
        'nobody': lambda: run.recommend('nobody', 10, unknown_users='popular'),
        'shelf': lambda: run.recommend('u0', 10, where={'shelf': 'odd'}),
        'score': lambda: [x for x in run.score(pairs) if x.score > -np.inf],
        'audience': lambda: run.audience('i8', len(run.users)),
        'similar': lambda: run.similar('i2', 10),
        'explain': lambda: run.explain('i8', 'u0', 99),
        'explain a history': lambda: run.explain('i8', history=history),
    }
    found = {}
    for name, ask in questions.items():
        with suppress(ValueError):  # Not all can answer everything.
            found[name] = {line[-2]: line.score for line in ask()}
    return found


def write_files():
    """There are more items than a signal names, so that the candidates matter."""
    rng, rows = np.random.RandomState(0), []
    for user in range(50):
        for day in rng.randint(60) + rng.randint(40, size=rng.randint(8, 24)):
            item = 2 * int(rng.rand() ** 1.6 * (60 + day)) + user % 2
            time = pd.Timestamp('2024-01-01') + pd.Timedelta(days=day, minutes=user)
            rows.append((f'u{user}', f'i{item}', time, rng.randint(1, 4)))
    log = pd.DataFrame(rows, columns=['user', 'item', 'time', 'quantity'])
    log = log.sort_values('time', kind='stable')
    log[:-30].to_csv('log.csv', index=False)
    log[-30:].to_csv('later.csv', index=False)
    items = [f'i{n}' for n in range(240)]
    shelves = pd.DataFrame({'item': items, 'shelf': ['even', 'odd'] * 120})
    shelves.to_csv('items.csv', index=False)
    np.savez('vectors.npz', ids=items, look=rng.randn(240, 4).astype(np.float32))
    friends = [(f'u{n}', f'u{(n + 2) % 50}') for n in range(50)]
    pd.DataFrame(friends, columns=['user', 'friend']).to_csv('friends.csv', index=False)


def train(name):
    """The killed run is interrupted just before it saves its winner."""

    def replace(source, target, real=os.replace):
        if Path(target) == Path('Auto-killed/winner/run.json').resolve():
            raise KeyboardInterrupt
        real(source, target)

    model, data, options = RUNS[name]
    with patch('os.replace', replace), suppress(KeyboardInterrupt):
        gcl.train(model, data, out=name, progress=False, **options)


if __name__ == '__main__':
    warnings.simplefilter('ignore')
    SAVED.mkdir(parents=True)
    os.chdir(SAVED)
    write_files()
    expected = {}
    for name in RUNS:
        train(name)
        run = gcl.Run.load(name)
        expected[name] = {
            'answers': answers(run),
            'metrics': run.metrics,
            'settings': run.settings,
        }
        if name in EXPORTS:
            run.export(f'exports/{name}', 'numpy')
            expected[name]['export'] = answers(ExportedRun.load(f'exports/{name}'))
    Path('expected.json').write_text(json.dumps(expected) + '\n')
