"""Files as programs and people really write them are read, or refused with the
cause."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import pairs, read
from scipy import sparse

from torch_geometric_gcl.data import add_item_table, read_interactions


def lines(*records):
    return '\n'.join(map(json.dumps, records))


def in_form(form, records):
    if form == 'frame':
        return pd.DataFrame(records)
    if form == 'parquet':
        pq.write_table(pa.Table.from_pylist(records), 'log.parquet')
    else:
        Path('log.jsonl').write_text(lines(*records))
    return f'log.{form}'


@pytest.mark.parametrize('form', ['jsonl', 'parquet', 'frame'])
@pytest.mark.parametrize('options', [{}, {'item_col': 'properties.product_id'}])
def test_a_dotted_path_is_followed(form, options):
    records = [
        {'userId': user, 'properties': {'product_id': item, 'paid': '2024-01-13'}}
        for user, item in ('ua', 'vb')
    ]
    data = read_interactions(in_form(form, records), **options)
    assert pairs(data) == [('u', 'a'), ('v', 'b')] and 'time' in data['interacts']


@pytest.mark.parametrize('form', ['jsonl', 'parquet', 'frame'])
@pytest.mark.parametrize('count', [1, 2])
def test_a_list_of_records_gives_a_row_for_each(form, count):
    first = {'user': 1, 'events': [{'item': 7, 'ts': 1}, {'item': 8, 'ts': 2}]}
    data = read_interactions(in_form(form, [first, {'user': 2, 'events': []}][:count]))
    assert pairs(data) == [('1', '7'), ('1', '8')]
    assert data['interacts'].time.tolist() == [1, 2]


def test_records_may_have_many_optional_keys():
    records = ({'user': n, 'item': 1, f'key {n % 60}': n} for n in range(300))
    assert len(pairs(read(lines(*records), 'log.jsonl'))) == 300


def test_bytes_in_parquet_are_text():
    items = ['café'.encode(), b"d'or"]
    pq.write_table(pa.table({'user': [1, 2], 'item': items}), 'log.parquet')
    assert read_interactions('log.parquet').raw_ids['item'] == ['café', "d'or"]


@pytest.mark.parametrize(
    ('name', 'encoding'),
    [
        ('商品~1\\2', 'shift_jis'),
        ('商品\x01\x02\x03', 'shift_jis'),
        ('商品', 'iso2022_jp'),
        ('товар', 'cp1251'),
        ('商品', 'gbk'),
    ],
)
def test_a_given_encoding_is_used_as_it_is(name, encoding):
    content = f'user,item\na,{name}\n'.encode(encoding)
    assert pairs(read(content, encoding=encoding)) == [('a', name)]


def test_a_pickled_matrix_may_have_any_name():
    pd.to_pickle(sparse.coo_matrix([[0, 1]]), 'train_mat_buy.pkl')
    assert pairs(read_interactions('train_mat_buy.pkl')) == [('0', '1')]


def test_an_error_shows_all_of_a_wide_header():
    titles = ['customer', *(f'Billing field {n}' for n in range(20)), 'Line sku']
    with pytest.raises(ValueError, match="'Line sku'"):
        read(','.join(titles) + '\n' + ','.join('1' * 22))


def test_an_error_names_the_files_that_a_folder_has_and_could_have():
    Path('data').mkdir()
    for name in ('trainset.txt', 'testset.txt'):
        Path('data', name).write_text('1 2\n')
    cause = "train.csv.*NAME.inter.*train_mat.pkl.*'testset.txt', 'trainset.txt'"
    with pytest.raises(ValueError, match=cause):
        read_interactions('data')


def test_tags_lose_their_counts():
    genres = ['Fantasy|103;Magic|14', 'Magic|40;Fantasy|7', 'Crime|12;Magic|3']
    table = pd.DataFrame({'item': [*'abc'], 'genres': genres})
    cells = add_item_table(read('user,item\nu,a\n'), table).item_table['cells']
    assert cells['genres'] == ['Fantasy|Magic', 'Magic|Fantasy', 'Crime|Magic']


@pytest.mark.parametrize(
    'months',
    ['11.2023 12.2023 01.2024', '2023.11 2023.12 2024.1', '11/2023 12/2023 1/2024'],
)
def test_months_are_dates(months):
    data = read('user,item,time\n' + '\n'.join(f'a,b,{x}' for x in months.split()))
    right = pd.date_range('2023-11', periods=3, freq='MS')
    assert data['interacts'].time.tolist() == [x.timestamp() for x in right]


def test_days_with_their_month_are_no_decimals():
    assert (
        'could be dates' in read('user,item,time\na,b,28.01\na,c,02.02').unread['time']
    )


@pytest.mark.parametrize('delimiter', [';', ',', '\t'])
def test_a_point_before_three_digits_needs_something_to_settle_it(delimiter):
    text = 'user;item;quantity\na;x;1.200\na;x;-200\n'.replace(';', delimiter)
    with pytest.raises(ValueError, match="'1.200'.*--decimal-mark"):
        read(text)
    for mark, right in ((',', 1200), ('.', 1.2)):
        quantity = read(text, decimal_mark=mark)['interacts'].quantity
        assert quantity.tolist() == pytest.approx([right, -200])


def test_a_column_that_is_not_read_shows_the_decimal_mark():
    data = read('user;item;quantity;price\na;x;1.200;3,50\na;x;-200;3,50\n')
    assert data['interacts'].quantity.tolist() == [1200, -200]


def test_floats_are_never_thousands():
    frame = pd.DataFrame({'user': [1, 2], 'item': 1, 'rating': [4.333, 5]})
    for data in (
        read_interactions(frame),
        read('user,item,rating\n1,1,4.333\n2,1,3.125'),
    ):
        assert data['interacts'].rating[0] == pytest.approx(4.333)
