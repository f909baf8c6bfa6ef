"""Weights reach the adjacency, the draws and the filters."""

import pytest
import torch
from helpers import KEY, assert_matches, assert_near, dense, random_graph, train
from torch_geometric.nn import SAGEConv

from torch_geometric_gcl import models, nn, ops
from torch_geometric_gcl.loader import TripletLoader
from torch_geometric_gcl.transforms import EdgeDropout

RANKING = [name for name, cls in models.ZOO.items() if cls.task.name == 'ranking']


@pytest.fixture
def data():
    data = random_graph(density=0.4)
    data[KEY].edge_weight = 0.2 + 3 * torch.rand(data[KEY].num_edges)
    return data


def matrix(data):
    return dense(data[KEY].edge_index, data[KEY].edge_weight, data[KEY].size())


def normalized(r):
    return r / r.sum(1, keepdim=True).sqrt() / r.sum(0).sqrt()


def both_ways(n):
    return torch.block_diag(n, n.T).roll(len(n), 1)


def scores(model):
    return model.score_all(torch.arange(model.num_users))


def test_propagation(data):
    adj, encoder = (
        both_ways(normalized(matrix(data))),
        nn.LightEncoder().bind(data, 2, 5),
    )
    assert_matches(
        encoder.readout, lambda x: (x + adj @ x + adj @ adj @ x) / 3, torch.randn(32, 5)
    )


def test_a_view_keeps_the_weights_of_its_edges(data):
    encoder = nn.LightEncoder().bind(data, 1)
    [view] = encoder.matrices(nn.View(EdgeDropout(0.1)), torch.device('cpu'))
    found = dense(view.index, view.weight, view.shape)
    kept = matrix(data) * (found[:13, 13:] > 0)
    assert_near(found, both_ways(normalized(kept).nan_to_num()))
    with pytest.raises(ValueError, match='leaves the edges as they are'):
        encoder.check(nn.View(EdgeDropout(0.0)))
    with pytest.warns(UserWarning, match='propagates without the weights'):
        models.SGL(data, encoder=SAGEConv(64, 64))


def test_the_fold_in_of_a_weighted_history_is_exact(data):
    model = models.XSimGCL(data, encoder=nn.LightEncoder(0.6, 0.2))
    history = ops.CSR(data[KEY].edge_index, data[KEY].edge_weight, size=(13, 19))
    assert_near(model.score_all(history), scores(model))


def test_the_models_without_a_loop(data):
    r = matrix(data)
    n, d = normalized(r), r.sum(0)
    model = models.GraphFilter(data, coefficients=[0, 1], rank=0)
    assert_near(scores(model), r * d**-0.4 @ n.T @ n * d**0.4)
    assert_near(scores(models.Popularity(data))[0], d)

    cosine = r.T @ r / (r.norm(dim=0).outer(r.norm(dim=0)) + 10)
    model, wanted = models.ItemKNN(data), r @ cosine.fill_diagonal_(0)
    assert_near(scores(model), wanted)
    best = wanted.masked_fill(r > 0, -1).amax(1, keepdim=True)
    assert_near(model.recommend(torch.arange(13), 1)[0], best)

    c = (r.T * r.sum(1) ** -0.3 @ r + torch.diag(20 + d)).inverse()
    w = -((d[:, None] / d) ** 0.2 * c / c.diag()).fill_diagonal_(0)
    assert_near(scores(models.EASE(data)), r @ w)


def test_an_epoch_has_each_pair_in_proportion_to_its_weight(data):
    loader, wanted = TripletLoader(data, 16), matrix(data)
    wanted *= data[KEY].num_edges / wanted.sum()
    epochs = torch.zeros(100, 13, 19)
    for count in epochs:
        for batch in loader:
            pairs = batch['user'].src_index, batch['item'].dst_pos_index
            count.index_put_(pairs, torch.ones(len(pairs[0])), accumulate=True)
    assert (epochs - wanted).abs().max() < 1
    assert (epochs.mean(0) - wanted).abs().max() < 0.2
    assert (epochs.sum((1, 2)) == data[KEY].num_edges).all()


@pytest.mark.filterwarnings('ignore:.*no training loop')
@pytest.mark.parametrize('name', RANKING)
def test_weights_change_a_run_unless_they_are_all_alike(name, data):
    def lists(weight):
        data[KEY].edge_weight = weight
        return [*train(name, data, epochs=1).stream(k=3)]

    uneven = data[KEY].edge_weight
    assert lists(uneven) != lists(None) == lists(torch.ones_like(uneven))


def test_a_refit_learns_the_weights_too(data):
    model = train('LightGCN', data, refit=True).model
    found = dense(model.edge_index, model.pair_weight, (13, 19))
    assert_near(found, matrix(data) / data[KEY].edge_weight.mean())


def test_a_task_without_a_use_for_weights_says_so(data):
    data[KEY].time = torch.arange(data[KEY].num_edges)
    with pytest.warns(UserWarning, match='do not use the weights'):
        train('SASRec', data, epochs=1)
