"""The leading singular vectors of a sparse matrix."""

from functools import partial, reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.ops.backends.buffers import as_type, new_empty
from torch_geometric_gcl.ops.csr import CSR
from torch_geometric_gcl.ops.sharded import ShardedMatrix

OVERSAMPLING, MOST_CONDITION = 10, 30


def width_for(shape: tuple[int, int], rank: int) -> int:
    return min(rank + max(OVERSAMPLING, rank // 8), *shape)


def _times(x: Tensor, small: Tensor) -> Tensor:
    return torch.mm(x, small, out=new_empty((len(x), small.size(1)), x))


def _orthonormal(x: Tensor, ranks: Ranks) -> Tensor:
    """Cholesky's factor takes two products, and Householder's QR several times as long.
    The former squares the condition, so it serves only where that is small."""
    square = ranks.sum(devices.in_float64(x.T @ x))
    low, high = torch.linalg.eigvalsh(square)[[0, -1]] if len(square) else (0, 0)
    if not ranks.from_first(bool(low > high / MOST_CONDITION**2)):
        return _householder(x, ranks)
    return _times(x, torch.linalg.cholesky(square, upper=True).inverse().to(x))


def _householder(x: Tensor, ranks: Ranks) -> Tensor:
    """Returns the Q of a QR. Each rank reduces its own rows to a small R, and the stack
    of those is factored again. The first rows of the whole decide the signs, so they
    head the stack as they are, and any number of ranks gives the same Q."""
    if ranks.size == 1:
        return torch.linalg.qr(x).Q.contiguous()
    head = Share(ranks, x.size(1))
    rest, small = torch.linalg.qr(x[head.num_own :])
    stack = [head.gathered(x[: head.num_own]).cpu(), *ranks.from_all(small.cpu())]
    turn = ranks.from_first(torch.linalg.qr(torch.cat(stack)).Q).to(x)
    of_head, *of_rests = turn.split([len(part) for part in stack])
    return torch.cat([head.of(of_head), rest @ of_rests[ranks.rank]])


def _random_start(matrix: ShardedMatrix, rank: int) -> Tensor:
    width = width_for((matrix.rows.total, matrix.cols.total), rank)
    start = torch.empty(matrix.cols.num_own, width)
    generator = torch.Generator().manual_seed(0)
    matrix.cols.draw_into(start, partial(torch.randn, generator=generator))
    return start


@torch.no_grad()
def truncated_svd(
    matrix: CSR | ShardedMatrix,
    rank: int,
    num_iterations: int,
    start: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns U, S and V, by subspace iteration from the columns `start`, or from those
    of a fixed seed. Columns beyond the rank of the matrix are zero. The iteration's
    sparse products may take a narrower `dtype`. Of a sharded matrix, each rank gets its
    own rows of U and of V."""
    if isinstance(matrix, CSR):
        matrix = ShardedMatrix.whole(matrix)
    ranks = matrix.ranks
    with torch.autocast(matrix.device.type, enabled=False):
        right = _random_start(matrix, rank) if start is None else start
        right = right.to(matrix.device)
        for _ in range(num_iterations + 1):
            wide, right = right.dtype, as_type(right, dtype or right.dtype)
            right = matrix.transposed_times(matrix.times(right))
            right = _orthonormal(as_type(right, wide), ranks)
        left = matrix.times(right)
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
