"""The baselines with weights of their own, as they are usually written. Each takes a
batch, and returns its loss with the class's default settings."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Module, ModuleList, Parameter
from torch_geometric.utils import softmax

from benchmark import plain
from benchmark.field import Field


def weights(*size: int) -> Parameter:
    return Parameter(0.01 * torch.randn(size))


def thinned(adj: Tensor, p: float) -> Tensor:
    kept = torch.rand(len(adj.values())) >= p
    return torch.sparse_coo_tensor(
        adj.indices()[:, kept],
        adj.values()[kept] / (1 - p),
        adj.shape,
        is_coalesced=True,
    )


def squared(*rows: Tensor) -> Tensor:
    return sum(x.square().sum() for x in rows) / (2 * len(rows[0]))


class NGCF(Module):
    def __init__(self, field: Field) -> None:
        super().__init__()
        self.adj = plain.normalized_coo(field.pairs, *field.size, self_loops=True)
        self.x = weights(sum(field.size), field.width)
        self.maps = ModuleList(Linear(field.width, field.width) for _ in range(6))

    def forward(self, triplets) -> Tensor:
        layers = [x := self.x]
        for f, g in zip(self.maps[:3], self.maps[3:], strict=True):
            s = torch.sparse.mm(self.adj, x)
            x = F.dropout(F.leaky_relu(f(s), 0.2) + F.leaky_relu(g(s * x), 0.2), 0.1)
            layers.append(F.normalize(x))
        h = torch.cat(layers, dim=1)
        rows = [h[index] for index in triplets]
        return plain.bpr(*rows) + 1e-5 * squared(*rows)


class HCCF(Module):
    def __init__(self, field: Field, dropout: float) -> None:
        super().__init__()
        self.adj, self.size, self.dropout = field.coo, field.size, dropout
        self.x, self.w = (
            weights(sum(field.size), field.width),
            weights(2, field.width, 128),
        )

    def forward(self, triplets) -> Tensor:
        members = [x @ w for x, w in zip(self.x.split(self.size), self.w, strict=True)]
        layers, contrast = [self.x], 0
        for _ in range(2):
            z = torch.sparse.mm(thinned(self.adj, 0.5), layers[-1])
            dropped = (F.dropout(x, self.dropout) for x in members)
            sides = zip(dropped, layers[-1].split(self.size), strict=True)
            y = torch.cat([p @ (p.T @ x) for p, x in sides])
            layers.append(z + y)
            for nodes in (triplets[0].unique(), triplets[1].unique()):
                contrast += plain.info_nce(z[nodes].detach(), y[nodes], 0.1)
        h, penalty = sum(layers), self.x.square().sum() + self.w.square().sum()
        return plain.bpr(*(h[x] for x in triplets)) + 0.2 * contrast + 1e-6 * penalty


class BIGCF(Module):
    def __init__(self, field: Field) -> None:
        super().__init__()
        self.adj, self.size = field.coo, field.size
        self.x, self.c = (
            weights(sum(field.size), field.width),
            weights(2, field.width, 128),
        )

    def forward(self, triplets) -> Tensor:
        g = torch.stack(plain.layers(self.adj, self.x, 3)[1:], dim=1).sum(1)
        sides = zip(g.split(self.size), self.c, strict=True)
        z = torch.cat([(x @ c).softmax(1) @ c.T for x, c in sides])
        h, (user, item, _) = g + z * torch.randn_like(z), triplets
        pairs = [(x[n], x[n]) for x in (h, z) for n in (user, item)] + [
            (h[user], h[item])
        ]
        contrast = sum(plain.info_nce(x, y, 0.2) for x, y in pairs)
        penalty = squared(*(self.x[x] for x in triplets)) + squared(*self.c)
        return plain.bpr(*(h[x] for x in triplets)) + 0.8 * contrast + 1e-4 * penalty


class MultVAE(Module):
    def __init__(self, field: Field) -> None:
        super().__init__()
        ones, items = torch.ones(field.pairs.size(1)), field.size[1]
        self.rows = torch.sparse_coo_tensor(field.pairs, ones, field.size).coalesce()
        sizes = (items, 600), (600, 400), (200, 600), (600, items)
        self.maps = ModuleList(Linear(*size) for size in sizes)

    def forward(self, users: Tensor) -> Tensor:
        rows, f = self.rows.index_select(0, users).to_dense(), self.maps
        mean, log_variance = f[1](f[0](F.dropout(F.normalize(rows))).tanh()).chunk(2, 1)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        likelihood = (rows * f[3](f[2](z).tanh()).log_softmax(1)).sum(1)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        return (0.2 * divergence - likelihood).mean()


class KGCL(Module):
    """It takes its graph of triples from a model of ours."""

    def __init__(self, field: Field, ours: Module) -> None:
        super().__init__()
        self.adj, self.size, self.item_node = field.coo, field.size, ours.item_node
        self.triples = torch.cat([ours.triple_index, ours.triple_type[None]])
        self.x = weights(field.size[0] + ours.num_entities, field.width)
        self.relation = weights(ours.num_relations, field.width)
        self.linear = Linear(2 * field.width, field.width)
        self.views = [
            (self.half_of_triples(), thinned(self.adj, 0.3)) for _ in range(2)
        ]

    def half_of_triples(self) -> Tensor:
        return self.triples[:, torch.rand(self.triples.size(1)) < 0.5]

    def readout(self, triples: Tensor, adj: Tensor) -> Tensor:
        (tail, head, kind), x = triples, self.x[self.size[0] :]
        for _ in range(2):
            mapped = self.linear(torch.cat([x[head], x[tail]], dim=1))
            logit = F.leaky_relu((self.relation[kind] * mapped).sum(1), 0.2)
            share = softmax(logit, head, num_nodes=len(x))
            x = F.normalize(
                F.dropout(x.index_add(0, head, share[:, None] * x[tail]), 0.1)
            )
        x = torch.cat([self.x[: self.size[0]], x[self.item_node]])
        return sum(plain.layers(adj, x, 2))

    def forward(self, triplets) -> Tensor:
        h = self.readout(self.half_of_triples(), thinned(self.adj, 0.5))
        views = (self.readout(*view) for view in self.views)
        contrast = sum(plain.all_keys(*views, triplets, self.size[0], 0.2))
        x, drawn = self.x[self.size[0] :], torch.randint(self.triples.size(1), (4096,))
        tail, head, kind = self.triples[:, drawn]
        near, far = (
            (x[head] + self.relation[kind] - x[end]).square().sum(1)
            for end in (tail, torch.randint(len(x), (4096,)))
        )
        rows, translation = (
            [h[index] for index in triplets],
            F.softplus(near - far).mean(),
        )
        return plain.bpr(*rows) + 0.1 * (contrast + translation) + 1e-8 * squared(*rows)
