"""A warm start appends rows to the old run's log."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    learned,
    notes,
    offered,
    popularity,
    rows_of,
    steady_log,
    timed_log,
    train,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_geometric_gcl as gcl

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)'),
    pytest.mark.usefixtures('short_blends'),
]

LOG = timed_log(num_users=60).drop(columns='rating')
OLD, NEW = LOG[LOG.time < 90], LOG[LOG.time >= 90]


def warm(first, second, columns='', later=None, **options):
    old = popularity(rows_of(first, columns), **options)
    return popularity(rows_of(second, columns), warm_start=old.path, **later or {})


def table_of(log):
    columns = {
        k: log.columns[k].tolist()
        for k in ('time', 'edge_weight', 'rating', 'quantity')
    }
    kinds = [log.context.event_kinds[n] for n in log.columns['event']]
    return log.ids(0), log.ids(1), log.pairs.tolist(), kinds, str(columns)


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from(['windows', 'users', 'samples']))
def test_any_way_of_handing_a_log_over_gives_the_same_log(seed, way):
    """Rows of one user and one time, identical ones too, come within one piece."""
    rng, log = np.random.RandomState(seed), timed_log(seed, num_users=12, num_items=10)
    log['rating'] = log.rating.clip(3).where(rng.rand(len(log)) > 0.1)
    log['n'], log['event'] = (
        rng.choice([-1, 2, 2], len(log)),
        rng.choice(['a', 'b'], len(log)),
    )
    log = pd.concat([log, log.sample(10, random_state=seed)]).sort_values(
        'time', kind='stable'
    )
    log['time'] = 1_704_067_200 + 86_400 * log.time
    keys = {
        'windows': log.time,
        'users': log.user,
        'samples': log.user + log.time.astype(str),
    }[way]
    rank = keys.map(
        {
            x: n
            for n, x in enumerate(
                sorted(set(keys))
                if way == 'windows'
                else rng.permutation(keys.unique())
            )
        }
    )
    ends = np.linspace(0, rank.max() + 1, rng.randint(3, 6))
    pieces = [
        log[rank.between(a - rng.randint(4), b + rng.randint(4))]
        for a, b in pairwise(ends)
    ]
    options = {'weight_col': 'n', 'event_col': 'event', 'event_weights': 'a=1,b=2'}
    first, *rest = (pieces[n] for n in rng.permutation(len(pieces)))
    run = popularity(first, **options)
    for piece in rest:
        run = popularity(piece, warm_start=run.path)
    assert table_of(run.log) == table_of(popularity(log, **options).log)
    assert len(run.log) == len(log)


def test_a_row_that_repeats_a_pair_counts_again():
    run = warm('u1,a,1 u1,a,2 u2,b,3', 'u1,a,4', 'time', repeats='sum')
    assert learned(run) == {'u1,a': 3, 'u2,b': 1}


def test_rows_that_the_run_has_count_once():
    first = 'u2,b,1 u2,c,2 u3,b,3 u1,a,4 u1,a,5'
    run = warm(first, 'u1,a,4 u1,a,5 u4,a,6', 'time', repeats='sum')
    assert learned(run)['u1,a'] == 2
    assert '1 row(s) are new' in notes(run) and 'has the other 2 already' in notes(run)


def test_pieces_may_spell_their_times_differently():
    old = popularity(rows_of('u,a,2024-01-01 u,b,2024-01-02', 'time'), repeats='sum')
    new = rows_of('u,b,1704153600000 u,a,1704240000000', 'time')
    assert learned(popularity(new, warm_start=old.path)) == {'u,a': 2, 'u,b': 1}
    with pytest.raises(ValueError, match='dates and the other plain numbers'):
        popularity(rows_of('u,c,7', 'time'), warm_start=old.path)


def test_a_piece_with_a_further_column_doubles_no_row():
    old = popularity(rows_of('u,a,1 u,b,2 u,c,3', 'time'), repeats='sum')
    new = popularity(
        rows_of('u,a,1,5 u,b,2,1 u,d,4,5', 'time rating'), warm_start=old.path
    )
    assert len(new.log) == 4 and learned(new) == {'u,a': 1, 'u,c': 1, 'u,d': 1}


def test_a_user_grows_into_the_core():
    assert 'u3,a' in learned(warm('u1,a u1,b u2,a u2,b u3,a', 'u3,b', k_core=2))


def test_a_piece_may_have_only_dislikes():
    assert offered(warm('u1,a,5 u2,b,5', 'u1,b,1', 'rating', min_rating=3), 'u1') == []


@pytest.mark.parametrize(('drops', 'items'), [(False, []), (True, ['b'])])
def test_a_dislike_stays_unless_missing_rows_are_dropped(drops, items):
    first, second = 'u1,a,5 u2,b,5 u1,b,1', 'u1,a,5 u2,b,5 u3,a,5'
    run = warm(first, second, 'rating', {'drop_missing': drops}, min_rating=3)
    assert offered(run, 'u1') == items


@pytest.mark.parametrize('log', ['u2,c', 'u2,b'])
def test_the_old_cells_of_an_item_table_stay(log):
    def shelves(**cells):
        return {'items': pd.DataFrame(cells.items(), columns=['item', 'shelf'])}

    run = warm(
        'u1,a u1,b u2,a',
        log,
        '',
        shelves(c='pots', a='mugs'),
        **shelves(a='tea', b='tea'),
    )
    assert [run.item_info(item)['shelf'] for item in 'abc'] == ['mugs', 'tea', 'pots']


def test_in_the_order_of_rows_the_new_ones_are_the_latest():
    for second in ('u3,c', 'u1,a u2,b u3,c'):
        run = warm('u1,a u2,b', second, row_order=True, half_life=1)
        assert learned(run) == {'u1,a': 1, 'u2,b': 2, 'u3,c': 4}


def test_a_changed_setting_reaches_the_old_rows_or_is_refused():
    later, options = {'event_weights': 'buy=5,view=1'}, {'event_col': 'event'}
    run = warm(
        'u1,a,buy',
        'u2,b,buy u2,c,view',
        'event',
        later,
        event_weights='buy=1',
        **options,
    )
    assert learned(run) == {'u1,a': 5, 'u2,b': 5, 'u2,c': 1}
    with pytest.raises(ValueError, match="'event_col' cannot reach the rows"):
        warm('u1,a,buy', 'u2,b,buy', 'event', later | options)


@pytest.mark.parametrize('refit', [None, False])
def test_every_row_is_learned_and_no_score_has_seen_a_later_one(refit):
    old = gcl.train('ItemKNN', steady_log(), refit=refit, progress=False)
    rows = rows_of('u0,i6,500 u0,i10,501 u0,i20,502', 'time')
    new = gcl.train('ItemKNN', rows, warm_start=old.path, progress=False)
    assert len(new.log) == 203 and len(learned(new)) == 202
    later = old.evaluate(rows)
    assert later['counts']['pairs'] == 2
    for run in (new, gcl.Run.load(new.path)):
        assert run.evaluate() == run.metrics and not run.metrics['valid']
        assert run.metrics['test'] == later['later']
        assert run.baseline['test'] == later['baseline']['later']


@pytest.mark.parametrize('name', ['XSimGCL', 'GraphFilter', 'SASRec', 'Blend', 'Auto'])
def test_the_new_rows_are_learned_beside_the_old(name):
    old = train(name, OLD, out='old', epochs=1)
    log = LOG if name in ('GraphFilter', 'Blend') else NEW  # Either may be given.
    new = train(name, log, warm_start='old', out='new', epochs=1)
    assert type(new.model) is type(old.model)
    assert learned(new).keys() == set(LOG.user + ',' + LOG.item)
    assert new.metrics['test'] == old.evaluate(NEW)['later']
    again = train(name, log, out='new', resume=True, epochs=1)
    assert (again.metrics, again.recommend('u0')) == (new.metrics, new.recommend('u0'))


def test_a_split_holds_out_only_rows_after_all_that_the_old_run_has_learned():
    train('EASE', OLD, refit=True, out='old')
    run = train(
        'EASE',
        LOG,
        warm_start='old',
        split='time',
        test_ratio=0.4,
        valid_ratio=0.4,
        refit=True,
    )
    assert run.log.time[run.log.part > 0].min() > 90 and run.metrics['valid']
    assert learned(run).keys() == set(LOG.user + ',' + LOG.item)


def test_an_inherited_ratio_of_0_hides_no_test_file():
    train(data=OLD, valid_ratio=0, test_ratio=0, out='old')
    Path('log').mkdir()
    NEW[NEW.time < 100].to_csv('log/train.csv', index=False)
    test = LOG.drop_duplicates(['user', 'item']).query('time >= 100')
    test.to_csv('log/test.csv', index=False)
    run = train(data='log', warm_start='old')
    assert run.metrics['test'] == run.evaluate(test)['later']


@pytest.mark.parametrize('name', ['XSimGCL', 'Blend'])
def test_few_new_rows_get_a_short_training_day_after_day(name):
    def own(run):
        return run.settings.get('members', {}).get('XSimGCL', run.settings)

    def table(run):
        model = run.model.members[1] if name == 'Blend' else run.model
        return model.embedding[run.users.index('u0')]

    runs = [gcl.train(name, OLD, out='0', progress=False)]
    for day, rows in enumerate((NEW[NEW.time < 97], NEW[NEW.time >= 97])):
        runs.append(
            gcl.train(name, rows, warm_start=f'{day}', out=f'{day + 1}', progress=False)
        )
        assert torch.cosine_similarity(table(runs[-1]), table(runs[0]), 0) > 0.99
    first, second, third = (own(run)['learning_rate'] for run in runs)
    assert first > second == third and own(runs[2])['epochs'] == 1

    task = gcl.tasks.RankingTask(runs[2].task.split, replay=1)
    drawn = [
        f'{runs[2].users[user]},{runs[2].items[item]}'
        for batch in task.batches(torch.device('cpu'))
        for user, item in zip(
            batch['user'].src_index, batch['item'].dst_pos_index, strict=True
        )
    ]
    new = learned(runs[2]).keys() - learned(runs[1]).keys()
    assert new < set(drawn) and len(drawn) == 2 * len(new)
