"""Each loss beside its formula, written with the matrix of all pairs."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, assert_near

from torch_geometric_gcl import nn

LABELS = torch.tensor([0, 1, 0, -1, 2, 0, -1, 1, 1])
PAIRS = torch.tensor([[0, 1, 1, 4, 4, 8], [1, 0, 0, 4, 1, 2]])
OPTIONS = [
    {},
    {'hardness': 0.7},
    {'class_prior': 0.1},
    {'class_prior': 0.9},
    {'class_prior': 0.2, 'hardness': 2, 'decoupled': True},
    {'decoupled': True},
]


def softmax_row(
    own, negatives, positives, tau, class_prior=0, hardness=0, decoupled=False
):
    count, weight = len(negatives), (hardness * negatives).exp()
    total = (weight / weight.mean() * negatives.exp()).sum()
    total = (total - class_prior * count * own.exp()) / (1 - class_prior)
    total = total.clamp(min=count * math.exp(-1 / tau))
    return (total + (0 if decoupled else own.exp())).log() - positives.mean()


def is_positive(positives):
    found = torch.eye(9, dtype=torch.bool)
    if positives is LABELS:
        found |= (LABELS[:, None] == LABELS) & (LABELS >= 0)
    elif positives is PAIRS:
        found[PAIRS[1], PAIRS[0]] = True
    return found


@pytest.mark.parametrize(
    'positives', [None, LABELS, PAIRS], ids=['own', 'labels', 'pairs']
)
@pytest.mark.parametrize('options', OPTIONS, ids=str)
@pytest.mark.parametrize('cls', [nn.InfoNCELoss, nn.NTXentLoss])
def test_softmax_losses(cls, options, positives):
    def oracle(x, y):
        terms, stacks = [], cls is nn.NTXentLoss
        x, y = F.normalize(x), F.normalize(y)
        for a, b in [(x, y), (y, x)][: 1 + stacks]:
            across, within = a @ b.T / 0.4, a @ a.T / 0.4
            for i, mask in enumerate(is_positive(positives)):
                others = torch.arange(9) != i
                negatives = torch.cat([across[i, others], within[i, others & stacks]])
                terms.append(
                    softmax_row(
                        across[i, i], negatives, across[i, mask], 0.4, **options
                    )
                )
        return torch.stack(terms).mean()

    loss, x = cls(0.4, **options), torch.randn(9, 5)
    assert_matches(
        lambda *z: loss(*z, positives=positives),
        oracle,
        x,
        x + torch.randn(9, 5),
        tolerance=1e-4,
    )


def jsd(x, y):
    t, own = x @ y.T, torch.eye(len(x), dtype=torch.bool)
    return F.softplus(-t[own]).mean() + F.softplus(t[~own]).mean() - 2 * math.log(2)


def cca(x, y):
    x, y = ((z - z.mean(0)) / z.std(0) for z in (x, y))
    apart = sum((z.T @ z / len(z) - torch.eye(5)).square().sum() for z in (x, y))
    return -(x.T @ y).trace() / len(x) + 0.3 * apart


def vic_reg(x, y):
    loss = 2 * F.mse_loss(x, y)
    for z in (x, y):
        loss = loss + 3 * F.relu(1 - (z.var(0) + 1e-4).sqrt()).mean() / 2
        loss = loss + 5 * z.T.cov()[~torch.eye(5, dtype=torch.bool)].square().sum() / 5
    return loss


FORMULAS = [
    (nn.JSDLoss(), jsd),
    (nn.CCALoss(0.3), cca),
    (nn.VICRegLoss(2, 3, 5), vic_reg),
]


@pytest.mark.parametrize(('loss', 'formula'), FORMULAS)
def test_a_loss_is_its_formula(loss, formula, monkeypatch):
    monkeypatch.setattr('torch_geometric_gcl.nn.jsd_loss.BLOCK', 40)
    assert_matches(loss, formula, *torch.randn(2, 9, 5))


@pytest.mark.parametrize(
    'loss',
    [
        *(loss for loss, _ in FORMULAS),
        nn.BootstrapLoss(),
        nn.InfoNCELoss(class_prior=0.1, hardness=1),
    ],
    ids=repr,
)
def test_a_repeated_node_counts_once(loss):
    node, (x, y) = torch.tensor([3, 0, 3, 5, 0, 2, 3]), torch.randn(2, 6, 5)
    assert_near(loss(x[node], y[node], node), loss(x[node.unique()], y[node.unique()]))


def test_jsd_between_nodes_and_their_graphs():
    graph = torch.tensor([0, 0, 1, 2, 2, 2])

    def ours(x, keys):
        return nn.JSDLoss()(x, keys[graph], graph, weight=torch.ones(6), keys=keys)

    def oracle(x, keys):
        t, own = x @ keys.T, F.one_hot(graph).bool()
        return F.softplus(-t[own]).mean() + F.softplus(t[~own]).mean() - 2 * math.log(2)

    assert_matches(ours, oracle, torch.randn(6, 4), torch.randn(3, 4))


def test_the_target_of_a_bootstrap_gets_no_gradient():
    x, y = torch.randn(2, 7, 4)
    assert_matches(
        lambda x: nn.BootstrapLoss()(x, y),
        lambda x: 2 - 2 * F.cosine_similarity(x, y.double()).mean(),
        x,
    )
    assert not nn.BootstrapLoss()(x, y.requires_grad_()).requires_grad


LOSSES = [
    *(loss for loss, _ in FORMULAS),
    nn.NTXentLoss(0.01, class_prior=0.1, hardness=1),
    nn.InfoNCELoss(0.01, class_prior=0.5),
]


@pytest.mark.parametrize('loss', LOSSES, ids=repr)
@pytest.mark.parametrize('count', [1, 20])
def test_one_row_and_long_rows_stay_finite(loss, count):
    x = (100 * torch.randn(2, count, 5)).requires_grad_()
    value = loss(*x)
    value.backward()
    assert value.isfinite() and x.grad.isfinite().all()


@pytest.mark.parametrize('loss', LOSSES, ids=repr)
def test_no_matrix_of_all_pairs_is_kept(loss):
    x, sizes = torch.randn(2, 3000, 5, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda saved: sizes.append(saved.numel()) or saved, lambda saved: saved
    ):
        loss(*x)
    assert 0 < sum(sizes) < 3000**2 / 10
