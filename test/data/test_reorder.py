import torch
from helpers import KEY, REVERSE, graph, pair_set, random_graph

from torch_geometric_gcl.data import split_edges
from torch_geometric_gcl.data.relations import node_ids


def test_only_the_numbers_change():
    data = random_graph(30, 40)
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0)
    data[KEY].time = torch.arange(data[KEY].num_edges)
    data[KEY].edge_label_index = torch.tensor([[0, 30, 5], [40, 3, 41]])  # Unseen ids.
    data['item'].x = torch.randn(40, 2)
    data['item'].name = [f'name-{n}' for n in range(40)]
    before = data.clone()
    plain, moved = (split_edges(data, reorder=flag) for flag in (False, True))
    user, item = (
        torch.tensor([*map(int, node_ids(moved.train, name)), *unseen])
        for name, unseen in (('user', [30]), ('item', [40, 41]))
    )
    assert not user.equal(torch.arange(31))
    for old, new in zip(plain, moved, strict=True):
        for name in {'edge_index', 'edge_label_index'} & set(old[KEY]):
            source, target = new[KEY][name]
            assert torch.stack([user[source], item[target]]).equal(old[KEY][name])
    train = moved.train
    assert pair_set(train[REVERSE].edge_index.flip(0)) == pair_set(
        train[KEY].edge_index
    )
    assert train[KEY].time.equal(plain.train[KEY].time)
    assert train['item'].x.equal(data['item'].x[item[:40]])
    assert train['item'].name == [f'name-{n}' for n in item[:40].tolist()]
    assert data[KEY].edge_index.equal(before[KEY].edge_index)
    assert 'raw_ids' not in data


def test_communities_become_ranges():
    user, item = torch.randperm(60) % 3, torch.randperm(90) % 3
    odds = torch.where(user[:, None] == item, 0.6, 0.02)
    data = graph((torch.rand(60, 90) < odds).nonzero(), 60, 90)
    train = split_edges(data, reorder=True).train
    for name, community in (('user', user), ('item', item)):
        order = [*map(int, node_ids(train, name))]
        assert len(community[order].unique_consecutive()) == 3
