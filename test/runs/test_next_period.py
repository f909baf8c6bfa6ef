"""Runs that are asked about the time after their log."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import by_user, notes, offered, rows_of, shop, train

import torch_geometric_gcl as gcl

pytestmark = pytest.mark.filterwarnings('ignore:.*no training loop')

LOG = shop()
LAST = LOG['time'].max()


def test_auto_blends_what_adds_and_beats_each_member_on_later_rows(capsys):
    log = shop(num_users=400)
    is_past = log['time'] < LAST - pd.Timedelta('8D')
    options = {'keep_seen': True, 'cutoffs': [5], 'refit': True, 'progress': True}
    run = train('Auto', log[is_past], **options)
    [blend] = [trial for trial in run.trials if trial.get('wins')]
    members = [*run.settings['members']]
    assert members[:2] == ['Trending', 'BuyAgain']
    printed = capsys.readouterr().err
    for name, gains in blend['adds'].items():
        assert f'{name} adds {gains["recall@5"]:+.4f} recall@5' in printed
        share = max(gains.values()) / blend['valid']  # About 1% decides.
        assert share > 0 if name in members else share < 0.02

    found = run.evaluate(log[~is_past])
    assert found['baseline']['cheap']['model'] == 'BuyAgain'
    for name in ('Trending', 'BuyAgain', 'SequentialRules', 'EASE'):
        alone = train(name, log[is_past], **options).evaluate(log[~is_past])
        assert found['later']['recall@5'] > 1.05 * alone['later']['recall@5']


def test_a_blend_is_judged_on_users_that_it_has_not_learned():
    """Nothing here can be foreseen, and yet the weights fit their own users."""
    rng = np.random.RandomState(0)
    log = pd.DataFrame({name: rng.randint(200, size=2000) for name in ('user', 'item')})
    run = train('Auto', log.assign(time=range(2000)), without='SoftmaxGCL')
    assert 'SoftmaxGCL' not in {trial['model'] for trial in run.trials}
    assert run.trials[-1]['valid'] < 0.16
    assert run.metrics['valid']['recall@20'] > run.trials[-1]['valid'] + 0.02


def test_the_served_weights_have_learned_the_test_rows_and_the_tested_ones_have_not():
    run = train('Blend', LOG, members=['Trending', 'EASE'], refit=True, out='run')
    first, tested = (
        run.scored_fit(x).model.weights['linear'] for x in ('valid', 'test')
    )
    assert first.equal(tested) and not first.equal(run.model.weights['linear'])
    warm = train('Blend', shop(1, days=110).tail(30), warm_start='run', refit=None)
    assert warm.model.weights['linear'].equal(run.model.weights['linear'])


def test_validation_chooses_a_short_half_life_where_fashions_pass():
    run = train('Trending', LOG, out='run')
    days = float(run.settings['age_half_life'].removesuffix('d'))
    assert 1 <= days <= 20
    valid = run.metrics['valid']['recall@20']
    assert valid > 1.5 * run.baseline['valid']['recall@20']
    again = train('Trending', LOG, age_half_life=f'{days}d')
    assert again.metrics['valid']['recall@20'] == valid
    resumed = train('Trending', LOG, age_half_life='auto', out='run', resume=True)
    assert resumed.settings == run.settings == gcl.Run.load('run').settings


def test_a_half_life_of_the_rows_is_not_applied_twice():
    lists = (
        train('Trending', LOG, **{name: '3d'}).recommend('u1')
        for name in ('half_life', 'age_half_life')
    )
    first, second = (by_user(lines)['u1'] for lines in lists)
    assert first == second


@pytest.mark.parametrize('name', ['age_half_life', 'history_half_life'])
@pytest.mark.parametrize('model', ['EASE', 'SoftmaxGCL'])
def test_any_model_can_prefer_what_is_recent(model, name):
    plain, timed = train(model, LOG), train(model, LOG, out='run', **{name: 'auto'})
    assert timed.settings[name] not in (None, 'auto')
    assert timed.metrics['valid']['recall@20'] > plain.metrics['valid']['recall@20']
    assert gcl.Run.load('run').recommend('u1') == timed.recommend('u1')
    with pytest.raises(ValueError, match="a 'time' column"):
        train(model, LOG[['user', 'item']], **{name: 5})


def test_a_model_that_cannot_go_by_time_says_so():
    with pytest.warns(UserWarning, match="Popularity does not use 'age_half_life'"):
        train('Popularity', LOG, age_half_life='3d')
    with pytest.raises(ValueError, match="'horizon'"):
        train('ContentBPR', 'demo', horizon='3d')


def test_an_item_that_has_stopped_selling_sinks():
    old = pd.DataFrame({'user': [f'old{n}' for n in range(300)], 'item': 'gone'})
    log = pd.concat([old.assign(time=LOG['time'].min()), LOG])
    for model, is_listed in (
        ('Popularity', True),
        ('Trending', False),
        ('Auto', False),
    ):
        with pytest.warns(UserWarning, match='most popular'):
            lines = train(model, log).recommend('new', 10, unknown_users='popular')
        assert ('gone' in by_user(lines)['new']) == is_listed


@pytest.mark.parametrize('model', ['Blend', 'Auto'])
def test_an_item_of_the_table_is_listed_before_its_first_row(model):
    items = pd.DataFrame({'item': [f'i{n}' for n in range(80)] + ['new']})
    items['taste'] = [f't{n % 4}' for n in range(81)]
    members = {'members': ['Trending', 'EASE']} if model == 'Blend' else {}
    run = train(model, LOG, items=items, refit=True, **members)
    ranks = [offered(run, f'u{user}').index('new') for user in range(80)]
    means = np.reshape(ranks, (-1, 4)).mean(0)  # By the users' taste.
    assert means[0] < means[1:].min() - 5


def test_a_horizon_is_the_length_of_each_held_out_part():
    run = train('Popularity', LOG, horizon='7D', keep_seen=True)
    test = LOG['time'] > LAST - pd.Timedelta('7D')
    valid = ~test & (LOG['time'] > LOG['time'][~test].max() - pd.Timedelta('7D'))
    assert run.log.part.bincount().tolist()[1:] == [valid.sum(), test.sum()]
    by_ratio = train('Popularity', LOG, horizon='7d', test_ratio=0.3, keep_seen=True)
    assert (by_ratio.log.part == 2).float().mean() == pytest.approx(0.3, abs=0.02)


def test_rolling_folds_go_by_the_horizon():
    options = {'seeds': 1, 'folds': 3, 'horizon': '5d', 'progress': False}
    gcl.compare(['Popularity', 'Trending'], LOG, out='folds', **options)
    spans = set()
    for file in Path('folds').rglob('events.pt'):
        log = gcl.Run.load(file.parent).log
        spans.add(tuple(x.item() / 86_400 for x in log.time[log.part == 2].aminmax()))
    starts, ends = np.array(sorted(spans)).T
    assert (ends - starts).tolist() == pytest.approx([4.8] * 3, abs=0.25)
    assert (ends[:-1] < starts[1:]).all()


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ({'horizon': '1y'}, 'leaves nothing to train on'),
        ({'horizon': 7}, "'horizon' needs one of the units"),
        ({'horizon': '7d', 'split': 'random'}, 'only with a split by time'),
        ({'half_life': 'auto'}, "set 'age_half_life' to auto"),
        ({'target_event': 'buy'}, "'event'"),
        ({'without': 'SASRec'}, 'model to leave out'),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        train('Auto', LOG, **options)


def test_only_the_target_event_is_predicted_and_only_it_uses_an_item_up():
    log = rows_of(
        'a,x,view,1 a,y,Buy,2 b,x,Buy,3 b,z,view,4 '
        'a,x,Buy,5 a,z,view,6 b,x,Buy,7 b,y,view,8',
        'event time',
    )
    options = {'target_event': 'buy', 'valid_ratio': 0, 'horizon': 3}
    run = train('BuyAgain', log, **options)
    [[user, item]] = run.task.targets['test'].T.tolist()
    assert (run.users[user], run.items[item]) == ('a', 'x')
    assert run.metrics['test']['mrr@10'] == 1
    assert offered(train('BuyAgain', log, refit=True, **options), 'b') == ['y', 'z']
    with pytest.raises(ValueError, match="the log's events are 'view', 'Buy'"):
        train('BuyAgain', log, target_event='purchase')


@pytest.mark.filterwarnings('ignore:Unknown user')
def test_a_run_that_keeps_seen_items_reports_new_and_repeated_ones_apart():
    run = train('BuyAgain', LOG, keep_seen=True, cutoffs=[3])
    is_test = run.log.part.numpy() == 2
    rows = pd.DataFrame(
        {
            name: np.array(run.log.ids(n))[run.log.pairs[n]]
            for n, name in enumerate('ui')
        }
    )
    had, wanted = (
        x.groupby('u')['i'].agg(set) for x in (rows[~is_test], rows[is_test])
    )
    whole = {'valid_ratio': 0, 'test_ratio': 0, 'keep_seen': True}
    past = LOG[: len(LOG) - is_test.sum()]
    before = train(
        'BuyAgain', past, age_half_life=run.settings['age_half_life'], **whole
    )
    strangers = {'unknown_users': 'popular'}
    for only in ('new', 'again'):
        recalls = []
        lists = by_user(before.recommend(wanted.index, 3, only=only, **strangers))
        for user, items in wanted.items():
            own = had.get(user, set())
            if targets := items - own if only == 'new' else items & own:
                recalls.append(len(targets & {*lists[user]}) / len(targets))
        assert run.metrics['test'][f'{only}_recall@3'] == pytest.approx(
            np.mean(recalls)
        )


def test_scores_come_with_an_interval_and_beside_the_best_timed_baseline(cli):
    LOG.to_csv('log.csv', index=False)
    out = cli('train EASE --data log.csv --keep-seen --out run')
    run = gcl.Run.load('run')
    fit = run.scored_fit('test')
    recall = fit.task.user_scores(fit.model, 'test')[2].numpy()
    margin = 1.96 * recall.std(ddof=1) / len(recall) ** 0.5
    assert run.metrics['test']['recall_margin@20'] == pytest.approx(margin)
    assert f'{recall.mean():.4f} ±{margin:.4f}' in out
    alone = {x: train(x, LOG, keep_seen=True).metrics for x in ('BuyAgain', 'Trending')}
    best = max(alone, key=lambda name: alone[name]['valid']['recall@20'])
    assert (run.baseline['cheap']['model'], best in out) == (best, True)
    assert run.baseline['cheap']['test'] == alone[best]['test']


def test_the_report_has_titles_dates_and_periods():
    titles = {f'i{n}': f'A <b>fine</b> thing, number {n}' for n in range(80)}
    items = pd.DataFrame({'item': [*titles], 'title': [*titles.values()]})
    run = train('Trending', LOG, items=items)
    page = gcl.report(run).read_text()
    assert re.search(r'A &lt;b&gt;fine&lt;/b&gt; thing, number (\d+) \(i\1\)', page)
    rows = re.findall(
        r'<td>(valid|test)</td><td>(2024-[\d :-]+) UTC</td><td>(2024-[\d :-]+)', page
    )
    assert [row[0] for row in rows] == ['valid'] * 4 + ['test'] * 4
    times = [time.strip() for row in rows for time in row[1:]]
    assert times == sorted(times) and pd.Timestamp(times[-1]) == LAST


@pytest.mark.parametrize('model', ['LightGCN', 'Blend'])
def test_a_forgotten_user_is_in_no_file(model, cli):
    log = LOG.replace({'user': {'u1': 'mx-secret'}})
    options = {'members': ['Trending', 'MFBPR']} if model == 'Blend' else {}
    old = train(model, log[:-50], out='old', refit=True, **options)
    later = log[-50:].copy()
    later.iloc[0, 0] = 'mx-secret'
    later.to_csv('later.csv', index=False)
    Path('leavers.txt').write_text('mx-secret\nnobody\n')
    line = f'train {model} --data later.csv --warm-start old --out new'
    with pytest.warns(UserWarning, match="'nobody': there is nothing to forget"):
        new = train(
            model, later, warm_start='old', forget=['mx-secret', 'nobody'], out='same'
        )
    cli(f'{line} --forget-users leavers.txt')
    cli('export new --format numpy')
    count = (log[:-50]['user'] == 'mx-secret').sum() + (
        later['user'] == 'mx-secret'
    ).sum()
    assert f'1 user(s) are forgotten, with {count} row(s)' in notes(new)
    assert len(gcl.Run.load('new').log) == len(new.log) == len(log) - count
    assert set(new.users) == {*log['user']} - {'mx-secret'} and 'mx-secret' in old.users

    def holders(folder):
        files = (x for x in Path(folder).rglob('*') if x.is_file())
        forms = [b'mx-secret', 'mx-secret'.encode('utf-32-le')]
        return [x for x in files if any(form in x.read_bytes() for form in forms)]

    assert holders('old') and not holders('new')
    cli(f'{line} --resume')
    assert 'other users' in cli(f'{line} --resume --forget u2', status=1)
    assert 'only with a warm start' in cli(
        'train EASE --data later.csv --forget u2', status=1
    )


class Newest(gcl.models.ScoringModel):
    def score(self, history):
        return (
            self.edge_index.new_ones(history.shape[0], self.num_items).cumsum(1).float()
        )


def test_a_sequence_model_and_a_class_of_ones_own_can_be_members():
    run = train('Blend', LOG, members=['Trending', 'SASRec', Newest], out='run')
    assert len(run.model.shares) == 3 and run.model.shares.min() > 0
    assert json.dumps(run.settings['members']['Newest']['model']).endswith(':Newest"')
    with pytest.raises(ValueError, match='Newest, a model of your own'):
        gcl.Run.load('run')
    again = gcl.Run.load('run', model=Newest)
    assert again.recommend('u1') == run.recommend('u1')
    forwards, backwards = (again.recommend(history=['i1', 'i2'][::n]) for n in (1, -1))
    assert forwards != backwards


def test_a_later_log_meets_the_baseline_that_validation_chose_even_without_a_decay():
    data = gcl.datasets.Demo()[0]  # Its popular items never change.
    run, alone = (train(name, data, refit=True) for name in ('Popularity', 'Trending'))
    assert alone.settings['age_half_life'] is None
    later = pd.DataFrame({'user': 'new', 'item': run.items[::7], 'time': 1_740_000_000})
    later['user'] += (later.index % 9).astype(str)
    found = run.evaluate(later)['baseline']['cheap']['later']
    assert found == alone.evaluate(later)['later']
