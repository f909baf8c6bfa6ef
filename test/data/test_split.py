import pytest
import torch
from helpers import KEY, REVERSE, graph, pair_set, random_graph
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl.data import Split, split_edges, target_edge_type


def parts(split):
    held = [pair_set(data[KEY].edge_label_index) for data in split[1:3]]
    return pair_set(split.train[KEY].edge_index), *held


@pytest.mark.parametrize('copies', [1, 3])
def test_held_out_pairs_leave_both_directions(copies):
    data = random_graph(30, 40)
    pairs = data[KEY].edge_index.repeat(1, 3)  # Each pair is logged three times.
    data[KEY].edge_index, data[KEY].code = pairs, 100 * pairs[0] + pairs[1]
    order = torch.randperm(pairs.size(1) // 3 * copies)
    data[REVERSE].edge_index = pairs.flip(0)[:, order]
    split = split_edges(data, valid_ratio=0.2, test_ratio=0.25)
    train, valid, test = parts(split)

    assert train | valid | test == pair_set(pairs)
    assert len(train) + len(valid) + len(test) == pairs.size(1) // 3
    assert len(test) / len(pair_set(pairs)) == pytest.approx(0.25, abs=0.03)
    assert len(valid) / len(train | valid) == pytest.approx(0.2, abs=0.03)
    assert pair_set(split.train[REVERSE].edge_index.flip(0)) == train
    user, item = split.train[KEY].edge_index
    assert len(user) == len(train) and len(user.unique()) == 30
    assert split.train[KEY].code.equal(100 * user + item)
    assert pair_set(split.test[KEY].edge_index) == train | valid
    assert pair_set(split.known[KEY].edge_index) == pair_set(pairs)
    assert data[KEY].edge_index is pairs


def test_the_seed_fixes_the_split():
    data = random_graph(30, 40)
    first, again, other = (parts(split_edges(data, seed=s)) for s in (1, 1, 2))
    assert first == again != other


def test_a_given_test_split_gets_validation_from_train():
    data = random_graph(30, 40)
    pairs = data[KEY].edge_index
    data[KEY].edge_index, data[KEY].edge_label_index = pairs[:, 20:], pairs[:, :21]
    with pytest.warns(UserWarning, match='1 test pair.* in an earlier split'):
        split = split_edges(data)
    train, valid, test = parts(split)
    assert test == pair_set(pairs[:, :20])
    assert valid and train | valid == pair_set(pairs[:, 20:])
    assert 'edge_label_index' not in split.train[KEY]


def test_a_split_loads_with_weights_only():
    split = split_edges(random_graph(30, 40))
    torch.save(split.to_dict(), 'split.pt')
    loaded = Split.from_dict(torch.load('split.pt', weights_only=True))
    assert parts(loaded) == parts(split)


@pytest.mark.parametrize('ratio', [-0.1, 1, 1.5, 0.5])
def test_a_bad_ratio_is_named(ratio):
    with pytest.raises(ValueError, match="'valid_ratio'"):
        split_edges(graph([[0, 0], [1, 1]], 2, 2), valid_ratio=ratio, test_ratio=0)


def test_the_target_relation_is_inferred_or_named():
    data = ToUndirected()(random_graph())
    data['user', 'follows', 'user'].edge_index = torch.tensor([[0], [1]])
    assert target_edge_type(data) == KEY
    data['user', 'buys', 'item'].edge_index = torch.tensor([[0], [1]])
    with pytest.raises(ValueError, match='Candidates.*likes.*buys'):
        target_edge_type(data)
    assert target_edge_type(data, 'buys') == ('user', 'buys', 'item')
    with pytest.raises(ValueError, match='unknown.*likes'):
        target_edge_type(data, ('user', 'lieks', 'item'))
    assert len(data.edge_types) == 4
