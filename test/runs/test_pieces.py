"""A later piece, a relation and a history are read as the run has read its log."""

from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from helpers import edges_of, file_of, offered, popularity, rows_of, shop, whole
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

DAY_ZERO = pd.Timestamp('1899-12-30')
DATES = {
    **{
        form: lambda x, form=form: x.strftime(form)
        for form in (
            *('%Y-%m-%d', '%Y-%m-%dT%H:%M:%S+02:00', '%d/%m/%Y', '%m/%d/%Y %I:%M %p'),
            *('%d.%m.%Y %H:%M', '%d %b %Y', '%Y%m%d', '%Y%m%d%H%M%S', '%m.%Y'),
        )
    },
    'seconds': lambda x: int(x.timestamp()),
    'milliseconds': lambda x: int(x.timestamp()) * 1000,
    'days': lambda x: (x - DAY_ZERO) / pd.Timedelta('1D'),
    'counter': lambda x: 400 * x.dayofyear,
}
NUMBERS = {
    'plain': str,
    'point': lambda x: f'{x:,.10g}',
    'comma': lambda x: f'{x:,.10g}'.translate(str.maketrans(',.', '.,')),
    'accounts': lambda x: f'({-x:.2f})' if x < 0 else f'{x:.2f} €',
}
IDS = {
    'text': lambda n, row: f'x{n}',
    'zeros': lambda n, row: f'{n:03}',
    'floats': lambda n, row: f'{n}.0' if row % 7 > 3 else str(n),
    'versions': lambda n, row: f'{n / 2:.1f}',
    'accents': lambda n, row: normalize(('NFC', 'NFD')[row % 2], f'café {n}'),
    'words': lambda n, row: 'NA' if row % 9 == 0 else f' w{n}',
}


def table_of(log):
    names = 'time', 'edge_weight', 'quantity'
    columns = {name: log.columns[name].tolist() for name in names}
    kinds = [log.context.event_kinds[n] for n in log.columns['event']]
    return log.ids(0), log.ids(1), log.pairs.tolist(), kinds, columns, log.clock


def times_of(run):
    return [run.log.clock.spell(x)[:10] for x in run.log.time.tolist()]


@settings(max_examples=60)
@given(st.integers(0, 999), *(st.sampled_from([*x]) for x in (DATES, NUMBERS, IDS)))
def test_pieces_give_the_log_that_the_whole_does(seed, date, number, name):
    """The first row shows how the log is spelled. Any other may fit several
    spellings."""
    rng = np.random.RandomState(seed)
    days = pd.to_timedelta(rng.choice([0, 1, 2, 31, 33, 110], 24), 'D')
    times = [
        pd.Timestamp('2024-01-25 10:30'),
        *(pd.Timestamp('2024-01-03 09:00') + days),
    ]
    amounts = [2.5, *rng.choice([1, 1200, 1200, -1, 0.125], 24)]
    users, items = ([1, *rng.randint(6, size=24)] for _ in range(2))
    lines = [
        f'{IDS[name](user, row)};{IDS[name](item, row // 2)};{DATES[date](time)};'
        f'{NUMBERS[number](float(amount))};{rng.choice(["buy", "Buy", "view"])};{row}'
        for row, (user, item, time, amount) in enumerate(
            zip(users, items, times, amounts, strict=True)
        )
    ]

    def read(name, rows, **options):
        text = ' / '.join(['user;item;time;amount;event;order', *rows])
        return popularity(file_of(name, text), **options)

    options = {'weight_col': 'amount', 'event_col': 'event', 'target_event': 'buy'}
    lines[0] = lines[0].replace('view', 'buy')
    ends = sorted(rng.choice(np.arange(1, 25), 2, replace=False))
    run = read('first.csv', lines[: ends[0]], **options)
    for piece in (lines[ends[0] : ends[1]], lines[ends[1] :]):
        run = read('piece.csv', piece, warm_start=run.path)
    assert table_of(run.log) == table_of(read('whole.csv', lines, **options).log)
    assert len(run.log) == 25


def test_a_piece_keeps_the_order_of_day_and_month():
    old = popularity(rows_of('a,x,28/02/2024 b,y,29/02/2024', 'time'))
    new = rows_of('a,x,01/03/2024 b,x,02/03/2024', 'time')
    assert times_of(popularity(new, warm_start=old.path))[2:] == [
        '2024-03-01',
        '2024-03-02',
    ]
    assert old.evaluate(new)['counts']['earlier_rows'] == 0
    links = rows_of('a,x,01/02/2024', 'time')
    run = popularity(new, warm_start=old.path, relations=links)
    assert run.log.context['relation'].time.tolist() == [
        pd.Timestamp('2024-02-01').timestamp()
    ]


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('user,item,time,rating / a,x,,5 / a,y,01/03/2024,5', 'without a time'),
        ('user,item,time,rating / a,x,03/25/2024,5', 'does not have the day first'),
        ('user,item,rating / a,x,5', 'the new rows have none'),
        ('user,item,time,score / a,x,01/03/2024,1', "column 'rating'"),
        ('user,item,time,rating / a,x,01/03/2024,good', 'without a number'),
        ('user,item,time,rating / a,x,01/03/2024,9 / b,x,01/03/2024,4', 'one scale'),
    ],
)
def test_a_piece_that_does_not_fit_is_an_error(text, cause):
    rows = ' '.join(f'u{n},x,28/02/2024,{1 + n % 5}' for n in range(100))
    old = popularity(rows_of(rows, 'time rating'))
    with pytest.raises(ValueError, match=cause):
        popularity(file_of('new.csv', text), warm_start=old.path)


def test_times_that_were_not_read_are_not_made_up():
    old = popularity(rows_of('a,x,01/03/2024', 'time'))
    with pytest.raises(ValueError, match='--drop-missing.*two ways'):
        popularity(rows_of('a,x,25/03/2024', 'time'), warm_start=old.path)
    assert (
        len(popularity(rows_of('a,x,02/03/2024', 'time'), warm_start=old.path).log) == 2
    )


@pytest.mark.parametrize(('order', 'count'), [(3, 3), (1, 2)])
def test_a_column_that_is_not_read_tells_rows_apart(order, count):
    old = popularity(rows_of('a,x,2024-03-01,1 b,y,2024-03-01,2', 'time order'))
    new = file_of('new.csv', f'user,item,time,order / a,x,2024-03-01,{order}')
    assert len(popularity(new, warm_start=old.path).log) == count


def test_a_grown_log_whose_other_cells_have_changed_doubles_no_row():
    log = shop(num_users=20).assign(status='open')
    old = popularity(log[:-20])
    grown = log.assign(status=np.where(log.index % 4, 'open', 'sent'))
    assert len(popularity(grown, warm_start=old.path).log) == len(log)


@pytest.mark.parametrize('forms', [('NFC', 'NFD'), ('NFD', 'NFC')])
def test_two_spellings_of_an_accent_are_one_id(forms):
    first, second = (normalize(form, 'café') for form in forms)
    old = popularity(rows_of(f'a,{first} b,y'))
    for run in (
        popularity(rows_of(f'b,{second}'), warm_start=old.path),
        popularity(rows_of(f'a,{first} b,y b,{second}')),
    ):
        assert sorted(run.items) == [first, 'y'] and offered(run, 'a') == ['y']
        assert offered(run, history=[second]) == ['y']


@pytest.mark.parametrize(
    ('spelling', 'options'),
    [
        *((name, {}) for name in ('days', '%Y%m%d%H%M%S', '%d/%m/%Y', 'milliseconds')),
        ('milliseconds', {'time_format': 'unix'}),
        ('%Y%m%d', {'time_format': '%Y%m%d'}),
    ],
)
def test_a_history_has_the_times_of_the_log(spelling, options, cli):
    days = pd.to_datetime(['2024-01-09', '2024-01-13', '2024-03-01', '2024-03-01'])
    log = rows_of('a,x a,x a,y b,x').assign(when=[*map(DATES[spelling], days)])
    options |= {'keep_seen': True, 'age_half_life': '7d'}
    run = whole('BuyAgain', log, out='run', **options)
    run.export('export')
    own, history = run.recommend('a'), log[:3].drop(columns='user')
    assert [line.item for line in own] == ['y', 'x']
    for served in (run, ExportedRun.load('export')):
        lines = served.recommend(history=history, keep_seen=True)
        assert [x.score for x in lines] == pytest.approx([x.score for x in own])
    log[:3].assign(user='c').to_csv('c.csv', index=False)
    assert 'c,1,y,1\n' in cli('recommend export --histories c.csv --keep-seen')


def test_a_piece_need_not_have_a_target():
    old = popularity(rows_of('a,x,purchase b,y,view', 'event'), target_event='purchase')
    new = rows_of('a,y,view', 'event')
    assert len(popularity(new, warm_start=old.path).log) == 3
    assert len(popularity(new, warm_start=old.path, forget='b').log) == 2


@pytest.mark.parametrize(('drops', 'count'), [(False, 4), (True, 2)])
def test_a_relation_is_appended(drops, count):
    log = rows_of('a,x b,y c,y d,z')
    old = popularity(log, relations=file_of('pals.csv', 'who,whom / a,b / b,c / c,d'))
    links = file_of('pals.csv', 'who,whom / c,d / new,newer')
    run = popularity(log, warm_start=old.path, relations=links, drop_missing=drops)
    assert run.log.context['pals'].num_edges == count
    assert {('c', 'd'), ('new', 'newer')} <= edges_of(run)['user', 'pals', 'user']


def test_a_piece_of_a_relation_must_fit():
    log = rows_of('a,x,1 b,y,2', 'time')
    old = popularity(log, relations=file_of('pals.csv', 'user,friend,time / a,b,1'))
    for text, cause in (
        ('user,friend / b,a', 'times'),
        ('item,brand / x,y1', 'rename'),
    ):
        with pytest.raises(ValueError, match=cause):
            gcl.train(
                'Popularity',
                log,
                warm_start=old.path,
                relations=file_of('pals.csv', text),
            )
