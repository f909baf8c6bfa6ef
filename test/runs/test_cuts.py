"""No row after a cut changes any list at that cut, and the scores are of those lists.

The oracle never looks at a run's split. It trains on the earlier rows alone, asks that
run for its lists, and works out the targets and the metrics with pandas.
"""

import math
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from helpers import by_user, small_demo, timed_log, train
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.runs.source import Source

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*(popular items|no training loop|weights)'),
    pytest.mark.usefixtures('short_blends'),
]

WHOLE, SMALL = {'valid_ratio': 0, 'test_ratio': 0}, {'epochs': 1, 'cutoffs': [5]}
START, DAY = 1_704_067_200, 86_400
ITEMS = pd.DataFrame({'item': f'i{n}', 'shelf': 'abc'[n % 3]} for n in range(0, 70, 3))
OPTIONS = st.fixed_dictionaries(
    {
        'min_rating': st.sampled_from(['middle', None, 2]),
        'keep_seen': st.booleans(),
        'repeats': st.sampled_from(['first', 'last', 'sum']),
        'half_life': st.sampled_from([None, '20d']),
        'k_core': st.sampled_from([0, 2]),
        'reorder': st.booleans(),
        'weight_col': st.sampled_from([None, 'quantity']),
    },
    optional={'event_col': st.just('event'), 'items': st.just(ITEMS)},
).map(lambda x: x | {'event_weights': 'view=1,buy=3,skip=0'} if 'event_col' in x else x)


def shop(seed):
    """A log with ratings, returns and kinds of event."""
    log, rng = timed_log(seed, num_users=60, num_items=30), np.random.RandomState(seed)
    log['rating'] = rng.choice([1, 2, 3, 4, 5, 5, 5], len(log))
    log['quantity'] = rng.choice([-2, -1, 1, 1, 1, 1, 1, 2, 3], len(log))
    log['event'] = rng.choice(['view', 'view', 'view', 'buy', 'buy', 'skip'], len(log))
    return log.assign(time=START + DAY * log.time)


def first_time(run, part):
    return int(run.log.time[run.log.part == ('valid', 'test').index(part) + 1].min())


def likes(log, options):
    """The rows that are likes, and the pairs that are barred, row by row."""
    lowest = {'middle': 3, None: 0}.get(x := options.get('min_rating', 'middle'), x)
    by_pair, rows, barred = {}, [], set()
    largest_first = [name for name in ('rating', 'quantity') if name in log]
    order = [True, *(False for _ in largest_first)]
    for row in log.sort_values(['time', *largest_first], ascending=order).itertuples():
        by_pair.setdefault((row.user, row.item), []).append(row)

    def is_void(row):
        return row.rating < lowest or ('event_col' in options and row.event == 'skip')

    for pair, own in by_pair.items():
        stack = []
        for row in sorted(own, key=lambda x: (x.time, getattr(x, 'quantity', 1) < 0)):
            stack.append([row, max(amount := getattr(row, 'quantity', 1), 0)])
            for entry in reversed(stack) if amount < 0 else ():
                taken = min(entry[1], -amount)
                entry[1], amount = entry[1] - taken, amount + taken
        kept = [row.Index for row, left in stack if left and not is_void(row)]
        kept = [] if own[-1].rating < lowest else kept
        rows += kept
        barred |= {pair} if any(map(is_void, own)) and not kept else set()
    return log.loc[rows], barred


def pairs(log):
    return {*zip(log.user, log.item, strict=True)}


def targets(log, start, options):
    before, barred = likes(log[log.time < start], options)
    now = likes(log, options)[0]
    seen = set() if options.get('keep_seen') else pairs(before)
    return pairs(now[now.time >= start]) - barred - seen


def by_hand(run, held_out, k=5):
    wanted = {}
    for user, item in held_out:
        wanted.setdefault(user, set()).add(item)
    lists, recall, ndcg = (
        by_user(run.stream(wanted, k, unknown_users='popular')),
        [],
        [],
    )
    for user, items in wanted.items():
        ranks = [n for n, item in enumerate(lists.get(user, [])) if item in items]
        best = sum(1 / math.log2(n + 2) for n in range(min(len(items), k)))
        recall.append(len(ranks) / len(items))
        ndcg.append(sum(1 / math.log2(n + 2) for n in ranks) / best)
    return pytest.approx([fmean(recall), fmean(ndcg)], abs=1e-6)


def reported(metrics, prefix=''):
    return [metrics[f'{prefix}recall@5'], metrics[f'{prefix}ndcg@5']]


def lines_at(run, part):
    """Every user's whole list at a cut, with its scores."""
    fit, count = run.scored_fit(part), len(run.items)
    answers = gcl.runs.answers.FitAnswers(fit, part)
    return {x[::2]: x.score for x in answers.stream(k=count)}


def check(name, log, options, parts=('valid', 'test'), **more):
    run = train(name, log, **options, **SMALL, **more)
    for part in parts:
        start = first_time(run, part)
        end = first_time(run, 'test') if part == 'valid' else math.inf
        past = train(name, log[log.time < start], **options, **SMALL, **WHOLE)
        held_out = targets(log[log.time < end], start, options)
        assert reported(run.metrics[part]) == by_hand(past, held_out)
        ours, theirs = (
            lines_at(run, part),
            {x[::2]: x.score for x in past.stream(k=999)},
        )
        assert {key: x for key, x in ours.items() if key[0] in past.users} == theirs


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from(['Popularity', 'ItemKNN', 'EASE', 'GraphFilter', 'LightGCN']),
    OPTIONS,
)
def test_the_lists_at_a_cut_in_time_are_those_of_the_earlier_rows(seed, name, options):
    # A later fit takes the first one's settings, so none may depend on the size.
    paper = {'preset': 'paper', 'batch_size': 64, 'embedding_dim': 8}
    check(name, shop(seed), options | (paper if name == 'LightGCN' else {}))


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from(['Trending', 'BuyAgain', 'SequentialRules', 'EASE']),
    OPTIONS,
)
@pytest.mark.filterwarnings('ignore:BuyAgain lists only')
def test_so_are_the_lists_of_the_models_that_go_by_time(seed, name, options):
    check(name, shop(seed), options | {'age_half_life': '9d', 'history_half_life': 3})


def test_no_test_row_changes_the_weights_or_the_lists_of_a_tested_blend():
    members = ['Trending', 'BuyAgain', 'SequentialRules', 'EASE']
    options = {'members': members, 'keep_seen': True, 'horizon': '15d', **SMALL}
    log = shop(0).drop(columns=['rating', 'quantity'])
    first = train('Blend', log, **options)
    is_test = log.time >= first_time(first, 'test')
    log.loc[is_test, 'item'] = log.item[is_test].to_numpy()[::-1]
    second = train('Blend', log, **options)
    assert first.metrics['test'] != second.metrics['test']
    assert lines_at(first, 'test') == lines_at(second, 'test')


@pytest.mark.parametrize(
    'name', [k for k, x in ZOO.items() if x.task.target == 'items']
)
def test_every_model_is_tested_as_if_it_had_been_trained_at_the_cut(name):
    own = {'shares': [1, 1]} if name == 'Blend' else {}
    log = shop(len(name))
    if ZOO[name].task.name == 'knowledge' or name == 'MultiViewGCL':
        items = sorted({*log['item']})
        tails = [f'e{n % 5}' for n in range(len(items))]
        own['relations'] = pd.DataFrame(
            {'head': items, 'relation': 'is', 'tail': tails}
        )
    check(name, log, own, ['test'], valid_ratio=0)


@pytest.mark.parametrize('title', ['isbn', 'item'])
def test_a_table_of_entities_does_not_tell_which_new_items_are_bought(title):
    log = timed_log(3, num_users=60, num_items=30).sort_values('time')
    log.iloc[-6:, log.columns.get_loc('item')] = ['new0', 'new1'] * 3
    items = [*sorted({*log['item']}), 'never0', 'never1']
    brands = pd.DataFrame({title: items, 'brand': [f'b{len(x)}' for x in items]})
    check('MultiViewGCL', log, {'relations': brands}, ['test'], valid_ratio=0)


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from(['ItemKNN', 'GraphFilter', 'LightGCN']),
    st.sampled_from(['random', 'leave-one-out', 'time']),
    OPTIONS,
)
def test_under_any_split_other_held_out_rows_give_the_same_lists(
    seed, name, split, options
):
    """The parts are fixed, and then the test rows get other items, values and times."""
    first = train(name, shop(seed), split=split, **options, **SMALL)
    log, rng, runs = first.log, np.random.RandomState(seed), []
    is_test = (log.part == 2).numpy()
    for is_changed in (False, True):
        table = pd.DataFrame(
            {
                'user': np.array(log.ids(0))[log.pairs[0]],
                'item': np.array(log.ids(1), object)[log.pairs[1]],
                **{
                    x: log.columns[x].numpy().copy()
                    for x in ('time', 'rating', 'quantity')
                },
            }
        )
        if 'event' in log.columns:
            table['event'] = np.array(log.context.event_kinds)[log.columns['event']]
        if is_changed:
            count = is_test.sum()
            table.loc[is_test, 'item'] = [f'i{n}' for n in rng.randint(70, size=count)]
            table.loc[is_test, 'rating'] = rng.randint(1, 11, count)
            table.loc[is_test, 'quantity'] = rng.randint(-3, 9, count)
            table.loc[is_test, 'time'] += 400 * DAY
        reading = {k: options[k] for k in options.keys() & {'weight_col', 'event_col'}}
        data = gcl.data.read_interactions(table, **reading)
        data['interacts'].held_out_part = log.part
        own = {k: v for k, v in options.items() if k not in reading}
        runs.append(train(name, Table(data), split=split, **own, **SMALL))
    for part in ('valid', 'test'):
        assert lines_at(runs[0], part) == lines_at(runs[1], part)


class Table(Source):
    """A table that is read already, so that its rows can be given their parts."""

    def __init__(self, data):
        super().__init__(pd.DataFrame())
        self.data = data

    def read(self, task, settings, given, old=None):
        return self.data


@pytest.mark.parametrize('name', ['MCCLK', 'MIDGN', 'ContentBPR', 'SimCLR'])
def test_the_other_tasks_score_the_lists_that_they_would_serve(name):
    run = train(name, small_demo(name), **SMALL)
    fit = run.scored_fit('test')
    past = gcl.runs.answers.FitAnswers(fit, 'test')
    held_out = [(past.users[u], past.items[i]) for u, i in fit.task.targets['test'].T]
    prefix = 'served_' * (run.task.name == 'cold-start')
    assert reported(run.metrics['test'], prefix) == by_hand(past, held_out)


@pytest.mark.parametrize('name', ['XSimGCL', 'EASE'])
def test_files_of_ones_own_are_scored_on_the_very_lists_of_the_folder(name):
    log = timed_log().drop_duplicates(['user', 'item']).drop(columns='rating')
    Path('log').mkdir()
    part = pd.cut(log.time, [-1, 60, 80, 999], labels=['train', 'valid', 'test'])
    for label, rows in log.groupby(part, observed=True):
        rows.to_csv(f'log/{label}.csv', index=False)
    run, test = train(name, 'log', refit=None, **SMALL), log[part == 'test']
    assert set(test.user) - set(run.users) and run.before_refit is None
    assert run.model.edge_index.size(1) == len(log) - len(test)
    assert reported(run.metrics['test']) == by_hand(run, pairs(test))

    later = run.evaluate('log/test.csv')
    assert later['later'] == run.metrics['test']
    assert later['baseline']['later'] == run.baseline['test']
    assert later['counts']['unknown_users'] == len(set(test.user) - set(run.users))
    assert later['counts']['unknown_items'] == len(set(test.item) - set(run.items)) > 0
    published = train(name, 'log', protocol='published', **SMALL)
    assert published.metrics['test']['recall@5'] < run.metrics['test']['recall@5']


def test_a_later_log_is_read_as_the_first_was_and_scored_as_a_test_is(cli):
    log, cut = shop(0), START + 80 * DAY
    renamed = log.rename(columns={'user': 'who'})
    renamed[log.time < cut].to_csv('log.csv', index=False)
    renamed[log.time >= cut - 10 * DAY].to_csv('later.csv', index=False)
    run = train('EASE', user_col='who', refit=True, out='run', **SMALL)
    scores = gcl.Run.load('run').evaluate('later.csv')
    assert reported(scores['later']) == by_hand(run, targets(log, cut, {}))
    assert (
        scores['counts']['known_rows']
        == log.time.between(cut - 10 * DAY, cut - 1).sum()
    )
    out = cli('evaluate run --data later.csv')
    assert f'{scores["baseline"]["later"]["recall@5"]:.4f}' in out and 'unknown' in out


def test_cold_and_warm_users_are_scored_apart():
    log = shop(3)
    run = train('EASE', log, **SMALL)
    start = first_time(run, 'test')
    past = train('EASE', log[log.time < start], **SMALL, **WHOLE)
    trained, held_out = (
        set(likes(log[log.time < start], {})[0].user),
        targets(log, start, {}),
    )
    cold = {pair for pair in held_out if pair[0] not in trained}
    assert reported(run.metrics['test'], 'cold_user_') == by_hand(past, cold)
    assert reported(run.metrics['test'], 'warm_user_') == by_hand(past, held_out - cold)


def test_folds_roll_forward_in_time(cli):
    (log := shop(0)).to_csv('log.csv', index=False)
    result = gcl.compare(
        ['EASE'], 'log.csv', folds=3, out='out', progress=False, cutoffs=[5]
    )
    runs = [gcl.Run.load(f'out/ease-0-fold-{n}') for n in (1, 2, 3)]
    starts = [first_time(run, 'test') for run in runs]
    assert starts == sorted(set(starts))
    for run, start, stop in zip(runs, starts, [*starts[1:], math.inf], strict=True):
        past = train('EASE', log[log.time < start], **SMALL, **WHOLE)
        held_out = targets(log[log.time < stop], start, {})
        assert reported(run.metrics['test']) == by_hand(past, held_out)
    *_, ours, theirs = result.rows
    assert (ours['fold'], theirs['model']) == ('all', 'Popularity')
    mean = fmean(run.metrics['test']['recall@5'] for run in runs)
    assert ours['recall@5'] == pytest.approx(mean)
    out = cli('compare EASE --data log.csv --folds 3 --out out --set cutoffs=[5]')
    assert f'| all | 1 | {mean:.4f}' in out.replace('**', '')
