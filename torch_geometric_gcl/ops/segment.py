"""Reductions of per-edge values over the rows of a sparse matrix."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.csr import CSR, check_csr, unpack
from torch_geometric_gcl.ops.dispatch import backend_for, sum_dtype


def scatter(adj: CSR, src: Tensor, reduce: str = 'sum') -> Tensor:
    r"""Sums or averages per-edge values over each row of a sparse matrix,
    deterministically. The weights of :obj:`adj` play no part, and an empty row
    gives zeros.

    Args:
        adj (CSR): The entries.
        src (torch.Tensor): A value or a vector for each entry, in the order
            of :obj:`adj.index`.
        reduce (str, optional): :obj:`"sum"` or :obj:`"mean"`.
            (default: :obj:`"sum"`)

    Shapes:
        - **input:** adj :math:`(M, N)`, src :math:`(|\mathcal{E}|)` or
          :math:`(|\mathcal{E}|, F)`
        - **output:** :math:`(M)` or :math:`(M, F)`
    """
    mean = check.choice('reduce', reduce, ('sum', 'mean')) == 'mean'
    matrix = _as_matrix('scatter', adj, src)
    out = _scatter([*adj._rows, *adj._cols], matrix, mean)
    return out if src.dim() == 2 else out.squeeze(1)


def softmax(adj: CSR, src: Tensor) -> Tensor:
    r"""Computes the softmax of per-edge values over each row of a sparse matrix,
    :math:`\exp(s_{ij}) / \sum_k \exp(s_{ik})`. A row that holds only :math:`-\infty`
    gives zeros.

    Args:
        adj (CSR): The entries.
        src (torch.Tensor): A value, or one per head, for each entry, in the
            order of :obj:`adj.index`.

    Shapes:
        - **input:** adj :math:`(M, N)`, src :math:`(|\mathcal{E}|)` or
          :math:`(|\mathcal{E}|, H)`
        - **output:** as :obj:`src`
    """
    matrix = _as_matrix('softmax', adj, src)
    return _softmax([*adj._rows, *adj._cols], matrix).view_as(src)


def _as_matrix(op: str, adj: CSR, src: Tensor) -> Tensor:
    check_csr('adj', adj)
    flat = isinstance(src, Tensor) and src.dim() == 1
    shape = (adj.num_edges,) if flat else (adj.num_edges, None)
    check.tensor('src', src, 'float', shape, adj.device)
    check.no_tangent(op, src)
    return src.unsqueeze(1) if flat else src


def _to_entries(adj: list[Tensor], x: Tensor) -> Tensor:
    """Returns the row of `x` for each entry, in the caller's order."""
    cols = unpack(adj)[1]  # The columns of the transpose are the entries' rows.
    return x.index_select(0, cols.in_given_order(cols.col))


@torch.library.custom_op('torch_geometric_gcl::scatter', mutates_args=())
def _scatter(adj: list[Tensor], src: Tensor, mean: bool) -> Tensor:
    rows = unpack(adj)[0]
    value = torch.ones_like(rows.col, dtype=sum_dtype(src))
    if mean:
        value /= rows.ptr.diff()[rows.row_of_entries()]
    return backend_for(src).product(rows._replace(col=rows.edge, value=value), src)


@_scatter.register_fake
def _(adj: list[Tensor], src: Tensor, mean: bool) -> Tensor:
    return src.new_empty(unpack(adj)[0].order.size(0), src.size(1))


def _save_scatter(ctx: Any, inputs: tuple, output: Tensor) -> None:
    adj, _, ctx.mean = inputs
    ctx.save_for_backward(*adj)


def _scatter_backward(ctx: Any, grad: Tensor) -> tuple:
    adj = list(ctx.saved_tensors)
    if ctx.mean:
        count = unpack(adj)[0].ptr.diff().clamp(min=1)[:, None]
        grad = (grad.to(sum_dtype(grad)) / count).to(grad.dtype)
    return [None] * len(adj), _to_entries(adj, grad), None


_scatter.register_autograd(_scatter_backward, setup_context=_save_scatter)


@torch.library.custom_op('torch_geometric_gcl::softmax', mutates_args=())
def _softmax(adj: list[Tensor], src: Tensor) -> Tensor:
    return backend_for(src).softmax(unpack(adj)[0], src)


@_softmax.register_fake
def _(adj: list[Tensor], src: Tensor) -> Tensor:
    return src.new_empty(src.shape)


def _save_softmax(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[0])


def _softmax_backward(ctx: Any, grad: Tensor) -> tuple:
    check.no_tangent('softmax', grad)
    out, *adj = ctx.saved_tensors
    weighted = out.to(sum_dtype(out)) * grad
    total = _to_entries(adj, _scatter(adj, weighted, False))
    return [None] * len(adj), (weighted - out * total).to(out.dtype)


_softmax.register_autograd(_softmax_backward, setup_context=_save_softmax)
