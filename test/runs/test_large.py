"""What a run does to save memory, at a size that would not need it."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import assert_near, small_demo, timed_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import blocks, parking
from torch_geometric_gcl.training import step
from torch_geometric_gcl.training.adam import NarrowAdam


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


@pytest.mark.skipif(not Path('/proc/self/maps').exists(), reason='needs Linux')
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
