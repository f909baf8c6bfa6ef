"""The formulas, written out densely in float64, without the package."""

import numpy as np
import torch
import torch.nn.functional as F


def noise_direction(seed, stream, rows, width):
    """The documented counter-based draw, in NumPy's own uint32 arithmetic."""

    def mix(h):
        h = np.atleast_1d(h).astype(np.uint32)
        h = (h ^ (h >> 16)) * np.uint32(0x7FEB352D)
        h = (h ^ (h >> 15)) * np.uint32(0x846CA68B)
        return h ^ (h >> 16)

    key = mix(mix(mix(seed) + np.uint32(stream)) ^ mix(np.arange(rows)))
    bits = mix(key[:, None] + np.arange(width, dtype=np.uint32) * np.uint32(0x9E3779B9))
    return F.normalize(torch.from_numpy((bits >> 9) + 0.5))


def layers(matrices, x, noise=0.0, seed=0, view=0):
    out = [x]
    for layer, matrix in enumerate(matrices):
        x = matrix @ x
        x = x + noise * x.sign() * noise_direction(seed, view << 16 | layer, *x.shape)
        out.append(x)
    return out


def normalized(matrix):
    """D^-1/2 R D^-1/2, with factor 0 for a node of degree 0."""
    left, right = (
        torch.where(d > 0, d.clamp(min=1e-300) ** -0.5, 0)
        for d in (matrix.sum(1), matrix.sum(0))
    )
    return left[:, None] * matrix * right


def symmetric(matrix):
    """[[0, R], [R^T, 0]]."""
    users, items = matrix.shape
    return torch.cat([F.pad(matrix, (users, 0)), F.pad(matrix.T, (0, items))])


def bpr(user, positive, negative):
    margin = (user * positive).sum(1) - (user * negative).sum(1)
    return -margin.sigmoid().log().mean()


def nce(x, y, anchors, keys, tau):
    """The loss of each anchor: row a of x against row a of y, among y[keys]."""
    cosine = F.normalize(x) @ F.normalize(y).T / tau
    return cosine[anchors][:, keys].exp().sum(1).log() - cosine[anchors, anchors]


def discriminate(x, w, y):
    scores, rows = x @ w @ y.T, torch.arange(len(x))
    true, false = scores[rows, rows], scores[rows, torch.randperm(len(x))]
    return -(true.sigmoid().log() + (1 - false.sigmoid()).log()).mean()


def knowledge_layer(source, target, relation, index, types, weight, kind):
    """Node by node. An edge of weight w is listed w times."""
    out = []
    for head in range(len(target)):
        edges = torch.repeat_interleave(weight.long() * (index[1] == head))
        tails, vectors = source[index[0, edges]], relation[types[edges]]
        share = torch.ones(len(edges), dtype=torch.float64)
        if kind != 'mean':
            left = torch.cat([target[head].expand_as(tails), vectors], dim=1)
            share = (left * torch.cat([tails, vectors], dim=1)).sum(1).softmax(0)
        divisor = 1 if kind == 'attention alone' else max(len(edges), 1)
        out.append(share @ (vectors * tails) / divisor)
    return torch.stack(out)


def routing(source, target, member, intents, rounds, depth):
    """The targets' layers. `member` is the targets x sources matrix."""
    c = list(target.chunk(intents, dim=1))
    i = list(source.split(c[0].size(1), dim=1))
    i, out = i * (intents // len(i)), [target]
    logits = torch.ones(intents, *member.shape, dtype=torch.float64)
    for _ in range(depth):
        for _ in range(rounds):
            w = [normalized(share * member) for share in logits.softmax(0)]
            y = [c[k] + w[k] @ i[k] for k in range(intents)]
            gains = [
                F.normalize(y[k]) @ F.normalize(i[k]).tanh().T for k in range(intents)
            ]
            logits = logits + torch.stack(gains)
        c, i = y, [i[k] + w[k].T @ c[k] for k in range(intents)]
        out.append(torch.cat(c, dim=1))
    return out


def nt_xent(x, y, tau, group=None):
    """On dot products. Rows of one group are not each other's negatives."""
    rows, count, total = torch.cat([x, y]), len(x), 0
    group = [*(range(count) if group is None else group.tolist())] * 2
    for a, anchor in enumerate(rows):
        partner = (a + count) % (2 * count)
        others = [b for b in range(2 * count) if group[b] != group[a]]
        total += sampled_softmax(anchor, rows[partner], rows[others], tau)
    return total / len(rows)


def sampled_softmax(anchor, positive, negatives, tau):
    """For one anchor, on dot products."""
    right = (anchor @ positive / tau).exp()
    return -(right / (right + (negatives @ anchor / tau).exp().sum())).log()


def mlp(weights, name, x, dropout=0.0):
    """PyG's `MLP` without norms, from float32's dropout draws."""
    depth = sum(key.startswith(f'{name}.lins.') for key in weights) // 2
    for n in range(depth):
        x = x @ weights[f'{name}.lins.{n}.weight'].T + weights[f'{name}.lins.{n}.bias']
        if n < depth - 1:
            x = x.relu() * torch.nn.functional.dropout(torch.ones(x.shape), dropout)
    return x


def centrality(matrix, kind):
    """Of a symmetric matrix."""
    if kind == 'degree':
        return matrix.sum(1)
    if kind == 'eigenvector':
        return torch.linalg.eigh(matrix).eigenvectors[:, -1].abs()
    return (torch.eye(len(matrix)) - 0.85 * matrix / matrix.sum(0)).inverse().sum(1)


def gca_rates(p, a):
    return (p * (a.max() - a) / (a.max() - a.mean())).clamp(max=0.7)
