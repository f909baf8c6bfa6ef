"""Each layer's fused path, beside its own `message` path."""

from collections.abc import Iterator

import torch

from benchmark.field import WIDTH, Field
from benchmark.graphs import YELP2018
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import nn

LAYERS = {  # Each with its number of edge types.
    'ReviewConv': (lambda: nn.ReviewConv(WIDTH, WIDTH, 5, WIDTH), 5),
    'RelationAwareConv': (lambda: nn.RelationAwareConv(WIDTH, 50), 50),
    'PathAttentionConv': (lambda: nn.PathAttentionConv(WIDTH, 50), 50),
    'IntentRoutingConv': (nn.IntentRoutingConv, 0),
}


def contestant(name: str, fuse: bool, count: int) -> Contestant:
    """Forward and backward on `count` random edges, at Yelp2018's density."""
    torch.manual_seed(0)
    make, num_types = LAYERS[name]
    size = [max(n * count // YELP2018[2], 2) for n in YELP2018[:2]]
    x = tuple(torch.randn(n, WIDTH, requires_grad=True) for n in size)
    inputs = [torch.stack([torch.randint(n, (count,)) for n in size])]
    if num_types:
        inputs.append(torch.randint(num_types, (count,)))
    if name == 'ReviewConv':
        inputs.append(torch.randn(count, WIDTH))
    conv, grad = make(), torch.randn(size[1], WIDTH)
    conv.fuse, leaves = fuse, [*x, *conv.parameters()]
    return lambda: torch.autograd.grad(
        conv(x, *inputs), leaves, grad, allow_unused=True
    )


def layers(field: Field) -> Iterator[Race]:
    """A million edges for Yelp2018."""
    count = round(field.pairs.size(1) * 10**6 / YELP2018[2])
    for name in LAYERS:
        ours, peer = (contestant(name, fuse, count) for fuse in (True, False))
        yield Race(
            f'{name}, {count:,} edges, forward + backward', ours, {'message': peer}
        )
