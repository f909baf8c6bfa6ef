"""What a run makes of a user's own log, if nothing else is asked for."""

from pathlib import Path

import pandas as pd
import pytest
import scipy.sparse
import torch
from helpers import (
    graph,
    learned,
    notes,
    offered,
    popularity,
    rows_of,
    small_demo,
    steady_log,
    timed_log,
    train,
)

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore:.*popular items')

G = steady_log()
AT_1 = {'cutoffs': [1], 'monitor': 'recall@1', 'split': 'time'}


def default(model, data, **options):
    return gcl.train(model, data, progress=False, **options)


def test_a_log_with_times_is_split_by_time_and_all_of_it_is_served():
    run = default('ItemKNN', G)
    assert run.settings['split'] == 'time'
    assert run.metrics == default('ItemKNN', G, split='time').metrics
    assert run.metrics != default('ItemKNN', G, split='random').metrics
    fits = run.scored_fit('valid'), run.before_refit, run
    assert [fit.model.edge_index.size(1) for fit in fits] == [162, 180, 200]


def test_no_refit_serves_the_model_of_the_test(cli):
    G.to_csv('log.csv', index=False)
    cli('train ItemKNN --data log.csv --no-refit --out run')
    run = gcl.Run.load('run')
    assert len(learned(run)) == 180 and not Path('run/refit').exists()
    assert run.metrics == run.evaluate() == default('ItemKNN', G).metrics
    assert 'i9' not in offered(run, 'u0')  # It is held out, but still known.


@pytest.mark.parametrize(
    ('log', 'options', 'split'),
    [
        (G.drop(columns='time'), {}, 'random'),
        (G.assign(time='2024-01-01'), {}, 'random'),
        (G.sort_values('time'), {'row_order': True}, 'time'),
        (G, {'row_order': True}, 'leave-one-out'),  # It is sorted by user.
    ],
)
def test_a_log_without_usable_times(log, options, split):
    assert default('Popularity', log, **options).settings['split'] == split


def test_published_data_keeps_its_protocol():
    data = small_demo('RGCL')
    data.protocol = 'published'
    run = default('Popularity', data)
    assert (run.settings['split'], run.settings['min_rating']) == ('random', None)
    assert run.before_refit is None and run.task.protocol == 'published'
    assert train('SASRec', data, epochs=1).settings['split'] == 'leave-one-out'


def test_ratings_are_split_by_time_too():
    run = default('UserItemBias', log := timed_log())
    first = run.log.time[run.log.part == 2].min().item()
    assert len(run.before_refit.model.rating) == len(
        log[log.time < first].drop_duplicates(['user', 'item'])
    )


@pytest.mark.parametrize(
    ('column', 'cells', 'cause', 'way_on'),
    [
        (
            'time',
            ['01/02/2024', '02/03/2024'],
            'two ways.*--time-format',
            {'split': 'random'},
        ),
        (
            'rating',
            ['good', '4'],
            "without a number for 'rating'",
            {'min_rating': None},
        ),
    ],
)
def test_a_column_that_the_defaults_need_must_be_readable(column, cells, cause, way_on):
    log = G.assign(**{column: cells * 100})
    with pytest.raises(ValueError, match=cause):
        default('Popularity', log)
    assert len(learned(default('Popularity', log, **way_on))) == 200


@pytest.mark.parametrize('last', ['', 'u1,b,1,9'])
def test_a_later_dislike_hides_nothing_at_the_cut(last):
    log = rows_of(f'u1,a,5,1 u2,b,5,2 u3,b,5,3 u2,c,5,4 u1,c,5,5 {last}', 'rating time')
    run = popularity(log, test_ratio=0.2, min_rating=3, **AT_1)
    assert run.metrics['test']['recall@1'] == 0


def test_a_later_repeat_takes_no_pair_out_of_training():
    log = rows_of('u1,a,1 u2,a,2 u2,b,3 u1,c,4 u1,a,5', 'time')
    run = popularity(log, test_ratio=0.25, repeats='last', refit=False, **AT_1)
    assert [*learned(run)] == ['u1,a', 'u2,a', 'u2,b']
    assert run.task.graph[run.task.edge_type].time.tolist() == [1, 2, 3]


def test_only_earlier_rows_decide_the_core():
    log = rows_of('u1,a,1 u1,b,2 u2,a,3 u2,b,4 u3,a,5 u3,b,6', 'time')
    run = popularity(log, test_ratio=0.17, k_core=2, **AT_1)
    assert [*learned(run.before_refit)] == ['u1,a', 'u1,b', 'u2,a', 'u2,b']
    assert len(learned(run)) == 6


@pytest.mark.parametrize('split', ['time', 'leave-one-out'])
def test_every_timed_relation_is_cut(split):
    data, views = (
        graph([[0, 0], [1, 0], [1, 1], [0, 1]], 2, 3),
        ('user', 'views', 'item'),
    )
    data['likes'].time = torch.tensor([1, 2, 3, 4])
    data[views].edge_index, data[views].time = (
        torch.tensor([[0, 0], [1, 2]]),
        torch.tensor([2, 9]),
    )
    data['item', 'rev_views', 'user'].edge_index = data[views].edge_index.flip(0)
    ratio = 0.25 if split == 'time' else None
    run = popularity(data, edge_type='likes', split=split, test_ratio=ratio)
    before, after = (x.task.split.train for x in (run.before_refit, run))
    assert before[views].time.tolist() == [2] and after[views].time.tolist() == [2, 9]
    assert before['rev_views'].edge_index.tolist() == [[1], [0]]


@pytest.mark.parametrize('keep_seen', [False, True])
def test_rows_that_are_not_later_are_not_scored(keep_seen):
    run = default('Popularity', G, keep_seen=keep_seen)
    with pytest.raises(ValueError, match='no later log: the run has 200 of its rows'):
        run.evaluate(G)
    with pytest.raises(ValueError, match='1 precede the end'):
        run.evaluate(rows_of('u0,i20,5', 'time'))
    counts = run.evaluate(rows_of('u0,i20,5 u0,i21,500', 'time'))['counts']
    assert (counts['pairs'], counts['earlier_rows']) == (1, 1)


def test_a_low_rating_is_no_like_and_is_not_offered_again(cli):
    log = rows_of('u1,a,5 u2,b,1 u3,b,1 u3,c,5', 'rating')
    run = popularity(log)
    assert offered(run, 'u1') == ['c'] and '2 row(s) rated below 3' in notes(run)
    log.to_csv('log.csv', index=False)
    for out, value in (('a', '1'), ('b', 'none')):
        cli(
            'train Popularity --data log.csv --valid-ratio 0 --test-ratio 0 '
            f'--out {out} --min-rating {value}'
        )
        assert offered(gcl.Run.load(out), 'u1') == ['b', 'c']


@pytest.mark.parametrize(
    ('ratings', 'likes'),
    [
        ([1, 2, 3, 4, 5], [3, 4, 5]),
        ([0.5, 2.5, 3, 5], [3, 5]),
        ([4, 5], [4, 5]),
        ([1, 5, 6, 9], [6, 9]),
        ([0, 1], [1]),
        ([1], [1]),
        ([-1, 0, 1], [0, 1]),
        ([20, 60, 90], [60, 90]),
        ([1, 2, 3, 80], [1, 2, 3, 80]),  # These are counts.
        ([1, 5000], [1, 5000]),
    ],
    ids=str,
)
def test_the_middle_of_a_scale(ratings, likes):
    run = popularity(
        pd.DataFrame({'user': 'u', 'item': map(str, ratings), 'rating': ratings})
    )
    assert [*learned(run)] == [f'u,{x}' for x in likes]


def test_a_matrix_may_hold_counts():
    assert len(learned(popularity(scipy.sparse.csr_array([[1, 5], [2, 0]])))) == 3


@pytest.mark.parametrize('repeats', ['first', 'last', 'sum'])
def test_the_latest_rating_decides(repeats):
    log = rows_of('u1,a,1,2 u1,a,5,1 u2,b,1,3 u2,b,5,4 u3,a,5,5', 'rating time')
    run = popularity(log, repeats=repeats)
    assert learned(run) == {'u2,b': 1, 'u3,a': 1}
    assert offered(run, 'u1', keep_seen=True) == ['b']


@pytest.mark.parametrize('spelling', ['\N{MINUS SIGN}2', '(2)', '2-', '(2.0)'])
def test_a_return_as_accounts_write_it(spelling):
    run = popularity(rows_of(f'u1,a,2 u1,a,{spelling} u2,b,1', 'quantity'))
    assert learned(run) == {'u2,b': 1}


def test_unreadable_quantities_are_an_error_only_beside_returns():
    assert len(learned(popularity(rows_of('u1,a,2 u2,b,some', 'quantity')))) == 2
    with pytest.raises(ValueError, match="without a number for 'quantity'.*some"):
        popularity(rows_of('u1,a,2 u1,a,-2 u2,b,some', 'quantity'))


@pytest.mark.parametrize('options', [{}, {'weight_col': 'quantity', 'repeats': 'sum'}])
def test_a_negative_quantity_takes_a_purchase_back(options):
    run = popularity(rows_of('u1,a,2 u1,a,-2 u2,b,1', 'quantity'), **options)
    assert [*learned(run)] == ['u2,b'] and offered(run, 'u2') == []
    assert '1 row(s) with a negative quantity' in notes(run)


def test_a_return_undoes_only_as_much_as_was_bought_before_it():
    log = (
        'u,a,6,1 u,a,-2,2 u,b,-5,1 u,b,1,2 u,c,2,1 u,c,-3,2 u,c,3,3 '
        'u,d,0.1,1 u,d,0.2,2 u,d,-0.3,3'
    )
    run = popularity(rows_of(log, 'n time'), weight_col='n', repeats='sum')
    assert learned(run) == {'u,a': 4, 'u,b': 1, 'u,c': 3}


@pytest.mark.parametrize(
    'times',
    [
        ('2024-01-01', '2024-01-31'),
        ('1704067200', '1706659200'),
        ('1704067200000', '1706659200000'),
        ('1704067200000000000', '1706659200000000000'),
        ('20240101', '20240131'),
        ('20240101120000', '20240131120000'),
    ],
    ids=str,
)
def test_a_half_life_is_measured_in_the_unit_of_the_times(times):
    run = popularity(rows_of('u1,a,{} u2,b,{}'.format(*times), 'time'), half_life='30d')
    assert learned(run) == {'u1,a': 1, 'u2,b': 2}
    assert 'from 2024-01-01' in notes(run)


def test_where_the_unit_is_unclear_the_run_asks():
    log = rows_of('u1,a,0 u2,b,60', 'time')
    with pytest.raises(ValueError, match='unit of the times is unclear'):
        popularity(log, half_life='1min')
    for options in ({'half_life': 60}, {'half_life': '1min', 'time_format': 'unix'}):
        assert learned(popularity(log, **options)) == {'u1,a': 1, 'u2,b': 2}


def test_a_date_in_the_future_does_not_set_the_present():
    log = rows_of('u1,a,2024-01-01 u2,b,2024-01-31 u3,c,9999-12-31', 'time')
    with pytest.warns(UserWarning, match="future.*'u3', 'c' at 9999-12-31"):
        run = popularity(log, half_life='30d')
    assert learned(run) == {'u1,a': 1, 'u2,b': 2, 'u3,c': 2}
    assert run.evaluate(rows_of('u1,b,2024-02-01', 'time'))['counts']['pairs'] == 1


def test_common_repeats_are_remarked_on():
    log = pd.concat([G, G[:50].assign(time=G.time + 1)])
    assert (
        '20% of the positives, repeat a pair. Lists hold only new items: '
        'to offer repeats, pass --keep-seen' in notes(popularity(log))
    )
    assert '--keep-seen' not in notes(popularity(log, keep_seen=True)) + notes(
        popularity(G)
    )


def test_a_sequence_reads_a_repeat_and_can_predict_one():
    run = default('SASRec', G, epochs=1)
    once, again = (run.recommend(history=x.split()) for x in ('i1 i2', 'i1 i2 i1'))
    assert [line.score for line in once] != [line.score for line in again]
    log = pd.concat([G, G.assign(time=G.time + 200)])
    run = default('SASRec', log, epochs=1, keep_seen=True)
    assert run.model.events.size(1) == 400 and 'i9' in offered(run, 'u0')
    assert run.before_refit.task.targets['test'].size(1) == 40


def test_a_basket_is_left_out_while_past_purchases_stay():
    run = popularity(rows_of('u1,a u2,a u2,b'), keep_seen=True)
    run.export('out')
    for served in (run, ExportedRun.load('out')):
        assert (
            offered(served, history='a') == offered(served, 'u2', history='a') == ['b']
        )
        assert offered(served, 'u1', history='b') == ['a']
        assert offered(served, history='a', keep_seen=True) == ['a', 'b']


@pytest.mark.parametrize('split', [None, 'leave-one-out'])
def test_a_sequence_model_is_compared_on_the_same_targets(split):
    options = {'seeds': 1, 'epochs': 1, 'out': 'all', 'progress': False}
    result = gcl.compare(['ItemKNN', 'SASRec'], G, split=split, **options)
    assert [row['model'] for row in result.rows] == ['ItemKNN', 'SASRec', 'Popularity']
    knn, sas = (gcl.Run.load(path) for path in sorted(Path('all').iterdir()))
    assert knn.task.targets['test'].equal(sas.task.targets['test'])
    assert knn.baseline['test'] == sas.baseline['test']
    assert knn.settings['split'] == (split or 'time')
