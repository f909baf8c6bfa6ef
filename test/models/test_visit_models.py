"""The models that learn from the order of a history, or from what shares a visit."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from formulas import graph_softmax
from helpers import KEY, assert_near, graph, train
from torch_geometric.data import HeteroData
from visit_logs import clicks, items_of

from torch_geometric_gcl.models import HistoryGCL, TakenTogether

NUM_USERS, NUM_ITEMS = 25, 12


def histories(length):
    """Gives each user some distinct items, one second after another."""
    rows = [torch.randperm(NUM_ITEMS)[:length].tolist() for _ in range(NUM_USERS)]
    data = graph(
        [(u, i) for u, own in enumerate(rows) for i in own], NUM_USERS, NUM_ITEMS
    )
    data[KEY].time = 1_700_000_000 + torch.arange(NUM_USERS * length)
    return data, rows


def item_vectors(table, rows):
    follows = torch.zeros(NUM_ITEMS, NUM_ITEMS, dtype=torch.float64)
    for first, second in (pair for own in rows for pair in pairwise(own)):
        follows[first, second] += 1
        follows[second, first] += 1
    scale = follows.sum(1).clamp(min=1) ** -0.5
    return F.normalize(0.3 * table + scale[:, None] * follows * scale @ table, dim=1)


def test_the_loss_of_history_gcl_follows_its_formula(device):
    """The cuts are random, so they are taken from the model's own transform."""
    data, rows = histories(4)
    model = HistoryGCL(data, embedding_dim=6, temperature=0.2).to(device)
    split, views = model.split, []
    model.split = lambda pieces: views.extend(split(pieces)) or views
    found = model.loss(HeteroData())['softmax']

    cuts = views[0][KEY].edge_index[0].bincount().tolist()
    past, future = torch.zeros(2, NUM_USERS, NUM_ITEMS, dtype=torch.float64)
    for user, (own, cut) in enumerate(zip(rows, cuts, strict=True)):
        past[user, own[:cut]] = 2 ** (-torch.arange(cut).flip(0).double() / 2)
        future[user, own[cut:]] = 2 ** -torch.arange(4 - cut).double()
    table = model.embedding.detach().cpu().double().requires_grad_()
    items = item_vectors(table, rows)
    wanted = graph_softmax(past @ items, items, future, 0.2, 1, 0, 0.5)
    (found + wanted.to(device)).backward()
    assert set(cuts) == {1, 2, 3}
    assert_near(found, wanted)
    assert_near(model.embedding.grad, table.grad)


def test_one_vector_stands_for_a_history():
    data, rows = histories(3)
    model = HistoryGCL(data, embedding_dim=6, temperature=0.2).eval()
    items = item_vectors(model.embedding.detach().double(), rows)
    weights = 2 ** (-torch.tensor([2, 1, 0]).double() / 2)
    sessions = F.normalize(torch.stack([weights @ items[own] for own in rows]), dim=1)
    user, item = model.vectors()
    assert_near(user[:, :-1] @ item[:, :-1].T, sessions @ items.T / 0.2)
    assert [x.shape for x in model.parameters()] == [(NUM_ITEMS, 6)]


def test_history_gcl_learns_what_is_near_in_a_session():
    run = train('HistoryGCL', clicks().drop(columns='user'), epochs=1)
    assert run.metrics['test']['recall@10'] > 0.7
    assert 'i51' in items_of(run.recommend(history=['i9', 'i50'], k=3))


def test_taken_together_is_the_cosine_over_visits():
    data, rows = histories(6)
    data[KEY].session = torch.arange(NUM_USERS * 6) // 3
    visits = np.zeros((2 * NUM_USERS, NUM_ITEMS))
    np.put_along_axis(visits, np.reshape(rows, (-1, 3)), 1, axis=1)
    shared, norms = visits.T @ visits, np.sqrt(visits.sum(0))
    similarity = (shared - np.diag(norms**2)) / (np.outer(norms, norms) + 2)
    recency = 2 ** (-np.arange(6)[::-1] / 1800)
    wanted = torch.tensor(np.stack([recency @ similarity[own] for own in rows]))

    model = TakenTogether(data, shrinkage=2).eval()
    pairs = torch.cartesian_prod(torch.arange(NUM_USERS), torch.arange(NUM_ITEMS))
    assert_near(model.predict(pairs.T).view(wanted.shape), wanted)
