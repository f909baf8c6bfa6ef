"""What a reviewer asks of a comparison's table."""

from pathlib import Path

import pytest
from helpers import resolve, small_demo, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl import models
from torch_geometric_gcl.cli.options import space_of
from torch_geometric_gcl.settings.layers import preset


@pytest.fixture(autouse=True)
def log():
    write_log('log.csv', num_users=40)


def compare(rows, data='log.csv', **options):
    return gcl.compare(rows, data, **{'seeds': 1, 'progress': False} | options)


def by_model(result):
    return {row['model']: row for row in result.rows}


class Mine(models.MFBPR):
    def __init__(self, data, *, tau=0.5, alpha=2, **options):
        super().__init__(data, **options)


def test_further_metrics_need_no_training():
    compare(['MFBPR'], epochs=2, out='out')
    saved = Path('out/mfbpr-0/checkpoint.pt').read_bytes()
    names = ['recall@25', 'tail_recall@20', 'light_recall@5']
    row = compare(['MFBPR'], epochs=2, out='out', metrics=names).rows[0]
    assert Path('out/mfbpr-0/checkpoint.pt').read_bytes() == saved
    assert len([*Path('out').glob('mfbpr*')]) == 1

    def alone(k):
        return train('MFBPR', cutoffs=sorted({k, 20}), monitor='recall@20')

    assert row['recall@25'] == pytest.approx(alone(25).metrics['test']['recall@25'])
    assert row['tail_recall@20'] == alone(20).measures()['tail_recall@20']
    assert 0 <= row['light_recall@5'] < row['recall@25']


def test_the_gain_is_over_the_best_baseline():
    rows, shown = ['ItemKNN', 'EASE'], ['recall@10', 'gain']
    found = by_model(compare(rows, metrics=shown))
    recall = {name: row['recall@10'] for name, row in found.items()}
    assert recall['Popularity'] < min(recall['EASE'], recall['ItemKNN'])
    assert found['EASE']['gain'] == pytest.approx(
        recall['EASE'] / recall['ItemKNN'] - 1
    )
    result = compare([*rows, 'Popularity'], metrics=shown, baselines=['Popularity'])
    gain = recall['EASE'] / recall['Popularity'] - 1
    assert by_model(result)['Popularity']['gain'] is None
    assert f'{gain:+.1%}' in result.table()
    with pytest.raises(ValueError, match="'baselines'"):
        compare(rows, baselines=['SGL'])


def test_a_finished_comparison_keeps_its_times():
    first, again = (compare(['MFBPR'], epochs=1, metrics='seconds') for _ in range(2))
    assert first.rows[0]['seconds'] == again.rows[0]['seconds'] > 0
    assert '| seconds |' in first.table()


def test_only_the_point_that_validation_chooses_competes():
    result = compare(['ItemKNN'], 'demo', grid={'num_similar': [1, 3, 50]})
    points = result.rows[:3]
    [chosen] = (row for row in points if row['is_chosen'])
    assert chosen['valid'] == max(row['valid'] for row in points)
    for row, line in zip(points, result.table().splitlines()[2:], strict=False):
        assert ('★' in line) == ('**' in line or '<u>' in line) == (row is chosen)


def test_a_notebook_shows_a_table_in_which_text_stays_text():
    page = compare({'<i>$a$': 'ItemKNN'})._repr_html_()
    assert page.startswith('<table>') and page.count('<tr>') == 3
    assert '&lt;i&gt;' in page and '<i>' not in page and '$a$' not in page


def test_a_search_names_what_it_leaves(capsys):
    gcl.tune(Mine, 'log.csv', trials=1, epochs=1)
    searched, left = capsys.readouterr().err.split('Not searched')
    assert 'learning_rate' in searched and 'tau, alpha' in left


def test_each_row_searches_what_it_takes_of_a_space():
    space = space_of(['tau=0.1..0.2', 'num-similar=5,7'])
    assert space == {'tau': (0.1, 0.2), 'num_similar': [5, 7]}
    compare([Mine, 'ItemKNN'], trials=2, space=space, epochs=1, out='out')
    mine, knn = (x.read_text() for x in sorted(Path('out').glob('*/best.json'))[::-1])
    assert 'tau' in mine and 'num_similar' not in mine and 'num_similar' in knn
    with pytest.raises(ValueError, match="setting 'beta'"):
        compare([Mine], trials=2, space={'beta': [1]})


def test_a_dataset_brings_its_tuned_presets():
    for name in ('LightGCN', 'XSimGCL', 'NGCF', 'HCCF'):
        tuned = preset(name, 'lastfm').items()
        assert tuned and tuned <= resolve(name, 'lastfm', {}).items()


def test_models_of_a_knowledge_graph_stand_beside_the_others():
    rows = ['ALS', 'MCCLK', 'KGCL', 'MultiViewGCL']
    found = by_model(compare(rows, small_demo('KGCL'), epochs=1))
    assert [*found] == [*rows, 'Popularity']
    assert all(row['recall@20'] > 0 for row in found.values())
