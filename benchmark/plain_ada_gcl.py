"""AdaGCL as it is usually written: perceptrons on every entry of the graph, dense
logits, a message per edge where weights are learned, and three Adams."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ModuleList, Parameter, ReLU, Sequential

from benchmark import plain

WIDTH, FLOOR, CEILING, SOFTNESS = 32, -0.45, 1.05, 2.0


def _perceptron(outputs: int) -> Sequential:
    return Sequential(Linear(WIDTH, WIDTH), ReLU(), Linear(WIDTH, outputs))


def _squares(weights) -> Tensor:
    return 1e-5 * sum(weight.square().sum() for weight in weights)


def _contrast(x: Tensor, y: Tensor) -> Tensor:
    exp = (F.normalize(x) @ F.normalize(y).T / 0.5).exp()
    return -(exp.diagonal() / (exp.sum(1) - exp.diagonal())).log().mean()


class AdaGCL(torch.nn.Module):
    def __init__(self, pairs: Tensor, size: tuple[int, int]) -> None:
        super().__init__()
        self.adj = plain.normalized_coo(pairs, *size, self_loops=True)
        self.table, self.second = (
            Parameter(0.02 * torch.randn(sum(size), WIDTH)) for _ in range(2)
        )
        self.initial = self.table.detach().clone()
        self.heads = ModuleList([_perceptron(WIDTH), _perceptron(WIDTH)])
        self.decoder = _perceptron(1)
        self.scorers = ModuleList(
            ModuleList(
                [Linear(WIDTH, WIDTH), Linear(WIDTH, WIDTH), Linear(2 * WIDTH, 1)]
            )
            for _ in range(2)
        )
        generator = self.second, *self.heads.parameters(), *self.decoder.parameters()
        self.optimizers = [
            torch.optim.Adam([self.table]),
            torch.optim.Adam(generator),
            torch.optim.Adam(self.scorers.parameters(), eps=1e-3),
        ]

    def _matrix(self, value: Tensor) -> Tensor:
        kept = value != 0
        index = self.adj.indices()[:, kept]
        return torch.sparse_coo_tensor(
            index, value[kept], self.adj.shape, is_coalesced=True
        )

    def _posterior(self) -> tuple[Tensor, Tensor, Tensor]:
        x = sum(plain.layers(self.adj, self.second, 2))
        mean, std = self.heads[0](x), F.softplus(self.heads[1](x))
        return mean, std, mean + std * torch.randn_like(std)

    def _gates(self, layer: int, x: Tensor, random: bool) -> tuple[Tensor, Tensor]:
        (row, col), (p, q, out) = self.adj.indices(), self.scorers[layer]
        score = logit = out(torch.cat([p(x[row]).relu(), q(x[col]).relu()], 1))[:, 0]
        if random:
            logit = (score + torch.rand_like(score).logit(1e-7)) / SOFTNESS
        gate = (logit.sigmoid() * (CEILING - FLOOR) + FLOOR).clamp(0, 1)
        factor = (
            x.new_full((len(x),), 1e-6).index_add(0, row, gate).rsqrt().clamp(max=10)
        )
        return gate * factor[row] * factor[col], score

    def _views(self, generated: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        layers = [self.table]
        for layer in range(2):
            with torch.no_grad():
                matrix = self._matrix(self._gates(layer, layers[-1], False)[0])
            layers.append(torch.sparse.mm(matrix, layers[-1]))
        return sum(plain.layers(generated, self.table, 2))[rows], sum(layers)[rows]

    def _descend(self, loss: Tensor, count: int) -> None:
        loss.backward()
        for optimizer in self.optimizers[:count]:
            optimizer.step()
            optimizer.zero_grad()

    def step(self, triplets) -> None:
        (row, col), rows = self.adj.indices(), torch.cat(triplets[:2])
        with torch.no_grad():
            z = self._posterior()[2]
            kept = self.decoder((z[row] * z[col]).relu())[:, 0] >= 0
            generated = self._matrix(
                self.adj.values() * kept / kept.float().mean().clamp(min=1e-9)
            )
        old = self._views(generated, rows)
        self._descend(0.1 * _contrast(*old), 1)
        new = self._views(generated, rows)
        self._descend(0.01 * sum(map(_contrast, new, [x.detach() for x in old])), 1)

        def bpr(h: Tensor) -> Tensor:
            return plain.bpr(*(h[index] for index in triplets))

        mean, std, z = self._posterior()
        true, false = (
            self.decoder((z[triplets[0]] * z[i]).relu()) for i in triplets[1:]
        )
        loss = bpr(sum(plain.layers(self.adj, self.table, 2))) + _squares([self.table])
        loss += (F.softplus(-true) + F.softplus(false)).mean() + bpr(z)
        loss += 0.05 * (mean**2 + std**2 - 1 - 2 * std.log()).sum(1).mean()
        loss += _squares(
            [self.second, *self.heads.parameters(), *self.scorers.parameters()]
        )
        layers = [self.initial]
        for layer in range(2):
            x = layers[-1]
            value, score = self._gates(layer, x, True)
            layers.append(
                torch.zeros_like(x).index_add(0, row, value[:, None] * x[col])
            )
            loss += (
                1e-4 * (score - SOFTNESS * math.log(-FLOOR / CEILING)).sigmoid().mean()
            )
        self._descend(loss + bpr(sum(layers)), 3)
