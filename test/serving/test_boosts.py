"""Factors for some items' odds, and conditions that are negated."""

import math

import pandas as pd
import pytest
from helpers import train
from visit_logs import NUM_ITEMS, clicks, items_of

from torch_geometric_gcl.serving import boosts

pytestmark = pytest.mark.filterwarnings('ignore:.*(no training loop|loses to)')

ITEMS = pd.DataFrame({'item': f'i{n}', 'shelf': 'abc'[n % 3]} for n in range(NUM_ITEMS))
SHELF = dict(ITEMS.itertuples(index=False))


@pytest.mark.parametrize('few', [10, 256])
@pytest.mark.parametrize('model', ['SoftmaxGCL', 'ItemKNN', 'Trending'])
def test_a_list_is_the_best_of_all_boosted_scores(model, few, monkeypatch):
    monkeypatch.setattr(boosts, 'FEW', few)
    run, wanted = train(model, clicks(count=400), items=ITEMS), {}
    for line in run.recommend('u1', NUM_ITEMS):
        factor = {'a': 1.5, 'b': 0.5, 'c': 1}[SHELF[line.item]]
        factor *= 40 if line.item == 'i77' else 1
        is_logit = model == 'SoftmaxGCL'
        wanted[line.item] = (
            line.score + math.log(factor) if is_logit else line.score * factor
        )
    lines = run.recommend('u1', 8, boost={'shelf': {'a': 1.5, 'b': 0.5}, 'i77': 40})
    best = sorted(wanted.values(), reverse=True)[:8]
    assert [x.score for x in lines] == pytest.approx(best, 1e-5)
    assert [wanted[x.item] for x in lines] == pytest.approx(best, 1e-5)


def test_a_boost_lists_nothing_that_is_ruled_out():
    log = clicks(count=400)
    run, had = (
        train('EASE', log, items=ITEMS),
        log.query('user == "u1"')['item'].iloc[0],
    )
    boost = dict.fromkeys([had, 'i3', 'i4'], 1e6)
    lines = run.recommend('u1', 200, boost=boost, deny=['i4'], where={'shelf!': 'a'})
    assert {SHELF[x] for x in items_of(lines)} == {'b', 'c'}
    assert {had, 'i3', 'i4'}.isdisjoint(items_of(lines))


def test_the_command_takes_conditions(cli):
    train('Trending', clicks(count=400), items=ITEMS, out='run')
    for flags, shelves in (
        ('--where shelf!=a --where shelf!=b', {'c'}),
        ('--boost shelf=b=1000', {'b'}),
        ('--boost shelf!=b=0.001', {'b'}),
    ):
        lines = cli(f'recommend run --user u1 {flags}').splitlines()[1:]
        assert {SHELF[line.split(',')[2]] for line in lines} == shelves


@pytest.mark.parametrize(
    ('boost', 'cause'),
    [
        ({'i1': 0}, 'factor'),
        ({'i1': math.nan}, 'factor'),
        ({'i1': 'twice'}, 'factor'),
        ({'nothing': 2}, 'nothing'),
        ({'colour': {'red': 2}}, 'colour'),
        (['i1'], 'maps items to factors'),
    ],
)
def test_a_wrong_boost_is_named(boost, cause):
    run = train('Trending', clicks(count=200), items=ITEMS)
    with pytest.raises((ValueError, TypeError, KeyError), match=cause):
        run.recommend('u1', boost=boost)
