import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.degrees import inverse_sqrt
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.dispatch import sum_dtype
from torch_geometric_gcl.ops.sharded import ShardedMatrix
from torch_geometric_gcl.ops.svd import truncated_svd

MEAN_DEGREE = 12


def spectral_embedding(
    edge_index: Tensor,
    size: tuple[int, int],
    channels: int,
    num_iterations: int = 4,
    edge_weight: Tensor | None = None,
) -> Tensor:
    r"""Returns a start for a table of users and then items, in which communities lie
    apart already. With :math:`\mathbf{D}_U^{-1/2} \mathbf{R} \mathbf{D}_I^{-1/2}
    \approx \mathbf{U} \boldsymbol{\Sigma} \mathbf{V}^{\top}`, its rows are those of
    :math:`\mathbf{U} \boldsymbol{\Sigma}` and :math:`\mathbf{V} \boldsymbol{\Sigma}` at
    unit length, without the first column, which only tells the degrees.

    Where the users' or the items' mean degree is below 12, the lack is added to each of
    their degrees. The leading vectors of a sparse graph would otherwise be spent on its
    tiny components. An isolated node has a row of zeros, and columns beyond the rank
    are zero.

    Args:
        edge_index (torch.Tensor): The distinct (user, item) pairs.
        size (Tuple[int, int]): The number of users and of items.
        channels (int): The width :math:`F`.
        num_iterations (int, optional): Of the randomised SVD. (default: :obj:`4`)
        edge_weight (torch.Tensor, optional): The entries of :math:`\mathbf{R}`, with a
            mean near 1. (default: ones)

    Shapes:
        - **input:** :math:`(2, |\mathcal{E}|)`
        - **output:** :math:`(U + I, F)`
    """
    check.tensor('edge_index', edge_index, 'index', (2, None))
    for side in (0, 1):
        check.in_range(f'edge_index[{side}]', edge_index[side], size[side])
    matrix = ops.CSR(edge_index, edge_weight, size=size)
    return spectral_rows(ShardedMatrix.whole(matrix), channels, num_iterations)


def spectral_rows(
    matrix: ShardedMatrix,
    channels: int,
    num_iterations: int,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Does the same for pairs that have been sorted into a matrix already. Each rank
    gets the rows of its own users and items."""
    sums = matrix.sums(sum_dtype(matrix.blocks[0]._rows.value))
    num_own = sum(block.num_edges for block in matrix.blocks)
    num_pairs = int(matrix.ranks.sum(torch.tensor(num_own)))
    sizes = matrix.rows.total, matrix.cols.total
    lacks = (max(MEAN_DEGREE - num_pairs / n, 0) for n in sizes)
    scales = (inverse_sqrt(x + lack) for x, lack in zip(sums, lacks, strict=True))
    matrix = matrix.scaled(*scales)
    left, sigma, right = truncated_svd(
        matrix,
        check.count('channels', channels) + 1,
        check.count('num_iterations', num_iterations, 0),
        dtype=dtype,
    )
    del matrix
    table = new_empty((len(left) + len(right), channels), left)
    torch.cat([left[:, 1:], right[:, 1:]], out=table).mul_(sigma[1:])
    return F.normalize(table, eps=1e-6, out=table)
