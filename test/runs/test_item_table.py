import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_near, by_user, dense, popularity, rows_of, timed_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import add_item_table, read_interactions
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.transforms import AttributesAsUsers

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)')

ALL_LIKES = {'split': 'random', 'min_rating': None}
MODELS = [
    *('LightGCN', 'SGL', 'SimGCL', 'XSimGCL', 'NCL', 'AdaGCL', 'LightGCL', 'MFCCL'),
    *('DirectAU', 'RecDCL', 'GraphFilter', 'EASE', 'Blend'),
]


def table(count=60):
    """The log's even users take even items, and it has none from 50 on."""
    return pd.DataFrame(
        {
            'item': f'i{n}',
            'title': f'{("Quiet river", "Loud engine")[n % 2]} part{n}',
            'shelf': ('even', 'odd')[n % 2],
            'tags': f'all|mod{n % 4}',
            'price': 1.5 * n,
            'code': f'x{n}',
        }
        for n in range(count)
    )


def added(items, **options):
    return add_item_table(read_interactions(timed_log()), items, **options)


@pytest.mark.parametrize('form', ['csv', 'parquet', 'jsonl', 'frame'])
def test_kinds_are_inferred_and_printed(form):
    items, file = table(), f'items.{form}'
    if form == 'csv':
        items.to_csv(file, index=False)
    else:
        items['tags'] = items.tags.str.split('|')
        items.to_parquet('items.parquet')
        items.to_json('items.jsonl', orient='records', lines=True)
    data = added(items if form == 'frame' else file)
    kinds = {'title': 'text', 'shelf': 'category', 'tags': 'tags', 'price': 'number'}
    assert data.item_table['kinds'] == kinds | {'code': 'label'}
    assert data.item_table['cells']['tags'][5] == 'all|mod1'
    assert "'tags' as tags" in ' '.join(data.notes)


def test_kinds_can_be_overridden():
    items = table().rename(columns={'item': 'article'})
    kinds = added(items, item_kinds='article=id, price=label').item_table['kinds']
    assert kinds['price'] == 'label'
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        added(table(), item_kinds={'prize': 'label'})
    with pytest.raises(ValueError, match="Row 1 .* 'even' for the number 'shelf'"):
        added(table(), item_kinds={'shelf': 'number'})


def test_faults_of_the_table_are_counted():
    Path('items.csv').write_text('item,shelf\ni0,a\ni0,a\ni0,b\ni1,\n,a\ni2,a\nnew,a\n')
    data = added('items.csv', item_kinds='shelf=category')
    notes, unlisted = ' '.join(data.notes), timed_log().item.nunique() - 3
    assert data.item_table['cells'] == {'shelf': ['a|b', '', 'a', 'a']}
    assert (
        f'3 of its items are in the log, and 1 only in the table; {unlisted} items'
        in notes
    )
    assert '2 row(s) of the table repeat an item, and 1 of them differ' in notes
    assert '1 row(s) of the table have no id' in notes
    with pytest.raises(ValueError, match="matches no item.*'I0'.*'i0'"):
        added(table().assign(item=table().item.str.upper()))


def test_a_dictionary_gives_each_items_tags():
    Path('tags.json').write_text(json.dumps(tags := {'i0': [1, 2], 'i1': [2]}))
    for items in (tags, 'tags.json'):
        assert added(items).item_table['cells'] == {'tags': ['1|2', '2']}


def test_the_table_names_an_item_of_the_test_file():
    Path('log').mkdir()
    Path('log/train.csv').write_text('user,item\nann,a\n')
    Path('log/test.csv').write_text('user,item\nann,x\nann,y\nann,z\n')
    data = add_item_table(read_interactions('log'), {'w': [1], 'y': [1], 'a': [1]})
    assert data.raw_ids['item'] == ['a', 'w', 'y']
    assert data[EDGE_TYPE].edge_label_index[1].tolist() == [3, 2, 4]


def test_attributes_become_users_by_the_formula():
    items = {'item': ['i0', 'i1', 'i2', 'i3'], 'tags': ['a|b', 'a|b', 'a|c', 'a']}
    data = gcl.data.split_edges(added(items), valid_ratio=0, test_ratio=0).train
    out, at = (
        AttributesAsUsers(2.0)(data),
        [*map(data.raw_ids['item'].index, items['item'])],
    )
    found = dense(*out[EDGE_TYPE].values(), out[EDGE_TYPE].size())
    wanted = torch.tensor([[4**-0.5] * 4, [2**-0.5] * 2 + [0] * 2])
    assert_near(found[40:, at], 2 * wanted / (wanted.sum() / 6))
    assert found[:40].sum() == data[EDGE_TYPE].num_edges
    assert data['user'].num_nodes == 40


@pytest.mark.parametrize('encoder', [None, 'letters'])
def test_text_joins_each_item_to_its_nearest(encoder, monkeypatch):
    def letters(texts, _):
        return torch.tensor([[text.count(x) for x in 'QL'] for text in texts]).float()

    monkeypatch.setattr(gcl.data.reviews, 'encode_texts', letters)
    data = added(table()[['item', 'title']])
    out = AttributesAsUsers(text_weight=3.0, text_encoder=encoder)(data)
    found = dense(*out[EDGE_TYPE].values(), out[EDGE_TYPE].size())[40:]
    number = torch.tensor([int(name[1:]) for name in out.raw_ids['item']])
    for item, row in enumerate(found):
        near = number[row > 0]
        assert len(near) == 10 and item in near and (near % 2 == item % 2).all()
    assert found.sum(1).mean() == pytest.approx(3)
    # All neighbours are equally near, and weigh together as much as the item itself.
    assert_near(found[0].topk(10).values, torch.tensor([1.5] + [1.5 / 9] * 9))


def test_a_neighbor_weighs_as_the_square_of_its_cosine():
    x = torch.rand(50, 3, dtype=torch.float64)
    out = AttributesAsUsers()(added({'item': table(50).item, 'e': x.tolist()}))
    found = dense(*out[EDGE_TYPE].values(), out[EDGE_TYPE].size())[40:]
    cosine = torch.cosine_similarity(x[:, None], x[None], dim=2)
    expected = cosine.topk(10).values[:, 1:] ** 2
    assert_near(found.topk(10).values[:, 1:], expected / expected.sum(1).mean() / 2)


@pytest.mark.parametrize('name', ['ItemKNN', 'EASE'])
def test_a_model_learns_from_the_nearest_vectors(name, capsys):
    items = {'item': [*'xyn'], 'e': [[0.9, 0.1], [0.2, 0.8], [0.91, 0.12]]}
    log = rows_of('a,x b,y b,z c,x d,v')
    train(name, log, items=items, valid_ratio=0, test_ratio=0, out='run', progress=True)
    assert 'does not learn' not in capsys.readouterr().err
    run = gcl.Run.load('run')
    assert run.similar('x')[0].item == run.recommend('a')[0].item == 'n'


def test_a_run_opens_without_its_text_encoder(monkeypatch):
    monkeypatch.setattr(
        gcl.data.reviews, 'encode_texts', lambda x, _: torch.rand(len(x), 4)
    )
    run = train('MFBPR', timed_log(), items=table(), text_encoder='any', out='run')
    monkeypatch.delattr(gcl.data.reviews, 'encode_texts')
    train(
        'EASE', timed_log(), items=table(50)
    )  # It takes the place of any cached search.
    assert gcl.Run.load('run').recommend('u0') == run.recommend('u0')


def test_a_few_new_rows_are_read_as_the_old_table_was():
    items = {'item': [*'xyz'], 'Look': ['red, big', 'red', 'big']}
    popularity(rows_of('a,x b,y b,z'), items=items, out='old')
    new = {'item': ['n'], 'look': ['old, grey']}
    run = popularity(rows_of('a,n'), items=new, warm_start='old')
    assert [run.item_info(x) for x in 'xn'] == [
        {'Look': 'red|big'},
        {'Look': 'old|grey'},
    ]


@pytest.mark.parametrize('columns', [['shelf'], ['title']], ids=str)
@pytest.mark.parametrize('name', MODELS)
def test_items_that_only_the_table_has_reach_the_right_users(name, columns):
    items, new = table()[['item', *columns]], [f'i{n}' for n in range(50, 60)]
    run = train(name, timed_log(), items=items, epochs=8, out='run', **ALL_LIKES)
    lines = gcl.Run.load('run').recommend(run.users, 1, allow=new)
    assert lines == run.recommend(run.users, 1, allow=new)
    assert np.mean([int(x.user[1:]) % 2 == int(x.item[1:]) % 2 for x in lines]) >= 0.7


def test_without_a_weight_the_table_is_only_shown():
    run = train(
        'LightGCN',
        timed_log(),
        items=table(),
        attribute_weight=0,
        text_weight=0,
        **ALL_LIKES,
    )
    assert run.model.num_users == 40 and run.recommend('u0', allow='i55') == []
    assert run.item_info('i55')['shelf'] == 'odd'
    with pytest.warns(UserWarning, match="'text_weight' has no effect without 'items'"):
        train('LightGCN', timed_log(), text_weight=2)


@pytest.mark.parametrize('name', ['SASRec', 'MFBPR', 'Popularity'])
def test_it_lasts_through_a_refit_and_a_warm_start(name):
    log = timed_log()
    train(name, log[:200], items=table(), refit=True, out='old')
    run = train(name, log[200:], warm_start='old')
    assert run.item_info('i55')['shelf'] == 'odd' and len(run.users) == 40


def test_auto_uses_the_table_only_where_validation_gains():
    data = gcl.datasets.Demo(num_users=60, num_items=400)[0]
    taste = data['item'].taste
    for tags, is_used in ((taste, True), (torch.zeros_like(taste), False)):
        items = {'item': data.raw_ids['item'], 'taste': [f't{n}' for n in tags]}
        run = train('Auto', data, items=items, epochs=1)
        scored = [trial for trial in run.trials if trial['valid'] is not None]
        plain = max(
            t['valid'] for t in scored if t['settings'].get('attribute_weight') == 0
        )
        # A blend's trial is scored on other users than those that it learned from.
        winner = next(trial for trial in scored if trial.get('wins'))
        assert (winner['valid'] > 1.3 * plain) == is_used
        ease = winner['settings'].get('members', {'EASE': winner['settings']})['EASE']
        assert (ease['attribute_weight'] > 0) == is_used


def test_lists_show_columns_and_are_restricted_by_them(cli):
    timed_log().to_csv('log.csv', index=False)
    table().replace('Loud engine part1', '=1+1').to_csv('items.csv', index=False)
    cli('train GraphFilter --data log.csv --items items.csv --out run')
    run = gcl.Run.load('run')
    where = {'tags': ['mod1', 'mod2'], 'price': '..15'}
    assert {x.item for x in run.stream(where=where)} == {
        f'i{n}' for n in (1, 2, 5, 6, 9, 10)
    }
    assert by_user(run.stream(where={'price': 3})).popitem()[1] == ['i2']
    out = cli(
        'recommend run --user u0 -k 99 --where shelf=odd --show title --show price'
    )
    rows = {row['item']: row for row in csv.DictReader(out.splitlines())}
    assert (len(rows), rows['i1']['title'], rows['i3']['price']) == (30, "'=1+1", '4.5')
    assert 'Quiet river' in cli('similar run --item i0 --where shelf=even --show title')
    run.save_lists('lists.parquet', 'u0', allow='i1', show='title')
    assert pd.read_parquet('lists.parquet').title.tolist() == ['=1+1']
    for flags, cause in (
        ('--where shelf=od', "No item has 'od'"),
        ('--show x', 'no column'),
    ):
        assert cause in cli(f'recommend run --all {flags}', status=1)
