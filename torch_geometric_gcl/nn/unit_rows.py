"""Scaling rows to unit length, in fewer passes than `F.normalize`. A row of zeros stays
so, and gets no gradient. The `ranks` may each have only some of the columns."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.ops.backends import cpp
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.dispatch import backend_for, sum_dtype


def unit_rows(x: Tensor, ranks: Ranks = ALONE) -> Tensor:
    return _UnitRows.apply(x, ranks)


def unit_and_scale(x: Tensor, ranks: Ranks = ALONE) -> tuple[Tensor, Tensor]:
    """Returns the unit rows and the factor that has made each, outside of autograd."""
    square = ranks.sum(torch.linalg.vector_norm(x, dim=1, keepdim=True).square())
    scale = square.rsqrt().masked_fill(square <= 1e-24, 0)
    return torch.mul(x, scale, out=new_empty(x.shape, x)), scale


def gradient_before(
    grad: Tensor, unit: Tensor, scale: Tensor, ranks: Ranks = ALONE
) -> Tensor:
    """Turns the gradient of the unit rows into that of the rows before."""
    out = torch.mul(grad, unit, out=new_empty(unit.shape, unit))
    along = ranks.sum(out.sum(1, keepdim=True))
    return torch.addcmul(grad, unit, along, value=-1, out=out).mul_(scale)


class UnitRows:
    """Holds rows at unit length in their own type, outside of autograd, for a loss that
    works out its gradient itself. The C++ core makes one pass of each step."""

    def __init__(self, x: Tensor) -> None:
        self._is_fused = not torch.compiler.is_compiling() and backend_for(x) is cpp
        if self._is_fused:
            self.rows, self._scale = cpp.unit_rows(x)
        else:
            rows, self._scale = unit_and_scale(x.to(sum_dtype(x)))
            self.rows = rows.to(x.dtype)

    def pull_back(
        self, grad: Tensor, pulled: Tensor, factor: Tensor | None = None
    ) -> Tensor:
        """Returns the sum of `factor * pulled * rows`. The rows' `grad` loses that of
        the sum, and becomes the gradient of the given rows. The `rows` are then
        multiplied by the `factor`. Both change in place."""
        if self._is_fused:
            return cpp.pull_back(self.rows, self._scale, grad, pulled, factor)
        rows, pulled = (x.to(self._scale.dtype) for x in (self.rows, pulled))
        pulled = pulled if factor is None else pulled * factor
        total = (pulled * rows).sum()
        grad.copy_(gradient_before(grad - pulled, rows, self._scale))
        if factor is not None:
            self.rows.mul_(factor)
        return total


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ranks: Ranks) -> Tensor:
        unit, scale = unit_and_scale(x, ranks)
        ctx.ranks = ranks
        ctx.save_for_backward(unit, scale)
        return unit

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        unit, scale = ctx.saved_tensors
        return gradient_before(grad, unit, scale, ctx.ranks), None
