"""Files whose form is in doubt are refused, and the advice reads them rightly."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from logs import pairs, read
from torch_geometric.data import TemporalData

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import (
    read_bundles,
    read_interactions,
    read_knowledge,
    read_reviews,
)

TWO = [('1', '10'), ('2', '11')]
ADJACENCY, SKIP = {'format': 'adjacency'}, {'skip_incomplete': True}


@pytest.mark.parametrize(
    ('name', 'text', 'cause', 'advice', 'right'),
    [
        (
            'a.txt',
            'user_id\tbook_id\n1\t10\n2\t11',
            '--item-col',
            {'item_col': 'book_id'},
            TWO,
        ),
        (
            'a.txt',
            'who what\n1 10\n2 11',
            "'who what'.*--user-col, --item-col",
            {'user_col': 'who', 'item_col': 'what'},
            TWO,
        ),
        (
            'a.txt',
            'a x\nb y',
            'could be a header.*--columns',
            {'columns': 'user,item'},
            [('a', 'x'), ('b', 'y')],
        ),
        (
            'a.txt',
            '1 10:5 11:3\n2 10:1',
            "'1 10:5 11:3'.*--format adjacency",
            ADJACENCY,
            [('1', '10:5'), ('1', '11:3'), ('2', '10:1')],
        ),
        (
            'a.txt',
            '1 10 5\n2  11 4',
            'rows of a table.*--columns',
            {'columns': 'user,item,_'},
            TWO,
        ),
        (
            'a.txt',
            '1,10\n2,11',
            'plain ids.*--columns',
            {'columns': ['user', 'item']},
            TWO,
        ),
        (
            'a.txt',
            '1\tA b\n1\tC',
            'tabs and spaces',
            {'columns': 'user,item'},
            [('1', 'A b'), ('1', 'C')],
        ),
        ('a.txt', 'user items\n1 10\n2 11', '--item-col', ADJACENCY, TWO),
        (
            'a.csv',
            '1,10,5.0,99\n2,11,4.0,98',
            'no header.*--columns',
            {'columns': 'user,item,rating,time'},
            TWO,
        ),
        ('a.csv', '5;10;1\n4;11;2', '--columns', {'columns': '_,item,user'}, TWO),
        (
            'a.csv',
            'buyer,book,review\n1,10,"Big.\nRed, too"\n2,11,"Small\nblue"',
            '--user-col',
            {'user_col': 'buyer', 'item_col': 'book'},
            TWO,
        ),
        ('a.dat', '1 10\n2 11', '--columns', {'columns': 'user,item'}, TWO),
        ('a.csv', 'user,item\n1,10\n,12\n2,11', 'row 2.*--skip-incomplete', SKIP, TWO),
        (
            'a.csv',
            'user,item\n1,10\n2,11\n2 rows',
            'Line: 4.*--skip-incomplete',
            SKIP,
            TWO,
        ),
        (
            'a.log',
            '{"user":1,"item":10}\n{"user":2,"item":11}',
            "named 'user'",
            {'format': 'jsonl'},
            TWO,
        ),
    ],
)
def test_the_advice_works(name, text, cause, advice, right):
    with pytest.raises(ValueError, match=cause):
        read(text, name)
    assert pairs(read(text, name, **advice)) == right


@pytest.mark.parametrize(
    ('text', 'options', 'cause'),
    [
        ('1 10 11\n2 10\nTotal 3', {}, "line 3, 'Total 3', starts with a word"),
        ('1 10 -1 11 -1\n2 10 -1', {}, 'more than plain ids'),
        ('1 10 4.5 11 3.5\n2 10 1.5', {}, 'more than plain ids'),
        ('1 10 5\n1 11\n2 10 4', {}, 'rows of a table'),
        ('1 10 5', {'columns': 'user,item'}, 'has 3 column.*names 2'),
        ('1 10\n2 11 5', {'columns': 'user,item'}, 'line 2.*not have 2 words'),
        ('1 10 5', {'columns': 'user,item,ratng'}, "'ratng'.*'_'"),
        ('user,item\n1,10', {'columns': 'item,user'}, 'has the header'),
        ('buyer,book\n1,10\n2,11', {'columns': 'user,item'}, 'line 1.*a header'),
        ('buyer book\nu1 x\nu2 y', {'columns': 'user,item'}, 'line 1.*a header'),
        ('user,item\n1,10\nitem,user\n11,2', {}, 'another order.*row 2'),
        ('user,item\n1,1.23457E+11', {}, 'rounded'),
        ('user,item\n1,9007199254740992.0', {}, 'too large to be exact'),
        ('1 10', {'format': 'excel'}, "'format' must be 'csv'"),
    ],
)
def test_what_is_refused(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, 'log.txt', **options)


def test_a_first_row_that_is_named_as_the_header_is_warned_of():
    with pytest.warns(UserWarning, match="'A1' is also an id.*--columns"):
        read('A1,B1\nA1,B2\n', user_col='A1', item_col='B1')


def test_an_adjacency_list_is_said_to_be_one_and_keeps_a_user_without_pairs():
    data = read('1 10 11\n2\n3 11\n', 'log.txt')
    assert data.raw_ids['user'] == ['1', '2', '3']
    assert pairs(data) == [('1', '10'), ('1', '11'), ('3', '11')]
    assert 'Read 3 rows' in data.notes[0] and 'as an adjacency list' in data.notes[0]
    assert '1 line(s) have only their user' in data.notes[0]


def test_a_weight_in_a_test_file_is_no_item(tmp_path):
    Path('train.txt').write_text('user item\n1 10\n2 11\n')
    Path('test.txt').write_text('1 11 1\n2 10 3\n')
    with pytest.raises(ValueError, match='test.txt.*--columns'):
        read_interactions(tmp_path)
    data = read_interactions(tmp_path, columns='user,item,_')
    assert pairs(data) == TWO
    assert pairs(data, 'edge_label_index') == [('1', '11'), ('2', '10')]


def test_a_held_out_file_that_is_not_read_is_warned_of(tmp_path):
    Path('train.csv').write_text('user,item\n1,10\n')
    Path('val.csv').write_text('user,item\n1,11\n')
    with pytest.warns(UserWarning, match="val.csv' is not read"):
        read_interactions(tmp_path)


def test_the_other_readers_take_the_same_options(tmp_path):
    Path('train.txt').write_text('1 10 11\n2 11 12\n')
    for name in ('user_item', 'bundle_item'):
        Path(f'{name}.csv').write_text(f'{name.replace("_", ",")}\n1,7\n')
    assert read_bundles(tmp_path, **ADJACENCY)['picks'].edge_index.size(1) == 4
    Path('train.txt').write_text('1 10 1\n2 11 0\n')
    Path('links.txt').write_text('10 e\n11 f\n')
    Path('triples.txt').write_text('e r f\nf r New York\n')
    with pytest.raises(ValueError, match='triples.txt.*line 2.*3 words.*a header'):
        read_knowledge(tmp_path, columns='user,item,label')
    Path('triples.txt').write_text('e r f\nf r g\n')
    assert pairs(read_knowledge(tmp_path, columns='user,item,label')) == TWO[:1]
    Path('a.csv').write_text('1,10,5\n3,12,\n2,11,4\n')
    with pytest.raises(ValueError, match='row 2.*--skip-incomplete'):
        read_reviews('a.csv', columns='user,item,rating')
    assert pairs(read_reviews('a.csv', columns='user,item,rating', **SKIP)) == TWO


@pytest.mark.parametrize('between', ['\t', ','])
@pytest.mark.parametrize(
    'reviews', [('"so', 'ok', 'a 5"'), ('"Wow" yes', '"a""b"', '"')]
)
def test_a_stray_quote_loses_no_row(between, reviews):
    rows = [
        f'{n} "{n}"'.replace(' ', between) + between + x for n, x in enumerate(reviews)
    ]
    data = read('\n'.join([between.join(['user', 'item', 'review']), *rows]))
    assert pairs(data) == [(n, n) for n in '012']


def test_a_quoted_cell_may_span_lines_but_rows_within_one_are_warned_of():
    text = 'user\titem\treview\n1\t10\t"two\nlines"\n2\t11\t'
    assert pairs(read(text + 'ok', 'log.tsv')) == TWO
    with pytest.warns(UserWarning, match='lines 4 to 6'):
        read(text + '"so\n3\t12\tok\n4\t13\t5"\n', 'log.tsv')


@pytest.mark.parametrize(
    'text',
    [
        '\ufeffuser,item\r\n1,10\r\n\ufeffuser,item\r\n2,11\r\n',
        '\ufeff"user","item"\n1,10\n\ufeff"User","Item"\n2,11\n',
        'user,item\n1,10\n   \n\t\n2,11\n  ',
        'user,item\n1.0,10\n2.0,11\n',
    ],
)
def test_what_is_no_row_is_skipped(text):
    assert pairs(read(text)) == TWO


def test_skipped_rows_are_counted():
    data = read('user,item\n1,10\n,12\n2,11\nTotal', **SKIP)
    assert 'skipped 2 row(s)' in data.notes[0]


@pytest.mark.parametrize('folder', ['log', 'log.parquet', 'split/train.parquet'])
def test_a_folder_of_parquet_parts_is_one_table(folder):
    for n, (user, item) in enumerate(TWO):
        (part := Path(folder, f'user={n + 7}')).mkdir(parents=True)
        frame = pd.DataFrame({'user': [user], 'item': [item]})
        frame.to_parquet(part / 'part-0.snappy.parquet')
        (part / '.part-0.crc').write_text('x')
    Path(folder, '_SUCCESS').touch()
    assert pairs(read_interactions(Path(folder).parts[0])) == TWO
    Path(folder, 'more.csv').touch()
    with pytest.raises(ValueError, match="'more.csv' among its Parquet parts"):
        read_interactions(folder)


@pytest.mark.parametrize('form', ['csv', 'parquet', 'json'])
def test_a_path_changes_no_data(form, tmp_path, monkeypatch):
    (folder := tmp_path / 'user=zed' / 'c0=zed' / 'content=[1]').mkdir(parents=True)
    monkeypatch.setattr(tempfile, 'tempdir', str(folder))
    frame = pd.DataFrame(TWO, columns=['user', 'item'])
    options = {'orient': 'records'} if form == 'json' else {'index': False}
    getattr(frame, f'to_{form}')(folder / f'log.{form}', **options)
    assert pairs(read_interactions(folder / f'log.{form}')) == TWO
    assert pairs(read('1 10\n2 11', 'log.txt')) == TWO


@pytest.mark.parametrize(
    ('suffix', 'packing'), [('bz2', bz2), ('xz', lzma), ('GZ', gzip)]
)
def test_packed_files(suffix, packing):
    content = packing.compress(b'user,item\n1,10\n2,11\n')
    assert pairs(read(content, f'log.csv.{suffix}')) == TWO
    with pytest.raises(ValueError, match=f"end its name in '.{suffix.lower()}'"):
        read(content)


@pytest.mark.parametrize(
    ('name', 'cause'),
    [
        ('log.xlsx', 'damaged, or no workbook'),
        ('log.csv.zip', 'zip archive: unpack'),
        ('log.tar.gz', 'archive'),
        ('log.csv.zst', 'packed as .zst'),
        ('log.csv', 'zip archive or a workbook'),
    ],
)
def test_other_files_are_refused_by_name(name, cause):
    with zipfile.ZipFile(name, 'w', zipfile.ZIP_DEFLATED) as file:
        file.writestr('log.csv', 'user,item\n1,10\n')
    with pytest.raises(ValueError, match=cause):
        read_interactions(name)


def test_events_are_a_log_with_times():
    rows = [(n % 20, 20 + n * 7 % 31, 1_700_000_000 + 3600 * n) for n in range(300)]
    src, dst, t = torch.tensor(rows).T
    events = TemporalData(src=src, dst=dst, t=t, msg=torch.ones(300, 2))
    lines = ''.join(f'{user},{item},{time}\n' for user, item, time in rows)
    Path('log.csv').write_text(f'user,item,time\n{lines}')
    ours, theirs = (
        gcl.train('Popularity', x, out=f'run{n}')
        for n, x in enumerate((events, 'log.csv'))
    )
    assert ours.settings['split'] == 'time' and ours.metrics == theirs.metrics
    assert ours.recommend('3') == theirs.recommend('3')
    with pytest.raises(TypeError, match='TemporalData.*HeteroData'):
        gcl.train('Popularity', 7)
