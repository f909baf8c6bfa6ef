"""The answers beyond a plain list, from a run and from its export alike."""

from collections import Counter
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from helpers import by_user, shop, train

from torch_geometric_gcl.serving import ExportedRun

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*no training loop'),
    pytest.mark.usefixtures('short_blends'),
]

LOG = shop()
ITEMS = pd.DataFrame({'item': [f'i{n}' for n in range(80)]})
ITEMS['shelf'] = [f's{n % 4}' if n % 10 else '' for n in range(80)]
ITEMS['tags'] = [f'a{n % 3}|b{n % 7}' for n in range(80)]
HAD = LOG.groupby('user')['item'].agg(set)
TIMED = ['Trending', 'BuyAgain', 'SequentialRules']
RUNS = {
    **{name: (name, {}) for name in [*TIMED, 'SoftmaxGCL', 'MFBPR', 'GraphFilter']},
    'latest': ('EASE', {'history_half_life': 2}),
    'learned': ('Blend', {'members': [*TIMED, 'EASE', 'SoftmaxGCL']}),
    'untimed': ('Blend', {'members': ['Popularity', 'ItemKNN'], 'split': 'random'}),
    'fixed': ('Blend', {'members': ['EASE', 'SoftmaxGCL'], 'shares': [1, 2]}),
    'fixed and timed': ('Blend', {'members': ['EASE', 'BuyAgain'], 'shares': [1, 2]}),
}
_made = {}


def run_and_export(name):
    if name not in _made:
        model, options = RUNS[name]
        run = train(model, LOG, items=ITEMS, keep_seen=True, refit=True, **options)
        run.export('served', 'numpy')
        _made[name] = run, ExportedRun.load('served')
    return _made[name]


@pytest.fixture(params=RUNS)
def both(request):
    return run_and_export(request.param)


def assert_same(ours, theirs):
    """Lines that all but tie may swap."""
    size = max((abs(line.score) for line in ours), default=0)
    assert [x.score for x in ours] == pytest.approx(
        [x.score for x in theirs], abs=2e-4 * size
    )
    assert sum(
        a[:-1] == b[:-1] for a, b in zip(ours, theirs, strict=True)
    ) >= 0.8 * len(ours)


@pytest.mark.filterwarnings('ignore:Unknown user')
def test_an_export_gives_the_answers_of_its_run(both):
    dated = [('i3', '2024-02-01'), ('i9', '2024-04-09 12:00'), ('i3', '2024-04-01')]
    users = ['u1', 'u2', 'u7', 'guest']
    for ask in (
        lambda run: run.recommend(users, 8, unknown_users='popular'),
        lambda run: run.recommend('u3', 70, only='new', where={'shelf': 's1'}),
        lambda run: run.recommend(users[:3], only='again'),
        lambda run: run.recommend(history=['i3', 'i9']),
        lambda run: run.recommend('u1', history=dated),
        lambda run: run.score({'u1': ['i1', 'i2'], 'u2': ['i2', 'i70', 'i5']}),
        lambda run: run.audience('i5'),
    ):
        assert_same(*map(ask, both))
    for who in ({'user': 'u1'}, {'history': dated}):
        [line] = both[0].recommend(k=1, **who)
        ours, theirs = (dict(run.explain(line.item, k=99, **who)) for run in both)
        assert ours == pytest.approx(theirs, abs=1e-3 * abs(line.score))
        if type(both[0].model).__name__ != 'Trending':
            assert sum(ours.values()) == pytest.approx(line.score, rel=1e-3)
    if type(both[0].model).__name__ in TIMED[:2]:
        for run in both:
            with pytest.raises(ValueError, match='no similar items'):
                run.similar('i3')
    else:
        assert_same(*(run.similar('i3', 5) for run in both))


def test_given_pairs_get_the_scores_of_the_lists(both):
    run = both[0]
    lines = run.recommend(['u2', 'u1'], 80)
    pairs = [(line.user, line.item) for line in lines[::-1]] * 2
    found = sorted(run.score(pairs), key=lambda line: line.user != 'u2')
    assert [x.score for x in found] == pytest.approx([x.score for x in lines], abs=1e-4)
    assert [x[:2] for x in found] == [x[:2] for x in lines]


def test_lists_hold_only_new_items_or_only_those_to_take_again(both):
    for user, items in by_user(
        both[0].recommend(HAD.index[:9], 80, only='again')
    ).items():
        assert set(items) == HAD[user]
    [basket, denied, *rest] = sorted(HAD['u2'])
    lines = both[0].recommend('u2', 80, only='again', history=[basket], deny=[denied])
    assert sorted(line.item for line in lines) == rest
    new = by_user(both[0].recommend('u2', 80, only='new'))['u2']
    assert set(new) == {*ITEMS['item']} - HAD['u2']


def test_the_best_users_for_an_item_are_those_who_score_it_highest():
    run = run_and_export('SoftmaxGCL')[0]
    lines = run.score([(user, 'i5') for user in run.users if 'i5' not in HAD[user]])
    best = sorted(lines, key=lambda line: -line.score)[:7]
    assert [x.user for x in run.audience('i5', 7, keep_seen=False)] == [
        x.user for x in best
    ]
    assert len(run.audience('i5', 999)) == len(HAD)


@pytest.mark.parametrize('caps', [{'shelf': 2}, {'tags': 3, 'shelf': 1}])
@pytest.mark.parametrize('name', ['Trending', 'SoftmaxGCL'])
def test_a_list_skips_the_items_of_a_full_category(name, caps):
    cells = ITEMS.set_index('item')
    for run in run_and_export(name):
        found = by_user(run.recommend(['u1', 'u2'], 12, at_most=caps))
        for user, items in by_user(run.recommend(['u1', 'u2'], 80)).items():
            taken, wanted = Counter(), []
            for item in items:
                tags = [(k, x) for k in caps for x in cells[k][item].split('|') if x]
                if all(taken[tag] < caps[tag[0]] for tag in tags):
                    taken.update(tags)
                    wanted.append(item)
            assert found[user] == wanted[:12] != items[:12]


def test_a_history_may_carry_times_in_any_usual_form():
    run = run_and_export('BuyAgain')[1]

    def scores(history):
        return {
            x.item: x.score for x in run.recommend(history=history, k=2, keep_seen=True)
        }

    half_life = run_and_export('BuyAgain')[0].model.half_life or np.inf
    age = (LOG['time'].max() - pd.Timestamp('2024-03-01')).total_seconds()
    wanted = {'i1': 1, 'i2': 0.5 ** (age / half_life)}
    for time in (
        '2024-03-01',
        ' 2024-03-01T00:00:00Z',
        20240301,
        1_709_251_200,
        np.datetime64('2024-03-01'),
        pd.Timestamp('2024-03-01'),
        datetime(2024, 3, 1, 2, tzinfo=timezone(timedelta(hours=2))),
    ):
        assert scores([('i1', '2030-01-01'), ('i2', time)]) == pytest.approx(wanted)
    assert scores({'i2': '2024-03-01', 'i1': '2030-01-01'}) == pytest.approx(wanted)

    rules = run_and_export('learned')[1]
    old, new = (
        rules.recommend(history={'i1': time, 'i2': '2024-04-01'})
        for time in ('2024-01-05', '2024-04-08')
    )
    assert old != new


@pytest.mark.parametrize(
    ('ask', 'cause'),
    [
        (lambda run: run.recommend(history=[('i1', '3/4/24')]), 'Cannot read the time'),
        (lambda run: run.recommend(history=[('i1', np.nan)]), 'it is missing'),
        (lambda run: run.recommend(history=['i2', ('i1', 5)]), 'or else only'),
        (lambda run: run.recommend('u1', only='old'), "'new' or 'again'"),
        (lambda run: run.recommend('u1', only='new', keep_seen=True), 'contradicts'),
        (lambda run: run.recommend('u1', at_most={'shelf': 0}), 'at least 1'),
        (lambda run: run.recommend('u1', at_most={'colour': 1}), 'no column'),
        (lambda run: run.score(['i1']), r'\(user, item\) pairs'),
        (lambda run: run.score([('u1', 'i999')]), "Unknown item 'i999'"),
        (lambda run: run.score([('u999', 'i1')]), "Unknown user 'u999'"),
        (lambda run: run.audience('i999'), "Unknown item 'i999'"),
    ],
)
def test_mistakes_are_named(ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(run_and_export('Trending')[1])


def test_the_commands_give_the_same_answers(cli):
    run = train('BuyAgain', LOG, items=ITEMS, keep_seen=True, out='run')
    pd.DataFrame({'user': 'u1', 'item': ['i1', 'i2', 'i3']}).to_csv(
        'pairs.csv', index=False
    )
    for line, wanted in (
        ('score run --pairs pairs.csv', run.score({'u1': ['i1', 'i2', 'i3']})),
        ('audience run --item i5 -k 3', run.audience('i5', 3)),
        (
            'recommend run --user u1 --only again --at-most shelf=1',
            run.recommend('u1', only='again', at_most={'shelf': 1}),
        ),
        (
            'recommend run --history i1 --at 2024-02-01 --keep-seen',
            run.recommend(history={'i1': '2024-02-01'}, keep_seen=True),
        ),
    ):
        rows = [row.split(',') for row in cli(line).splitlines()[1:]]
        assert [row[:-1] for row in rows] == [[*map(str, x[:-1])] for x in wanted]
        assert [float(row[-1]) for row in rows] == pytest.approx(
            [x.score for x in wanted]
        )
    assert 'one --at for each' in cli('recommend run --user u1 --at 5', status=1)
    assert 'COLUMN=N' in cli('recommend run --user u1 --at-most 2', status=1)
