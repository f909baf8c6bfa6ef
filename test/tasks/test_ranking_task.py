import pytest
import torch
from helpers import KEY, graph, pair_set, random_graph
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from torch_geometric_gcl.data import split_edges
from torch_geometric_gcl.models import Popularity
from torch_geometric_gcl.tasks import RankingTask


@pytest.mark.parametrize(
    ('protocol', 'unknown_user'), [('served', 1), ('published', 0)]
)
def test_seen_items_are_masked_and_unknown_ones_are_misses(protocol, unknown_user):
    data = graph([[0, 0], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]], 3, 4)
    data[KEY].edge_label_index = torch.tensor([[0, 1, 1, 3], [1, 2, 4, 0]])
    data.protocol = protocol
    task = RankingTask(split_edges(data, valid_ratio=0), cutoffs=[1])
    model = Popularity(task.split.train)
    assert task.evaluate(model, 'valid') == {}
    recall = task.evaluate(model, 'test')['recall@1']
    assert recall == pytest.approx((1 + 0.5 + unknown_user) / 3)
    assert task.describe()[-2].startswith(f"Protocol '{protocol}'")
    assert task.describe()[-1].startswith('4 test pairs, of which 2 have')


def test_random_link_split_works_as_it_is():
    reverse = ('item', 'rev_likes', 'user')
    transform = RandomLinkSplit(0.2, 0.2, edge_types=KEY, rev_edge_types=reverse)
    train, valid, test = transform(ToUndirected()(random_graph(30, 40)))
    task = RankingTask((train, valid, test), cutoffs=[40])
    assert task.evaluate(Popularity(train), 'test')['recall@40'] == 1
    positives = pair_set(test[KEY].edge_label_index[:, test[KEY].edge_label == 1])
    assert task.describe()[-1].startswith(f'{len(positives)} test pairs')


@pytest.mark.parametrize(
    'options', [{'cutoffs': 20}, {'cutoffs': [0]}, {'monitor': 'auc'}], ids=str
)
def test_bad_settings_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"'{next(iter(options))}'"):
        RankingTask(split_edges(random_graph()), **options)
