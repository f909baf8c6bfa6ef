"""The benchmarks at toy size. Nothing here asserts a speed."""

import json
import re
from pathlib import Path

import pytest
import torch
from formulas import as_dense
from helpers import assert_near, build, real_data

import torch_geometric_gcl as gcl
from benchmark import (
    accuracy,
    fold_in,
    frontier,
    gpu,
    plain,
    ranks,
    scale,
    sequence_races,
    speed,
    week,
)
from benchmark.field import Field
from benchmark.graphs import power_law
from torch_geometric_gcl import models
from torch_geometric_gcl.ops.backends import cpp

ONCE = ['--rounds', '1', '--burst', '0']
TOY_GPU = ['--device', 'cpu', '--scales', '0.004', *ONCE]


def test_speed(capsys):
    speed.main(['--generated', '0.004', *ONCE])
    assert capsys.readouterr().out.count('x**') >= len(speed.RACES)


def test_gpu_on_the_cpu(capsys):
    gpu.main(TOY_GPU)
    out, err = capsys.readouterr()
    assert 'agrees with the reference' in out and 'XSimGCL step' in out
    assert all(f'{name}, eager' in err for name in models.ZOO)


def test_gpu_refuses_to_time_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr(gpu, 'check_models', lambda field: [])
    monkeypatch.setattr(cpp, 'softmax', lambda adj, x: x.clone())
    with pytest.raises(SystemExit, match='Wrong results.*softmax'):
        gpu.main(TOY_GPU)


@pytest.mark.parametrize('name', ['SimGCL', 'XSimGCL'])
def test_a_plain_peer_computes_the_same_loss(monkeypatch, name):
    field = Field(power_law(0.004), 64)
    model, batch = models.ZOO[name](field.data, noise=0.0), field.batches[0]
    monkeypatch.setattr(torch, 'rand_like', torch.zeros_like)
    at = model.triplets(batch)
    theirs = getattr(plain, name.lower())(field.coo, at.table, at.rows.chunk(3))
    assert_near(sum(model.loss(batch).values()), theirs)


@pytest.mark.parametrize('name', ['SGL', 'NCL'])
def test_a_plain_peer_with_all_keys_computes_the_same_loss(name):
    field = Field(power_law(0.004), 64)
    options = {'num_clusters': 9} if name == 'NCL' else {}
    model, batch = models.ZOO[name](field.data, **options), field.batches[0]
    model.on_epoch_start(99)
    if name == 'SGL':
        views = (model.encoder.matrices(view, model.device) for view in model.views)
        rest = [[as_dense(adjs[0]).float().to_sparse() for adjs in views]]
    else:
        rest = model.centroids.chunk(2), model.cluster
    inputs = field.coo, model.embedding, next(field.triplets()), field.size[0], *rest
    assert_near(sum(model.loss(batch).values()), getattr(plain, name.lower())(*inputs))


def test_the_padded_peer_computes_the_same_loss():
    model, batches = build(models.ICLRec, dropout=0.0, num_clusters=3)
    model.on_epoch_start(1)
    batch, losses = next(iter(batches)), []
    for each in (model, sequence_races.padded(model)):
        torch.manual_seed(0)
        losses.append(torch.stack([*each.loss(batch).values()]))
    assert_near(*losses)


@pytest.mark.parametrize('mode', scale.MODES)
def test_scale(mode):
    scale.write_log(0.004, file := Path('log.csv'))
    assert scale.measure(file, mode, Path('run')).startswith('279 | ')


@pytest.mark.slow
def test_ranks(capfd):
    ranks.main(['--scales', '0.1'])
    cells = capfd.readouterr().out.splitlines()[-1].strip('| ').split(' | ')
    table, batch = 6972 * 64 * 4 / 1e6, 3 * 2048 * 64 * 4 / 1e6
    assert cells[1:3] == [f'{4 * table:.1f}', f'{2 * table:.1f} (50%)']
    assert cells[3:] == [f'{batch:.2f}', f'{table:.2f}']


def test_fold_in(capsys):
    fold_in.main(['--data', 'demo', '--epochs', '3'])
    assert 50 < float(capsys.readouterr().out.split()[-1].rstrip('%')) < 150


def test_accuracy(capsys):
    data_dir = str(real_data('lastfm').parent)
    accuracy.main(['--only', 'lastfm/popularity', '--data-dir', data_dir])
    assert '| 0.1002 | 0.0957 |' in capsys.readouterr().out
    with pytest.raises(SystemExit):
        accuracy.main(['--only', 'lastfm/nobody'])


def test_a_short_figure_is_marked():
    run = {'valid': {}, 'test': {'recall@20': 0.2, 'ndcg@20': 0.1}, 'best_epoch': 3}
    lines = [accuracy.line(accuracy.Row('a', 'b', bar), [run]) for bar in (0.19, 0.21)]
    assert ['short' in line for line in lines] == [False, True]


def test_frontier(monkeypatch, capsys):
    monkeypatch.setattr(frontier, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(frontier.os, 'environ', dict(frontier.os.environ))
    line = ['--data', 'demo', '--only', 'ALS', 'EASE', '--widths', '8']
    frontier.main(line)
    table = capsys.readouterr().out
    recalls = [float(row.split(' | ')[2]) for row in table.splitlines()[2:4]]
    assert '| ALS/8 |' in table and min(recalls) > 0.2
    assert Path('runs/frontier/demo/frontier.png').stat().st_size > 10_000
    frontier.main(line)
    assert capsys.readouterr().out == table


def test_scale_beside_als(monkeypatch, capsys):
    monkeypatch.setattr(scale, 'apart', lambda work, *args: work(*args))
    scale.main(['--beside-als', '0.01'])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split(': test Recall@20 0.')[0] for line in lines] == [
        'ALS',
        'XSimGCL',
    ]


@pytest.mark.parametrize('part', week.PARTS)
def test_week(part, capsys, monkeypatch):
    data = gcl.datasets.Demo(num_users=40, num_items=60)[0]
    tags = zip(data.raw_ids['item'], data['item'].taste[:, None].tolist(), strict=True)
    Path('tags.json').write_text(json.dumps(dict(tags)))
    if part == 'warm_start':
        train, _, test, _ = gcl.data.split_edges(data, valid_ratio=0)
        key = train.target_edge_type
        data, train[key].edge_label_index = train, test[key].edge_label_index
    monkeypatch.setattr(week, 'dataset', lambda *_: data)
    monkeypatch.setattr(week, 'NUM_STARTS', 1)
    week.main(
        [part, '--models', 'XSimGCL', '--items', 'tags.json', '--tables', 'shuffled']
    )
    assert re.search(
        r'^\| (XSimGCL|shuffled) .*\d\.\d{3}', capsys.readouterr().out, re.M
    )
