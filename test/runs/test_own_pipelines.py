"""Runs from a user's own vectors, encoder, split and lists."""

import json

import pandas as pd
import pytest
import torch
from helpers import (
    KEY,
    REVERSE,
    file_of,
    graph,
    offered,
    pair_set,
    shop,
)
from torch_geometric.nn import GraphSAGE, HeteroConv, SAGEConv, to_hetero
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')


def hundred_pairs(**attributes):
    data = graph(
        [(u, (3 * u + 7 * n) % 30) for u in range(20) for n in range(5)], 20, 30
    )
    data[KEY].update(attributes)
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0)
    return data


def link_split(data, **options):
    return RandomLinkSplit(0.1, 0.1, edge_types=KEY, rev_edge_types=REVERSE, **options)(
        data
    )


def counted(data, **options):
    return gcl.train('Popularity', data, progress=False, **options)


def trained(run):
    return pair_set(run.model.edge_index)


@pytest.mark.parametrize('ratio', [0, 1])
@pytest.mark.parametrize('disjoint', [0, 0.3])
@pytest.mark.parametrize('apart', [False, True])
@pytest.mark.parametrize('labels', [None, [0, 1], [1, 5], [0, 1, 4, 5]])
def test_a_split_of_pyg_learns_and_scores_the_likes(labels, apart, disjoint, ratio):
    label = labels and torch.tensor(labels).repeat(100 // len(labels))
    data = hundred_pairs(edge_label=label)
    options = {'neg_sampling_ratio': ratio, 'split_labels': apart}
    split = link_split(data, disjoint_train_ratio=disjoint, **options)
    pairs = data[KEY].edge_index
    likes = pair_set(pairs if label is None else pairs[:, label > max(labels) / 2])
    before_valid, before_test = (pair_set(x[KEY].edge_index) for x in split[1:])
    run = counted(split)
    assert pair_set(run.task.targets['valid']) == likes & before_test - before_valid
    assert pair_set(run.task.targets['test']) == likes - before_test
    # PyG keeps no label for an edge that only carries messages.
    unlabelled = pair_set(split[0][KEY].edge_index) if disjoint else set()
    assert trained(run) == likes & before_valid | unlabelled
    assert not {(0, int(x)) for x in offered(run, '0')} & pair_set(pairs)
    assert gcl.tasks.RankingTask(split).num_pairs == len(trained(run))


def test_a_split_of_pyg_is_refitted_on_request():
    data = hundred_pairs()
    run = counted(link_split(data), refit=True)
    assert trained(run) == pair_set(data[KEY].edge_index)
    assert len(trained(run.before_refit)) == 80


def test_the_labels_of_an_unsplit_graph_are_its_ratings():
    rating = torch.tensor([1, 5]).repeat(50)
    runs = [
        counted(hundred_pairs(**{name: rating})) for name in ('edge_label', 'rating')
    ]
    assert len(trained(runs[0])) == 50 and runs[0].metrics == runs[1].metrics


def test_vectors_get_metrics_lists_and_an_export(cli):
    data = hundred_pairs()
    data.raw_ids = {
        'user': [f'u{n}' for n in range(20)],
        'item': [f'i{n}' for n in range(30)],
    }
    split, user, item = link_split(data), torch.randn(20, 4), torch.randn(30, 4)
    run = gcl.from_vectors(
        user.numpy(), item.requires_grad_(), split, out='run', cutoffs=[5]
    )
    scores, test = (user @ item.T).detach(), split[2][KEY]
    scores[tuple(test.edge_index)] = -torch.inf
    targets = test.edge_label_index[:, test.edge_label > 0]
    expected = gcl.metrics.ranking_metrics(scores.topk(5).indices, targets, 30, [5])
    assert run.metrics['test']['ndcg@5'] == pytest.approx(expected['ndcg@5'])

    scores[tuple(targets)] = -torch.inf
    best = [f'i{n}' for n in scores[3].topk(4).indices]
    run.export('served')
    for reader in (run, gcl.Run.load('run'), ExportedRun.load('served')):
        assert [x.item for x in reader.recommend('u3', 4)] == best
        assert len(reader.recommend(history=['i1', 'i2'])) == 10
    assert f'u3,1,{best[0]},' in cli('recommend run --user u3')


def test_no_pair_that_the_vectors_may_have_learned_is_held_out():
    data, z = hundred_pairs(), (torch.randn(20, 4), torch.randn(30, 4))
    z[1][7] = 0
    for whole in (data, link_split(data)[0]):
        run = gcl.from_vectors(*z, whole)
        assert not run.metrics['test'] and trained(run) == pair_set(
            whole[KEY].edge_index
        )
    assert '7' not in offered(run, '1')
    assert gcl.from_vectors(*z, link_split(data)[2]).metrics['test']
    with pytest.raises(ValueError, match="'test_ratio'"):
        gcl.from_vectors(*z, data, test_ratio=0.1)
    with pytest.raises(ValueError, match=r"'item' must have shape \[30, 4\]"):
        gcl.from_vectors(z[0], z[1][1:], data)
    with pytest.raises(ValueError, match='from_vectors'):
        gcl.train(type(run.model), data, progress=False)


def tastes():
    """Users take the items of their own one of three tastes, which the features tell.
    The last three users and items have no row."""
    user, item = torch.arange(63) % 3, torch.arange(33) % 3
    likes = (user[:60, None] == item[:30]) & (torch.rand(60, 30) < 0.6)
    data = graph(likes.nonzero(), 63, 33)
    data['user'].x, data['item'].x = torch.eye(3)[user], torch.eye(3)[item]
    data['item', 'by', 'brand'].edge_index = torch.stack([torch.arange(33), item])
    data['brand'].num_nodes, data.target_edge_type = 3, KEY
    return ToUndirected()(data)


def test_an_encoder_serves_nodes_that_have_features_and_no_row():
    data = tastes()
    encoder = to_hetero(GraphSAGE((-1, -1), 8, 2), data.metadata())
    run = gcl.train(encoder, data, out='run', epochs=3, progress=False)
    run.export('served')
    loaded = gcl.Run.load('run', parts={'encoder': encoder})
    for reader in (run, loaded, ExportedRun.load('served')):
        for user in (60, 61, 62):
            items = {int(x.item) for x in reader.recommend(str(user), 11)}
            assert items == {*range(user % 3, 33, 3)}


def test_an_encoder_learns_rows_for_a_log_without_features():
    key, back = ('user', 'interacts', 'item'), ('item', 'rev_interacts', 'user')
    encoder = to_hetero(GraphSAGE(24, 8, 1), (['user', 'item'], [key, back]))
    run = gcl.train(encoder, shop(), epochs=2, split='random', progress=False)
    assert run.metrics['test']['recall@20'] > run.baseline['test']['recall@20']
    with pytest.raises(ValueError, match='fails on the relations'):
        gcl.models.SoftmaxGCL(tastes(), encoder=encoder)


def test_an_encoder_may_name_its_arguments_freely():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = SAGEConv(3, 3)

        def forward(self, x, edges):
            return self.conv(
                (x['item'], x['user']), edges[KEY[2], 'rev_likes', KEY[0]]
            ), x['item']

    run = gcl.train(Model(), tastes(), epochs=5, progress=False)
    assert run.metrics['test']['recall@10'] > run.baseline['test']['recall@10']
    with pytest.raises(TypeError, match='to_hetero'):
        gcl.train(GraphSAGE(3, 3, 2), tastes())


def test_a_task_scores_any_module_that_gives_vectors():
    data = tastes()
    task = gcl.tasks.RankingTask(gcl.data.split_edges(data))
    conv = HeteroConv(
        {key: SAGEConv(3, 4) for key in data.edge_types if 'brand' not in key}
    )

    class Model(torch.nn.Module):
        def forward(self, x_dict, edge_index_dict):
            return conv(x_dict, edge_index_dict)

    z = conv(task.graph.x_dict, task.graph.edge_index_dict)
    assert task.evaluate(Model(), 'valid') == task.evaluate(
        (z['user'], z['item']), 'valid'
    )
    assert task.evaluate(data.x_dict)['recall@10'] == 1


LATER = 'user,item,rating / a,x,5 / a,y,4 / a,z,1 / b,x,5 / c,w,5'


def test_lists_are_scored_on_the_later_likes(cli):
    lists = file_of('lists.csv', 'User;Rank;Item / a;3;x / a;1;z / b;1;x / d;1;x')
    scores = gcl.evaluate(lists, file_of('later.csv', LATER), cutoffs=[2, 3])
    assert scores['recall@2'] == pytest.approx(1 / 3)
    assert scores['recall@3'] == pytest.approx((0.5 + 1) / 3)
    assert scores['mrr@3'] == pytest.approx((1 / 3 + 1) / 3)
    frame = pd.DataFrame({'user': [*'aab'], 'rank': [2, 0, 0], 'item': [*'xzx']})
    assert gcl.evaluate(frame, 'later.csv', cutoffs=[2, 3]) == scores
    printed = json.loads(cli('evaluate --lists lists.csv --data later.csv --json'))
    assert printed['recall@20'] == scores['recall@3']


@pytest.mark.parametrize(
    ('lines', 'error'),
    [
        ('a,1,x / a,1,y', 'repeat an earlier rank.*row 2'),
        ('a,1,x / a,2,x', 'repeat an earlier item'),
        ('a,0.93,x', 'no whole number'),
        ('q,1,x', 'no user of the data'),
    ],
)
def test_lists_that_cannot_be_meant_are_refused(lines, error):
    lists = file_of('lists.csv', f'user,rank,item / {lines}')
    with pytest.raises(ValueError, match=error):
        gcl.evaluate(lists, file_of('later.csv', LATER))


def test_lists_stand_beside_a_runs_on_the_same_targets(cli):
    log = shop()
    past, later = log[:-200], log[-200:]
    run, other = counted(past, out='run'), gcl.train('Trending', past, progress=False)
    lines = [*other.stream(later.user.unique(), 20, unknown_users='popular')]
    scores = gcl.evaluate(lines, later, run=run)
    for name, own in (('recall@20', other), ('run_recall@20', run)):
        assert scores[name] == pytest.approx(own.evaluate(later)['later']['recall@20'])
    gain = scores['recall@20'] - scores['run_recall@20']
    assert scores['recall_gain@20'] == pytest.approx(gain, abs=1e-6)
    assert gain > scores['recall_gain_margin@20'] > 0

    run.save_lists('own.csv', later.user.unique(), 20, unknown_users='popular')
    later.to_csv('later.csv', index=False)
    assert '0.0000 ± 0.0000' in cli('evaluate run --lists own.csv --data later.csv')


def test_lists_are_scored_on_the_test_pairs_of_a_split():
    split = link_split(hundred_pairs())
    user, item = split[2][KEY].edge_label_index[:, :10]
    lists = pd.DataFrame({'user': user, 'item': item})
    lists['rank'] = lists.groupby('user').cumcount()
    assert gcl.evaluate(lists, split)['recall@10'] == 1
