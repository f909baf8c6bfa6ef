"""The mean of several layers of linear propagation, without keeping any of them."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.ops.csr import CSR, unpack
from torch_geometric_gcl.ops.dispatch import autocast, backend_for


def layer_mean(adj: CSR, x: Tensor, first: int, last: int) -> Tensor:
    """Returns the mean of `adj ** n @ x` for n from `first` to `last`, which is at
    least 1. It follows Horner's rule. Its gradient is the same op on the transpose."""
    check.no_tangent('layer_mean', x)
    return _layer_mean(adj._tensors(), autocast(x), first, last)


@torch.library.custom_op('torch_geometric_gcl::layer_mean', mutates_args=())
def _layer_mean(adj: list[Tensor], x: Tensor, first: int, last: int) -> Tensor:
    backend, rows, out = backend_for(x), unpack(adj)[0], x
    for layer in reversed(range(last)):
        out = backend.product(rows, out, add=x if layer >= first else None)
    return out if first == last else out.mul_(1 / (last + 1 - first))


@_layer_mean.register_fake
def _(adj: list[Tensor], x: Tensor, *_: int) -> Tensor:
    return x.new_empty(x.shape)


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.layers = inputs[2:]
    ctx.save_for_backward(*inputs[0])


def _backward(ctx: Any, grad: Tensor) -> tuple:
    check.no_tangent('layer_mean', grad)
    rows, cols = unpack(adj := ctx.saved_tensors)
    return [None] * len(adj), _layer_mean([*cols, *rows], grad, *ctx.layers), None, None


_layer_mean.register_autograd(_backward, setup_context=_save)
