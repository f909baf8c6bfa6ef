"""Small graphs, and comparisons with float64."""

import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import strategies as st
from torch_geometric.data import HeteroData

import torch_geometric_gcl as gcl
from torch_geometric_gcl import models
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.datasets.planted import plant
from torch_geometric_gcl.loader import TripletLoader
from torch_geometric_gcl.recommenders import recommender_of

ROOT = Path(__file__).parents[1]
KEY = ('user', 'likes', 'item')
REVERSE = ('item', 'liked_by', 'user')

LEARNED = [cls for cls in models.ZOO.values() if hasattr(cls, 'reset_parameters')]
FEW_STEPS = {'batch_size': 512, 'learning_rate': 0.02}  # For `check_model`.

seeds = st.integers(0, 2**16)
widths = st.sampled_from([1, 7, 16, 33, 64, 300])


def real_data(name):
    """The files of a published dataset, from `$TORCH_GCL_TEST_DATA/<name>`."""
    folder = Path(os.environ.get('TORCH_GCL_TEST_DATA', 'missing'), name)
    if not folder.is_dir():
        pytest.skip('TORCH_GCL_TEST_DATA does not hold this dataset')
    return folder


def exit_code(work, *args):
    """Runs it in a process of its own."""
    child = multiprocessing.get_context('fork').Process(target=work, args=args)
    child.start()
    child.join()
    return child.exitcode


def pyg_root(name):
    """A folder in which PyG finds one of its datasets, without a download."""
    shutil.copytree(real_data(name.lower()), Path('pyg', name, 'raw'))
    return 'pyg'


def random_index(rows, cols, count):
    """Unsorted, with repeats, and skewed so that some rows are long or empty."""
    row = (torch.rand(count) ** 3 * rows).long().clamp(max=rows - 1)
    return torch.stack([row, torch.randint(cols, (count,))])


def dense(index, weight, size):
    out = torch.zeros(size, dtype=torch.float64)
    return out.index_put(tuple(index.cpu()), weight.double(), accumulate=True)


def graph(pairs, num_users, num_items):
    data = HeteroData()
    data['user'].num_nodes, data['item'].num_nodes = num_users, num_items
    data[KEY].edge_index = torch.as_tensor(pairs).long().view(-1, 2).T.contiguous()
    return data


def random_graph(num_users=13, num_items=19, density=0.3):
    return graph(
        (torch.rand(num_users, num_items) < density).nonzero(), num_users, num_items
    )


def pair_set(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def assert_near(actual, expected, tolerance=2e-5):
    """Equal to within `tolerance` of the largest expected value."""
    scale = float(expected.detach().abs().max()) if expected.numel() else 0
    torch.testing.assert_close(
        actual.detach().cpu().double(),
        expected.detach().cpu().double(),
        rtol=0,
        atol=tolerance * max(scale, 1e-2),
    )


def assert_matches(ours, oracle, *inputs, device='cpu', tolerance=2e-5):
    """`ours` has the values and gradients that `oracle` has in float64."""
    narrow = [x.detach().to(device).requires_grad_() for x in inputs]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    actual, expected = ours(*narrow), oracle(*wide)
    assert_near(actual, expected, tolerance)
    grad = torch.randn(expected.shape).to(actual.dtype)
    actual_grads = torch.autograd.grad(actual, narrow, grad.to(device))
    expected_grads = torch.autograd.grad(expected, wide, grad.double())
    for got, wanted in zip(actual_grads, expected_grads, strict=True):
        assert_near(got, wanted, tolerance)


def first_batch(data, size=24):
    return next(iter(TripletLoader(data, size)))


def planted(task, data=None):
    """A small graph with what a task needs."""
    data = random_graph() if data is None else data
    key, taste = KEY, np.arange(data['item'].num_nodes) % 3
    if task.name == 'bundle':
        key = ('user', 'picks', 'bundle')
        data = pair_graph(key, data[KEY].edge_index, data[KEY].size())
    return plant(data, key, taste, task.name, np.random.RandomState(0))


def build(cls, device='cpu', batch_size=12, **options):
    """Any model of the zoo on a small graph, and its batches."""
    split = cls.task.make_split(planted(cls.task), valid_ratio=0, test_ratio=0)
    batches = cls.task(split, batch_size=batch_size).batches(device)
    return cls(split.train, **options).to(device), batches


def write_log(path, num_users=20):
    """Writes a CSV of twelve items per user, and returns each user's."""
    seen = {
        f'ann-{user}': {f'sku-{(3 * user + step) % 40}' for step in range(12)}
        for user in range(num_users)
    }
    rows = [f'{user},{item}\n' for user in seen for item in sorted(seen[user])]
    Path(path).write_text(''.join(['user,item\n', *rows]))
    return seen


def small_demo(model):
    return gcl.datasets.Demo(models.ZOO[model].task.name, num_users=40, num_items=60)[0]


def train(model='XSimGCL', data='log.csv', **options):
    """A short run, without the refit that most tests have no use for."""
    usual = {'epochs': 2, 'progress': False, 'refit': False}
    return gcl.train(model, data, **usual | options)


def resolve(model, dataset, given):
    return recommender_of(model).configured(given, dataset).settings


def timed_log(seed=0, num_users=40, num_items=50):
    """A data frame with two tastes, whose users and items come and go."""
    rng = np.random.RandomState(seed)
    rows = []
    for user in range(num_users):
        for day in rng.randint(90) + rng.randint(25, size=rng.randint(2, 16)):
            item = 2 * rng.randint(5 + num_items * day // 260) + user % 2
            rows.append((f'u{user}', f'i{item}', rng.randint(1, 6), day))
    log = pd.DataFrame(rows, columns=['user', 'item', 'rating', 'time'])
    return log.sort_values('time', kind='stable', ignore_index=True)


def by_user(lines):
    lists = {}
    for line in lines:
        lists.setdefault(line.user, []).append(line.item)
    return lists


def named_pairs(run, pairs):
    return {(run.users[user], run.items[item]) for user, item in pair_set(pairs)}


def rows_of(text, columns=''):
    """A log whose rows are parted by spaces, and whose columns follow user and item."""
    rows = [row.split(',') for row in text.split()]
    return pd.DataFrame(rows, columns=['user', 'item', *columns.split()])


def steady_log():
    """Twenty users take ten items each, one after the other."""
    rows = (
        (f'u{u}', f'i{(u + j) % 30}', 20 * j + u) for u in range(20) for j in range(10)
    )
    return pd.DataFrame(rows, columns=['user', 'item', 'time'])


def popularity(data, **options):
    """A run of all rows, unless the options hold some out."""
    whole = {} if 'warm_start' in options else {'valid_ratio': 0, 'test_ratio': 0}
    return gcl.train('Popularity', data, progress=False, **whole | options)


def learned(run):
    """The weight of each pair that the served model has learned, against the least."""
    store = run.task.split.train[run.task.edge_type]
    pairs, weight = store.edge_index.T.tolist(), store.get('edge_weight')
    weights = [1] * len(pairs) if weight is None else (weight / weight.min()).tolist()
    names = (f'{run.users[user]},{run.items[item]}' for user, item in pairs)
    return dict(zip(names, (round(x, 4) for x in weights), strict=True))


def offered(run, user=None, **options):
    return [line.item for line in run.recommend(user, 99, **options)]


def notes(run):
    return '\n'.join(run.task.describe())


def shop(seed=0, num_users=150, num_items=80, days=100):
    """A dated log. Each item is in fashion for some weeks, and each user has a taste
    and two staples that they buy again. New users keep coming."""
    rng, rows = np.random.RandomState(seed), []
    peak, items = rng.uniform(-5, days + 5, num_items), np.arange(num_items)
    for user in range(num_users):
        staples = rng.choice(num_items, 2, replace=False)
        start = rng.uniform(-days, days - 3)
        for day in rng.uniform(max(start, 0), days, rng.randint(2, 9)):
            odds = np.exp(-(((day - peak) / 12) ** 2)) + 0.01
            odds *= np.where(items % 4 == user % 4, 10, 1)
            basket = {*rng.choice(num_items, 2, p=odds / odds.sum())}
            basket |= {*staples[rng.rand(2) < 0.5]}
            rows += [(f'u{user}', f'i{item}', int(24 * day)) for item in sorted(basket)]
    log = pd.DataFrame(rows, columns=['user', 'item', 'time'])
    log['time'] = pd.Timestamp('2024-01-01') + pd.to_timedelta(log['time'], 'h')
    return log.sort_values('time', kind='stable', ignore_index=True)


def file_of(name, text):
    """Writes a file whose lines are separated by ' / ', and returns its name."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text.replace(' / ', '\n') + '\n')
    return name


def whole(model, data, **options):
    """A run of any model on all rows."""
    usual = {'valid_ratio': 0, 'test_ratio': 0, 'progress': False}
    return gcl.train(model, data, **usual | options)


def edges_of(run):
    """The pairs of ids in each further relation of a run, by its edge type."""
    graph = run.log.context
    return {
        key: {
            (graph.raw_ids[key[0]][a], graph.raw_ids[key[2]][b])
            for a, b in index.T.tolist()
        }
        for key, index in graph.collect('edge_index').items()
        if key != run.log.edge_type
    }
