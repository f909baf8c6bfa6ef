"""Checking a run on new rows, going on from it, and handing it around in Python."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import shop, train

import torch_geometric_gcl as gcl

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*(no training loop|loses to)'),
    pytest.mark.usefixtures('short_blends'),
]


def news(first_day, days):
    """Each day has five articles of its own, and a visitor reads three of them."""
    rng, rows = np.random.default_rng(first_day), []
    for day in range(first_day, first_day + days):
        for hour in range(24):
            for user in rng.choice(5000, 4):
                time = pd.Timestamp('2024-01-01') + pd.Timedelta(days=day, hours=hour)
                rows += [(user, 5 * day + n, time) for n in rng.choice(5, 3, False)]
    rows.append((0, 0, time))  # Someone still reads the very first one.
    return pd.DataFrame(rows, columns=['user', 'item', 'time'])


def test_the_baseline_of_a_later_log_is_up_to_date():
    run = train('Auto', news(0, 10), refit=True)
    found = run.evaluate(news(70, 2))
    assert found['later']['recall@20'] < 0.01
    assert found['baseline']['cheap']['model'] == 'Trending'
    assert found['baseline']['cheap']['later']['recall@20'] > 0.75
    assert any('Trending is kept up to date' in note for note in found['notes'])


def test_the_baseline_has_not_seen_the_rows_that_it_is_scored_on():
    later = news(70, 2).assign(item=lambda x: 10_000 + x['user'])
    later.loc[0, 'item'] = 0
    found = train('EASE', news(0, 10), refit=True).evaluate(later)
    assert found['baseline']['cheap']['later']['recall@20'] < 0.01


def test_a_warm_start_and_its_evaluation_stand_beside_the_trend(cli):
    train('Auto', news(0, 10), refit=True, out='first')
    run = train('Auto', news(10, 1), warm_start='first', refit=None, out='second')
    assert run.baseline['cheap']['test']['recall@20'] > 0.75
    assert gcl.Run.load('second').baseline == run.baseline
    news(11, 1).to_csv('later.csv', index=False)
    assert 'Trending' in cli('evaluate second --data later.csv')
    cli('report second')


def test_whatever_auto_serves_answers_histories_and_similar_items():
    run = train('Auto', news(0, 10), horizon='6h', refit=True)
    assert {int(x.item) // 5 for x in run.similar(12, 3)} == {2}
    assert run.recommend(history=[12]) != run.recommend(history=[22])


def test_a_run_needs_no_folder():
    run = train('EASE', shop(), out=False, refit=True)
    path, earlier = run.path, run.before_refit
    assert not any(Path().iterdir()) and run.evaluate() == run.metrics
    del run
    gc.collect()
    assert earlier.recommend('u1') and earlier.measures()
    del earlier
    gc.collect()
    assert not path.exists()
    with pytest.raises(ValueError, match='cannot be resumed'):
        train('EASE', shop(), out=False, resume=True)


@pytest.mark.parametrize('model', ['Auto', 'XSimGCL'])
def test_a_pickle_needs_nothing_else_and_can_be_gone_on_from(model):
    run = train(model, shop(), out=False, refit=True)
    lines, metrics, saved = run.recommend('u1'), run.metrics, pickle.dumps(run)
    del run
    gc.collect()
    again = pickle.loads(saved)
    assert (again.recommend('u1'), again.metrics) == (lines, metrics)
    new = shop(1, days=110).tail(30)
    warm = train(model, new, warm_start=again, out=False, refit=None)
    assert len(warm.log) == len(again.log) + 30


@pytest.mark.parametrize('kind', [int, str])
def test_a_frame_has_the_ids_as_they_were_given(kind):
    log = news(0, 10).astype({'user': kind, 'item': kind})
    log['item'] = log['item'] if kind is int else 'n' + log['item']
    run, user, item = train('EASE', log, refit=True), log['user'][0], log['item'][0]
    run.export('served')
    for answers in (run, gcl.serving.ExportedRun.load('served')):
        frame = answers.recommend(user, as_frame=True)
        assert [*frame] == ['user', 'rank', 'item', 'score'] and len(frame) == 10
        assert frame['item'].isin(log['item']).all() and (frame['user'] == user).all()
        assert answers.similar(item, as_frame=True)['item'].isin(log['item']).all()
        assert answers.audience(item, as_frame=True)['user'].isin(log['user']).all()
        assert answers.score([(user, item)], as_frame=True)['item'].tolist() == [item]
