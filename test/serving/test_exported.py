import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import by_user, small_demo, timed_log, train
from released_runs import open_run

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.serving import ExportedRun, archive

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)'),
    pytest.mark.usefixtures('short_blends'),
]

ITEMS = pd.DataFrame({'item': f'i{n}', 'shelf': 'abc'[n % 3]} for n in range(55))
RICH = {'items': ITEMS, 'weight_col': 'rating', 'repeats': 'sum', 'min_rating': 2}
BSPM = {'coefficients': [0, 1, -0.6], 'low_rank_coefficients': [0.5, -0.6]}
RANKING = [name for name, cls in ZOO.items() if cls.task.name == 'ranking']


def assert_same(ours, theirs):
    """Two items may swap only if they all but tie."""
    assert [line[:2] for line in ours] == [line[:2] for line in theirs] != []
    near = {'abs': 3e-4 * max(abs(line.score) for line in theirs)}
    assert [x.score for x in ours] == pytest.approx([x.score for x in theirs], **near)
    assert {x[::2]: x.score for x in ours} == pytest.approx(
        {x[::2]: x.score for x in theirs}, **near
    )


def check(run, where=None):
    run.export('out')
    light, users, items = ExportedRun.load('out'), run.users, run.items
    for options in (
        {},
        {'allow': items[::2], 'deny': items[::3], 'where': where},
        {'deny': {users[0]: items[5:20], users[-1]: items[:9]}, 'keep_seen': True},
    ):
        for who in (
            {'user': [*users, 'nobody'], 'unknown_users': 'popular'},
            {'history': items[3:7]},
            {'history': []},
            {'user': users[0], 'history': items[-4:]},
        ):
            assert_same(*(x.recommend(k=99, **who, **options) for x in (light, run)))
    return light


@pytest.mark.parametrize('name', [*RANKING, 'Auto'])
def test_it_gives_the_lists_of_the_run(name):
    check(train(name, timed_log(), split='time', epochs=1))


@pytest.mark.parametrize(
    ('name', 'options'),
    [
        ('XSimGCL', {'keep_seen': True}),
        ('LightGCN', {'refit': True}),
        ('GraphFilter', {'rank': 8, 'low_rank_exponent': 0.5, **BSPM}),
        ('GraphFilter', {'rank': 0, 'degree_exponent': 0}),
        ('EASE', {}),
        ('ItemKNN', {'num_similar': 5}),
        (
            'Blend',
            {'members': ['EASE', 'XSimGCL'], 'shares': [1, 2], 'num_candidates': 9},
        ),
        ('Blend', {'XSimGCL.attribute_weight': 0, 'shares': [1, 1]}),
    ],
    ids=str,
)
def test_with_weights_and_an_item_table(name, options):
    run = train(name, timed_log(), split='time', **RICH, **options)
    assert check(run, {'shelf': ['a', 'b']}).item_info('i4') == {'shelf': 'b'}


def test_ease_with_an_inverse_over_the_users():
    run = train('EASE', gcl.datasets.Demo(num_users=15, num_items=90)[0])
    assert len(run.model.inverse) == 15
    check(run)


@pytest.mark.parametrize('name', ['MCCLK', 'MIDGN', 'ContentBPR', 'SimCLR'])
def test_other_models_with_vectors(name):
    check(train(name, small_demo(name), epochs=1))


@pytest.mark.parametrize('name', ['Popularity', 'ItemKNN'])
@pytest.mark.parametrize('is_released', [False, True])
def test_short_lists_break_their_ties_alike(name, is_released):
    run = open_run(name) if is_released else train(name, timed_log(), split='time')
    light = check(run)
    assert by_user(light.stream(k=12)) == by_user(run.stream(k=12))


def test_it_says_which_models_it_cannot_serve():
    class Own(gcl.models.GraphFilter):
        def score(self, history):
            return -super().score(history)

    for model, data in (('RGCL', small_demo('RGCL')), (Own, timed_log())):
        with pytest.raises(ValueError, match='needs torch.*no learned vectors'):
            train(model, data, epochs=1).export('out')
    assert not Path('out').exists()
    with pytest.warns(UserWarning, match='SASRec needs torch.*only its vectors'):
        train('SASRec', timed_log(), epochs=1).export('out')
    with pytest.raises(FileNotFoundError, match='bundle.npz'):
        ExportedRun.load('out')


def test_a_damaged_or_newer_bundle_is_refused(monkeypatch):
    train(data=timed_log()).export('out')
    content, file = Path('out/bundle.npz').read_bytes(), Path('damaged.npz')
    middle = len(content) // 2
    for damaged in (
        content[:middle],
        content[:middle] + bytes(64) + content[middle + 64 :],
    ):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="'damaged.npz' is damaged"):
            ExportedRun.load(file)
    monkeypatch.setattr(archive, 'FORMAT', 0)
    with pytest.raises(ValueError, match='upgrade'):
        ExportedRun.load('out')


def test_it_imports_nothing_but_numpy():
    (run := train(data=timed_log())).export('out')
    code = """
import sys
sys.modules.update(dict.fromkeys(['torch', 'torch_geometric', 'duckdb', 'scipy']))
from torch_geometric_gcl.serving import ExportedRun
print(ExportedRun.load('out').recommend('u1')[0].item)
"""
    found = subprocess.check_output([sys.executable, '-c', code], text=True)
    assert found.strip() == run.recommend('u1')[0].item
