"""GRACE on our blocks, beside the same step in plain PyG."""

from collections.abc import Callable
from multiprocessing import get_context

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import dropout_edge, mask_feature

from benchmark.memory import extra_megabytes
from benchmark.timing import Contestant, Race
from examples import contrast_methods as methods
from torch_geometric_gcl.nn import NTXentLoss

RATE = TAU = 0.4  # As in `methods.grace`.


def _one_way(within: Tensor, across: Tensor) -> Tensor:
    total = within.sum(1) - within.diagonal() + across.sum(1)
    return (total / across.diagonal()).log().mean()


def usual_loss(u: Tensor, v: Tensor) -> Tensor:
    """Has two matrices of all pairs for each direction, as the paper's formula does."""
    u, v = F.normalize(u), F.normalize(v)
    pairs = (u, v), (v, u)
    return sum(_one_way(*((a @ x.T / TAU).exp() for x in (a, b))) for a, b in pairs) / 2


def plain_step(recipe: methods.Recipe, data: Data, loss: Callable) -> Contestant:
    parts = methods.build(recipe, [data])

    def view() -> Tensor:
        x, edges = mask_feature(data.x, RATE)[0], dropout_edge(data.edge_index, RATE)[0]
        return parts.projector(parts.encoder(x, edges))

    return _step(lambda: loss(view(), view()), parts)


def _step(loss: Callable[[], Tensor], model: torch.nn.Module) -> Contestant:
    optimizer = torch.optim.Adam(model.parameters())

    def run() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return run


def step(recipe: methods.Recipe, data: Data) -> Race:
    """Both have the same encoder, head and optimiser."""
    torch.manual_seed(0)
    contrast = methods.build(recipe, [data])
    peers = {'plain PyG': plain_step(recipe, data, usual_loss)}
    return Race('GRACE step on Cora', _step(lambda: contrast(data), contrast), peers)


def _megabytes(loss: Callable, num_nodes: int) -> float:
    u, v = (torch.randn(num_nodes, 128, requires_grad=True) for _ in range(2))
    loss(*torch.randn(2, 256, 128, requires_grad=True)).backward()
    return extra_megabytes(lambda: loss(u, v).backward())


def loss_megabytes(num_nodes: int) -> dict[str, float]:
    # Each gets a fresh heap.
    with get_context('spawn').Pool(1, maxtasksperchild=1) as pool:
        ours, peer = (
            pool.apply(_megabytes, (x, num_nodes))
            for x in (NTXentLoss(TAU), usual_loss)
        )
    return {'extra': ours, 'peer': peer}
