"""What a run does to save memory, at a size that would not need it."""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_near, shop, small_demo, timed_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import blocks, parking, spilling
from torch_geometric_gcl._utils.sort import stable_argsort
from torch_geometric_gcl.data.io import table
from torch_geometric_gcl.runs.fingerprint import fingerprint
from torch_geometric_gcl.serving import ExportedRun
from torch_geometric_gcl.training import step
from torch_geometric_gcl.training.adam import NarrowAdam

needs_linux = pytest.mark.skipif(sys.platform != 'linux', reason='needs Linux')


def mapped_files():
    return Path('/proc/self/maps').read_text().count('(deleted)')


@pytest.mark.parametrize('model', ['SoftmaxGCL', 'XSimGCL', 'Auto'])
def test_parked_graphs_give_the_same_run(monkeypatch, short_blends, model):
    options = {'epochs': 1, 'refit': None}
    plain = train(model, timed_log(), **options)
    monkeypatch.setattr(parking, 'LARGE', 1)
    monkeypatch.setattr(blocks, 'BLOCK', 100)
    parked = train(model, timed_log(), **options)
    assert parked.metrics == plain.metrics
    assert parked.recommend(plain.users) == plain.recommend(plain.users)


@pytest.mark.parametrize(
    'options',
    [{}, {'split': 'random', 'k_core': 2}, {'repeats': 'sum', 'half_life': '30d'}],
)
def test_a_log_that_is_short_of_memory_is_cut_alike(monkeypatch, options):
    log = shop()
    log.assign(rating=log.index % 5 + 1).to_csv('log.csv', index=False)
    plain = train('Popularity', 'log.csv', refit=None, **options)
    monkeypatch.setattr(spilling, 'capacity', lambda _: 0)
    monkeypatch.setattr(parking, 'LARGE', 1000)
    monkeypatch.setattr(parking, 'PASS', 300)
    monkeypatch.setattr(table, 'PIECE', 300)
    spilled = train('Popularity', 'log.csv', refit=None, **options)
    assert spilled.metrics == plain.metrics
    assert fingerprint(spilled.log) == fingerprint(plain.log)
    for part in ('valid', 'test'):
        ours, theirs = (x.scored_fit(part).task.split for x in (spilled, plain))
        assert fingerprint(ours) == fingerprint(theirs)


@pytest.mark.parametrize(
    'values',
    [
        [3, 1, 3, 0, 1],
        [2**63 - 1, -(2**63), 0, 2**62, -1, 2**62],
        [0.5, -0.0, 1e300, 0.0, -2.5, -math.inf, 0.5, -1e-300, math.inf],
        [7],
        [],
    ],
)
def test_the_lean_sort_is_stable_for_any_numbers(monkeypatch, values):
    monkeypatch.setattr(parking, 'PASS', 4)
    values = np.array(values * 3)
    order = stable_argsort(torch.from_numpy(values))
    assert order.tolist() == values.argsort(kind='stable').tolist()


@needs_linux
@pytest.mark.parametrize('model', ['SoftmaxGCL', 'ItemKNN'])
def test_a_mapped_export_gives_the_same_answers(model):
    train(model, timed_log(), out='run').export('export')
    plain, mapped = (ExportedRun.load('export', mmap=x) for x in (False, True))
    assert 'bundle.npz' in Path('/proc/self/maps').read_text()
    train('Popularity', timed_log()).export('export')  # It keeps what it has opened.
    assert [*mapped.stream()] == [*plain.stream()]
    assert mapped.similar(plain.items[0]) == plain.similar(plain.items[0])


def test_a_mapped_export_may_be_of_an_earlier_release_but_not_damaged():
    train('SoftmaxGCL', timed_log()).export('export')
    np.savez('unaligned.npz', **np.load('export/bundle.npz'))
    old, new = (ExportedRun.load(x, mmap=True) for x in ('unaligned.npz', 'export'))
    assert [*old.stream()] == [*new.stream()]

    content = bytearray(Path('export/bundle.npz').read_bytes())
    content[len(content) // 2] ^= 1
    Path('damaged.npz').write_bytes(content)
    with pytest.raises(ValueError, match='is damaged'):
        ExportedRun.load('damaged.npz', mmap=True)


@needs_linux
def test_only_a_run_parks_and_never_the_users_own_tensor(monkeypatch):
    monkeypatch.setattr(parking, 'LARGE', 1)
    data = small_demo('SoftmaxGCL')
    addresses = [x.edge_index.data_ptr() for x in data.edge_stores]
    before = {*parking._maps}
    split = gcl.data.split_edges(data)
    assert {*parking._maps} <= before and split.train.num_edges
    run = train('SoftmaxGCL', data, epochs=1)
    assert {*parking._maps} - before and mapped_files() and run.recommend(run.users[0])
    assert [x.edge_index.data_ptr() for x in data.edge_stores] == addresses


def test_a_full_disk_leaves_the_graphs_in_memory(monkeypatch):
    def full():
        raise OSError('No space left on device')

    plain = train('SoftmaxGCL', timed_log(), epochs=1)
    monkeypatch.setattr(parking, 'LARGE', 1)
    monkeypatch.setattr(parking, 'TemporaryFile', full)
    assert train('SoftmaxGCL', timed_log(), epochs=1).metrics == plain.metrics


def test_narrow_moments_follow_adam_in_float64(monkeypatch):
    monkeypatch.setattr(blocks, 'BLOCK', 100)
    start, grads = torch.randn(70, 9), torch.randn(20, 70, 9) * torch.randn(70, 1).exp()
    weight = torch.nn.Parameter(start.clone())
    optimizer = NarrowAdam([weight], lr=0.1, betas=(0.6, 0.95), eps=1e-12)
    wanted, mean, square = start.double(), 0, 0
    for count, grad in enumerate(grads, start=1):
        weight.grad = grad
        optimizer.step()
        mean, square = 0.6 * mean + 0.4 * grad.double(), 0.95 * square + 0.05 * grad**2
        wanted -= 0.1 * mean / (1 - 0.6**count) / (square / (1 - 0.95**count)).sqrt()
    assert_near(weight - start, wanted - start, 1e-2)
    assert sum(x.nbytes for x in optimizer.state[weight].values()) == weight.nbytes + 4


def test_a_run_with_narrow_moments_resumes_exactly(monkeypatch):
    monkeypatch.setattr(step, 'LARGE', 1)
    data, options = small_demo('SoftmaxGCL'), {'num_steps': 2, 'precision': 'bfloat16'}
    whole = train('SoftmaxGCL', data, epochs=2, **options)
    train('SoftmaxGCL', data, epochs=1, out='run', **options)
    resumed = train('SoftmaxGCL', data, epochs=2, out='run', resume=True, **options)
    ours, theirs = (torch.load(x.path / 'checkpoint.pt') for x in (resumed, whole))
    assert ours['model']['embedding'].equal(theirs['model']['embedding'])
    assert ours['optimizer'][0]['exp_avg'].dtype == torch.bfloat16


def test_many_ids_come_back_as_they_were():
    users = [f'"é\\{n} ☃' for n in range(1500)]
    log = pd.DataFrame({'user': users * 2, 'item': [*range(3000)]})
    run = train('Popularity', log, valid_ratio=0, test_ratio=0)
    opened = gcl.Run.load(run.path)
    assert opened.log.ids(0) == opened.task.split.ids(0) == users
