import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write_log


def test_the_demo_beats_popularity(cli):
    out = cli('train xsimgcl --data DEMO --epochs 8 --out run')
    assert 'Popularity' in out and 'recall@20' in out and 'item-' in out
    ours, theirs = (
        json.loads(Path('run', name).read_text())['test']['recall@20']
        for name in ('metrics.json', 'baseline.json')
    )
    assert ours > 2 * theirs
    assert json.loads(cli('evaluate run --json'))['test']['recall@20'] == ours
    assert f'{ours:.4f}' in cli('evaluate run')


def test_recommend_prints_csv(cli):
    seen = write_log('log.csv')
    cli('train mf-bpr --data log.csv --epochs 1 --set embedding_dim=8 --out run')
    header, *rows = csv.reader(cli('recommend run --user ann-1 -k 4').splitlines())
    assert header == ['user', 'rank', 'item', 'score']
    assert [row[:2] for row in rows] == [['ann-1', str(n)] for n in range(1, 5)]
    assert not {row[2] for row in rows} & seen['ann-1']


def test_ids_stay_text(cli):
    ids = ['=1+1', '[bold]x[/]', 'a,"b"', '-7', '\x1b[2J']
    with open('log.csv', 'w', newline='') as file:
        rows = [('user', 'item'), ('@me', 'plain'), *(('other', id) for id in ids)]
        csv.writer(file).writerows(rows)
    out = cli('train popularity --data log.csv --valid-ratio 0 --test-ratio 0')
    assert '[bold]x[/]' in out and '\x1b' not in out

    def columns(flag):
        text = cli(f'recommend runs/popularity-log --user @me {flag}')
        return sorted(row[::2] for row in csv.reader(text.splitlines()[1:]))

    assert columns('--raw') == sorted(['@me', id] for id in ids)
    assert columns('') == sorted(["'@me", id] for id in ["'=1+1", *ids[1:]])


def test_info(cli):
    assert 'CPU back end: cpp' in cli('info')
    assert 'temperature=0.15' in cli('info xsimgcl --data yelp2018')


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('train XSimGLC --data log.csv', "Did you mean 'XSimGCL'"),
        ('train XSimGCL --data nowhere', "'nowhere' is no file"),
        ('train XSimGCL --data log.csv --set nosie=1', "Did you mean 'noise'"),
        ('train XSimGCL --data log.csv --set noise=big', "'noise' must be a number"),
        ('train XSimGCL --data log.csv --set noise', 'KEY=VALUE'),
        ('train XSimGCL --data log.csv --epochs 0', "'epochs'"),
        ('train XSimGCL --data log.csv --valid-ratio 2', "'valid_ratio'"),
        ('train XSimGCL --data log.csv --device cuda:99', "'cuda:99' is not available"),
        ('train XSimGCL --data log.csv --raw-dir .', '--raw-dir'),
        ('train XSimGCL --data lastfm --raw-dir .', 'lacks trnMat.pkl'),
        ('recommend . --user ann', 'not a run'),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_run(cli, line, cause):
    write_log('log.csv')
    error = cli(line, status=1)
    assert error.startswith('error: ') and cause in error and error.count('\n') == 1
    assert not Path('runs').exists()


def test_importing_is_light():
    code = (
        'import sys, torch_geometric; before = set(sys.modules);'
        'import torch_geometric_gcl;'
        'new = {name.split(".")[0] for name in set(sys.modules) - before};'
        'print(*new - sys.stdlib_module_names - {"torch", "torch_geometric", "numpy"})'
    )
    out = subprocess.check_output([sys.executable, '-c', code], text=True)
    assert out.split() == ['torch_geometric_gcl']
