import math

import pytest
import torch
from formulas import graph_softmax
from helpers import KEY, assert_matches, assert_near, dense, random_graph, random_index
from torch_geometric.nn import SAGEConv

from torch_geometric_gcl import ops
from torch_geometric_gcl.nn import GraphSoftmaxLoss


@pytest.mark.parametrize('form', ['pairs', 'weights', 'matrix'])
def test_one_group_is_the_exact_loss(device, form):
    """Some edges repeat, and some nodes have none."""
    size, index = (30, 45), random_index(28, 40, 70)
    weight = torch.ones(70) if form == 'pairs' else torch.rand(70) + 0.1
    graph = [index.to(device), weight.to(device)][: 1 + (form != 'pairs')]
    graph = [ops.CSR(*graph, size=size)] if form == 'matrix' else graph
    loss = GraphSoftmaxLoss(
        0.15, repulsion=0.9, source_exponent=0.4, target_exponent=0.7
    )
    assert_matches(
        lambda *x: loss(*x, *graph),
        lambda *x: graph_softmax(*x, dense(index, weight, size), 0.15, 0.9, 0.4, 0.7),
        *(torch.randn(n, 9) for n in size),
        device=device,
    )


def test_groups_are_even_and_hold_only_nodes_with_an_edge():
    """Where all logits are equal, the loss is the log of a group's size."""
    index, x = torch.arange(60).repeat(2, 1), torch.ones(64, 3)
    assert float(GraphSoftmaxLoss(group_size=16)(x, x, index)) == pytest.approx(
        math.log(15), abs=1e-5
    )


def test_groups_give_the_exact_gradient_on_average():
    size, index = (40, 200), random_index(40, 200, 2000)
    x = [torch.randn(n, 8, requires_grad=True) for n in size]
    loss = GraphSoftmaxLoss(1.0, group_size=40)
    losses = torch.stack([loss(*x, index) for _ in range(100)])
    exact = graph_softmax(*x, dense(index, torch.ones(2000), size), 1.0, 1, 0.6, 0.6)
    assert losses.std() > 0
    grads = (torch.autograd.grad(y, x) for y in (losses.mean(), exact))
    for ours, theirs in zip(*grads, strict=True):
        assert_near(ours, theirs, 0.05)


def test_it_trains_an_encoder_of_pyg():
    index, conv = random_graph(density=0.2)[KEY].edge_index, SAGEConv(8, 8)
    user, item, criterion = torch.randn(13, 8), torch.randn(19, 8), GraphSoftmaxLoss()
    optimizer, losses = torch.optim.Adam(conv.parameters(), 0.05), []
    for _ in range(20):
        optimizer.zero_grad()
        loss = criterion(conv((item, user), index.flip(0)), item, index)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 1


def test_a_graph_without_edges_has_no_loss():
    x = torch.randn(4, 3, requires_grad=True)
    loss = GraphSoftmaxLoss()(x, x, torch.empty(2, 0, dtype=torch.long))
    assert loss == 0 and not torch.autograd.grad(loss, x)[0].any()


@pytest.mark.parametrize(
    ('graph', 'cause'),
    [
        ([torch.tensor([[0], [1]]), -torch.ones(1)], 'at least 0'),
        ([torch.tensor([[0], [1]]), torch.ones(1, requires_grad=True)], 'detach'),
        ([torch.tensor([[0], [4]])], 'must lie in'),
        ([ops.CSR(torch.tensor([[0], [1]]), size=(4, 5))], 'must have the size'),
    ],
)
def test_a_bad_graph(graph, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        GraphSoftmaxLoss()(torch.ones(4, 3), torch.ones(4, 3), *graph)
