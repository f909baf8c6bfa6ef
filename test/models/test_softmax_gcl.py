import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from formulas import graph_softmax
from helpers import KEY, assert_near, dense, random_graph, timed_log, train
from torch_geometric.data import HeteroData

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models import SoftmaxGCL

OPTIONS = {'temperature': 0.15, 'repulsion': 0.9, 'user_exponent': 0.4}


def weighted_graph():
    data = random_graph(density=0.4)
    weight = torch.rand(data[KEY].num_edges) + 0.2
    data[KEY].edge_weight = weight = weight / weight.mean()
    return data, dense(data[KEY].edge_index, weight, (13, 19))


def readout(table, weights, first, last):
    scaled = weights / (weights.sum(1, keepdim=True) * weights.sum(0)).sqrt()
    adj = F.pad(scaled, (13, 0, 0, 19))
    layers = ((adj + adj.T).matrix_power(n) for n in range(first, last + 1))
    return (sum(layers) @ table).split([13, 19])


@pytest.mark.parametrize(('first', 'last'), [(0, 1), (0, 3), (1, 2), (2, 2)])
def test_the_loss_and_the_scores_follow_the_formulas(device, first, last):
    data, weights = weighted_graph()
    options = {'first_layer': first, 'num_layers': last, 'popularity_weight': 0.3}
    model = SoftmaxGCL(data, embedding_dim=6, **OPTIONS, **options).to(device)
    table = model.embedding.detach().cpu().double().requires_grad_()
    user, item = readout(table, weights, first, last)
    wanted = graph_softmax(user, item, weights, 0.15, 0.9, 0.4, 0.6)
    found = model.loss(HeteroData())['softmax']
    (found + wanted.to(device)).backward()
    assert_near(found, wanted)
    assert_near(model.embedding.grad, table.grad)

    cosine = F.cosine_similarity(user[:, None], item, dim=2)
    user, item = model.eval().vectors()
    assert_near(user @ item.T, cosine / 0.15 + 0.3 * weights.sum(0).log())


def test_a_history_gets_the_list_of_the_user_who_has_it():
    """That holds exactly where the readout leaves the users' own rows out."""
    data = gcl.datasets.Demo(num_users=60, num_items=80)[0]
    run = train('SoftmaxGCL', data, first_layer=1, valid_ratio=0, test_ratio=0)
    pairs = run.model.edge_index
    history = [run.items[n] for n in pairs[1, pairs[0] == 0]]
    own, folded = run.recommend(run.users[0], 5), run.recommend(history=history, k=5)
    assert [x.item for x in folded] == [x.item for x in own]
    assert [x.score for x in folded] == pytest.approx([x.score for x in own], 1e-4)
    shares = run.explain(own[0].item, history=history, k=99)
    assert sum(x.score for x in shares) == pytest.approx(own[0].score, 1e-4)


def test_validation_chooses_the_weight_of_popularity_unless_it_is_given():
    data = random_graph(200, 150, torch.linspace(0.1, 0.7, 150) ** 3)
    options = {'split': 'random', 'epochs': 1, 'item_exponent': 0.0}
    free = train('SoftmaxGCL', data, **options, out='run')
    given = train('SoftmaxGCL', data, **options, popularity_weight=0.0)
    assert given.model.popularity_weight == 0 < free.model.popularity_weight
    assert free.metrics['valid']['recall@20'] > given.metrics['valid']['recall@20']
    assert gcl.Run.load('run').evaluate() == free.metrics
    served = train('SoftmaxGCL', data, **options, refit=True).model
    assert served.popularity_weight == free.model.popularity_weight


def test_it_learns_from_an_item_table():
    items = pd.DataFrame({'item': f'i{n}', 'shelf': 'ab'[n % 2]} for n in range(60))
    run = train('SoftmaxGCL', timed_log().drop(columns='rating'), items=items)
    lines = run.recommend(run.users, 1, allow=items.item[50:])
    assert sum(int(x.user[1:]) % 2 == int(x.item[1:]) % 2 for x in lines) >= 36


def test_a_warm_start_learns_new_users_and_can_freeze_the_old():
    log = timed_log().drop(columns='rating')
    old = train('SoftmaxGCL', log[:200], out='old', refit=True)
    new = train('SoftmaxGCL', log[200:], warm_start='old', freeze=True)
    before, after = (x.model.embedding[x.users.index(log.user[0])] for x in (old, new))
    assert before.equal(after) and len(new.users) > len(old.users)
    lines = new.recommend(new.users[len(old.users) :], 1)
    assert all(int(x.user[1:]) % 2 == int(x.item[1:]) % 2 for x in lines)


def test_its_defaults_learn_the_tastes():
    run = gcl.train('SoftmaxGCL', gcl.datasets.Demo()[0], progress=False, refit=False)
    popular = train('Popularity', gcl.datasets.Demo()[0])
    assert run.metrics['test']['recall@20'] > 1.5 * popular.metrics['test']['recall@20']
