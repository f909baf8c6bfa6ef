"""Dense inverses from a sparse matrix, built a block of rows at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torch_geometric_gcl.ops.csr import CSR, columns, submatrix
from torch_geometric_gcl.ops.product import spmm

BLOCK, DEVICE_BLOCK = 128, 4096  # The first suits a cache. A GPU waits at each.


def _blocks(x: CSR) -> Iterator[tuple[Tensor, CSR]]:
    size = BLOCK if x.device.type == 'cpu' else DEVICE_BLOCK
    for rows in torch.arange(x.shape[0], device=x.device).split(size):
        yield rows, submatrix(x, rows)


def inverse_gram(x: CSR, out: Tensor) -> Tensor:
    """Returns (X X^T + I)^-1, in the memory of `out`."""
    for rows, block in _blocks(x):
        out[rows] = spmm(x, columns(block)).T
    out.diagonal().add_(1)
    # It is symmetric, and its transpose lies as LAPACK wants it.
    return torch.cholesky_inverse(torch.linalg.cholesky(out.T), out=out.T).T


def quadratic_forms(x: CSR, middle: Tensor) -> Tensor:
    """Returns the diagonal of X M X^T."""
    return torch.cat([(spmm(b, middle) * columns(b).T).sum(1) for _, b in _blocks(x)])
