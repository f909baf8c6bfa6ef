"""The sparse product and the per-edge dot product: each other's gradient."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.csr import CSR, check_csr, reweigh, unpack
from torch_geometric_gcl.ops.dispatch import autocast, backend_for, common_dtype


def spmm(adj: CSR, x: Tensor) -> Tensor:
    r"""Computes the product :math:`\mathbf{A} \mathbf{X}` of a sparse and a dense
    matrix. Gradients reach :obj:`x` and the weights of :obj:`adj`; no tensor of one
    message per edge is ever made.

    Args:
        adj (CSR): The sparse matrix :math:`\mathbf{A}`.
        x (torch.Tensor): The dense matrix :math:`\mathbf{X}`.

    Shapes:
        - **input:** adj :math:`(M, N)`, x :math:`(N, F)`
        - **output:** :math:`(M, F)`
    """
    check_csr('adj', adj)
    check.tensor('x', x, 'float', (adj.shape[1], None), adj.device)
    check.no_tangent('spmm', x)
    return _spmm(adj._tensors(), adj._learned, autocast(x))


def edge_dot(adj: CSR, row_x: Tensor, col_x: Tensor) -> Tensor:
    r"""Computes the dot product :math:`\mathbf{a}_i^{\top} \mathbf{b}_j` for each entry
    :math:`(i, j)` of a sparse matrix, whose weights play no part.

    Args:
        adj (CSR): The entries.
        row_x (torch.Tensor): The vector :math:`\mathbf{a}_i` of each row.
        col_x (torch.Tensor): The vector :math:`\mathbf{b}_j` of each column.

    Shapes:
        - **input:** adj :math:`(M, N)`, row_x :math:`(M, F)`,
          col_x :math:`(N, F)`
        - **output:** :math:`(|\mathcal{E}|)`, in the order of
          :obj:`adj.index`
    """
    check_csr('adj', adj)
    check.tensor('row_x', row_x, 'float', (adj.shape[0], None), adj.device)
    check.tensor('col_x', col_x, 'float', (adj.shape[1], row_x.size(1)), adj.device)
    check.no_tangent('edge_dot', row_x, col_x)
    return _edge_dot([*adj._rows, *adj._cols], *common_dtype(row_x, col_x))


def weight_sums(adj: CSR, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Returns the sum of each row, and of each column. A matrix keeps them, so its
    weights must be fixed."""
    kept = {} if torch.compiler.is_compiling() else adj._sums
    if dtype not in kept:
        ones = (
            torch.ones(n, 1, dtype=dtype, device=adj.device) for n in adj.shape[::-1]
        )
        sides = zip((adj, adj.t()), ones, strict=True)
        kept[dtype] = tuple(_spmm(x._tensors(), None, y).view(-1) for x, y in sides)
    return kept[dtype]


# `adj` holds the weights' values; `weight` is there to receive their gradient.
@torch.library.custom_op('torch_geometric_gcl::spmm', mutates_args=())
def _spmm(adj: list[Tensor], weight: Tensor | None, x: Tensor) -> Tensor:
    return backend_for(x).product(unpack(adj)[0], x)


@_spmm.register_fake
def _(adj: list[Tensor], weight: Tensor | None, x: Tensor) -> Tensor:
    return x.new_empty(unpack(adj)[0].order.size(0), x.size(1))


def _save_spmm(ctx: Any, inputs: tuple, output: Tensor) -> None:
    adj, weight, x = inputs
    ctx.save_for_backward(weight, None if weight is None else x, *adj)


def _spmm_backward(ctx: Any, grad: Tensor) -> tuple:
    check.no_tangent('spmm', grad)
    weight, x, *adj = ctx.saved_tensors
    rows, cols = unpack(adj)
    _, weight_needed, x_needed = ctx.needs_input_grad
    return (
        [None] * len(adj),
        _edge_dot(adj, grad, x).to(weight.dtype) if weight_needed else None,
        _spmm([*cols, *rows], weight, grad) if x_needed else None,
    )


_spmm.register_autograd(_spmm_backward, setup_context=_save_spmm)


@torch.library.custom_op('torch_geometric_gcl::edge_dot', mutates_args=())
def _edge_dot(adj: list[Tensor], row_x: Tensor, col_x: Tensor) -> Tensor:
    return backend_for(row_x).edge_dot(unpack(adj)[0], row_x, col_x)


@_edge_dot.register_fake
def _(adj: list[Tensor], row_x: Tensor, col_x: Tensor) -> Tensor:
    return row_x.new_empty(unpack(adj)[0].col.size(0))


def _save_edge_dot(ctx: Any, inputs: tuple, output: Tensor) -> None:
    adj, row_x, col_x = inputs
    ctx.save_for_backward(row_x, col_x, *adj)


def _edge_dot_backward(ctx: Any, grad: Tensor) -> tuple:
    row_x, col_x, *adj = ctx.saved_tensors
    rows, cols = reweigh(unpack(adj), grad)
    _, row_needed, col_needed = ctx.needs_input_grad
    return (
        [None] * len(adj),
        _spmm([*rows, *cols], grad, col_x) if row_needed else None,
        _spmm([*cols, *rows], grad, row_x) if col_needed else None,
    )


_edge_dot.register_autograd(_edge_dot_backward, setup_context=_save_edge_dot)
