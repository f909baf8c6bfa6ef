import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.csr import CSR, Rows, check_csr
from torch_geometric_gcl.ops.dispatch import backend_for


def sample_negatives(
    adj: CSR, rows: Tensor, *, generator: torch.Generator | None = None
) -> Tensor:
    r"""Draws, for each of :obj:`rows`, one column that the row does not hold,
    uniformly. Nothing is rejected and drawn again, so a nearly full row takes
    no longer than any other. A full row is an error.

    Args:
        adj (CSR): The known pairs, such as users by items.
        rows (torch.Tensor): The rows to draw for. Repeat a row to draw several
            times.
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`adj`. (default: :obj:`None`)

    Shapes:
        - **input:** adj :math:`(M, N)`, rows :math:`(R)`
        - **output:** :math:`(R)`
    """
    check_csr('adj', adj)
    check.tensor('rows', rows, 'index', (None,), adj.device)
    draw = torch.randint(2**62, rows.shape, generator=generator, device=rows.device)
    return _sample_negatives(list(adj._distinct), adj.shape[1], rows.long(), draw)


@torch.library.custom_op('torch_geometric_gcl::sample_negatives', mutates_args=())
def _sample_negatives(
    adj: list[Tensor], num_cols: int, rows: Tensor, draw: Tensor
) -> Tensor:
    matrix = Rows(*adj)
    check.in_range('rows', rows, len(matrix.order))
    free = num_cols - (matrix.ptr[rows + 1] - matrix.ptr[rows])
    message = "'rows' names a row that holds every column, and so has no negative"
    if not check.on_host(rows):
        torch._assert_async(free.all(), message)
    elif not free.all():
        raise InputError(f'{message} (row {int(rows[free == 0][0])})')
    return backend_for(rows).nth_absent(matrix, rows, draw % free)


@_sample_negatives.register_fake
def _(adj: list[Tensor], num_cols: int, rows: Tensor, draw: Tensor) -> Tensor:
    return rows.new_empty(rows.shape)
