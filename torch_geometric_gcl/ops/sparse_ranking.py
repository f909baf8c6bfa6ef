"""The best entries of each row of a product of two sparse matrices."""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.csr import CSR, check_csr
from torch_geometric_gcl.ops.ranking import check_exclusions, check_length
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Norms, Order, as_numpy


def top_k_of_product(
    left: CSR,
    right: CSR,
    k: int,
    *,
    exclude: CSR | None = None,
    priority: Tensor | None = None,
    norms: tuple[Tensor, Tensor] | None = None,
    shrinkage: float = 0.0,
) -> tuple[Tensor, Tensor]:
    r"""Returns the exact :obj:`k` largest entries of each row of a product of two
    sparse matrices, best first, without that product:

    .. math::
        y_{ij} = \frac{(\mathbf{L} \mathbf{R})_{ij}}{a_i b_j + h}

    Each row has a heap, so the time follows the number of terms. A row that has too few
    entries goes on with zeros, and after that as a list of :func:`top_k` does. The sums
    are taken on the host, in float64. They carry no gradient.

    Args:
        left (CSR): :math:`\mathbf{L}`.
        right (CSR): :math:`\mathbf{R}`.
        k (int): The length of each list.
        exclude (CSR, optional): The entries to leave out. (default: :obj:`None`)
        priority (torch.Tensor, optional): A tie goes to the column that has more of
            this, and then to the lower index. (default: :obj:`None`)
        norms (Tuple[torch.Tensor, torch.Tensor], optional): :math:`a` and :math:`b`,
            which must be above 0. (default: no division)
        shrinkage (float, optional): :math:`h`. (default: :obj:`0.0`)

    Shapes:
        - **input:** left :math:`(Q, M)`, right :math:`(M, K)`, exclude :math:`(Q, K)`,
          priority :math:`(K)`, norms :math:`(Q)` and :math:`(K)`
        - **output:** values :math:`(Q, k)` and columns :math:`(Q, k)`
    """
    check_csr('left', left)
    check_csr('right', right)
    shape, device = (left.shape[0], right.shape[1]), left.device
    if right.shape[0] != left.shape[1] or right.device != device:
        raise InputError(
            f"'right' must have {left.shape[1]} rows and be on {device} "
            f'(got {right} on {right.device})'
        )
    check_length(k, shape[0], device)
    if check.non_negative('shrinkage', shrinkage) and norms is None:
        raise InputError("'shrinkage' goes only with 'norms'")
    for n, norm in enumerate(norms or ()):
        check.tensor(f'norms[{n}]', norm, 'float', (shape[n],), device)
    if priority is None:
        priority = torch.zeros(shape[1], dtype=torch.long, device=device)
    check.tensor('priority', priority, 'index', (shape[1],), device)
    matrices = [left, right]
    if exclude is not None:
        check_csr('exclude', exclude)
        check_exclusions(exclude, shape, device)
        matrices.append(exclude)
    parts = [x.detach() for own in matrices for x in _parts(own)]
    scales = [x.detach() for x in norms or ()]
    return _top_k_of_product(parts, k, priority, scales, float(shrinkage))


def _parts(matrix: CSR) -> tuple[Tensor, Tensor, Tensor]:
    ptr, col, _, _, _, value, *_ = matrix._tensors()
    return ptr, col, value.float()


@torch.library.custom_op('torch_geometric_gcl::top_k_of_product', mutates_args=())
def _top_k_of_product(
    parts: list[Tensor], k: int, priority: Tensor, norms: list[Tensor], shrinkage: float
) -> tuple[Tensor, Tensor]:
    left, right, *barred = (
        Histories(*map(as_numpy, parts[n : n + 3])) for n in range(0, len(parts), 3)
    )
    scales = [as_numpy(x.cpu().double()) for x in norms]
    kernels = kernels_for(priority.device)
    lists = kernels.product_top_k(
        *(left, right, k, barred[0] if barred else Histories.empty(len(left)), None),
        Order.of(np.argsort(-as_numpy(priority), kind='stable')),
        norms=Norms(scales[0], scales[1], shrinkage) if scales else None,
        num_threads=kernels.num_threads(),
    )
    value, column = (torch.from_numpy(x).to(priority.device) for x in lists)
    return value, column


@_top_k_of_product.register_fake
def _empty_lists(parts: list[Tensor], k: int, *_: object) -> tuple[Tensor, Tensor]:
    value = parts[2].new_empty(parts[0].size(0) - 1, k)
    return value, torch.empty_like(value, dtype=torch.int64)
