"""Real processes on the loopback interface."""

import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from helpers import shop, small_demo, timed_log, train, write_log
from on_ranks import SMALL, assert_follows, on_ranks, together
from released_runs import Extended, OneHop
from visit_logs import clicks

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils.ranks import joined
from torch_geometric_gcl.cli import main
from torch_geometric_gcl.runs.source import Source
from torch_geometric_gcl.serving import lines


@pytest.mark.parametrize(
    ('model', 'options'),
    [
        ('LightGCN', {'negatives': 'hard'}),
        ('SimGCL', {}),
        ('XSimGCL', {}),
        ('SGL', {'contrast_keys': 'batch'}),
        ('SGL', {'contrast_keys': 'all'}),
        ('XSimGCL', {'contrast': 'Discriminator(10, 10)', 'contrast_keys': 'all'}),
        (
            'SGL',
            {'augmentation': 'EdgeAddition()', 'ranking_loss': 'BatchSoftmaxLoss()'},
        ),
        ('SimGCL', {'encoder': 'LightEncoder(0.6, -0.1, True)'}),
        ('MFBPR', {}),
        ('SoftmaxGCL', {'num_steps': 2, 'precision': 'float32'}),
        ('SoftmaxGCL', {'num_steps': 2, 'precision': 'float32', 'group_size': 16}),
        (
            'SoftmaxGCL',
            {
                'num_steps': 2,
                'precision': 'float32',
                'encoder': 'LightEncoder(0.6, -0.1, True)',
            },
        ),
        ('HistoryGCL', {'num_steps': 2, 'precision': 'float32'}),
        ('LightGCN', {'num_neighbors': [-1, -1], 'num_layers': 2}),
        ('SASRec', {'dropout': 0.0, 'batch_size': 13}),  # The last batch has one user.
    ],
)
def test_two_ranks_follow_one(model, options):
    data, options = small_demo(model), SMALL | options
    assert_follows(together(2, model, data, **options), train(model, data, **options))


@pytest.mark.parametrize(
    'name', [name for name, cls in gcl.models.ZOO.items() if vars(cls).get('parallel')]
)
def test_ranks_that_share_batches_stay_equal(name):
    sampled = 'samples' in gcl.models.ZOO[name].parallel
    options = {'num_neighbors': [3, 3]} if sampled else {}
    run = together(2, name, small_demo(name), epochs=2, batch_size=131, **options)
    assert len(run.scored_fit('valid').history.epochs) == 2


def test_two_ranks_follow_one_through_the_test_and_the_refit():
    log, options = timed_log(), SMALL | {'refit': None}
    run, alone = together(2, 'XSimGCL', log, **options), train(data=log, **options)
    assert_follows(run, alone)
    assert_follows(run.before_refit, alone.before_refit)
    assert run.metrics['test'] == pytest.approx(alone.metrics['test'], abs=0.02)


@pytest.mark.parametrize('cls', [OneHop, type('Mine', (gcl.models.XSimGCL,), {})])
def test_a_model_of_ones_own_shares_its_columns(cls):
    def work(rank):
        train(cls, data, out='run')

    data = small_demo('XSimGCL')
    assert on_ranks(2, work) == [0, 0]
    assert_follows(gcl.Run.load('rank-0/run', model=cls), train(cls, data))


def test_another_loss_must_say_how_it_is_shared():
    assert Extended(small_demo('XSimGCL')).parallel_modes() == ()


@pytest.mark.parametrize('count', [1, 4])
def test_another_number_of_ranks_resumes(count):
    data = small_demo('XSimGCL')
    together(2, 'XSimGCL', data, **SMALL | {'epochs': 1})
    run, alone = together(count, 'XSimGCL', data, **SMALL), train(data=data, **SMALL)
    assert_follows(run, alone)
    assert [line[:3] for line in run.stream()] == [line[:3] for line in alone.stream()]


def test_a_blend_shares_the_training_of_its_members(short_blends):
    members = {'Trending': {}, 'SoftmaxGCL': {'num_steps': 2, 'precision': 'float32'}}
    options = {'members': members, 'refit': None, 'epochs': 1}
    run, alone = (
        together(2, 'Blend', clicks(), **options),
        train('Blend', clicks(), **options),
    )
    assert run.model.questions == alone.model.questions != ()
    for name in ('recall@20', 'click_recall@20'):
        assert run.metrics['test'][name] == pytest.approx(
            alone.metrics['test'][name], abs=0.03
        )
    assert together(2, 'Blend', clicks(), **options).metrics == run.metrics


@pytest.mark.parametrize('count', [2, 3])
def test_ranks_take_turns_at_the_lists_of_all_users(monkeypatch, cli, count):
    train('SoftmaxGCL', shop(), epochs=1, out='run')
    wanted = cli('recommend run --all')
    monkeypatch.setattr(lines, 'BLOCK', 160)
    line = ['recommend', '../run', '--all', '--out', 'lists.csv']
    assert on_ranks(count, lambda _: main(line)) == [0] * count
    assert Path('rank-0/lists.csv').read_text().split() == wanted.split()
    assert os.listdir('rank-1') == []


def test_ranks_refuse_to_list_from_different_runs():
    for rank in range(2):
        train(
            'Popularity', shop(seed=rank, num_users=50 + rank), out=f'rank-{rank}/run'
        )
    assert on_ranks(2, lambda _: main(['recommend', 'run', '--all'])) == [1, 1]
    assert 'different runs' in Path('printed-0').read_text()


def test_each_user_is_ranked_by_one_rank():
    class Watched(gcl.models.Popularity):
        def recommend(self, users, *args, **options):
            print(*users.tolist())
            return super().recommend(users, *args, **options)

    data = small_demo('Popularity')
    assert on_ranks(3, lambda _: train(Watched, data, valid_ratio=0)) == [0] * 3
    shares = [Path(f'printed-{rank}').read_text().split() for rank in range(3)]
    test = train('Popularity', data, valid_ratio=0).task.split.test
    users = test.edge_stores[0].edge_label_index[0].unique().tolist()
    assert sorted(int(user) for share in shares for user in share) == users
    assert max(map(len, shares)) <= len(users) / 2


@pytest.mark.parametrize('model', ['XSimGCL', 'MFBPR', 'SoftmaxGCL'])
@pytest.mark.parametrize('victim', [0, 1])
def test_after_a_kill_the_others_exit_and_the_run_resumes(model, victim):
    def work(rank):
        def die(self, epoch):
            if (rank, epoch) == (victim, 3):
                os.kill(os.getpid(), signal.SIGKILL)

        gcl.models.ZOO[model].on_epoch_start = die
        main(f'train {model} --data ../log.csv --epochs 3 --out run {exact}'.split())

    write_log('log.csv')
    exact = '--set precision=float32'
    codes = on_ranks(2, work)
    assert (codes[victim], codes[1 - victim]) == (-signal.SIGKILL, 1)
    last = Path(f'printed-{1 - victim}').read_text().splitlines()[-1]
    assert last.startswith(f'error: Rank {1 - victim} has lost the other processes')
    options = {'epochs': 3, 'precision': 'float32'}
    assert_follows(together(2, model, '../log.csv', **options), train(model, **options))


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('train AdaGCL', 'AdaGCL cannot train on 2 processes: start it'),
        ('train NCL', "set 'num_neighbors'"),
        ('train SGL --set embedding_dim=1', 'at least the 2 ranks'),
        ('train SGL --set encoder=SAGEConv(64,64)', 'ConvEncoder mixes columns'),
        (
            'train SGL --set contrast=KeyQueue(64) --set num_neighbors=[2]',
            'KeyQueue keeps a state',
        ),
        ('tune SGL', 'takes one process'),
        ('compare SGL', 'takes one process'),
    ],
)
def test_what_cannot_be_shared_says_so_first(line, cause):
    write_log('log.csv')
    assert on_ranks(2, lambda _: main(f'{line} --data ../log.csv'.split())) == [1, 1]
    assert cause in Path('printed-0').read_text()
    assert os.listdir('rank-0') == []


@pytest.mark.slow
def test_under_torchrun_only_rank_0_prints():
    write_log('log.csv')
    line = (
        '-m torch.distributed.run --standalone --local-addr 127.0.0.1 '
        '--nproc-per-node 2 -m torch_geometric_gcl train XSimGCL --data log.csv '
        '--epochs 2 --out run'
    )
    command = [sys.executable, *line.split()]
    out = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert out.count('Fitting again') == out.count("Saved in 'run'") == 1
    assert_follows(gcl.Run.load('run'), train(refit=None))


def test_a_group_without_a_back_end_for_the_host():
    """As NCCL alone, it takes only a GPU's tensors."""

    def work(rank):
        torch.distributed.init_process_group('cuda:gloo')
        with pytest.raises(RuntimeError, match='No backend type associated'):
            torch.distributed.all_reduce(torch.ones(1))
        metrics = train(data=small_demo('XSimGCL'), out='run', **SMALL).metrics
        assert metrics['test']['recall@5'] == pytest.approx(alone, abs=0.02)

    alone = train(data=small_demo('XSimGCL'), **SMALL).metrics['test']['recall@5']
    assert on_ranks(2, work) == [0, 0]


def test_the_ranks_outwait_a_long_read():
    def work(rank):
        torch.distributed.init_process_group('gloo', timeout=timedelta(seconds=5))
        read = Source.read
        Source.read = lambda *args: (time.sleep(7), read(*args))[1]
        train('Popularity', small_demo('Popularity'), out='run')

    assert on_ranks(2, work) == [0, 0]


def test_an_error_of_the_group_keeps_its_cause():
    def work(rank):
        with (
            pytest.raises(ConnectionError, match='cannot exchange.*Duplicate GPU'),
            joined('cpu'),
        ):
            torch.distributed.barrier()
            raise torch.distributed.DistBackendError('Duplicate GPU\ndetected')

    assert on_ranks(2, work) == [0, 0]
