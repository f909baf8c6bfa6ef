"""A cell gives the id, the number or the date that it stands for, or is refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from logs import learned, pairs, read

from torch_geometric_gcl.data import (
    add_item_table,
    read_interactions,
)

TWO = [('1', '10'), ('2', '11')]
SKIP = {'skip_incomplete': True}


@pytest.mark.parametrize(
    'dtype', ['float64', 'float32', 'object', 'category', 'Float64']
)
@pytest.mark.parametrize('form', ['frame', 'parquet', 'csv', 'json'])
def test_whole_floats_are_the_ids_that_they_stand_for(dtype, form):
    users = pd.Series([1.0, None, 2.0]).astype(dtype)
    source = pd.DataFrame({'user': users, 'item': [10, 12, 11]})
    if form != 'frame':
        options = {'orient': 'records'} if form == 'json' else {}
        getattr(source, f'to_{form}')(f'log.{form}', **options)
        source = f'log.{form}'
    assert pairs(read_interactions(source, **SKIP)) == TWO


@pytest.mark.parametrize(
    'ids',
    [
        *(
            [1.0, 2.5],
            [1.0, 2.0**53],
            [1.0, np.inf],
            np.float32([1, 2**24]),
            ['a', 2.5],
        ),
        *([[1], [2, 3]], ['a', [2]], [{'a': 1}] * 2, [(1,), (2,)], [{1}, {2}]),
        *([True, False], ['a', np.arange(2)]),
    ],
    ids=str,
)
def test_a_cell_that_is_no_single_id_is_refused(ids):
    frame = pd.DataFrame({'user': [1, 2], 'item': ids})
    with pytest.raises(ValueError, match="'item' holds (floating|a list).*row [12]"):
        read_interactions(frame)
    with pytest.raises(ValueError, match="'item' (holds|has ids such as)"):
        add_item_table(read('user,item\n1,1\n'), frame)


@pytest.mark.parametrize('cell', ['[1, 2]', '{"$oid": "a"}', 'true'])
def test_json_that_is_no_single_id_is_refused(cell):
    text = f'{{"user": 1, "item": "[a]"}}\n{{"user": 1, "item": {cell}}}'
    with pytest.raises(ValueError, match="1 row.*'item' holds a list.*row 2"):
        read(text, 'log.jsonl')


def test_a_list_in_parquet_is_no_id():
    pd.DataFrame({'user': [1], 'item': [[1, 2]]}).to_parquet('log.parquet')
    with pytest.raises(ValueError, match="'item' holds a list"):
        read_interactions('log.parquet')


def test_json_keeps_ids_as_they_are_spelled():
    user, item = '0A5B5C5D-0000-4000-8000-00000000000F', '2024-01-01T10:00:00Z'
    assert pairs(read(f'{{"user": "{user}", "item": "{item}"}}', 'a.json')) == [
        (user, item)
    ]
    text = '{"user": 9007199254740993, "item": 1}\n{"user": 2.0, "item": 1}'
    assert read(text, 'a.json').raw_ids['user'] == ['9007199254740993', '2']


def test_an_unused_column_of_a_frame_cannot_fail():
    frame = pd.DataFrame({'user': [1, 2], 'item': [10, 11], 0: [1j, 2j]})
    frame['date'] = pd.period_range('2024-01', periods=2, freq='M')
    frame['rating'], frame['more'] = [[1], object()], pd.interval_range(0, 2)
    data = read_interactions(frame.set_index([[7, 7]]))
    assert pairs(data) == TWO and set(data.unread) == {'rating'}


def test_nan_in_a_matrix_is_no_pair():
    data = read_interactions(scipy.sparse.csr_array([[np.nan, 4], [1, np.nan]]))
    assert pairs(data) == [('0', '1'), ('1', '0')] and '2 cells of NaN' in data.notes[0]


def test_a_column_of_verdicts_is_remarked_on():
    data = read_interactions(scipy.sparse.csr_array([[-1, 1], [-1, 0]]))
    assert pairs(learned(data, min_rating=1)) == [('0', '1')]
    text = 'user,item,clicked\n1,10,1\n1,11,0\n2,11,1\n'
    assert "--rating-col 'clicked' --min-rating 1" in read(text).notes[0]
    assert pairs(learned(read(text, rating_col='clicked'), min_rating=1)) == TWO


@pytest.mark.parametrize(
    ('ratings', 'right'),
    [
        (['4,333333', '5'], [4.333333, 5]),
        (['4,333', '4,5'], [4.333, 4.5]),
        (['', '4'], [np.nan, 4]),
        (['NA', '0,125'], [np.nan, 0.125]),
        (['4,333', '5'], None),
        (['1.234', '4,5'], [1234, 4.5]),
        (['good', '4'], None),
    ],
)
def test_ratings(ratings, right):
    data = read('user;item;rating\n1;10;{}\n2;11;{}\n'.format(*ratings))
    if right is None:
        assert 'without a number' in data.unread['rating']
    else:
        np.testing.assert_allclose(data['interacts'].rating, right, rtol=1e-6)


@pytest.mark.parametrize(('rating', 'quantity'), [('4,5', '1.200'), ('4.5', '1,200')])
def test_one_column_shows_the_decimal_mark_of_another(rating, quantity):
    data = read(f'user;item;rating;qty\n1;10;{rating};{quantity}\n')
    assert data['interacts'].quantity.tolist() == [1200]


def test_the_day_numbers_of_a_spreadsheet_are_dates():
    text = 'user,item,time\n1,10,45365.4166666667\n2,11,45366\n'
    assert read(text)['interacts'].time.tolist() == [1710410400, 1710460800]
    assert read(text, time_format='number')['interacts'].time[1] == 45366


def test_a_row_without_a_rating_is_not_rated_low():
    data = read('user,item,rating\n1,10,\n3,12,1\n2,11,5\n')
    assert pairs(learned(data, min_rating=3)) == TWO
