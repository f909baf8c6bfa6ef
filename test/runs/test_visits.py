"""Runs that answer a visitor who is here now."""

import warnings

import pandas as pd
import pytest
from helpers import by_user, real_data
from visit_logs import START, baskets, clicks, items_of

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

LOGS = {
    'clicks': clicks(),
    'baskets': baskets(),
    'anonymous clicks': clicks().drop(columns='user'),
    'anonymous baskets': baskets().drop(columns='user'),
    'both': pd.concat([clicks(), baskets().rename(columns={'basket': 'session'})]),
}


@pytest.fixture(scope='module')
def runs():
    made = {}

    def run_on(name):
        if name not in made:
            made[name] = gcl.train('Auto', LOGS[name], out=False, progress=False)
        return made[name]

    return run_on


@pytest.mark.parametrize('name', ['clicks', 'anonymous clicks', 'both'])
def test_the_next_click_follows_the_latest_one(runs, name):
    found = {
        n: runs(name).recommend(history=['i3', f'i{n}'], k=1) for n in range(10, 90)
    }
    assert sum(own[0].item == f'i{n + 1}' for n, own in found.items()) > 70


@pytest.mark.parametrize(
    ('name', 'least'), [('baskets', 30), ('anonymous baskets', 30), ('both', 25)]
)
def test_a_basket_is_completed(runs, name, least):
    """In the mixed log, neighbours by number share visits too, and may be listed."""
    completed = 0
    for n in range(30):
        lines = runs(name).recommend(history={f'i{n}', f'i{n + 60}'}, k=2)
        completed += {*items_of(lines)} == {f'i{n + 30}', f'i{n + 90}'}
    assert completed >= least


def test_the_request_tells_which_question_is_asked(runs):
    run, time = runs('both'), START + pd.Timedelta('50D')

    def first(history, **options):
        return run.recommend(history=history, k=1, **options)[0].item

    later = time + pd.Timedelta('1min')
    assert first([('i10', time), ('i40', later)]) == 'i41' == first(['i10', 'i40'])
    assert first([('i10', time), ('i40', time)]) in ('i70', 'i100')
    assert first(['i10', 'i40'], question='basket') in ('i70', 'i100')
    long_ago = [('i10', START), ('i40', START + pd.Timedelta('1min'))]
    assert first(long_ago) == first(long_ago, question='period')
    with pytest.raises(ValueError, match="needs a 'history'"):
        run.recommend('u1', question='click')
    with pytest.raises(ValueError, match="'period', 'click', 'basket'"):
        run.recommend(history=['i1'], question='cart')


def test_only_the_latest_session_of_a_history_is_the_visit(runs):
    rows = [{'item': 'i10', 'session': 'a'}, {'item': 'i70', 'session': 'b'}]
    assert items_of(runs('clicks').recommend(history=rows, k=1)) == ['i71']


def test_a_known_user_brings_their_earlier_rows(runs):
    run = runs('clicks')
    own, guest = (run.recommend(x, history=['i10'], k=200) for x in ('u1', 'guest'))
    had = {*LOGS['clicks'].query('user == "u1"')['item']}
    assert {*items_of(guest)} - {*items_of(own)} == had - {'i10'}
    assert {x[2:] for x in own}.isdisjoint(x[2:] for x in guest)


@pytest.mark.parametrize(
    ('name', 'question', 'rival'),
    [('clicks', 'click', 'SequentialRules'), ('baskets', 'basket', 'TakenTogether')],
)
def test_a_run_scores_each_question_that_its_log_poses(runs, name, question, rival):
    run, metric = runs(name), f'{question}_recall@20'
    later = (clicks if name == 'clicks' else baskets)(1, 300, first_day=51, days=5)
    found = run.evaluate(later)
    assert run.model.questions == [question]
    assert (
        run.baseline[question]['model'] == found['baseline'][question]['model'] == rival
    )
    for ours, theirs in (
        (run.metrics['test'], run.baseline[question]['test']),
        (found['later'], found['baseline'][question]['later']),
    ):
        assert ours[metric] > 0.6 > 1.5 * ours['recall@20']
        assert theirs[metric] > 0.6
    assert gcl.Run.load(run.path).evaluate() == run.metrics


def test_later_anonymous_sessions_are_scored_by_their_clicks(runs):
    run, later = runs('anonymous clicks'), clicks(1, 300, 51, 5).drop(columns='user')
    found = run.evaluate(later)
    assert found['later']['mrr@20'] > 0.7 > 5 * found['baseline']['later']['mrr@20']
    with pytest.raises(ValueError, match='No session of this log shows the next click'):
        run.evaluate(later.drop_duplicates('session'))
    warm = gcl.train('Auto', later, warm_start=run, out=False, progress=False)
    assert warm.metrics['test'] == found['later']
    assert items_of(warm.recommend(history=['i7'], k=1)) == ['i8']


@pytest.mark.parametrize('name', LOGS)
def test_an_export_gives_the_same_answers(runs, name):
    run = runs(name)
    run.export('served')
    served = ExportedRun.load('served')
    for history in (['i5'], ['i5', 'i80'], {'i5', 'i35'}):
        ours, theirs = (
            x.recommend(run.users[0], history=history) for x in (run, served)
        )
        assert items_of(ours) == items_of(theirs)
        assert [x.score for x in ours] == pytest.approx([x.score for x in theirs], 1e-4)
        shares = served.explain(ours[0].item, run.users[0], 99, history=history)
        assert sum(x.score for x in shares) == pytest.approx(ours[0].score, 1e-3)


def test_many_histories_may_ask_different_questions(runs):
    run, histories = runs('both'), {'a': ['i10', 'i40'], 'b': {'i10', 'i40'}}
    together = by_user(run.recommend(history=histories))
    for name, history in histories.items():
        assert together[name] == by_user(run.recommend(name, history=history))[name]


def test_the_commands_take_sessions(cli):
    LOGS['anonymous clicks'].rename(columns={'session': 'trip'}).to_csv(
        'log.csv', index=False
    )
    out = cli('train HistoryGCL --data log.csv --session-col trip --out run')
    assert 'SequentialRules' in out
    asked = 'recommend run --history i4 -k 1 --question click'
    assert any(f',1,i{n},' in cli(asked) for n in (3, 5, 6))
    assert ',1,i77,' in cli(f'{asked} --boost i77=1e30')
    assert 'ITEM=FACTOR' in cli(f'{asked} --boost i77', status=1)
    cli('report run')


def lone_clicks(count):
    minutes = pd.to_timedelta(range(count), 'min')
    return pd.DataFrame(
        {
            'session': range(count),
            'item': [f'i{n * n % 7}' for n in range(count)],
            'time': pd.Timestamp('2024-05-01') + minutes,
        }
    )


def test_sessions_of_one_item_are_scored_as_new_users():
    run = gcl.train('Auto', lone_clicks(200), progress=False)
    assert run.metrics['test']['cold_user_recall@20'] == 1


def test_a_split_whose_sessions_show_no_click_is_named():
    log = lone_clicks(200)
    log.loc[:99, 'session'] //= 2
    with pytest.raises(
        ValueError, match='No session of the valid split shows the next'
    ):
        gcl.train('Auto', log, progress=False)


@pytest.mark.slow
def test_diginetica_keeps_its_published_protocol():
    options = {'raw_dir': real_data('diginetica'), 'out': False, 'progress': False}
    with warnings.catch_warnings(action='ignore'):
        run = gcl.train('Popularity', 'diginetica', **options)
    task = run.scored_fit('test').task
    assert len(task.cases['test']) == 60_858 and task.num_items == 43_097
    assert task.lists.keep_seen and not run.metrics.get('is_sampled')
