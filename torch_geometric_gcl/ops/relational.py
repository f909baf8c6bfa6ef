"""The sparse product of a knowledge graph, whose messages have three factors."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.backends.reference import Factor
from torch_geometric_gcl.ops.csr import CSR, Rows, check_csr, reweigh, unpack
from torch_geometric_gcl.ops.dispatch import backend_for, common_dtype


def relational_spmm(adj: CSR, types: CSR, x: Tensor, relation: Tensor) -> Tensor:
    r"""Computes the product :func:`spmm`, with each message scaled by the vector of its
    entry's type :math:`t`, as in `KGIN <https://arxiv.org/abs/2102.07057>`_:

    .. math::
        \mathbf{y}_i = \sum_{(i, j, t)} a_{ij} \, \mathbf{r}_t \odot \mathbf{x}_j

    Gradients reach :obj:`x`, :obj:`relation` and the weights of :obj:`adj`; no
    tensor of one message per edge is ever made.

    Args:
        adj (CSR): The entries :math:`(i, j)` and their weights.
        types (CSR): The entries :math:`(t, i)`, in the same order:
            :obj:`CSR(torch.stack([edge_type, row]), size=(T, M))`.
        x (torch.Tensor): The vector :math:`\mathbf{x}_j` of each column.
        relation (torch.Tensor): The vector :math:`\mathbf{r}_t` of each type.

    Shapes:
        - **input:** adj :math:`(M, N)`, types :math:`(T, M)`, x :math:`(N, F)`,
          relation :math:`(T, F)`
        - **output:** :math:`(M, F)`
    """
    check_csr('adj', adj)
    check_csr('types', types)
    mine, wanted = (
        (m.num_edges, m.shape[side], m.device) for m, side in ((types, 1), (adj, 0))
    )
    if mine != wanted:
        raise InputError(f"'types' must pair each entry's type with its row in {adj}")
    check.tensor('x', x, 'float', (adj.shape[1], None), adj.device)
    check.tensor('relation', relation, 'float', (types.shape[0], x.size(1)), adj.device)
    check.no_tangent('relational_spmm', x, relation)
    matrices = [*adj._tensors(), *types._rows, *types._cols]
    return _relational_spmm(matrices, adj._learned, *common_dtype(x, relation))


def _sides(matrices: list[Tensor]) -> tuple[Rows, ...]:
    """Returns the entries sorted by row, by column, by type, and by row with the types
    as columns."""
    return *unpack(matrices[: len(matrices) // 2]), *unpack(
        matrices[len(matrices) // 2 :]
    )


def _factor(table: Tensor, index: Tensor, side: Rows) -> Factor:
    return Factor(table, index.index_select(0, side.edge))


@torch.library.custom_op('torch_geometric_gcl::relational_spmm', mutates_args=())
def _relational_spmm(
    matrices: list[Tensor], weight: Tensor | None, x: Tensor, relation: Tensor
) -> Tensor:
    rows, _, _, typed = _sides(matrices)
    factor = _factor(relation, typed.in_given_order(typed.col), rows)
    return backend_for(x).scaled_product(rows, x, factor)


@_relational_spmm.register_fake
def _(
    matrices: list[Tensor], weight: Tensor | None, x: Tensor, relation: Tensor
) -> Tensor:
    return x.new_empty(_sides(matrices)[0].order.size(0), x.size(1))


@torch.library.custom_op('torch_geometric_gcl::relational_spmm_grad', mutates_args=())
def _gradients(
    matrices: list[Tensor], grad: Tensor, x: Tensor, relation: Tensor, learned: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Each factor's gradient is the same product of the other two and `grad`."""
    backend, (rows, cols, by_type, typed) = backend_for(x), _sides(matrices)
    kind, col = typed.in_given_order(typed.col), rows.in_given_order(rows.col)
    [by_type] = reweigh([by_type], rows.in_given_order(rows.value))
    return (
        backend.edge_dot(rows, grad, x, _factor(relation, kind, rows))
        if learned
        else x.new_empty(0),
        backend.scaled_product(cols, grad, _factor(relation, kind, cols)),
        backend.scaled_product(by_type, grad, _factor(x, col, by_type)),
    )


@_gradients.register_fake
def _(
    matrices: list[Tensor], grad: Tensor, x: Tensor, relation: Tensor, learned: bool
) -> tuple[Tensor, Tensor, Tensor]:
    count = _sides(matrices)[0].col.size(0) if learned else 0
    return x.new_empty(count), x.new_empty(x.shape), x.new_empty(relation.shape)


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    matrices, weight, x, relation = inputs
    ctx.save_for_backward(weight, x, relation, *matrices)


def _backward(ctx: Any, grad: Tensor) -> tuple:
    check.no_tangent('relational_spmm', grad)
    weight, x, relation, *matrices = ctx.saved_tensors
    of_weight, *others = _gradients(matrices, grad, x, relation, weight is not None)
    of_weight = None if weight is None else of_weight.to(weight.dtype)
    return [None] * len(matrices), of_weight, *others


_relational_spmm.register_autograd(_backward, setup_context=_save)
