"""The usual baselines of a paper's table, each against its formulas in float64."""

import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import ITEMS, USERS, Case, check_terms
from helpers import KEY, assert_near, dense, random_graph
from torch_geometric.data import HeteroData

from torch_geometric_gcl import models
from torch_geometric_gcl.nn.dropout import dropout


def mask(p, *size):
    return dropout(torch.ones(size), p).double()


def wide(model):
    return {name: x.detach().double() for name, x in model.named_parameters()}


def affine(weights, name, x):
    return x @ weights[f'{name}.weight'].T + weights[f'{name}.bias']


@pytest.mark.parametrize('p', [0.0, 0.1, 0.5, 1.0])
def test_dropout_drops_its_share_and_scales_the_rest(p):
    out = dropout(torch.ones(333, 301), p)
    assert (out == 0).float().mean() == pytest.approx(p, abs=0.01)
    assert_near(out[out != 0] * (1 - p), torch.ones(int((out != 0).sum())), 1e-4)
    assert dropout(out, p, training=False) is out


def ngcf(case, weights, p, rows):
    links = oracles.symmetric(case.matrix) + torch.eye(USERS + ITEMS)
    x, layers = weights['embedding'], [weights['embedding'][rows]]
    for n in range(3):
        s = links @ x / links.sum(1, keepdim=True)
        x = F.leaky_relu(affine(weights, f'of_mean.{n}', s), 0.2) + F.leaky_relu(
            affine(weights, f'of_product.{n}', s * x), 0.2
        )
        x = x[rows] if n == 2 else x
        x = x * mask(p, *x.shape)
        layers.append(F.normalize(x if n == 2 else x[rows]))
    return torch.cat(layers, dim=1)


@pytest.mark.parametrize('p', [0.0, 0.2])
def test_ngcf(p):
    case = Case()
    model = models.NGCF(case.data, embedding_dim=6, dropout=p, l2_weight=0.3)

    def terms(weights):
        h = ngcf(case, weights, p, torch.cat([case.u, case.i, case.j]))
        penalty = h.square().sum() / (2 * len(case.u))
        return {'bpr': oracles.bpr(*h.chunk(3)), 'l2': 0.3 * penalty}

    case.check(model, terms)
    case.check_ranking(model, ngcf(case, wide(model), 0, torch.arange(USERS + ITEMS)))


def hccf(case, weights, drop_rate, p):
    x, pairs = weights['embedding'], []
    total = start = x
    for _ in range(2):
        z, y = case.dropped(drop_rate) @ x, []
        for nodes, w in zip(
            (case.users, case.items), weights['hyperedges'], strict=True
        ):
            member = 0.5 * start[nodes] @ w * mask(p, len(nodes), w.size(1))
            y.append(member @ member.T @ x[nodes])
        pairs.append((z, y := torch.cat(y)))
        total = total + (x := z + y)
    return total, pairs


@pytest.mark.parametrize(('drop_rate', 'p'), [(0.0, 0.0), (0.3, 0.0), (0.3, 0.4)])
def test_hccf(drop_rate, p):
    case, sizes = (
        Case(),
        {'embedding_dim': 6, 'num_hyperedges': 5, 'hyperedge_scale': 0.5},
    )
    model = models.HCCF(case.data, drop_rate=drop_rate, dropout=p, **sizes)

    def terms(weights):
        h, pairs = hccf(case, weights, drop_rate, p)
        contrast = sum(
            oracles.nce(z.detach(), y, nodes, nodes, 0.1).mean()
            for z, y in pairs
            for nodes in (case.u.unique(), case.i.unique())
        )
        penalty = sum(x.square().sum() for x in weights.values())
        return {'bpr': case.bpr(h), 'contrast': 0.2 * contrast, 'l2': 1e-6 * penalty}

    case.check(model, terms)
    case.check_ranking(model, hccf(case, wide(model), 0, 0)[0])


def test_bigcf():
    case = Case()
    model = models.BIGCF(case.data, embedding_dim=6, num_intents=5, l2_weight=0.3)

    def graph(weights):
        return sum(oracles.layers([case.adj] * 3, weights['embedding'])[1:])

    def contrast(x, y):
        rows = torch.arange(len(x))
        return -((-oracles.nce(x, y, rows, rows, 0.2)).exp() + 1e-5).log().mean()

    def terms(weights):
        g, intents = graph(weights), weights['intents']
        sides = zip((case.users, case.items), intents, strict=True)
        z = torch.cat([(g[nodes] @ c).softmax(1) @ c.T for nodes, c in sides])
        noise, nodes = torch.zeros_like(g), torch.cat([case.u, case.i, case.j]).unique()
        noise[nodes] = torch.randn(len(nodes), 6).double()
        h = g + z * noise
        alone = (contrast(x[n], x[n]) for x in (h, z) for n in (case.u, case.i))
        penalty = case.squared(weights['embedding']) + intents.square().sum() / (2 * 6)
        return {
            'bpr': case.bpr(h),
            'contrast': 0.8 * (contrast(h[case.u], h[case.i]) + sum(alone)),
            'l2': 0.3 * penalty,
        }

    case.check(model, terms)
    case.check_ranking(model, graph(wide(model)))


def encoded(weights, rows):
    hidden = (rows @ weights['encoding'] + weights['encoding_bias']).tanh()
    return affine(weights, 'to_latent', hidden).chunk(2, dim=1)


def decoded(weights, z):
    hidden, table = affine(weights, 'from_latent', z).tanh(), weights['decoding']
    return hidden @ table[:, :-1].T + table[:, -1]


@pytest.mark.parametrize('p', [0.0, 0.5])
def test_mult_vae(p):
    case, users = Case(), torch.tensor([7, 0, 3, 11, 4])
    options = {'hidden_dim': 7, 'latent_dim': 4, 'dropout': p, 'anneal_steps': 0}
    model = models.MultVAE(case.data, **options)

    def terms(weights):
        rows, kept = case.matrix[users], torch.zeros(len(users), ITEMS).double()
        kept[rows > 0] = F.dropout(torch.ones(int(rows.sum())), p).double()
        mean, log_variance = encoded(weights, F.normalize(rows) * kept)
        z = mean + log_variance.exp().sqrt() * torch.randn(mean.shape)
        likelihood = (rows * decoded(weights, z).log_softmax(1)).sum(1)
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        return {'likelihood': -likelihood.mean(), 'kl': 0.2 * kl.mean()}

    check_terms(model, HeteroData({'user': {'n_id': users}}), terms)
    user, item = model()
    mean = encoded(wide(model), F.normalize(case.matrix))[0]
    assert_near(user @ item.T, decoded(wide(model), mean))


def test_mult_vae_raises_its_beta_step_by_step():
    model = models.MultVAE(random_graph(), dropout=0.0, anneal_steps=10, kl_weight=0.25)
    batch = HeteroData({'user': {'n_id': torch.arange(13)}})
    terms = torch.stack([model.loss(batch)['kl'] for _ in range(5)])
    assert_near(terms / terms[1], torch.tensor([0, 1, 2, 2.5, 2.5]))


def test_als_ends_where_its_loss_has_no_gradient():
    data = random_graph()
    weight = data[KEY].edge_weight = 0.5 + torch.rand(data[KEY].num_edges)
    options = {'embedding_dim': 3, 'confidence': 5.0, 'l2_weight': 2.0}
    model = models.ALS(data, num_iterations=300, **options)
    x, y = (side.double().requires_grad_() for side in model())
    rows = dense(data[KEY].edge_index, weight, (13, 19))
    error = ((1 + 4 * rows) * ((rows > 0).double() - x @ y.T).square()).sum()
    penalty = 2 * (x.square().sum() + y.square().sum())
    pull, push = (torch.autograd.grad(term, (x, y)) for term in (error, penalty))
    assert penalty > 1
    assert_near(torch.cat(pull), -torch.cat(push), 1e-3)
