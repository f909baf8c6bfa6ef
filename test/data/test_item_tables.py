"""The tables that shops and datasets really have are read as their owners mean them."""

import gzip
import json
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from logs import read

from torch_geometric_gcl.data import add_item_table

LOG = 'user,item\na,x\nb,y\nb,z\nc,x\nd,v\n'
NAMES = ['Mug', 'Cup', 'Pot', 'Jar', 'Tin', 'Jug', 'Pan', 'Bag']
COLOURS = ['red', 'blue', 'green', 'grey', 'pink']


def added(table, name='items.csv', log=LOG, **options):
    if isinstance(table, str | bytes):
        content = table.encode() if isinstance(table, str) else table
        Path(name).write_bytes(
            gzip.compress(content) if name.endswith('gz') else content
        )
        table = name
    return add_item_table(read(log), table, **options)


def cells(data, title):
    table = data.item_table
    return dict(zip(table['id'], table['cells'][title], strict=True))


def column(values, title='c'):
    """Returns the kind and the cells of a column that has gone through a CSV file."""
    ids = ['x', *(f'n{n}' for n in range(len(values) - 1))]
    table = added(
        pd.DataFrame({'item': ids, title: values}).to_csv(index=False)
    ).item_table
    return table['kinds'][title], table['cells'][title]


@pytest.mark.parametrize(
    'values',
    [
        ['red|big', 'red', 'big'],
        ['red, big', 'red', 'big'],
        ['red,\u00a0big', 'Red', 'BIG'],
        ['red;big;', 'red', 'big'],
        [['red', 'big'], ['red'], ['big']],
        ['["red", "big"]', '["red"]', 'big'],
        [np.array(['red', 'big']), np.array(['red']), np.array(['big'])],
        [('red', 'big'), ('red',), ('big',)],
        ['{red,"big"}', '{red}', '{big}'],
        [[['red', 'big'], ['red']], [['red']], [['big']]],
        [
            [{'id': 35, 'name': 'red'}, {'id': 7, 'name': 'big'}],
            [{'id': 35, 'name': 'red'}],
            [{'id': 7, 'name': 'big'}],
        ],
    ],
    ids=lambda values: str(values[0]),
)
def test_tags(values):
    assert column([*values, '[]', '']) == ('tags', ['red|big', 'red', 'big', '', ''])


def test_recbole_has_tags_and_titles_in_one_type():
    text = 'item_id:token\tmovie_title:token_seq\tclass:token_seq\n'
    text += 'x\tThe Kid\tDrama Comedy\ny\tThe Fly\tComedy\n'
    table = added(text, 'shop.item').item_table
    assert [*table['kinds'].values()] == ['text', 'tags']
    assert [*table['cells'].values()] == [
        ['The Kid', 'The Fly'],
        ['Drama|Comedy', 'Comedy'],
    ]


@pytest.mark.parametrize(
    ('kind', 'values'),
    [
        (
            'text',
            [f'A {c} {x}, made by hand, for tea.' for x in NAMES for c in COLOURS],
        ),
        ('text', [f'{c} {x}' + ', The' * (c == 'red') for x in NAMES for c in COLOURS]),
        (
            'text',
            ['[REC]', '(500) Days of Summer', 'Up in the Air', 'The Kid', 'Big Fish'],
        ),
        (
            'category',
            ['Paris, France', 'Lyon, France', 'Rome, Italy', 'Bari, Italy'] * 3,
        ),
        ('category', ['Home, Garden', 'Toys', 'Books'] * 3),
        ('category', ['EU', 'NA', 'APAC'] * 3),
        ('category', ['38', '40', '42', 'XL'] * 3),
        ('category', [f'0{n}' for n in range(1000, 1020)] * 2),
        ('label', [f'https://example.org/a,b/{n}' for n in range(9)]),
        ('label', [f'2024-01-0{n} 10:00:00' for n in range(1, 9)]),
    ],
)
def test_what_only_looks_like_tags_or_numbers_stays_as_it_is(kind, values):
    assert column(values) == (kind, values)


@pytest.mark.parametrize(
    ('values', 'right'),
    [
        (['NA', '8', '30'], ['', '8', '30']),
        (['n/a', '8', '-'], ['', '8', '']),
        (['6,5', '8', '30'], ['6.5', '8', '30']),
        (['$6.50', '$1,299', '$ 30'], ['6.5', '1299', '30']),
        (['6,50 €', '1.299,00 €', '1.300 €'], ['6.5', '1299', '1300']),
        (['1\u00a0299,5', "2'000", 'EUR 3'], ['1299.5', '2000', '3']),
        (['\uff16\uff0e\uff15', '8', '30'], ['6.5', '8', '30']),
        (['ask us', '8', '30.0'], ['ask us', '8', '30.0']),
    ],
    ids=str,
)
def test_prices(values, right):
    assert column(values, 'price') == ('number', right)


@pytest.mark.parametrize(
    ('kind', 'values'),
    [
        ('number', [f'{1.5 * n}' for n in range(40)]),
        ('category', NAMES * 5),
        ('tags', [f'{x}, {c}' for x in ('big', 'big, new') for c in COLOURS] * 4),
        ('text', [f'{c} {x} for tea' for x in NAMES for c in COLOURS]),
        ('label', [f'ref-{n}' for n in range(40)]),
        ('vector', [f'[{n}.5, 0.25, 1]' for n in range(40)]),
    ],
)
def test_a_few_odd_cells_change_no_kind(kind, values):
    long = 'see the note on the next page, and then ask us about it ' * 9
    for odd in ('NA', '7', 'TBD', 'a|b', 'a, b', '[1, 2]', "['a', 'b']", long):
        frame = pd.DataFrame({'item': ['x', *range(41)], 'c': [odd, *values, odd]})
        assert added(frame).item_table['kinds'] == {'c': kind}, odd


def test_each_column_is_described_with_an_example():
    text = (
        'item,tags,price,note\nx,"red, big",$6.50,\ny,red,ask us,\nz,big,30,\nv,,8,\n'
    )
    assert added(text).notes[2:5] == [
        "  'tags' as tags, such as 'red' and 'big', from 'red, big'; 1 cell(s) are "
        'missing',
        "  'price' as number, such as '6.5', from '$6.50'; 1 cell(s) are no number, "
        "the first 'ask us' in row 2",
        "  'note' is empty",
    ]


@pytest.mark.parametrize('form', ['frame', 'arrays', 'parquet', 'csv', 'recbole'])
def test_vectors(form):
    rows = [[0.9, 0.1], [0.2, 0.8], [0.91, 0.12]]
    table = pd.DataFrame({'item': ['x', 'y', 'n'], 'e': rows})
    if form == 'arrays':
        table['e'] = [*map(np.array, rows)]
    data = {
        'parquet': lambda: added(table.to_parquet(), 'items.parquet'),
        'csv': lambda: added(table.to_csv()),
        'recbole': lambda: added('item\te:float_seq\nx\t.9 .1\ny\t.2 .8\nn\t.91 .12\n'),
    }.get(form, lambda: added(table))()
    [title] = [x for x, kind in data.item_table['kinds'].items() if kind == 'vector']
    at = [*map(data.raw_ids['item'].index, 'xyn')]
    np.testing.assert_allclose(data['item'][f'{title}_vectors'][at], rows, rtol=1e-6)


def test_lists_of_ids_are_tags_and_no_vectors():
    assert column([[3, 17, 4], [3, 9, 8]]) == ('tags', ['3|17|4', '3|9|8'])


@pytest.mark.parametrize(
    ('name', 'line'),
    [
        ('movies.dat', '1::Cité, "La" (1995)::Comedy|War'),
        (
            'u.item',
            '1|Cité, "La" (1995)|01-Jan-1995||http://a|0|0|0|0|0|1'
            + '|0' * 11
            + '|1|0',
        ),
    ],
)
def test_movie_lens(name, line):
    data = added(f'{line}\n'.encode('latin-1'), name, log='user,item\n7,1\n')
    assert cells(data, 'title') == {'1': 'Cité, "La" (1995)'}
    assert cells(data, 'genres') == {'1': 'Comedy|War'}


def test_a_variant_in_shopify_has_the_cells_of_its_product():
    text = 'Handle,Title,Body (HTML),Tags,Variant SKU,Variant Price\n'
    text += 'mug,Mug,"<p>Big,\nred</p>","red, big",x,5\nmug,,,,\'y,\n'
    text += 'mug,,,,,\ncup,Cup,,red,z,7\n'
    data = added(text)
    assert cells(data, 'Tags') == {'x': 'red|big', 'y': 'red|big', 'z': 'red'}
    assert cells(data, 'Variant Price') == {'x': '5', 'y': '', 'z': '7'}
    by_handle = added(text, log='user,item\na,mug\n')
    assert cells(by_handle, 'Title') == {'mug': 'Mug', 'cup': 'Cup'}


def test_woocommerce_is_joined_by_what_matches_the_log():
    text = (
        'ID,SKU,Name,Categories,Parent\n1,x,Mug,"A > B, C",\n2,y,,,id:1\n3,z,Cup,,x\n'
    )
    assert cells(added(text), 'Name') == {'x': 'Mug', 'y': 'Mug', 'z': 'Cup'}
    data = added(text, log='user,item\na,1\na,3\n')
    assert cells(data, 'Categories') == dict.fromkeys('123', 'A > B|C')


SHELVES = {'x': {'shelf': 'Café'}, 'y': {'shelf': 'pots'}}
RECORDS = [{'item': item, **own} for item, own in SHELVES.items()]
FRAME = pd.DataFrame(RECORDS)


@pytest.mark.parametrize(
    ('table', 'name'),
    [
        (SHELVES, ''),
        (RECORDS, ''),
        (FRAME.to_dict('list'), ''),
        (FRAME.set_index('item'), ''),
        (pd.DataFrame.from_dict(SHELVES, orient='index'), ''),
        (json.dumps(SHELVES, indent=1).encode('utf-16'), 'items.json.gz'),
        (json.dumps({'count': 2, 'products': RECORDS}), 'items.json'),
        (FRAME.to_json(), 'items.json'),
        (FRAME.to_csv().encode('cp1252'), 'items.csv'),
        ('Our shop;\n\nArticle;shelf\nx;Cafe\u0301\n;\ny;pots\nTotal;2', 'items.csv'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_form_gives_the_same_table(table, name):
    assert cells(added(table, name), 'shelf') == {'x': 'Café', 'y': 'pots'}


def test_each_file_has_its_own_encoding_and_accents():
    data = read('user,item\n1,щи\n1,йод\n'.encode('cp1251'), encoding='cp1251')
    Path('items.csv').write_text(
        normalize('NFD', 'shelf,item\nCafé,щи\nb,йод\n'), 'utf-8'
    )
    data = add_item_table(data, 'items.csv', encoding='cp1251')
    assert cells(data, 'shelf') == {'щи': 'Café', 'йод': 'b'}


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('item,shelf\n', 'has no rows'),
        ('1,tea\n2,pots\n', "the item '1', so it is no header"),
        (
            'item,stock\nA1,1\nA2,2\n',
            "matches no item: its 'item' has ids such as 'A1'",
        ),
        ('id,sku\n1,2\n2,1\n', "both its 'id' and its 'sku'.*TITLE=id"),
    ],
)
def test_what_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        added(text, log='user,item\na,1\na,2\n')
