"""Runs of the models that are solved, and of blends."""

import json
from pathlib import Path

import pytest
from helpers import train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.recommenders import baselines

SOLVED = ['ItemKNN', 'EASE', 'GraphFilter']


@pytest.fixture(autouse=True)
def log(isolated):
    write_log('log.csv', num_users=40)


@pytest.mark.parametrize('model', [*SOLVED, 'Blend'])
def test_opening_a_run_solves_nothing(model, monkeypatch):
    def answers(run):
        return [
            run.recommend('ann-1'),
            run.recommend(history=['sku-1', 'sku-2']),
            run.similar('sku-1'),
            run.explain('sku-30', 'ann-1'),
        ]

    wanted = answers(gcl.train(model, 'log.csv', out='run', progress=False))
    for name in ('linalg.qr', 'linalg.cholesky'):
        monkeypatch.setattr(f'torch.{name}', None)
    if model == 'ItemKNN':
        monkeypatch.setattr('torch.Tensor.sqrt', None)
    assert answers(gcl.Run.load('run')) == wanted and all(wanted)
    assert answers(gcl.train(model, 'log.csv', out='run', resume=True)) == wanted


@pytest.mark.parametrize('model', [*SOLVED, 'Popularity'])
def test_a_setting_of_the_loop_is_named(model):
    with pytest.warns(
        UserWarning, match="no training loop.*'learning_rate', 'batch_size'"
    ):
        gcl.train(model, 'log.csv', learning_rate=0.1, batch_size=9, seed=1)


@pytest.mark.parametrize('model', SOLVED)
def test_tuning(model):
    result = gcl.tune(model, 'log.csv', trials=3, cutoffs=[3])
    run = gcl.train(model, 'log.csv', **result.settings)
    assert run.metrics['valid']['recall@3'] == result.value


@pytest.mark.filterwarnings('error:.*no training loop')
def test_a_comparison_gives_each_setting_to_those_that_use_it():
    rows = gcl.compare(['EASE', 'Blend', 'Auto'], 'log.csv', seeds=2, epochs=1).rows
    assert [row['seeds'] for row in rows[:2]] == [1, 2] and rows[2]['model'] == 'Auto'


def test_a_blends_weights_rank_as_well_as_the_best_fixed_shares(cli):
    cli(
        'train Blend --data demo --out run --epochs 2 --split random --no-refit '
        '--set members=["EASE","LightGCN"] --set lightgcn.num_layers=1'
    )
    run = gcl.Run.load('run')
    alone = train('LightGCN', 'demo', num_layers=1, split='random')
    assert run.model.members[1].embedding.equal(alone.model.embedding)
    values, data = [], run.task.split.train
    for fifths in range(6):
        shares = [fifths, 5 - fifths]
        fixed = gcl.models.Blend(data, members=[*run.model.members], shares=shares)
        values.append(run.task.evaluate(fixed, 'test')['recall@20'])
    assert run.metrics['test']['recall@20'] > 0.99 * max(values) > min(values)


def test_without_validation_the_members_count_alike():
    with pytest.warns(UserWarning, match='count alike'):
        assert train('Blend', valid_ratio=0).model.shares.tolist() == [0.5, 0.5]


def test_a_killed_blend_resumes():
    def kill(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train('Blend', out='run', callbacks=[kill])
    with pytest.raises(FileNotFoundError, match='--resume'):
        gcl.Run.load('run')
    with pytest.raises(ValueError, match='trained with members='):
        train('Blend', out='run', resume=True, **{'XSimGCL.noise': 0.7})
    assert [*train('Blend', out='run', resume=True).stream()] == [
        *train('Blend').stream()
    ]


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ({'members': ['EASE', 'RGCL']}, 'RGCL cannot be a member'),
        ({'members': ['EASE', 'ease']}, 'listed twice'),
        ({'EASE.dropout': 0.1}, "Unknown member 'EASE'"),
        ({'XSimGCL.nosie': 0.1}, "Did you mean 'noise'"),
        ({'XSimGCL.patience': 0}, "'patience'"),
    ],
)
def test_a_bad_blend_leaves_no_folder(options, cause):
    with pytest.raises(ValueError, match=cause):
        train('Blend', out='run', **options)
    assert not Path('run').exists()


def test_a_run_must_beat_the_best_cheap_model_that_it_has_time_for(monkeypatch, cli):
    options = {'epochs': 8, 'preset': 'paper', 'batch_size': 4096}
    monkeypatch.setattr(baselines, 'SHARE', 0)
    assert 'cheap' not in train('LightGCN', 'demo', split='random', **options).baseline
    monkeypatch.setattr(baselines, 'SHARE', 1e6)
    with pytest.warns(UserWarning, match='loses to (ItemKNN|EASE) on valid'):
        train('LightGCN', 'demo', out='run', **options)
    found = json.loads(Path('run/baseline.json').read_text())['cheap']
    runs = {
        name: gcl.train(name, 'demo', **own).metrics
        for name, own in baselines.MODELS.items()
    }
    assert found['model'] == max(
        runs, key=lambda name: runs[name]['valid']['recall@20']
    )
    assert found['test'] == runs[found['model']]['test']
    assert found['model'] in cli('evaluate run')
