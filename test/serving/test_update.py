"""An export that takes in new rows."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT
from visit_logs import START, clicks, items_of

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|loses to)')

LOG, LATER = clicks(), clicks(1, 200, first_day=51, days=3)
NOW = START + pd.Timedelta('51D')
MODELS = (
    'Auto',
    'Trending',
    'BuyAgain',
    'SequentialRules',
    'EASE',
    'SoftmaxGCL',
    'HistoryGCL',
)


@pytest.fixture(scope='module')
def load(tmp_path_factory):
    root = tmp_path_factory.mktemp('exports')

    def loaded(model):
        if not (root / model).exists():
            own = {'keep_seen': True} if model == 'BuyAgain' else {}
            own |= {'age_half_life': '2d'} if model == 'Trending' else {}
            gcl.train(model, LOG, out=False, progress=False, **own).export(root / model)
        return ExportedRun.load(root / model)

    return loaded


def rush(*items, count=60):
    """Many visitors each take these items, one after another."""
    return [
        (f'v{n}', item, NOW + pd.Timedelta(seconds=n + 10 * step))
        for n in range(count)
        for step, item in enumerate(items)
    ]


def scores(served, users=('u1', 'u2', 'stranger')):
    lines = served.recommend([*users], k=500, unknown_users='popular')
    return {(x.user, x.item): x.score for x in lines}


def test_the_trend_is_that_of_a_run_on_all_rows(load):
    served, later = (
        load('Trending'),
        pd.concat([LATER, pd.DataFrame(rush('new'), columns=LOG.columns[:3])]),
    )
    later = later.sort_values('time')
    for piece in (later[:100], later[100:101], later[101:]):
        served.update(piece)
    whole = pd.concat([LOG, later])
    run = gcl.train('Trending', whole, age_half_life='2d', out=False, progress=False)
    ours, theirs = scores(served), scores(run)
    scale = theirs['u1', 'new'] / ours['u1', 'new']  # Their presents are moments apart.
    assert scale == pytest.approx(1, abs=0.01)
    assert {k: scale * x for k, x in ours.items()} == pytest.approx(theirs, rel=5e-3)


@pytest.mark.parametrize('model', MODELS)
def test_new_rows_join_their_users(load, model):
    served = load(model)
    best = served.recommend('u1', keep_seen=False)[0].item
    served.update([('u1', best, NOW), ('newcomer', 'i7', NOW), ('u2', 'new', NOW)])
    assert best not in items_of(served.recommend('u1', keep_seen=False))
    as_given = load(model).recommend(history=[('i7', NOW)], k=3, question='period')
    assert {*items_of(served.recommend('newcomer', 3, keep_seen=False))} & {
        *items_of(as_given)
    }
    assert served.items[-1] == 'new' and served.users[-1] == 'newcomer'


def test_a_blend_lists_a_new_item_and_learns_what_follows_it(load):
    served = load('Auto')
    served.update(rush('cause', 'effect'))
    served.update([(f'w{n}', 'other', NOW + pd.Timedelta('2min')) for n in range(200)])
    assert items_of(served.recommend(history=['cause'], k=1)) == ['effect']
    assert items_of(served.recommend(history=['i30'], k=1)) == ['i31']
    assert (
        len(served.score([('u1', 'effect')])) == 1 == len(served.audience('effect', 1))
    )


def test_a_visit_may_come_click_by_click(load):
    whole, parted, rows = load('Auto'), load('Auto'), rush('i5', 'i99')
    whole.update(rows)
    parted.update(rows[::2]), parted.update(rows[1::2])
    ours, theirs = (x.recommend(history=['i5'], k=2) for x in (whole, parted))
    assert {*items_of(ours)} == {*items_of(theirs)} == {'i6', 'i99'}


@pytest.mark.parametrize('model', ['Auto', 'Trending', 'EASE'])
def test_rows_that_come_twice_count_once(load, model):
    served = load(model)
    served.update(LATER)
    once = scores(served)
    served.update(LATER)
    assert scores(served) == pytest.approx(once, rel=1e-4)


def test_every_form_of_rows_is_read_alike(load):
    rows, found = LATER[['user', 'item', 'time']][:50], []
    for form in (
        rows,
        rows.astype(str).rename(columns=str.upper),
        rows.to_dict('records'),
        rows.to_dict('list'),
        [*rows.itertuples(index=False, name=None)],
    ):
        (served := load('Auto')).update(form)
        found.append(scores(served))
    assert all(own == found[0] for own in found) and found[0] != scores(load('Auto'))


@pytest.mark.parametrize(
    ('row', 'cause'),
    [
        (('u1', None, NOW), "needs an 'item'"),
        ((None, 'i1', NOW), 'neither a user nor a session'),
        (('u1', 'i1', 'soon'), 'soon'),
        (('u1', 'i1'), 'time'),
        (('u1', 'i1', '2999-01-01'), 'in the future'),
        ('u1', r'must be \(user, item\)'),
    ],
)
def test_rows_that_do_not_fit_are_refused_as_a_whole(load, row, cause):
    served = load('Auto')
    before = scores(served), len(served.users), len(served.items)
    with pytest.raises((ValueError, TypeError), match=cause):
        served.update([*rush('new'), row])
    assert (scores(served), len(served.users), len(served.items)) == before


def test_one_stray_time_does_not_age_the_trend(load):
    served = load('Trending')
    before = scores(served, ['u1'])
    served.update([('stray', 'new', NOW + pd.Timedelta('300D'))])
    after = scores(served, ['u1'])
    assert {key: after[key] for key in before} == pytest.approx(before, rel=1e-4)


def test_each_answer_has_all_of_an_update_or_none(load):
    """Each update brings two items, while other threads ask."""
    served, known = load('Auto'), len(load('Auto').items)

    def count(_):
        return len(served.recommend('stranger', 999, unknown_users='popular')) - known

    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(count, range(150))
        [*pool.map(served.update, (rush(f'a{n}', f'b{n}', count=3) for n in range(8)))]
    assert all(x % 2 == 0 for x in counts) and count(0) == 16


def test_it_needs_no_torch(load):
    gcl.train('Auto', LOG[:2500], out=False, progress=False).export('served')
    script = """
import sys
from torch_geometric_gcl.serving import ExportedRun
served = ExportedRun.load('served')
served.update([('ann', 'new', '2024-03-01 10:00'), ('ann', 'i1', '2024-03-01 10:01')])
assert served.recommend('ann') and not {'torch', 'pandas'} & {*sys.modules}
"""
    subprocess.run([sys.executable, '-c', script], check=True)


def test_an_export_of_an_earlier_release_says_what_to_do():
    bundle = next(Path(ROOT, 'test/released/format-3').rglob('bundle.npz'))
    with pytest.raises(ValueError, match='export its run again'):
        ExportedRun.load(bundle).update([('ann', 'i1', NOW)])
