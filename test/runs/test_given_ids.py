"""Users, items and pairs may be given in any form that a log may have."""

import csv
import io
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import offered, popularity, rows_of

from torch_geometric_gcl.data import read_interactions
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)')


def lines(out):
    return [(row['user'], row['item']) for row in csv.DictReader(io.StringIO(out))]


@pytest.fixture
def shop():
    log = rows_of('José,x -k7,y 007,y user,z').set_axis(['buyer', 'book'], axis=1)
    return popularity(log, user_col='buyer', item_col='book', out='run')


def save(name, content):
    if name.endswith('xlsx'):
        pd.read_csv(io.StringIO(content), dtype=str).to_excel(name, index=False)
    else:
        Path(name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('a.txt', '\ufeffJosé\r\n\r\n 007 \r\n'),
        ('a.txt', 'José\n007'.encode('utf-16')),
        ('a.txt', 'José\n007'.encode('cp1252')),
        ('a.csv', '"Jose\u0301",\n,\n\'007,\n'),
        ('a.csv', 'For May\n\nCustomer ID\nJosé\n007\n'),
        ('a.csv', 'city;Buyer\nRome;José\n;\nBern;007\n'),
        ('a.xlsx', 'buyer\nJosé\n007\n'),
        ('a.json', '["José", "007"]'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_list_of_users(shop, cli, name, content):
    save(name, content)
    out = cli(f'recommend run -k 1 --users {name}')
    assert [user for user, _ in lines(out)] == ['José', '007']


def test_an_id_that_looks_like_a_title_is_an_id(shop, cli):
    save('a.txt', 'user\nJosé\n')
    assert lines(cli('recommend run -k 1 --users a.txt')) == [
        ('user', 'y'),
        ('José', 'y'),
    ]


@pytest.mark.parametrize(
    ('name', 'content', 'left'),
    [
        ('a.csv', 'buyer,book\nJosé,y\n', ['z']),
        ('a.csv', 'why;Item ID;user_id\nbroken;y;José\n'.encode('cp1252'), ['z']),
        ('a.xlsx', 'book,buyer\ny,José\n', ['z']),
        ('a.json', '{"José": ["y", "z"]}', []),
        ('a.csv', 'user,item\n', ['y', 'z']),
        ('a.csv', '', ['y', 'z']),
        ('a.json', '[]', ['y', 'z']),
    ],
    ids=lambda value: str(value)[:20],
)
def test_denied_pairs(shop, cli, name, content, left):
    save(name, content)
    out = cli(f'recommend run --user José --deny-pairs {name}')
    assert [item for _, item in lines(out)] == left


def test_a_frame_is_read_by_its_titles():
    log = rows_of('1,3 2,2 3,1').set_axis(['buyer', 'book'], axis=1)
    run = popularity(log, user_col='buyer', item_col='book')
    run.export('served')
    for asked in (run, ExportedRun.load('served')):
        for deny in (
            pd.DataFrame({'item_id': [2], 'user_id': [1], 'why': ['broken']}),
            pd.DataFrame({'book': [2.0], 'buyer': [1]}).set_index('buyer'),
            pd.DataFrame([(1, 2)]),
        ):
            assert offered(asked, 1, deny=deny) == ['1']
            assert {*offered(asked, 2, deny=deny)} == {'1', '3'}
        assert offered(asked, 1, deny=pd.Series([2, None]).dropna()) == ['1']
        users, items = pd.DataFrame({'user': [1.0]}), pd.DataFrame({'item': [2]})
        assert offered(asked, users, allow=items) == ['2']
        assert offered(asked, 1, history=items) == ['1']
        with pytest.raises(ValueError, match="needs the columns 'user' and 'item'"):
            offered(asked, 1, deny=pd.DataFrame({'what': [2], 'who': [1]}))
        with pytest.raises(ValueError, match="needs a column 'item'"):
            offered(asked, 1, allow=users)


def test_our_own_lists_are_read_back_as_they_were_meant(cli):
    ids = ['-k75x', "'=1", 'x\ry', 'a,"b"']
    log = pd.DataFrame({'user': ['@ann', *['bob'] * 4], 'item': ['own', *ids]})
    run = popularity(log, out='run')
    with pytest.warns(UserWarning, match='3 different cell.*--raw.*Parquet'):
        run.save_lists('lists.csv', '@ann')
    assert {*pd.read_csv('lists.csv')['item']} == {"'-k75x", "''=1", *ids[2:]}
    run.save_lists('lists.parquet', '@ann')
    assert {*pd.read_parquet('lists.parquet')['item']} == {*ids}
    with pytest.warns(UserWarning, match='formulas'):
        run.save_lists('lists.csv', '@ann', deny=['x\ry'])
    assert {*read_interactions('lists.csv').raw_ids['item']} == {*ids} - {'x\ry'}
    for flag in ('--deny-pairs', '--deny'):
        out = cli(f'recommend run --users lists.csv -k 1 --raw {flag} lists.csv')
        assert {*lines(out)} == {('@ann', 'x\ry')}


def test_no_id_acts_on_a_terminal(cli, monkeypatch):
    Path('log.csv').write_text('user,item\na,b\nc,x\x1b[2Jy\n')
    whole = '--valid-ratio 0 --test-ratio 0'
    assert '\x1b' not in cli(f'train Popularity --data log.csv --out run {whole}')
    assert 'x\x1b[2Jy' in cli('recommend run --user a')
    monkeypatch.setattr(sys.stdout, 'isatty', lambda: True)
    assert r'x\x1b[2Jy' in cli('recommend run --user a')


def test_conditions_take_values_as_people_give_them():
    items = {
        'item': ['x', 'y', 'z'],
        'stock': [True, False, True],
        'price': ['ask us', '8', '30'],
        'class:token_seq': ['Drama Comedy', 'Comedy', 'War'],
        'Path': ['Home > Mugs', 'Home > Pots', 'Café'],
    }
    run = popularity(rows_of('a,x b,y b,z d,v'), items=pd.DataFrame(items))
    for where, right in (
        ({'stock': True}, 'xz'),
        ({'price': '..20'}, 'y'),
        ({'class': 'comedy'}, 'xy'),
        ({'path': 'Home'}, 'xy'),
        ({'path': 'Cafe\u0301'}, 'z'),
    ):
        assert {*offered(run, 'd', where=where)} == {*right}
    with pytest.raises(ValueError, match="No item has '1..2' for 'Path'"):
        offered(run, 'd', where={'Path': '1..2'})
