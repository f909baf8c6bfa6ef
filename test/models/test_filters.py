"""GraphFilter and EASE, against the papers' dense formulas."""

import math

import oracles
import pytest
import torch
from formulas import ITEMS, USERS, Case
from helpers import (
    KEY,
    assert_matches,
    assert_near,
    dense,
    graph,
    random_graph,
    resolve,
)

from torch_geometric_gcl import nn, ops
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.models import EASE, GraphFilter, ItemKNN


def power(degree, exponent):
    return torch.where(degree > 0, degree.clamp(min=1) ** exponent, 0).diag()


def parts(matrix, rank):
    """P, and the projection on the leading singular vectors."""
    n = oracles.normalized(matrix)
    v = torch.linalg.svd(n).Vh[:rank].T
    return n.T @ n, v @ v.T


def scores(model):
    return model.score_all(torch.arange(model.num_users))


@pytest.mark.parametrize(('flatness', 'beta'), [(1.5, 0.4), (10.0, 0.0)])
def test_cheby_cf(flatness, beta):
    case = Case()
    (p, low), degree = parts(case.matrix, 4), case.matrix.sum(0)
    step = torch.arange(9.0, dtype=torch.float64)
    x = (-(step * math.pi / 8).cos()).round(decimals=3)
    target = (0.5 - 0.5 * x.sign() * x.abs() ** flatness).round(decimals=3)
    angle = (-((step + 0.5) * math.pi / 9).cos()).acos()
    c = [2 / 9 * (target * (n * angle).cos()).sum() / (1 + (n == 0)) for n in range(9)]
    if flatness == 1.5:
        assert c[1::2] == pytest.approx([-0.4927, -0.0323, 0.0211, -0.0011], abs=1e-4)
    terms = [torch.eye(ITEMS).double(), torch.eye(ITEMS) - 2 * p]
    while len(terms) < 9:
        terms.append(2 * terms[-1] @ terms[1] - terms[-2])
    response = sum(map(torch.mul, c, terms)) + 0.2 * low
    wanted = case.matrix @ power(degree, -beta) @ response @ power(degree, beta)
    model = GraphFilter(case.data, flatness=flatness, degree_exponent=beta, rank=4)
    assert_near(scores(model), wanted, 1e-3)


def test_the_preset_of_yelp2018_is_bspm():
    case = Case()
    (p, low), degree, r = parts(case.matrix, 4), case.matrix.sum(0), case.matrix
    x = r @ p + 0.3 * r @ power(degree, -0.5) @ low @ power(degree, 0.5)
    model = call(GraphFilter, resolve(GraphFilter, 'yelp2018', {'rank': 4}), case.data)
    assert_near(scores(model), (r @ p + x - 1.2 * x @ p) / 2, 1e-4)


def test_the_layer_has_gradients_on_every_back_end(device):
    case = Case()
    (p, low), degree = parts(case.matrix, 3), case.matrix.sum(0)
    options = {'degree_exponent': 0.2, 'low_rank_exponent': 0.5, 'rank': 3}
    layer = nn.GraphFilter(
        case.pairs.to(device),
        (USERS, ITEMS),
        [0.5, 0, -1],
        low_rank_coefficients=[1, 2],
        **options,
    )

    def oracle(x):
        y, z = (
            x @ power(degree, -0.2),
            x @ power(degree, -0.5) @ low @ power(degree, 0.3),
        )
        return (0.5 * y - y @ p @ p + 0.3 * (z + 2 * z @ p)) @ power(degree, 0.2)

    assert_matches(layer, oracle, torch.randn(5, ITEMS), device=device, tolerance=1e-4)


def test_a_rank_beyond_the_matrix_adds_no_direction():
    data = graph(
        [(user, item) for user in range(9) for item in range(2 + user % 2)], 9, 6
    )
    matrix = dense(data[KEY].edge_index, torch.ones(22), (9, 6))
    layer = nn.GraphFilter(data[KEY].edge_index, (9, 6), [0], rank=5, low_rank_weight=1)
    assert_near(layer(torch.eye(6)), parts(matrix, 2)[1] * (matrix.sum(0) > 0))


@pytest.mark.parametrize('size', [(150, 140), (135, 280), (4, 9)])
@pytest.mark.parametrize(('alpha', 'beta', 'p'), [(0, 0, 0), (0.2, 0.3, 0.6)])
def test_ease(size, alpha, beta, p):
    data = random_graph(size[0] - 1, size[1] - 1)
    data['user'].num_nodes, data['item'].num_nodes = size
    r = dense(data[KEY].edge_index, torch.ones(data.num_edges), size)
    degree = r.sum(0)
    c = (r.T @ power(r.sum(1), -beta) @ r + (3 + p / (1 - p) * degree).diag()).inverse()
    w = (
        -power(degree, alpha) @ c @ power(degree, -alpha) / c.diagonal()
    ).fill_diagonal_(0)
    model = EASE(data, l2_weight=3, dropout=p, item_exponent=alpha, user_exponent=beta)
    assert_near(scores(model), r @ w, 1e-4)


def test_ease_refuses_many_items_at_once():
    with pytest.raises(ValueError, match=r'20,000 items.* 80\.0 GB.*take GraphFilter'):
        EASE(graph([(0, 0)], 10**5, 10**5))


@pytest.mark.parametrize('cls', [EASE, GraphFilter, ItemKNN])
def test_explanations_sum_to_the_score_and_similar_items_follow_it(cls):
    model, history = cls(random_graph()), torch.tensor([2, 5, 11])
    row = ops.CSR(torch.stack([0 * history, history]), size=(1, 19))
    [[score]], [[item]] = model.recommend_new(row, 1)
    assert_near(model.contributions(history, int(item)).sum(), score)
    [[score]], [[item]] = model.similar_items(5, 1)
    assert item != 5
    assert_near(model.contributions(history, int(item))[1], score)


def test_the_filter_is_never_items_by_items():
    pairs = torch.stack([torch.arange(200).repeat(5), torch.randperm(10**5)[:1000]])
    with torch.profiler.profile(profile_memory=True) as profile:
        GraphFilter(graph(pairs.T, 10**5, 10**5), rank=8).recommend(torch.arange(99), 3)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 2**26
