import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.backends.reference import Noise
from torch_geometric_gcl.ops.dispatch import backend_for


def perturb(
    x: Tensor,
    noise: float,
    *,
    rows: Tensor | None = None,
    seed: int | Tensor | None = None,
) -> Tensor:
    r"""Adds the embedding noise of `SimGCL <https://arxiv.org/abs/2112.08679>`_
    to each row:

    .. math::
        \mathbf{x}' = \mathbf{x} + \epsilon \, \mathrm{sign}(\mathbf{x}) \odot
        \boldsymbol{\delta} / \| \boldsymbol{\delta} \|_2, \qquad
        \boldsymbol{\delta} \sim U(0, 1)^F

    The noise carries no gradient, and is a function of the seed, the row and
    the column alone: the same on every back end and for any number of threads.

    Args:
        x (torch.Tensor): The embeddings.
        noise (float): The length :math:`\epsilon`.
        rows (torch.Tensor, optional): If :obj:`x` is part of a table, the row
            that each of its rows is. Repeats get the same noise.
            (default: :obj:`None`)
        seed (int or torch.Tensor, optional): The seed, of which the low 32
            bits count. (default: drawn from PyTorch's generator)

    Shapes:
        - **input:** :math:`(N, F)`
        - **output:** :math:`(N, F)`
    """
    check.tensor('x', x, 'float', (None, None))
    if rows is not None:
        check.tensor('rows', rows, 'index', (x.size(0),), x.device)
        rows = rows.long()
    check.no_tangent('perturb', x)
    length = check.non_negative('noise', noise)
    return _perturb(x, rows, length, as_seed(seed, x.device), 0, [0, 0])


def perturb_columns(x: Tensor, noise: float, others: tuple[int, int]) -> Tensor:
    """Perturbs some columns of a table, which has so many `others` before and after."""
    check.no_tangent('perturb', x)
    return _perturb(x, None, noise, as_seed(None, x.device), 0, list(others))


def as_seed(seed: int | Tensor | None, device: torch.device) -> Tensor:
    if seed is None:
        return torch.randint(2**32, (), device=device)
    if not isinstance(seed, Tensor):
        return torch.full((), check.count('seed', seed, 0) % 2**32, device=device)
    check.tensor('seed', seed, 'index', (), device)
    return seed.long()


@torch.library.custom_op('torch_geometric_gcl::perturb', mutates_args=())
def _perturb(
    x: Tensor,
    rows: Tensor | None,
    length: float,
    seed: Tensor,
    stream: int,
    margins: list[int],
) -> Tensor:
    return backend_for(x).perturb(x, Noise(length, seed, stream, *margins), rows)


@_perturb.register_fake
def _(x: Tensor, *args: object) -> Tensor:
    return x.new_empty(x.shape)


_perturb.register_autograd(lambda ctx, grad: (grad, *[None] * 5))
