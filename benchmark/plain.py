"""The models as they are usually written: `torch.sparse.mm` on a COO matrix,
stacked layers, dense logits and PyTorch's default Adam."""

import torch
import torch.nn.functional as F
from torch import Tensor


def normalized_coo(
    pairs: Tensor, num_users: int, num_items: int, self_loops: bool = False
) -> Tensor:
    user, item, size = pairs[0], pairs[1] + num_users, num_users + num_items
    loops = torch.arange(size * self_loops, device=pairs.device)
    index = torch.cat([user, item, loops, item, user, loops]).view(2, -1)
    scale = index[0].bincount(minlength=size).float().rsqrt()
    weight = scale[index[0]] * scale[index[1]]
    return torch.sparse_coo_tensor(index, weight, (size, size)).coalesce()


def layers(adj: Tensor, x: Tensor, count: int, noise: float = 0.0) -> list[Tensor]:
    out = [x]
    for _ in range(count):
        x = torch.sparse.mm(adj, x)
        if noise:
            x = x + noise * x.detach().sign() * F.normalize(torch.rand_like(x))
        out.append(x)
    return out


def readout(stack: list[Tensor]) -> Tensor:
    return torch.stack(stack, dim=1).mean(dim=1)


def info_nce(query: Tensor, key: Tensor, tau: float, positive: Tensor | None = None):
    logits = F.normalize(query) @ F.normalize(key).T / tau
    if positive is None:
        positive = torch.arange(len(query), device=query.device)
    return F.cross_entropy(logits, positive)


def bpr(user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    return F.softplus((user * negative).sum(1) - (user * positive).sum(1)).mean()


def _noise_loss(h, first, second, triplets, weight: float, tau: float) -> Tensor:
    user, positive, negative = (h[index] for index in triplets)
    nodes = triplets[0].unique(), triplets[1].unique()
    contrast = sum(info_nce(first[index], second[index], tau) for index in nodes)
    penalty = (user.norm() + positive.norm()) / len(user)
    return bpr(user, positive, negative) + weight * contrast + 1e-4 * penalty


def xsimgcl(adj: Tensor, x: Tensor, triplets) -> Tensor:
    stack = layers(adj, x, 3, noise=0.2)
    h = readout(stack[1:])
    return _noise_loss(h, h, stack[1], triplets, 0.2, 0.15)


def simgcl(adj: Tensor, x: Tensor, triplets) -> Tensor:
    views = [readout(layers(adj, x, 3, noise)[1:]) for noise in (0.0, 0.1, 0.1)]
    return _noise_loss(*views, triplets, 0.5, 0.2)


def all_keys(query, key, triplets, num_users: int, tau: float) -> list[Tensor]:
    user, item = triplets[:2]
    return [
        info_nce(query[user], key[:num_users], tau, user),
        info_nce(query[item], key[num_users:], tau, item - num_users),
    ]


def sgl(adj: Tensor, x: Tensor, triplets, num_users: int, views) -> Tensor:
    h, first, second = (readout(layers(matrix, x, 3)) for matrix in (adj, *views))
    contrast = sum(all_keys(first, second, triplets, num_users, 0.2))
    penalty = x[torch.cat(triplets)].square().sum() / (2 * len(triplets[0]))
    return bpr(*(h[index] for index in triplets)) + 0.1 * contrast + 1e-4 * penalty


def ncl(adj: Tensor, x: Tensor, triplets, num_users: int, centers, cluster) -> Tensor:
    stack = layers(adj, x, 3)
    h = readout(stack)
    on_users, on_items = all_keys(stack[2], x, triplets, num_users, 0.05)
    prototype = sum(
        info_nce(x[index], keys, 0.05, cluster[index])
        for index, keys in zip(triplets[:2], centers, strict=True)
    )
    penalty = sum(x[index].norm() for index in triplets) / len(triplets[0])
    loss = bpr(*(h[index] for index in triplets)) + 1e-4 * penalty
    return loss + 4e-3 * (on_users + 1.5 * on_items) + 4e-4 * prototype


def softmax_gcl(adj: Tensor, x: Tensor, _, num_users: int, size: int = 1024) -> Tensor:
    """It leaves the weights of the degrees out, which spares it some work."""
    h = F.normalize(readout(layers(adj, x, 2)))
    user, item = h[:num_users], h[num_users:]
    count = max(len(item) // size, 1)
    groups = (
        side[torch.randperm(len(side), device=x.device)].tensor_split(count)
        for side in (user, item)
    )
    push = sum((u @ v.T / 0.2).logsumexp(1).sum() for u, v in zip(*groups, strict=True))
    pull = (user * torch.sparse.mm(adj, h)[:num_users]).sum() / 0.2
    return (push - pull) / num_users
