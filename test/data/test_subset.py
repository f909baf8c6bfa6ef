import numpy as np
import pytest
import torch
from helpers import KEY, REVERSE, graph, pair_set, random_graph

from torch_geometric_gcl.data import split_edges

FOLLOWS = 'user', 'follows', 'user'


@pytest.mark.parametrize('repeats, times', [('first', [0, 1]), ('last', [1, 2])])
def test_an_unnamed_reverse_loses_its_repeats_too(repeats, times):
    data = graph([(0, 0), (0, 1), (0, 0)], 1, 2)
    data[KEY].time = torch.arange(3)
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0, 1)
    data[REVERSE].time = data[KEY].time.flip(0)
    out = split_edges(data, repeats=repeats, valid_ratio=0, test_ratio=0).train
    assert out[KEY].time.tolist() == out[REVERSE].time.flip(0).tolist() == times


@pytest.mark.parametrize('kind', [list, tuple, np.array])
@pytest.mark.parametrize('reorder', [False, True])
def test_text_follows_its_edges_and_nodes(kind, reorder):
    data = random_graph(30, 40, density=0.14)
    pairs = data[KEY].edge_index.repeat(1, 2)
    data[KEY].edge_index, data[REVERSE].edge_index = pairs, pairs.flip(0)
    data[FOLLOWS].edge_index = torch.stack([torch.arange(29), torch.arange(1, 30)])
    data.target_edge_type = KEY
    for name in data.node_types:
        data[name].text = kind([f'{name} {n}' for n in range(data[name].num_nodes)])

    def texts(graph, key):
        left, right = (graph[name].text for name in key[::2])
        return [f'{left[a]}, {right[b]}' for a, b in graph[key].edge_index.T.tolist()]

    for key in data.edge_types:
        data[key].review = kind(texts(data, key))

    train = split_edges(data, k_core=3, test_ratio=0, reorder=reorder).train
    assert train['user'].num_nodes < 30 and train['item'].num_nodes < 40
    for key in data.edge_types:
        assert 0 < len(train[key].review) < len(data[key].review)
        assert list(train[key].review) == texts(train, key)
    assert pair_set(train[REVERSE].edge_index.flip(0)) == pair_set(
        train[KEY].edge_index
    )
