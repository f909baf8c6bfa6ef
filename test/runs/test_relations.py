from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import KEY, by_user, offered, popularity, random_graph, timed_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import add_relation, read_interactions
from torch_geometric_gcl.serving import ExportedRun

PROTOCOLS = 'served', 'published'
SMALL = {'epochs': 1, 'embedding_dim': 8, 'num_steps': 3}


def friends(count=80, seed=0):
    rng = np.random.RandomState(seed)
    user = rng.randint(44, size=count)
    ends = {'user': user, 'friend': (user + 2 * rng.randint(1, 9, count)) % 44}
    return pd.DataFrame({k: [f'u{n}' for n in x] for k, x in ends.items()})


def named(data, relation):
    ends = zip(relation[::2], data[relation].edge_index.tolist(), strict=True)
    return [*zip(*([data.raw_ids[k][n] for n in x] for k, x in ends), strict=True)]


def factors(run):
    return run.model.calibrated()['relation_weights']


@pytest.mark.parametrize(
    ('text', 'ends', 'pairs'),
    [
        ('user,friend\nu1,u2\nu2,new', ('user', 'user'), 'u1 u2 u2 new'),
        ('Export\n\nFollower ID;Followee ID\nu1;u2\n', ('user', 'user'), 'u1 u2'),
        ('Brand\tSKU\tweight\nacme\ti1\t2', ('item', 'brand'), 'i1 acme'),
        ('head,relation,tail\ni1,by,i1', ('item', 'tail'), 'i1 i1'),
        ('item,similar,note\ni1,i3,x', ('item', 'item'), 'i1 i3'),
        ('item,user\ni1,u2', ('user', 'item'), 'u2 i1'),
        ('a,b\nu1,u2', ('user', 'user'), 'u1 u2'),
        ('u1\ti2\nu3\ti4', ('user', 'item'), 'u1 i2 u3 i4'),
        ('user,city,invited_by\nu1,Oslo,u2', ('user', 'user'), 'u1 u2'),
        ('item,brand,price\ni1,acme,3', ('item', 'brand'), 'i1 acme'),
        ('s,p,o\ni1,by,ann\nbob,wrote,i2', ('item', 'o'), 'i1 ann i2 bob'),
        ('truster,trustee,value\nu1,u2,1\nu1,u3,-1', ('user', 'user'), 'u1 u2'),
    ],
)
def test_what_a_table_joins(text, ends, pairs):
    Path('more.csv').write_text(text)
    data = read_interactions(timed_log())
    before = data.to_dict()
    more, relation = add_relation(data, 'more.csv'), (ends[0], 'more', ends[1])
    assert more.edge_types == [*data.edge_types, relation]
    found = named(more, relation)
    assert [name for pair in found for name in pair] == pairs.split()
    assert data.to_dict().keys() == before.keys() and 'new' not in data.raw_ids['user']


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('user,friend\nann,bob', 'matches no user'),
        ('user,club,city\nu1,c,x', 'two columns of ids'),
        ('a,b\nx,y', 'user or item'),
        ('user,friend,weight\nu1,u2,-1', 'negative'),
        ('user,friend,time\nu1,u2,soon', 'time'),
        ('user,friend,time\nu1,u2,2024-01-01', 'spell their times alike'),
    ],
)
def test_bad_relations(text, cause):
    Path('more.csv').write_text(text)
    with pytest.raises(ValueError, match=cause):
        add_relation(read_interactions(timed_log()), 'more.csv')


def test_vectors_reach_their_items_from_each_form():
    log = pd.DataFrame({'user': [*'aabb'], 'item': [2, 0, 1, 2]})
    x = np.arange(12).reshape(4, 3) / 4
    np.save('look.npy', x)
    np.savez('all.npz', look=x[::-1], ids=[3, 2, 1, 0])
    table = pd.DataFrame({'item': range(4), 'look': [str(row.tolist()) for row in x]})
    data = read_interactions(log)
    for found in (
        add_relation(data, 'look.npy'),
        add_relation(data, 'all.npz'),
        gcl.data.add_item_table(data, table),
    ):
        rows = [int(name) for name in found.raw_ids['item']]
        assert (
            found['item'].look_vectors.tolist() == x[rows].tolist() and len(rows) == 4
        )
    np.save('short.npy', x[:2])
    with pytest.raises(ValueError, match="no row for the item '2'"):
        add_relation(data, 'short.npy')
    np.save('code.npy', np.array([[print]]))
    with pytest.raises(ValueError, match='Cannot read'):
        add_relation(data, 'code.npy')


def test_no_later_row_of_the_log_or_of_a_relation_changes_a_list():
    log = timed_log().drop(columns='rating').assign(event=lambda x: x.index % 3)
    log['time'] = pd.Timestamp('2024-01-01') + pd.to_timedelta(log['time'], 'D')
    cut = log['time'].max() - pd.Timedelta('14D')
    links = friends().assign(time=np.linspace(1704067200e3, 1715e9, 80).astype(int))
    is_late, is_later = log['time'] > cut, links['time'] > (cut.timestamp() + 9e4) * 1e3
    assert 0 < is_later.sum() < 40

    def lists(log, links):
        options = {'horizon': '14d', 'valid_ratio': 0, 'target_event': '0,1,2,7'}
        run = train('MultiViewGCL', log, relations=links, **options, **SMALL)
        assert [*factors(run)] == ['relation', '0 events', '1 events', '2 events']
        return run.model.vectors()

    log.loc[log.index[-1], 'event'] = 7
    other = log.copy()
    other.loc[is_late, 'user'] += ' late'
    other.loc[is_late, 'event'] = 7
    changed = links.copy()
    changed.loc[is_later, 'friend'] = 'stranger'
    assert all(map(torch.equal, lists(log, links), lists(other, changed)))


def test_a_run_with_relations_is_served_exported_and_continued(cli):
    log = timed_log()
    log[:-40].to_csv('log.csv', index=False)
    friends().to_csv('friends.csv', index=False)
    np.savez('v.npz', look=np.random.rand(9, 4), ids=[f'i{n}' for n in range(9)])
    line = 'train MultiViewGCL --data log.csv --out old --set embedding_dim=8'
    cli(f'{line} --relation friends.csv --relation v.npz')
    old = gcl.Run.load('old')
    assert [*factors(old)] == ['friends', 'item.look_vectors']
    assert factors(old) == factors(old.before_refit)
    old.export('export')
    served = (
        by_user(x.recommend(old.users, 3)) for x in (old, ExportedRun.load('export'))
    )
    assert next(served) == next(served)

    new = train('MultiViewGCL', log[-40:], warm_start='old', forget='u3', epochs=1)
    graph, kept = new.task.split.train, friends().values.tolist()
    pairs = named(graph, ('user', 'friends', 'user'))
    assert pairs == [tuple(pair) for pair in kept if 'u3' not in pair]
    assert int(graph['item'].look_vectors.any(1).sum()) == 9


def test_auto_tries_the_relations():
    for split in ('time', 'random'):
        run = gcl.train(
            'Auto', timed_log(), relations=friends(), split=split, progress=False
        )
        [trial] = [x for x in run.trials if x['model'] == 'MultiViewGCL']
        assert [*trial['chosen']['relation_weights']] == ['relation']


def test_a_model_names_the_input_that_it_leaves(capsys):
    data = random_graph()
    data['user', 'follows', 'user'].edge_index = torch.randint(13, (2, 20))
    data['item', 'rev_likes', 'user'].edge_index = data[KEY].edge_index.flip(0)
    data['item'].x = torch.randn(19, 3)
    train('LightGCN', data, progress=True, epochs=1)
    assert "not learn from 'follows', 'item.x', as Multi" in capsys.readouterr().err
    train('MultiViewGCL', data, progress=True, **SMALL)
    assert 'not learn' not in capsys.readouterr().err


def test_any_event_can_make_an_item_seen():
    Path('shop').mkdir()
    rows = 'a,x,view a,y,buy b,x,buy b,z,buy b,y,view'.replace(' ', '\n')
    Path('shop/train.csv').write_text(f'user,item,event\n{rows}')
    Path('shop/test.csv').write_text('user,item\na,z')
    options = {'target_event': 'buy', 'test_ratio': None}
    assert {*offered(popularity('shop', **options), 'a')} == {'x', 'z'}
    run = popularity('shop', any_event_seen=True, **options)
    assert offered(run, 'a') == ['z'] and run.metrics['test']['ndcg@10'] == 1


def test_the_published_protocol_learns_no_validation_row():
    Path('shop').mkdir()
    parts = {'train': 'a,x b,x b,y c,y d,z', 'valid': 'a,z b,z', 'test': 'c,z'}
    for name, rows in parts.items():
        Path(f'shop/{name}.csv').write_text('\n'.join(['user,item', *rows.split()]))
    options = {'cutoffs': [1], 'progress': False}
    runs = (gcl.train('Popularity', 'shop', protocol=x, **options) for x in PROTOCOLS)
    assert [run.metrics['test']['recall@1'] for run in runs] == [1, 0]
