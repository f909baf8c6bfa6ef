"""The commands that follow a first training."""

import csv
import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import train, write_log
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torch_geometric_gcl as gcl


@pytest.fixture
def run():
    write_log('log.csv')
    return train(out='run', embedding_dim=8)


def test_answers_are_those_of_python(cli, run):
    Path('deny').write_text('sku-20\r\n\r\nsku-21\r\n', 'utf-8-sig')
    Path('users').write_text('ann-2\nann-1\n')
    deny, history = ['sku-20', 'sku-21'], ['sku-1', 'sku-2']
    wanted = {
        'recommend run --all -k 2': [*run.stream(k=2)],
        'recommend run --users users -k 40 --deny deny': run.recommend(
            ['ann-2', 'ann-1'], 40, deny=deny
        ),
        'recommend run --history sku-1 --history sku-2': run.recommend(history=history),
        'similar run --item sku-1 --allow deny': run.similar('sku-1', allow=deny),
        'explain run --item sku-30 --user ann-1': run.explain('sku-30', 'ann-1'),
    }
    for line, lines in wanted.items():
        items = [row['item'] for row in csv.DictReader(cli(line).splitlines())]
        assert items == [line.item for line in lines] != []


def test_files_are_written(cli, run):
    cli('recommend run --all -k 3 --out lists.parquet')
    assert len(pd.read_parquet('lists.parquet')) == 60
    cli('export run')
    assert list(pd.read_parquet('run/vectors/items.parquet').id) == run.items
    assert 'run/report.html' in cli('report run')
    assert f'mad {run.measures()["mad"]:.4f}' in cli('evaluate run --measures')


def test_tune_then_train(cli, run):
    out = cli('tune lightgcn --data log.csv --trials 2 --epochs 1 --out study')
    cli('train lightgcn --data log.csv --settings study/best.json --out best')
    score = json.loads(Path('best/metrics.json').read_text())['valid']['recall@20']
    assert f'valid recall@20 {score:.4f};' in out


def test_compare(cli, run):
    out = cli(
        'compare mf-bpr itemknn --data log.csv --seeds 1 --epochs 1 --noise 0.1 '
        '--plot noise.png --set mf-bpr.embedding_dim=4 --out all'
    )
    assert out.count('| MFBPR |') == out.count('| Popularity |') == 2
    assert gcl.Run.load('all/mfbpr-0').settings['embedding_dim'] == 4
    assert Path('noise.png').read_bytes().startswith(b'\x89PNG')


def test_tensorboard_gets_every_epoch(cli, run):
    cli('train xsimgcl --data log.csv --epochs 2 --tensorboard events --out new')
    events, run = EventAccumulator('events').Reload(), gcl.Run.load('new')
    for tag, fit in (('loss/bpr', run.before_refit), ('refit/loss/bpr', run)):
        wanted = [record['loss']['bpr'] for record in fit.history.epochs]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(wanted)


def test_a_loss_to_popularity_is_a_warning():
    with pytest.warns(UserWarning, match='loses to Popularity on valid recall@20'):
        train('MFBPR', 'demo', epochs=1, learning_rate=1e-9)


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('recommend run --user bob', "Unknown user 'bob'"),
        ('recommend run', 'for whom'),
        ('recommend run --all --out lists.xlsx', 'suffix'),
        ('recommend run --all --deny nothing', 'nothing'),
        ('similar run --item 7', "Unknown item '7'"),
        ('explain run --item sku-1', '--history'),
        ('export run --format faiss', "'format'"),
        ('compare SGL --data log.csv --set NCL.seed=1', 'not compared'),
        ('train SGL --data log.csv --out run', 'already exists'),
        ('report run', 'the [plot] extra'),
        ('tune SGL --data log.csv', 'the [tune] extra'),
        ('train SGL --data log.csv --tensorboard events', 'the [tensorboard] extra'),
    ],
)
def test_a_mistake_is_one_line(cli, run, monkeypatch, line, cause):
    for extra in ('matplotlib', 'optuna', 'torch.utils.tensorboard'):
        monkeypatch.setitem(sys.modules, extra, None)
    error = cli(line, status=1)
    assert error.startswith('error: ') and cause in error and error.count('\n') == 1
