"""A user's own files for each task, from the table to answers in their ids."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import (
    add_relation,
    read_bundles,
    read_interactions,
    read_knowledge,
    read_reviews,
)

pytestmark = pytest.mark.filterwarnings('ignore:The model loses')


def write(**files):
    for name, text in files.items():
        Path(f'{name}.csv').write_text(text)


def answers(model, data, **settings):
    run = gcl.train(model, data, epochs=2, progress=False, **settings)
    lines = gcl.Run.load(run.path).recommend('ann-1', k=3)
    assert len(lines) == 3 and lines == run.recommend('ann-1', k=3)
    return run, [line.item for line in lines]


@pytest.mark.parametrize('name', ['log.csv', 'reviews.json.gz'])
def test_reading_reviews(name):
    write(log='Item,User,Stars,Text\n007,ann,4.5,"Fine, ""really""\nso"\n7,Zoë,2,\n')
    lines = [
        {
            'reviewerID': 'ann',
            'asin': '007',
            'helpful': [0, 1],
            'overall': 4.5,
            'reviewText': 'Fine, "really"\nso',
        },
        {'reviewerID': 'Zoë', 'asin': 7, 'overall': 2, 'reviewerName': 'Z'},
    ]
    Path('reviews.json.gz').write_bytes(
        gzip.compress('\n'.join(map(json.dumps, lines)).encode())
    )
    data = read_reviews(name)
    assert data.raw_ids == {'user': ['ann', 'Zoë'], 'item': ['007', '7']}
    assert data['interacts'].rating.tolist() == [4.5, 2]
    assert data['interacts'].review == ['Fine, "really"\nso', '']


def test_ids_that_look_like_dates_or_uuids_stay_text_in_json():
    row = {
        'user': '2024-01-02T03:04:05Z',
        'item': 'ABCDEF01-2345-6789-ABCD-EF0123456789',
    }
    Path('log.jsonl').write_text(json.dumps(row))
    assert gcl.data.read_interactions('log.jsonl').raw_ids == {
        k: [v] for k, v in row.items()
    }


def test_ratings_with_their_own_test_file():
    rows = [
        f'{u},{i},{len(i) % 5}\n'
        for u, items in write_log('log.csv').items()
        for i in sorted(items)
    ]
    write(
        train=''.join(['user,item,rating\n', *rows[2:]]),
        test=f'user,item,rating\n{rows[0]}new,sku-1,3\n',
    )
    run, _ = answers('RGCL', '.', use_reviews=False)
    assert run.baseline['model'] == 'GlobalMean' and run.metrics['test'].keys() == {
        'mse',
        'rmse',
        'mae',
    }
    assert run.task.describe()[-1].startswith('2 test pairs, of which 1 have')


def test_a_knowledge_graph():
    seen = write_log('train.csv')
    write(
        triples='head,relation,tail\nQ1,genre,jazz\nQ2,genre,jazz\nQ2,by,Q1\n',
        links='item,entity\nsku-3,Q2\nsku-0,Q1\nsku-3,Q2\n',
    )
    data = read_knowledge('.')
    ids, store = data.raw_ids, data['describes']
    triples = [
        (ids['entity'][head], ids['relation'][kind], ids['entity'][tail])
        for (tail, head), kind in zip(store.edge_index.T, store.edge_type, strict=True)
    ]
    assert triples == [
        ('Q1', 'genre', 'jazz'),
        ('Q2', 'genre', 'jazz'),
        ('Q2', 'by', 'Q1'),
    ]
    linked = {
        item: ids['entity'][n]
        for item, n in zip(ids['item'], data['item'].entity, strict=True)
        if n >= 0
    }
    assert linked == {'sku-0': 'Q1', 'sku-3': 'Q2'}
    assert set(answers('MCCLK', '.')[1]) < set(ids['item']) - seen['ann-1']

    write(train='user,item,clicked\nann,a,1\nann,b,0\n')
    store = read_knowledge('.')['interacts']
    assert (store.edge_index.tolist(), store.negative_edge_label_index.tolist()) == (
        [[0], [0]],
        [[0], [1]],
    )


def test_bundles():
    write_log('user_item.csv')
    picks = ''.join(
        f'ann-{user},box-{(user + n) % 12}\n' for user in range(20) for n in range(6)
    )
    write(
        train=f'user,bundle\n{picks}',
        bundle_item='bundle,item\nbox-1,sku-2\nbox-new,rare\n',
    )
    data = read_bundles('.')
    ids = data.raw_ids
    held = [(ids['bundle'][b], ids['item'][i]) for b, i in data['holds'].edge_index.T]
    assert held == [('box-1', 'sku-2'), ('box-new', 'rare')]
    assert all(item.startswith('box-') for item in answers('MIDGN', '.')[1])


@pytest.mark.parametrize('model', ['RGCL', 'MCCLK', 'MIDGN'])
def test_the_demo_serves_every_task(model):
    run = gcl.train(model, 'demo', epochs=1, batch_size=10**6, progress=False)
    assert (
        run.task.monitor in run.metrics['test'] and len(run.recommend('user-0')) == 10
    )


@pytest.mark.parametrize(
    ('read', 'files', 'cause'),
    [
        (read_reviews, {'train': 'user,item\na,b\n'}, "column named 'rating'"),
        (
            read_reviews,
            {'train': 'user;item;rating\na;b;4\na;c;4,500\n'},
            "number for 'rating'.*row 2, with '4,500'",
        ),
        (read_reviews, {'train': 'user,item,rating\na,b,nan\n'}, "number for 'rating'"),
        (
            read_knowledge,
            {'train': 'user,item,label\na,b,2\n'},
            "'label' must be 0 or 1",
        ),
        (read_knowledge, {'links': 'item,entity\nb,x\nb,y\n'}, "'b' two entities"),
        (read_bundles, {}, 'user_item.csv'),
    ],
)
def test_a_bad_file_is_named(read, files, cause):
    write(
        train='user,item\na,b\n',
        triples='head,relation,tail\nx,r,y\n',
        links='item,entity\nb,x\n',
    )
    write(**files)
    with pytest.raises(ValueError, match=cause):
        read('.')


def test_the_order_of_a_relations_columns_does_not_turn_it_round():
    data = read_interactions(pd.DataFrame({'user': ['a', 'b'], 'item': 'x'}))
    for titles in (['user', 'follows'], ['follows', 'user']):
        table = pd.DataFrame({'user': ['a'], 'follows': ['b']})[titles]
        assert add_relation(data, table, 'r')['r'].edge_index.tolist() == [[0], [1]]
