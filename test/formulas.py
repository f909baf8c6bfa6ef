"""Holds a model's loss against a float64 transcription of its formulas."""

import oracles
import torch
from helpers import KEY, assert_near, dense, first_batch, random_graph

USERS, ITEMS = 13, 19


class Case:
    """A small graph with an isolated user and item, and one batch of it."""

    def __init__(self, batch_size=24):
        self.data = random_graph(USERS - 1, ITEMS - 1)
        self.data['user'].num_nodes, self.data['item'].num_nodes = USERS, ITEMS
        self.pairs = self.data[KEY].edge_index
        self.matrix = dense(self.pairs, torch.ones(self.pairs.size(1)), (USERS, ITEMS))
        self.adj = oracles.symmetric(oracles.normalized(self.matrix))
        self.batch = first_batch(self.data, batch_size)
        self.u = self.batch['user'].src_index
        self.i = self.batch['item'].dst_pos_index + USERS
        self.j = self.batch['item'].dst_neg_index + USERS
        self.users, self.items = torch.arange(USERS + ITEMS).split([USERS, ITEMS])

    def bpr(self, h):
        return oracles.bpr(h[self.u], h[self.i], h[self.j])

    def by_type(self, x, y, tau, keys='all'):
        """The mean InfoNCE of the batch's users, and that of its positives."""
        return [
            oracles.nce(
                x, y, rows, nodes if keys == 'all' else rows.unique(), tau
            ).mean()
            for rows, nodes in ((self.u, self.users), (self.i, self.items))
        ]

    def dropped(self, p):
        """The matrix after `nn.dropout_entries`, from the same draw."""
        if p == 0:
            return self.adj
        user, item = self.pairs[0], self.pairs[1] + USERS
        index = torch.stack([torch.cat([user, item]), torch.cat([item, user])])
        kept = torch.rand(index.size(1)) >= p
        return self.adj * dense(index, kept, self.adj.shape) / (1 - p)

    def squared(self, e):
        rows = torch.cat([self.u, self.i, self.j])
        return e[rows].square().sum() / (2 * len(self.u))

    def norm(self, e, *sides):
        return sum(e[side].square().sum().sqrt() for side in sides) / len(self.u)

    def check(self, model, oracle, tolerance=5e-5):
        check_terms(model, self.batch, oracle, tolerance)

    def check_ranking(self, model, h):
        """The model ranks by the dot products of `h`, whatever its mode."""
        for training in (True, False):
            user, item = model.train(training)()
            assert_near(user @ item.T, h[self.users] @ h[self.items].T)


def truncated(matrix, rank):
    u, sigma, vh = torch.linalg.svd(matrix, full_matrices=False)
    return oracles.symmetric((u * sigma)[:, :rank] @ vh[:rank])


def as_dense(adj):
    return dense(adj.index, adj.weight, adj.shape)


def next_seed():
    return int(torch.randint(2**32, ()))


def mean(layers):
    return torch.stack(layers).mean(0)


def check_terms(model, batch, oracle, tolerance=5e-5):
    """`oracle` maps float64 parameters, by name, to the terms. Both sides
    start from one seed, and each term has its own gradient check."""
    weights = dict(model.named_parameters())
    copies = {name: x.detach().double().requires_grad_() for name, x in weights.items()}
    learned = [name for name, weight in weights.items() if weight.requires_grad]
    narrow, wide = ([side[name] for name in learned] for side in (weights, copies))
    torch.manual_seed(5)
    actual = model.loss(batch)
    torch.manual_seed(5)
    expected = oracle(copies)
    assert actual.keys() == expected.keys()
    options = {'retain_graph': True, 'materialize_grads': True}
    for name, term in actual.items():
        assert_near(term, expected[name], tolerance)
        got = torch.autograd.grad(term, narrow, **options)
        wanted = torch.autograd.grad(expected[name], wide, **options)
        for ours, theirs in zip(got, wanted, strict=True):
            assert_near(ours, theirs, tolerance)


def graph_softmax(source, target, weights, temperature, repulsion, alpha, beta):
    """The loss with one group, from the dense matrix of the edges' weights."""
    has_target, has_source = weights.sum(1) > 0, weights.sum(0) > 0
    source, target = source[has_target], target[has_source]
    weights = weights[has_target][:, has_source]
    source, target = (x / x.norm(dim=1, keepdim=True) for x in (source, target))
    logits, degree = source @ target.T / temperature, weights.sum(1)
    pull = (weights * logits).sum(1) / degree
    push = (weights.sum(0) ** beta * logits.exp()).sum(1).log()
    return (degree**alpha * (repulsion * push - pull)).sum() / (degree**alpha).sum()
