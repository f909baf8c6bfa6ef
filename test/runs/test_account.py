"""Whatever a run is given is either used, or named."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    KEY,
    edges_of,
    file_of,
    notes,
    offered,
    popularity,
    random_graph,
    rows_of,
    shop,
    train,
    whole,
)

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import read_interactions

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

LOG = shop(num_users=30)
SPELLINGS = {
    'iso': lambda x: x.astype(str),
    'day first': lambda x: x.dt.strftime('%d.%m.%Y %H:%M'),
    'named': lambda x: x.dt.strftime('%b %d, %Y %I:%M %p'),
    'unix': lambda x: x.astype('M8[s]').astype(int),
    'milliseconds': lambda x: x.astype('M8[ms]').astype(int),
    'compact': lambda x: x.dt.strftime('%Y%m%d%H%M%S'),
}


def counted(data, **options):
    return gcl.train('Popularity', data, progress=False, **options)


def random_buys():
    """Nothing in this log tells what a user will buy."""
    rng = np.random.RandomState(0)
    items = np.concatenate([rng.choice(300, 10, replace=False) for _ in range(200)])
    days = pd.to_timedelta(rng.randint(200, size=2000), 'D')
    return pd.DataFrame(
        {
            'user': [f'u{n // 10}' for n in range(2000)],
            'item': [f'i{n}' for n in items],
            't_dat': (pd.Timestamp('2024-01-01') + days).astype(str),
        }
    )


@pytest.mark.parametrize('spelling', SPELLINGS)
@pytest.mark.parametrize('title', ['InvoiceDate', 'purchased_at', 't_dat', 'Zeit'])
def test_the_only_dates_are_the_time_whatever_their_title(title, spelling):
    log = LOG.drop(columns='time').assign(**{title: SPELLINGS[spelling](LOG.time)})
    log.assign(price=1.5, note='ok').to_csv('log.csv', index=False)
    run = counted('log.csv')
    assert run.settings['split'] == 'time' and f'time={title!r}' in notes(run)
    assert run.metrics == counted(LOG).metrics


@pytest.mark.parametrize(
    'form',
    [
        '%d. März %Y',
        '%a %b %d %H:%M:%S %Y',
        '%d/%b/%Y:%H:%M:%S +0000',
        '%Y%m%dT%H%M%SZ',
    ],
)
def test_dates_that_we_cannot_read_ask_for_their_format(form):
    log = LOG.drop(columns='time').assign(x=LOG.time.dt.strftime(form))
    with pytest.raises(ValueError, match='--time-format'):
        counted(log)
    if 'März' not in form:
        assert counted(log, time_format=form).metrics == counted(LOG).metrics


def test_dates_are_found_in_an_index_and_in_east_asian_spelling():
    days, bare = LOG.time.dt.floor('D'), LOG.drop(columns='time')
    expected = counted(bare.assign(time=days)).metrics
    assert counted(bare.set_index(days.values)).metrics == expected
    assert (
        counted(bare.assign(日付=days.dt.strftime('%Y年%m月%d日'))).metrics == expected
    )


def test_several_columns_of_dates_are_named():
    log = LOG.rename(columns={'time': 'ordered'}).assign(shipped=LOG.time)
    with pytest.raises(ValueError, match="'ordered', 'shipped'.*--time-col"):
        counted(log)
    assert "not used: 'shipped'" in notes(counted(log, time_col='ordered'))
    assert "not used: 'shipped'" in notes(counted(LOG.assign(shipped=LOG.time)))
    assert counted(log, split='random').log.time is None


@pytest.mark.parametrize(
    ('title', 'cells'),
    [
        ('phone_no', [1700000001, 1700000002]),
        ('version', ['1.2.10', '1.3.11']),
        ('zip', [45300, 45301]),
        ('title', ['Toy Story 2 (1999)', 'May 2 and more']),
        ('phone', ['555-12-3456', '555-13-3457']),
        ('watch_time', [30, 45]),
        ('returned_at', ['2024-01-01', None]),
    ],
)
def test_other_cells_are_no_dates(title, cells):
    data = read_interactions(rows_of('a,x b,y').assign(**{title: cells}))
    assert 'time' not in data['interacts'] and not data.unread
    assert f'not used: {title!r}' in data.notes[0]


def test_a_date_and_a_time_of_day_are_joined():
    log = LOG.assign(Date=LOG.time.dt.date, time=LOG.time.dt.strftime('%H:%M'))
    assert counted(log).log.time.equal(counted(LOG).log.time)


@pytest.mark.parametrize(
    ('titles', 'codes'),
    [
        ('year month day hour minute second', '%Y %m %d %H %M %S'),
        ('Day Month Year Time', '%d %B %Y %H:%M:%S'),
        ('order_year order_month order_day', '%Y %b %d'),
        ('OrderYear OrderMonth OrderDay OrderHour', '%Y %m %d %H'),
        ('year month', '%Y %m'),
    ],
)
def test_the_units_of_a_time_are_joined(titles, codes):
    units = LOG.time.dt.strftime(codes).str.split(expand=True)
    log = LOG.drop(columns='time').join(units.set_axis(titles.split(), axis=1))
    log.to_csv('log.csv', index=False)
    whole = LOG.assign(time=pd.to_datetime(LOG.time.dt.strftime(codes), format=codes))
    for source in ('log.csv', pd.read_csv('log.csv')):
        run = counted(source)
        assert run.log.time.equal(counted(whole).log.time)
        assert 'not used' not in notes(run)


def test_units_that_were_saved_as_floats_are_joined():
    units = {x: getattr(LOG.time.dt, x) * 1.0 for x in ('year', 'month', 'day')}
    log = LOG.assign(**units).drop(columns='time')
    log.to_csv('log.csv', index=False)
    days = counted(LOG.assign(time=LOG.time.dt.floor('D'))).log.time
    assert counted('log.csv').log.time.equal(days) and counted(log).log.time.equal(days)


def test_a_piece_with_units_goes_on_with_its_log():
    units = {x: getattr(LOG.time.dt, x) for x in ('year', 'month', 'day')}
    log = LOG.assign(**units).sort_values('time').drop(columns='time')
    log = log.drop_duplicates()
    run = counted(log[-20:], warm_start=counted(log[:-20]))
    assert run.log.time.equal(counted(log).log.time)


def test_a_year_alone_or_beside_a_date_is_not_the_time():
    assert counted(LOG.drop(columns='time').assign(year=1999)).log.time is None
    log = LOG.rename(columns={'time': 'bought'}).assign(year=1999, month=1)
    assert counted(log).log.time.equal(counted(LOG).log.time)


def test_each_unused_column_is_named_with_its_kinds_and_option():
    text = 'user,item,event / a,x,purchase / b,y,dislike / c,y,dislike / d,z,purchase'
    said = notes(popularity(file_of('a.csv', text)))
    assert "'event' (the kinds 'dislike', 'purchase'; --event-col" in said
    text = 'USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE / u1,a,RATING,10 / u2,b,RATING,1'
    said = notes(popularity(file_of('b.csv', text)))
    assert said.count("'EVENT_TYPE'") == said.count("'EVENT_VALUE'") == 1
    assert '--rating-col' in said


def test_the_attributes_of_a_graph_are_used_or_named():
    data = random_graph()
    count = data[KEY].num_edges
    data[KEY].timestamp = 1_700_000_000 + torch.randperm(count)
    data[KEY].stars, data['user'].age, data.shop = (
        torch.ones(count),
        torch.ones(13),
        'x',
    )
    run = counted(data)
    assert run.settings['split'] == 'time'
    assert f"'shop', 'user.age', '{KEY[1]}.stars'" in notes(run)


def test_the_other_files_of_a_folder_are_named():
    file_of('shop/train.csv', 'user,item / a,x / b,y')
    friends = file_of('shop/friends.csv', 'user,friend / a,b')
    assert "Not used in 'shop': 'friends.csv'" in notes(popularity('shop'))
    assert 'Not used' not in notes(popularity('shop', relations=friends))


@pytest.mark.parametrize(
    ('columns', 'options'),
    [
        (['user', 'item', 't_dat'], {'time_col': 't_dat'}),
        (['user', 'item'], {}),
        (['item', 'user'], {'split': 'leave-one-out'}),
        (['user', 'item', 't_dat'], {'split': 'random'}),
    ],
)
def test_no_relation_gives_the_held_out_pairs_away(columns, options):
    buys = random_buys()
    run = train('MultiViewGCL', buys, relations=buys[::2][columns], **options)
    graph, held = run.task.split.train, run.task.targets['test'].T.tolist()
    assert not {*map(tuple, held)} & {
        *map(tuple, graph['relation'].edge_index.T.tolist())
    }
    assert graph['relation'].num_edges > 600 and run.metrics['test']['recall@20'] < 0.12


def test_a_second_relation_of_a_graph_gives_nothing_away():
    data = read_interactions(random_buys()[['user', 'item']])
    data.target_edge_type = key = data.edge_types[0]
    data['item', 'carted_by', 'user'].edge_index = data[key].edge_index[:, ::2].flip(0)
    assert train('MultiViewGCL', data).metrics['test']['recall@20'] < 0.12


HEADER = 'user_id:token\titem_id_list:token_seq\titem_id:token'


@pytest.mark.parametrize(
    'first', ['s1\ta b\tc', 's1\ta\tb / s1\ta b\tc', 's1\ta b\tc / s1\ta\tb']
)
def test_the_sequences_of_recbole_keep_their_items_in_order(first):
    file_of('sess/train.tsv', f'{HEADER} / {first} / s2\tb d\te / s3\ta\tb')
    file_of('sess/test.tsv', f'{HEADER} / s1\ta b c\te')
    run = train('SASRec', 'sess', valid_ratio=0)
    log = run.log.take(run.log.part == 0)
    found = [log.ids(0)[u] + log.ids(1)[i] for u, i in log.pairs.T.tolist()]
    assert found == ['s1a', 's1b', 's1c', 's2b', 's2d', 's2e', 's3a', 's3b']
    assert {*offered(run, 's1')} == {'d', 'e'}


@pytest.mark.parametrize('given', [[], ['shop/shop.kg', 'shop/shop.link']])
def test_the_triples_of_recbole_are_joined_through_its_links(given):
    file_of(
        'shop/shop.inter', 'user_id:token\titem_id:token / a\t1 / b\t2 / b\t3 / c\t3'
    )
    file_of('shop/shop.link', 'item_id:token\tentity_id:token / 1\te1 / 2\te2')
    titles = 'head_id:token\trelation_id:token\ttail_id:token'
    file_of('shop/shop.kg', f'{titles} / e1\tby\te9 / e2\tby\te9')
    run = whole('MultiViewGCL', 'shop', relations=given, epochs=1)
    assert edges_of(run)['item', 'shop kg', 'tailid'] == {('1', 'e9'), ('2', 'e9')}
    assert sorted(run.items) == ['1', '2', '3'] and 'Not used' not in notes(run)
    clicks = whole('MCCLK', 'shop', epochs=1).task.split.train
    assert clicks['describes'].num_edges == 2


@pytest.mark.parametrize(
    'options',
    [
        {'target_event': 'purchse,cart'},
        {'event_col': 'event', 'event_weights': 'purchase=2,view=1,cart=1,purchse=5'},
    ],
)
def test_a_name_that_matches_nothing_is_an_error(options):
    with pytest.raises(ValueError, match="names 'purchse'"):
        popularity(rows_of('a,x,purchase b,x,view b,y,cart', 'event'), **options)


@pytest.mark.parametrize('name', ['horizon', 'half_life', 'age_half_life'])
def test_a_span_needs_its_unit_with_unix_times_too(name):
    log = LOG.assign(time=SPELLINGS['unix'](LOG.time))
    with pytest.raises(ValueError, match=f"'{name}' needs one of the units"):
        gcl.train('Trending', log, **{name: 7})
