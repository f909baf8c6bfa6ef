"""The mean of several layers of linear propagation, without keeping any of them."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.backends.buffers import as_type
from torch_geometric_gcl.ops.csr import CSR, unpack
from torch_geometric_gcl.ops.dispatch import autocast, backend_for


def layer_mean(adj: CSR, x: Tensor, first: int, last: int) -> Tensor:
    """Returns the mean of `adj ** n @ x` for n from `first` to `last`, which is at
    least 1. It follows Horner's rule. Its gradient is the same op on the transpose."""
    check.no_tangent('layer_mean', x)
    dtype = autocast(x.new_empty(0)).dtype
    return _layer_mean(adj._tensors(), x, first, last, dtype, dtype)


@torch.library.custom_op('torch_geometric_gcl::layer_mean', mutates_args=())
def _layer_mean(
    adj: list[Tensor],
    x: Tensor,
    first: int,
    last: int,
    stored: torch.dtype,
    result: torch.dtype,
) -> Tensor:
    out = x = as_type(x, stored)
    backend, rows = backend_for(x), unpack(adj)[0]
    for layer in reversed(range(last)):
        out = backend.product(rows, out, add=x if layer >= first else None)
    del x
    return as_type(out if first == last else out.mul_(1 / (last + 1 - first)), result)


@_layer_mean.register_fake
def _(adj: list[Tensor], x: Tensor, *args: Any) -> Tensor:
    return x.new_empty(x.shape, dtype=args[-1])


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.args = *inputs[2:5], inputs[1].dtype
    ctx.save_for_backward(*inputs[0])


def _backward(ctx: Any, grad: Tensor) -> tuple:
    check.no_tangent('layer_mean', grad)
    rows, cols = unpack(adj := ctx.saved_tensors)
    return [None] * len(adj), _layer_mean([*cols, *rows], grad, *ctx.args), *[None] * 4


_layer_mean.register_autograd(_backward, setup_context=_save)
