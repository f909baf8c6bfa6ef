import gzip
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import scipy.sparse
from logs import BIG, pairs, read

from torch_geometric_gcl.data import read_interactions, split_edges

PAIRS = [('ann', '007'), ('Zoë', '7'), ('ann', 'NA')]


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('log.csv', 'user,item\nann,007\nZoë,7\nann,NA\n'),
        ('log.csv', '\ufeffuser,item\r\nann,007\r\n"Zoë","7"\n\r\nann,NA'),
        ('log.csv', 'Item ID;time;User_Id\n007;1;ann\n7;2;Zoë\nNA;3;ann\n;;\n'),
        ('log.csv', 'user, item\nann, 007\n Zoë , 7\n , \nann, NA\n'),
        ('log.csv', 'Export: user and item list\n\nuser,item\nann,007\nZoë,7\nann,NA'),
        ('log.csv', 'sep=;\n"Shop, May";\n;\nuser;item\nann;007\nZoë;7\nann;NA'),
        ('log.csv', 'user,item\nann,007\nuser,item\nZoë,7\nann,NA\n'),
        ('log [1]*.tsv', 'user\titem\nann\t007\nZoë\t7\nann\tNA\n'),
        ("it's.csv.gz", 'user,item\nann,007\nZoë,7\nann,NA\n'),
        ('log.txt.gz', '\ufeffann 007\r\n\r\nZoë\t7 \nnobody\nann NA'),
        ('log.txt', 'User ID\tItem ID\tn\nann\t007\t1\nZoë\t7\t1\nann\tNA\t1\n'),
        ('log.txt', 'user item n\nann 007 1\nZoë 7 1\nann NA 1\n'),
        ('log.inter', 'user_id:token\titem_id:token\nann\t007\nZoë\t7\nann\tNA\n'),
        (
            'log.jsonl',
            '{"user": "ann", "item": "007"}\n{"item": 7, "user": "Zo\\u00eb"}\n\n'
            '{"user": "ann", "item": "NA", "more": [1]}',
        ),
    ],
)
def test_ids_stay_text(name, text):
    assert pairs(read(text, name)) == PAIRS


@pytest.mark.parametrize(('name', 'between'), [('ratings.dat', '::'), ('u.data', '\t')])
def test_movie_lens(name, between):
    data = read('1 20 4 978300760\n2 20 3.5 5\n'.replace(' ', between), name)
    assert pairs(data) == [('1', '20'), ('2', '20')]
    assert data['interacts'].rating.tolist() == [4, 3.5]
    assert data['interacts'].time.tolist() == [978300760, 5]


@pytest.mark.parametrize(
    'form', ['frame', 'parquet', 'packed', 'pages', 'csv', 'jsonl']
)
def test_typed_columns(form):
    time = pd.to_datetime(['2024-01-02 10:00', '2024-01-01 00:00', '2024-03-01 00:00'])
    source = pd.DataFrame({'Who': BIG, 'item': ['007', '7', 'NA'], 'date': time})
    if form in ('csv', 'jsonl'):
        text = source.to_json(orient='records', lines=True, date_format='iso')
        text = source.to_csv() if form == 'csv' else text
        (source := Path(f'log.{form}')).write_text(text)
    elif form != 'frame':
        content = source.to_parquet(compression='gzip')
        source = Path('log.parquet' if form == 'parquet' else 'log.parquet.gz')
        source.write_bytes(gzip.compress(content) if form == 'packed' else content)
    data = read_interactions(source, user_col='who')
    assert pairs(data) == [*zip(map(str, BIG), ['007', '7', 'NA'], strict=True)]
    assert data['interacts'].time.tolist() == [1704189600, 1704067200, 1709251200]


def test_a_sparse_matrix():
    matrix = scipy.sparse.csr_array(([2, 0, 5], ([0, 0, 3], [1, 2, 1])), (9, 10**9))
    data = read_interactions(matrix)
    assert pairs(data) == [('0', '1'), ('3', '1')]
    assert data['interacts'].rating.tolist() == [2, 5]


@pytest.mark.parametrize(
    'encoding', ['utf-8', 'utf-16', 'utf-16-be', 'utf-32', 'cp1252']
)
def test_the_usual_encodings_need_no_name(encoding):
    rows = 'ann\t7\n' * 50_000
    data = read(f'user\titem\n{rows}Zoë\t€7'.encode(encoding))
    assert data.raw_ids == {'user': ['ann', 'Zoë'], 'item': ['7', '€7']}
    assert ('in the encoding cp1252' in data.notes[0]) == (encoding == 'cp1252')


def test_a_named_encoding_is_that_of_a_file_that_is_not_unicode():
    for encoding in ('cp1251', 'utf-8'):
        data = read('item,user\n7,Иван'.encode(encoding), encoding='cp1251')
        assert pairs(data) == [('Иван', '7')]


def test_a_workbook_is_its_first_visible_sheet_with_the_columns():
    book = openpyxl.Workbook()
    book.active.append(['user', 'item'])
    book.create_sheet('Cover').append(['Our shop'])
    book.active.sheet_state, sheet = 'hidden', book.create_sheet('May')
    for row in (
        ['Orders, May'],
        [],
        ['User', 'Item', 'Date', 'Remark'],
        [17850, '007', datetime(2024, 1, 2, 10), 'two\nlines, "too"'],
        [],
        ['Zoë', 7.0, date(2024, 1, 1)],
    ):
        sheet.append(row)
    book.active = sheet
    book.save('log.xlsx')
    data = read_interactions('log.xlsx')
    assert pairs(data) == [('17850', '007'), ('Zoë', '7')] and "'May'" in data.notes[0]
    assert data['interacts'].time.tolist() == [1704189600, 1704067200]
    sheet.append([12345678901234567, 7])
    book.save('log.xlsx')
    with pytest.raises(ValueError, match='has been rounded'):
        read_interactions('log.xlsx')


def test_decimals_are_the_ids_that_they_stand_for():
    items = [Decimal('70.0000000000'), Decimal('7.5000000000')]
    (frame := pd.DataFrame({'user': ['a', 'b'], 'item': items})).to_parquet('a.parquet')
    assert read_interactions('a.parquet').raw_ids['item'] == ['70', '7.5']
    assert pairs(read_interactions(frame[:1])) == [('a', '70')]
    assert pairs(read(frame[:1].to_csv())) == [('a', '70')]


def test_a_folder_of_splits(tmp_path):
    Path('train.txt').write_text('a x y\nb y\n')
    Path('valid.csv').write_text('user,item\nb,z\n')
    Path('test.csv').write_text('user,item\nb,x\nnew,unseen\n')
    data = read_interactions(tmp_path)
    assert pairs(data) == [('a', 'x'), ('a', 'y'), ('b', 'y')]
    assert pairs(data, 'valid_edge_label_index') == [('b', 'z')]
    assert (data['user'].num_nodes, data['item'].num_nodes) == (2, 3)
    assert data['interacts'].edge_label_index.tolist() == [[1, 2], [0, 3]]


@pytest.mark.parametrize(
    ('name', 'content', 'cause'),
    [
        ('log.csv', b'', 'log.csv.* empty'),
        ('log.csv', b'user,item\n', 'no rows'),
        ('log.csv', b'who,what\n1,2\n', "named 'user'.*'who', 'what'.*--user-col"),
        ('log.csv', b'user,item,item_id\n1,2,3\n', "one column named 'item'"),
        ('log.csv', b'user,item\n1,2\n3,\n', "1 row.* without any 'item'.*row 2"),
        ('log.csv', b'user,item\nZo\x81,2\n', 'log.csv.*--encoding'),
        ('log.csv', b'user,item\n1,2\n3,4,5\n6,7\n', 'Line: 3.*2 Found: 3'),
        ('log.csv', b'user,item,time\n1,2,3\n4,5', 'Line: 3.*3 Found: 2'),
        ('log.csv', b'user,item\n1,"2\n', 'unterminated quote'),
        ('log.csv', b'user,item\n1,' + b'x' * 1001, 'longer than 1,000'),
        ('log.csv', b'x' * 3_000_000, 'longer than 2,000,000'),
        (
            'log.csv',
            b'user,item\n1,' + b'x' * 3_000_000 + b'\n',
            'longer than 2,000,000',
        ),
        ('log.txt', b'a x 1\na y 2\n', 'give it a header'),
        ('log.parquet', b'PAR1 cut', 'log.parquet'),
        ('log.jsonl', b'{"user": 1, "item": 2}\n{"user": 1, "it', 'Malformed JSON'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named(name, content, cause):
    with pytest.raises(ValueError, match=cause) as error:
        read(content, name)
    assert len(str(error.value)) < 600


def test_a_truncated_archive_is_refused():
    rows = ''.join(f'{n},{n}\n' for n in range(9999))
    Path('log.csv.gz').write_bytes(gzip.compress(f'user,item\n{rows}'.encode())[:-9])
    with pytest.raises(ValueError, match='log.csv.gz.*ended before'):
        read_interactions('log.csv.gz')


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match='nowhere'):
        read_interactions('nowhere.csv')
    with pytest.raises(ValueError, match='train.csv'):
        read_interactions(tmp_path)


LOG = 'user,item,rating,time\na,x,1,1\na,x,5,3\na,x,4,2\na,y,5,4\nc,y,5,5\nc,z,5,6\n'
LOG += 'b,x,5,7\nb,y,5,8\n'


@pytest.mark.parametrize(
    ('options', 'times'),
    [
        ({}, [1, 4, 5, 6, 7, 8]),
        ({'repeats': 'last'}, [3, 4, 5, 6, 7, 8]),
        ({'min_rating': 4}, [2, 4, 5, 6, 7, 8]),
        ({'k_core': 2}, [1, 4, 7, 8]),  # Without z, c has too few.
    ],
)
def test_which_row_stands_for_a_pair(options, times):
    data = read(LOG)
    train = split_edges(data, valid_ratio=0, test_ratio=0, **options).train
    assert train['interacts'].time.tolist() == times
    assert data['interacts'].num_edges == 8 and len(data.notes) == 1


def test_pairs_outside_the_core_are_known_and_can_be_targets(tmp_path):
    Path('train.csv').write_text(LOG + 'd,w,5,9\nd,x,5,9\nb,w,5,9\n')
    Path('test.csv').write_text('user,item,rating\nd,y,5\nc,x,5\na,w,1\nnew,w,5\n')
    split = split_edges(
        read_interactions(tmp_path), min_rating=2, k_core=2, valid_ratio=0
    )
    assert split.train.raw_ids == {'user': ['a', 'b', 'd'], 'item': ['x', 'y', 'w']}
    assert pairs(split.train)[-3:] == [('d', 'w'), ('d', 'x'), ('b', 'w')]
    assert (split.ids(0), split.ids(1)) == ([*'abdc'], [*'xywz'])
    targets = split.test['interacts'].edge_label_index.T.tolist()
    assert targets == [[2, 1], [3, 0], [4, 2]]
    assert '2 pairs outside the 2-core are not trained on' in split.train.notes


@pytest.mark.parametrize(
    ('options', 'cause'),
    [({'repeats': 'error'}, '2 row.* repeat'), ({'k_core': 9}, 'No pair is left')],
)
def test_a_split_refuses(options, cause):
    with pytest.raises(ValueError, match=cause):
        split_edges(read(LOG), valid_ratio=0, test_ratio=0, **options)


def test_a_split_by_time_holds_out_the_latest_rows():
    split = split_edges(read(LOG), split='time', test_ratio=1 / 3, valid_ratio=0.25)
    assert split.train['interacts'].time.tolist() == [1, 4, 5]
    assert split.valid['interacts'].edge_label_index.T.tolist() == [[1, 2]]
    assert split.test['interacts'].edge_label_index.T.tolist() == [[2, 0], [2, 1]]
