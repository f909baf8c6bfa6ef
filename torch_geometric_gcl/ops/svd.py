"""The leading singular vectors of a sparse matrix."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.ops.backends.buffers import as_type, new_empty
from torch_geometric_gcl.ops.csr import CSR
from torch_geometric_gcl.ops.product import spmm

OVERSAMPLING, MOST_CONDITION = 10, 30


def width_for(shape: tuple[int, int], rank: int) -> int:
    return min(rank + max(OVERSAMPLING, rank // 8), *shape)


def _times(x: Tensor, small: Tensor) -> Tensor:
    return torch.mm(x, small, out=new_empty((len(x), small.size(1)), x))


def _orthonormal(x: Tensor) -> Tensor:
    """Cholesky's factor takes two products, and Householder's QR several times as long.
    The former squares the condition, so it serves only where that is small."""
    square = devices.in_float64(x.T @ x)
    low, high = torch.linalg.eigvalsh(square)[[0, -1]] if len(square) else (0, 0)
    if not low > high / MOST_CONDITION**2:
        return torch.linalg.qr(x).Q.contiguous()
    return _times(x, torch.linalg.cholesky(square, upper=True).inverse().to(x))


@torch.no_grad()
def truncated_svd(
    matrix: CSR,
    rank: int,
    num_iterations: int,
    start: Tensor | None = None,
    dtype: torch.dtype | None = None,
    ranks: Ranks = ALONE,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns U, S and V, by subspace iteration from the columns `start`, or from those
    of a fixed seed. Columns beyond the rank of the matrix are zero. The iteration's
    sparse products may take a narrower `dtype`. Each of several `ranks` has some rows
    of the matrix, and gets those of U."""
    if start is None:
        rows = int(ranks.sum(torch.tensor(matrix.shape[0])))
        shape = matrix.shape[1], width_for((rows, matrix.shape[1]), rank)
        start = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with torch.autocast(matrix.device.type, enabled=False):
        right = start.to(matrix.device)
        del start
        for _ in range(num_iterations + 1):
            wide, right = right.dtype, as_type(right, dtype or right.dtype)
            right = ranks.sum(spmm(matrix.t(), spmm(matrix, right)))
            right = _orthonormal(as_type(right, wide))
        left = spmm(matrix, right)
        blocks = map(devices.in_float64, left.split(2**14))
        gram = ranks.sum(reduce(torch.add, (block.T @ block for block in blocks)))
        square, turn = (x.flip(-1)[..., :rank] for x in torch.linalg.eigh(gram))
        ranks.copy_first(turn := turn.contiguous())  # Other machines may flip signs.
        turn = (turn * (square > 1e-10 * square[:1])).to(left)
        sigma = square.clamp(min=1e-30).sqrt().to(left)
        left = _times(left, turn / sigma)
        right = _times(right, turn)
    if len(sigma) == rank:
        return left, sigma, right
    padding = 0, rank - len(sigma)
    return F.pad(left, padding), F.pad(sigma, padding), F.pad(right, padding)
