"""Ranks that share out the users."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_near, shop, small_demo, train
from on_ranks import assert_follows, on_ranks, together
from visit_logs import clicks

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import parking, ranks
from torch_geometric_gcl._utils.ranks import joined
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.ops.sharded import ShardedMatrix
from torch_geometric_gcl.serving import ExportedRun

EXACT = {'embedding_dim': 10, 'num_steps': 2, 'precision': 'float32', 'epochs': 1}


def test_a_sharded_matrix_is_the_dense_one():
    def work(rank):
        with joined('cpu') as (group, _):
            rows, cols = Share(group, 11), Share(group, 7)
            own = rows.of(dense).to_sparse()
            matrix = ShardedMatrix.of(own.indices(), own.values(), rows, cols)
            matrix = matrix.scaled(rows.of(left), cols.of(right))
            table = cols.of(x.detach()).clone().requires_grad_()
            out = matrix.transposed_times(matrix.times(table).sin())
            out.backward(cols.of(slope))
            assert_near(out, cols.of(wanted))
            assert_near(table.grad, cols.of(x.grad))
            by_row, by_col = matrix.sums(torch.float64)
            assert_near(by_row, rows.of(scaled.sum(1)))
            assert_near(by_col, cols.of(scaled.sum(0)))

    torch.manual_seed(0)
    dense = torch.randn(11, 7).double() * (torch.rand(11, 7) < 0.4)
    dense[::3, 1::3] = 0  # One block is empty.
    left, right = torch.rand(11).double(), torch.rand(7).double()
    x, slope = torch.randn(7, 5).double().requires_grad_(), torch.randn(7, 5).double()
    scaled = left[:, None] * dense * right
    wanted = scaled.T @ (scaled @ x).sin()
    wanted.backward(slope)
    assert on_ranks(3, work) == [0] * 3


@pytest.mark.parametrize(
    ('model', 'options'), [('SoftmaxGCL', {'first_layer': 1}), ('HistoryGCL', {})]
)
def test_any_number_of_ranks_resumes(model, options):
    data, options = small_demo(model), EXACT | options
    for count, epochs in ((3, 1), (1, 2), (2, 3)):
        run = together(count, model, data, **options | {'epochs': epochs})
    assert_follows(run, train(model, data, **options | {'epochs': 3}))


@pytest.mark.parametrize(
    ('model', 'log', 'options'),
    [
        ('SoftmaxGCL', shop, {'keep_seen': True, 'repeats': 'sum'}),
        ('SoftmaxGCL', shop, {'history_half_life': 2.0, 'age_half_life': '20d'}),
        ('SoftmaxGCL', lambda: clicks().drop(columns='user'), {}),
        ('HistoryGCL', shop, {'group_size': 8}),
    ],
)
def test_ranks_score_and_serve_as_one_process_does(monkeypatch, model, log, options):
    """The graphs are parked, and are sent in several blocks."""
    options = EXACT | options | {'refit': None}
    log = log()
    alone = train(model, log, **options)
    monkeypatch.setattr(parking, 'LARGE', 2 * len(log))
    monkeypatch.setattr(ranks, 'MESSAGE', len(log) // 3)
    run = together(3, model, log, **options)
    assert_follows(run, alone)
    for part in ('valid', 'test'):
        assert run.metrics[part] == pytest.approx(alone.metrics[part], abs=0.005)
    assert run.baseline['test'] == pytest.approx(alone.baseline['test'])
    ours, theirs = (
        [*answers.stream(k=3)]
        for answers in (ExportedRun.load(run.path / 'answers.npz'), run)
    )
    assert [x.user for x in ours] == [x.user for x in theirs]
    assert [x.score for x in ours] == pytest.approx([x.score for x in theirs], abs=1e-4)


def test_one_rank_alone_may_have_a_user_to_fold_in():
    rows = (np.random.RandomState(0).rand(30, 40) < 0.6).nonzero()
    rows = [*zip(*rows, strict=True)]
    rows += [(99, 0), (99, 1), (99, 2)]  # This user is outside of the core.
    log = pd.DataFrame(rows, columns=['user', 'item'])
    options = EXACT | {'k_core': 4, 'test_ratio': 0.34, 'valid_ratio': 0}
    run, alone = (
        together(2, 'SoftmaxGCL', log, **options),
        train('SoftmaxGCL', log, **options),
    )
    assert run.task.num_users == 30 and '99' in run.users
    assert run.metrics['test'] == pytest.approx(alone.metrics['test'], abs=0.005)


@pytest.mark.parametrize('model', ['SoftmaxGCL', 'HistoryGCL'])
def test_a_rank_has_only_its_own_users(model):
    def work(rank):
        def watch(self, epoch):
            torch.save([len(self.embedding), self.edge_index], f'../held-{rank}')

        gcl.models.ZOO[model].on_epoch_start = watch
        train(model, data, out='run', **EXACT)

    data = small_demo(model)
    assert on_ranks(3, work) == [0] * 3
    whole = gcl.Run.load('rank-0/run').scored_fit('test').model
    rows, pairs = zip(*(torch.load(f'held-{n}') for n in range(3)), strict=True)
    assert sum(rows) == len(whole.embedding) > 2.9 * max(rows)
    for rank, own in enumerate(pairs):
        assert own.equal(whole.edge_index[:, whole.edge_index[0] % 3 == rank])


def test_a_class_that_reads_the_graph_gets_all_of_it():
    class Counting(gcl.models.SoftmaxGCL):
        def __init__(self, data, **options):
            super().__init__(data, **options)
            print(data.num_edges)

    data, options = small_demo('SoftmaxGCL'), EXACT | {'split': 'random'}
    assert on_ranks(2, lambda _: train(Counting, data, **options)) == [0, 0]
    wanted = train('SoftmaxGCL', data, **options).task.split.train.num_edges
    assert [int(Path(f'printed-{n}').read_text()) for n in (0, 1)] == [wanted] * 2


def test_a_rank_answers_only_from_the_folder_of_the_first():
    def work(rank):
        shared = train('SoftmaxGCL', data, out='../shared', **EXACT)
        print(shared.recommend(shared.users[0], k=1))
        apart = train('SoftmaxGCL', data, out='run', **EXACT)
        assert apart.metrics == shared.metrics
        with pytest.raises(ValueError, match='on rank 0') if rank else nullcontext():
            apart.recommend(shared.users[0])

    data = small_demo('SoftmaxGCL')
    train('SoftmaxGCL', data, out='rank-1/run', seed=1, **EXACT)  # An older one.
    assert on_ranks(2, work) == [0, 0]
    assert Path('printed-0').read_text() == Path('printed-1').read_text() != ''
