import math

import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import USERS, Case
from helpers import assert_near, dense

from torch_geometric_gcl.models import AdaGCL
from torch_geometric_gcl.training.step import make_optimizer, train_step

OPTIONS = {
    'embedding_dim': 6,
    'contrast_weight': 0.7,
    'bottleneck_weight': 0.4,
    'gate_floor': -0.6,
    'sparsity_weight': 0.3,
    'l2_weight': 0.02,
}


class Formulas:
    """One batch of AdaGCL on dense matrices, drawing what the model draws."""

    def __init__(self, case, weights, table):
        self.case, self.w, self.table = case, weights, table
        self.links = oracles.symmetric(case.matrix) + torch.eye(len(table))
        self.adj = oracles.normalized(self.links)
        user, item, nodes = (
            case.pairs[0],
            case.pairs[1] + USERS,
            torch.arange(len(table)),
        )
        self.index = torch.cat([user, item, nodes, item, user, nodes]).view(2, -1)

    def linear(self, name, x):
        return x @ self.w[f'{name}.weight'].T + self.w[f'{name}.bias']

    def perceptron(self, name, x):
        return self.linear(
            f'generator.{name}.2', self.linear(f'generator.{name}.0', x).relu()
        )

    def squares(self, *prefixes):
        return sum(
            x.square().sum() for k, x in self.w.items() if k.startswith(prefixes)
        )

    def draw(self):
        """The means, the deviations, Z and the matrix of p."""
        x = sum(oracles.layers([self.adj] * 2, self.w['generator_embedding']))
        mu, s = self.perceptron('heads.0', x), F.softplus(self.perceptron('heads.1', x))
        z = mu + s * torch.randn(s.shape)
        return (
            mu,
            s,
            z,
            self.perceptron('decoder', (z[:, None] * z).relu())[..., 0].sigmoid(),
        )

    def denoised(self, x, beta=None):
        """The matrices, and each layer's expected share of open gates."""
        matrices, shares = [], []
        for name in ('denoiser.scorers.0', 'denoiser.scorers.1'):
            a, b = self.linear(f'{name}.hidden', x).relu().chunk(2, dim=1)
            pairs = torch.cat(torch.broadcast_tensors(a[:, None], b[None]), dim=2)
            alpha = logit = self.linear(f'{name}.out', pairs)[..., 0]
            if beta:
                t = torch.rand(self.index.size(1)).double()
                logit = (
                    alpha + dense(self.index, t.log() - (1 - t).log(), alpha.shape)
                ) / beta
                shares.append(
                    (alpha - beta * math.log(0.6 / 1.05))
                    .sigmoid()[self.links > 0]
                    .mean()
                )
            gate = (logit.sigmoid() * 1.65 - 0.6).clamp(0, 1) * self.links
            k = ((gate.sum(1) + (1e-6 if beta else 0)) ** -0.5).clamp(max=10)
            matrices.append(gate * k[:, None] * k)
            x = matrices[-1] @ x
        return matrices, shares

    def contrast(self, x, y):
        rows = torch.cat([self.case.u, self.case.i])
        logits = F.normalize(x[rows]) @ F.normalize(y[rows]).T / 0.5
        others = (logits.exp() * (1 - torch.eye(len(rows)))).sum(1)
        return (others.log() - logits.diagonal()).mean()

    def steps(self):
        case, e = self.case, self.w['embedding']
        kept = (self.draw()[3] >= 0.5) * self.links
        assert 0 < kept.sum() < self.links.sum()
        generated = [self.adj * kept * self.links.sum() / kept.sum()] * 2

        def views():
            denoised = [matrix.detach() for matrix in self.denoised(e)[0]]
            return [
                sum(oracles.layers(matrices, e)) for matrices in (generated, denoised)
            ]

        old = views()
        yield {'contrast': 0.7 * self.contrast(*old)}
        yield {
            'bottleneck': 0.4
            * sum(map(self.contrast, views(), [x.detach() for x in old]))
        }
        mu, s, z, p = self.draw()
        kl = (mu**2 + s**2 - 1 - 2 * s.log()).sum(1).mean() / 2
        fit = -(p[case.u, case.i].log() + (1 - p[case.u, case.j]).log()).mean()
        matrices, shares = self.denoised(self.table, beta=2 * 0.98**9)
        denoised = case.bpr(sum(oracles.layers(matrices, self.table)))
        penalty = self.squares('generator_embedding', 'generator.heads')
        yield {
            'bpr': case.bpr(sum(oracles.layers([self.adj] * 2, e))),
            'l2': 0.02 * e.square().sum(),
            'generator': fit + 0.1 * kl + case.bpr(z) + 0.02 * penalty,
            'denoiser': denoised + 0.3 * sum(shares) + 0.02 * self.squares('denoiser'),
        }


def build(case, **options):
    model = AdaGCL(case.data, **OPTIONS, **options)
    model.on_epoch_start(10)
    with torch.no_grad():
        model.embedding.mul_(1.5)  # No longer the initial table.
        z = torch.randn(500, 2, 6).unbind(1)  # So that about half the edges are kept.
        model.generator.decoder[2].bias -= model.generator.decode(*z).mean()
    return model


@pytest.mark.parametrize('source', ['initial', 'current'])
def test_loss_and_ranking(source):
    case = Case()
    model = build(case, denoiser_input=source)
    table = model.initial.double() * (1 if source == 'initial' else 1.5)

    def oracle(weights):
        steps = Formulas(case, weights, table).steps()
        return {name: term for step in steps for name, term in step.items()}

    case.check(model, oracle)
    adj = Formulas(case, {}, table).adj
    case.check_ranking(model, sum(oracles.layers([adj] * 2, model.embedding.double())))


def test_batches_are_three_steps_of_three_optimisers():
    case = Case()
    model = build(case)
    wide = {
        k: x.detach().double().requires_grad_() for k, x in model.named_parameters()
    }
    optimizers = [
        torch.optim.Adam(
            [x for k, x in wide.items() if k.startswith(part)], 0.01, eps=eps
        )
        for part, eps in (('embedding', 1e-8), ('generator', 1e-8), ('denoiser', 1e-3))
    ]
    ours = make_optimizer(model, 0.01)
    for seed in range(2):
        torch.manual_seed(seed)
        train_step(model, ours, case.batch)
        torch.manual_seed(seed)
        for step, terms in enumerate(
            Formulas(case, wide, model.initial.double()).steps()
        ):
            sum(terms.values()).backward()
            for optimizer in optimizers[: 3 if step == 2 else 1]:
                optimizer.step(), optimizer.zero_grad()
    for name, weight in model.named_parameters():
        assert_near(weight, wide[name], 1e-4)


def test_views_without_an_edge_stay_finite():
    case = Case()
    model = build(case)
    for layer in (model.generator.decoder[2], *(s.out for s in model.denoiser.scorers)):
        layer.bias.detach().fill_(-1000)
    loss = sum(model.loss(case.batch).values())
    assert all(
        grad.isfinite().all() for grad in torch.autograd.grad(loss, model.parameters())
    )
