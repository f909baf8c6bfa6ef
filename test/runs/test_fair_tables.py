import json
import re
import sys
from pathlib import Path

import pytest
import torch
from helpers import random_graph, resolve, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl import models, nn
from torch_geometric_gcl.metrics import ranking_metrics
from torch_geometric_gcl.metrics.ranking import user_metrics

MINE = """
from torch_geometric_gcl import models, transforms

SIGN = {sign}

def signed(x):
    return SIGN * x

class Mine(models.MFBPR):
    def loss(self, batch):  {comment}
        return {{name: signed(x) for name, x in super().loss(batch).items()}}

class Thin(transforms.EdgeDropout):
    def forward(self, data):
        return super().forward(data) if SIGN > 0 else data

class Broken(models.MFBPR):
    def forward(self):
        return int('x')

class Popularity(models.Popularity):
    def forward(self):
        user, item = super().forward()
        return -user, item
"""


@pytest.fixture
def mine(monkeypatch):
    """Writes the module `mine`, and has it imported anew."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, 'dont_write_bytecode', True)

    def write(sign=1, comment=''):
        Path('mine.py').write_text(MINE.format(sign=sign, comment=comment))
        sys.modules.pop('mine', None)

    write()
    write_log('log.csv', num_users=40)
    yield write
    sys.modules.pop('mine', None)


class Plain(models.EmbeddingModel):
    def __init__(self, data, *, edge_type=None, embedding_dim=64):
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.encoder = self.bind(nn.LightEncoder(), num_layers=2)

    def forward(self):
        return self.by_type(self.encoder.readout(self.embedding))

    def loss(self, batch):
        return self.rank(self.encoder(self.embedding, batch)[0].mean())


def compare(rows, data='log.csv', **options):
    write_log('log.csv', num_users=40)
    usual = {'seeds': 1, 'progress': False, 'out': 'all'}
    return gcl.compare(rows, data, **usual | options)


def test_a_name_trains_its_paper_s_propagation():
    data = random_graph()
    plain, plus = (train(x, data).model.encoder for x in ('LightGCN', 'LightGCN++'))
    assert (plain.exponents, plain.unit_rows) == ((0.5, 0.5), False)
    assert (plus.exponents, plus.unit_rows) == ((0.6, -0.1), True)


def test_a_model_of_one_s_own_has_the_zoo_s_recipe_or_the_table_says_so():
    rows = {'Plain': Plain, 'zoo': {'model': 'LightGCN', 'l2_weight': 0}}
    result = compare(rows, epochs=2)
    assert result.rows[0]['ndcg@20'] == pytest.approx(result.rows[1]['ndcg@20'])
    assert 'differ on' not in result.table()
    assert resolve(Plain, None, {'preset': 'paper'})['spectral_start'] == 0
    rows['zoo']['learning_rate'] = 0.5
    table = compare(rows, epochs=2, out='other').table()
    assert r'on log: learning\_rate is 0.006 for Plain, 0.5 for zoo.' in table


def test_several_datasets_share_one_table_and_one_correction():
    write_log('more.csv', num_users=60)
    metrics = ['ndcg@5', 'recall@20', 'coverage@20']
    result = compare(['ItemKNN', 'EASE'], ['log.csv', 'more.csv'], metrics=metrics)
    assert [row['data'] for row in result.rows] == ['log'] * 3 + ['more'] * 3
    found = [x[f'{name}_p'] for x in result.rows for name in metrics if x[f'{name}_p']]
    assert (
        len(found) == 8 and min(found) == 8 / 10_000
    )  # No draw of the signs gets as far.

    head, _, *body = (
        x.strip('| ').split(' | ') for x in result.table().split('\n')[:5]
    )
    assert head[2:] == [
        f'{data} {name}' for data in ('log', 'more') for name in metrics
    ]
    rows, cells = result.rows[3:], [line[5] for line in body]
    best, second, *_ = sorted({round(row['ndcg@5'], 4) for row in rows}, reverse=True)
    for row, cell in zip(rows, cells, strict=True):
        form = {best: '**{}**', second: '<u>{}</u>'}.get(round(row['ndcg@5'], 4), '{}')
        mark = '†' * ((row['ndcg@5_p'] or 1) < 0.05)
        assert cell == form.format(f'{row["ndcg@5"]:.4f}') + mark
    latex = result.table('latex')
    assert r'\multicolumn{3}{c}{more}' in latex and r'\cmidrule(lr){6-8}' in latex
    assert rf'\textbf{{{best:.4f}}}' in latex and latex.isascii()
    with pytest.raises(ValueError, match="metric 'recal@20'. Did you mean"):
        compare(['ItemKNN'], metrics='recal@20')


def test_the_least_error_is_bold():
    result = compare(['UserItemBias'], 'demo', metrics='mae', review_encoder=None)
    assert f'**{min(row["mae"] for row in result.rows):.4f}**' in result.table()


def test_the_users_values_have_the_metrics_as_their_means():
    ranked = torch.rand(30, 20).argsort()[:, :8]
    targets = (torch.rand(30, 20) < 0.1).nonzero().T
    wanted = ranking_metrics(ranked, targets, 20, [3])
    for name, values in user_metrics(ranked, targets, 3).items():
        assert float(values.mean()) == pytest.approx(wanted[f'{name}@3'])


def test_each_row_gets_the_same_trials():
    result = compare([Plain, 'ItemKNN', 'Popularity'], trials=3, epochs=1)
    studies = sorted(Path('all').glob('*-tune-3-*/best.json'))
    for study, name in zip(studies, ['itemknn', 'plain'], strict=True):
        best = json.loads(study.read_text())
        model = Plain if name == 'plain' else None
        run = gcl.Run.load(f'all/{name}-tuned-3-0', model=model)
        assert len(best) > 3 and best.items() <= run.settings.items()
    assert 'trials is 3 for Plain and ItemKNN, 0 for Popularity' in result.table()
    assert (
        compare([Plain, 'ItemKNN', 'Popularity'], trials=3, epochs=1).rows
        == result.rows
    )


def test_a_grid_has_a_row_for_each_point_and_a_plot(cli):
    write_log('log.csv', num_users=40)
    line = (
        'compare ItemKNN EASE --data log.csv --out all --grid num_similar=1,20 --plot'
    )
    assert r'| ItemKNN num\_similar=20 | 1 |' in cli(line, 'one.svg')
    assert 'ItemKNN: valid recall@20' in Path('one.svg').read_text()
    result = compare(['ItemKNN'], grid={'num_similar': [1, 20], 'shrinkage': [0, 5, 9]})
    run = gcl.Run.load(next(Path('all').glob('*3D1%20*9-0')))
    assert (run.settings['num_similar'], run.settings['shrinkage']) == (1, 9)
    result.plot('two.svg')
    shown = re.findall(r'<!-- (\d\.\d{4}) -->', Path('two.svg').read_text())
    assert shown[6:] == [f'{row["recall@20"]:.4f}' for row in result.rows[:6]]
    with pytest.raises(ValueError, match="grid's 'noise'"):
        compare(['ItemKNN'], grid={'noise': [0]})


def test_a_row_is_trained_again_if_its_code_has_changed(cli, mine):
    line = 'compare mine:Mine ItemKNN --data log.csv --seeds 1 --epochs 3 --out all'
    first = cli(line)
    mine(comment='# This changes nothing.')
    assert cli(line) == first and len([*Path('all').glob('mine-*')]) == 1
    mine(sign=-1)
    assert cli(line) != first and len([*Path('all').glob('mine-*')]) == 2
    assert len([*Path('all').glob('itemknn-*')]) == 1
    mine()
    assert cli(line) == first


def test_so_is_a_row_whose_part_has_changed(cli, mine):
    line = 'compare SGL --data log.csv --seeds 1 --epochs 1 --out all --set'
    for sign, count in ((1, 1), (1, 1), (2, 2)):
        mine(sign)
        cli(line, 'augmentation=Compose([mine:Thin(0.3)])')
        assert len([*Path('all').iterdir()]) == count


def test_a_class_is_not_taken_for_the_zoo_s_of_its_name(cli, mine):
    cli('train mine:Popularity --data log.csv --out run')
    assert '--model module:Class' in cli('export run --out export', status=1)
    line = 'train Popularity --data log.csv --out run --resume'
    assert 'trained with the model mine:Popularity' in cli(line, status=1)
    table = cli('compare mine:Popularity --data log.csv')
    assert '| mine:Popularity | 1 |' in table and '| Popularity | 1 |' in table


def test_a_fault_in_one_s_own_code_has_its_traceback(cli, mine):
    with pytest.raises(ValueError, match='invalid literal'):
        cli('train mine:Broken --data log.csv --epochs 1')
    line = 'train mine:Mine --data log.csv --set embedding_dim=0'
    assert "error: 'embedding_dim'" in cli(line, status=1)
