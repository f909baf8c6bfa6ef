"""Several layers of linear propagation as one op."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.backends.reference import Noise
from torch_geometric_gcl.ops.csr import CSR, Rows, check_csr, unpack
from torch_geometric_gcl.ops.dispatch import autocast, backend_for, sum_dtype
from torch_geometric_gcl.ops.noise import _perturb, as_seed
from torch_geometric_gcl.ops.product import spmm


def propagate(
    adjs: Sequence[CSR],
    x: Tensor,
    *,
    rows: Tensor | None = None,
    noise: float | Sequence[float] = 0.0,
    seed: int | Tensor | None = None,
    other_columns: tuple[int, int] = (0, 0),
) -> list[Tensor]:
    r"""Computes the layers of `LightGCN <https://arxiv.org/abs/2002.02126>`_, with the
    noise of `SimGCL <https://arxiv.org/abs/2112.08679>`_ if asked for:

    .. math::
        \mathbf{X}^{(0)} = \mathbf{X}, \qquad \mathbf{X}^{(l)} =
        \mathrm{perturb}(\mathbf{A}_l \mathbf{X}^{(l-1)})

    The result and its gradient equal those of :func:`spmm` in a loop, for less
    work. The last layer is computed for :obj:`rows` only, and the backward pass
    starts from those rows alone. Several views share their first product, and
    since noise carries no gradient, one backward pass serves them all.

    Args:
        adjs (List[CSR]): The square matrix of each layer, such as
            :obj:`[adj] * 3`.
        x (torch.Tensor): The input :math:`\mathbf{X}`.
        rows (torch.Tensor, optional): The rows to return; they may repeat.
            (default: all)
        noise (float or List[float], optional): The length of the noise (see
            :func:`perturb`). A list gives one independent view per entry.
            (default: :obj:`0.0`)
        seed (int or torch.Tensor, optional): The seed of the noise.
            (default: drawn from PyTorch's generator)
        other_columns (Tuple[int, int], optional): If :obj:`x` is some columns of
            a wider table, how many come before and after them. The result is then
            those columns of the table's, noise included. (default: :obj:`(0, 0)`)

    Shapes:
        - **input:** adjs :math:`L \times (N, N)`, x :math:`(N, F)`,
          rows :math:`(R)`
        - **output:** :math:`L + 1` tensors, layer 0 first, each
          :math:`(R, F)`, or :math:`(V, R, F)` for a list of :math:`V` noises
    """
    check.tensor('x', x, 'float', (None, None))
    if not isinstance(adjs, Sequence):
        raise InputTypeError("'adjs' must be a list with one ops.CSR per layer")
    for adj in adjs:
        check_csr('adjs', adj)
        if adj.shape != (len(x), len(x)) or adj.device != x.device:
            raise InputError(
                f"'adjs' must be {len(x)} x {len(x)} and on {x.device}, like the "
                f"rows of 'x' (got {adj} on {adj.device})"
            )
    if rows is not None:
        check.tensor('rows', rows, 'index', (None,), x.device)
        rows = rows.long()
    views = list(noise) if isinstance(noise, Sequence) else [noise]
    views = [check.non_negative('noise', length) for length in views]
    if not views:
        raise InputError("'noise' must hold at least one length")
    seed = as_seed(seed if any(views) else 0, x.device)
    before, after = (check.count('other_columns', n, 0) for n in other_columns)

    check.no_tangent('propagate', x)
    x = autocast(x)
    if any(adj._learned is not None for adj in adjs):
        layers = _layer_by_layer(adjs, x, rows, views, seed, [before, after])
    else:
        flat = [tensor for adj in adjs for tensor in adj._tensors()]
        layers = _propagate(flat, x, rows, views, seed, [before, after])
    if isinstance(noise, Sequence):
        return [layer.expand(len(views), -1, -1) for layer in layers]
    return [layer.squeeze(0) for layer in layers]


def _stream(view: int, layer: int) -> int:
    return view << 16 | layer


def _layer_by_layer(
    adjs: Sequence[CSR],
    x: Tensor,
    rows: Tensor | None,
    views: list[float],
    seed: Tensor,
    margins: list[int],
) -> list[Tensor]:
    """The gradient of learned weights needs every layer whole."""
    if rows is not None:
        check.in_range('rows', rows, len(x))
    layers = [[x]] + [[] for _ in adjs]
    for view, length in enumerate(views):
        h = x
        for layer, adj in enumerate(adjs):
            h = spmm(adj, h)
            if length:
                h = _perturb(h, None, length, seed, _stream(view, layer), margins)
            layers[layer + 1].append(h)
    return [
        torch.stack([h if rows is None else h.index_select(0, rows) for h in layer])
        for layer in layers
    ]


def _matrices(flat: Sequence[Tensor]) -> list[tuple[Rows, Rows]]:
    step = 2 * len(Rows._fields)
    return [unpack(flat[start : start + step]) for start in range(0, len(flat), step)]


def _slots(rows: Tensor, size: int) -> Tensor:
    """Returns, for each node, one of its positions in `rows`, or -1."""
    position = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
    return position.new_full((size,), -1).scatter_reduce_(0, rows, position, 'amax')


@torch.library.custom_op('torch_geometric_gcl::propagate', mutates_args=())
def _propagate(
    adjs: list[Tensor],
    x: Tensor,
    rows: Tensor | None,
    views: list[float],
    seed: Tensor,
    margins: list[int],
) -> list[Tensor]:
    backend, matrices = backend_for(x), [adj for adj, _ in _matrices(adjs)]
    out = [new_empty(shape, x) for shape in _shapes(adjs, x, rows, views)]
    once = twin = None
    if rows is not None:  # A repeated row is computed once, and copied.
        check.in_range('rows', rows, len(x))
        twin = _slots(rows, len(x)).index_select(0, rows)
        once = rows.where(twin == torch.arange(len(rows), device=x.device), -1)

    def keep(h: Tensor, index: Tensor | None, to: Tensor) -> None:
        to.copy_(h) if index is None else torch.index_select(h, 0, index, out=to)

    keep(x, rows, out[0][0])
    shared = None
    if len(views) > 1 and len(matrices) > 1:
        shared = backend.product(matrices[0], x)
    for view, length in enumerate(views):
        h = x
        for layer, adj in enumerate(matrices):
            stream = _stream(view, layer)
            noise = Noise(length, seed, stream, *margins) if length else None
            last = layer == len(matrices) - 1
            if layer == 0 and shared is not None:
                h = backend.perturb(shared, noise) if noise else shared
            else:
                h = backend.product(adj, h, rows=once if last else None, noise=noise)
            keep(h, twin if last else rows, out[layer + 1][view])
    return out


def _shapes(
    adjs: list[Tensor], x: Tensor, rows: Tensor | None, views: list[float]
) -> list[tuple[int, int, int]]:
    counts = [1] + [len(views)] * len(_matrices(adjs))
    return [(n, (x if rows is None else rows).size(0), x.size(1)) for n in counts]


@_propagate.register_fake
def _(
    adjs: list[Tensor], x: Tensor, rows: Tensor | None, views: list[float], *_: Any
) -> list[Tensor]:
    return [x.new_empty(shape) for shape in _shapes(adjs, x, rows, views)]


@torch.library.custom_op('torch_geometric_gcl::propagate_grad', mutates_args=())
def _propagate_grad(
    adjs: list[Tensor], grads: list[Tensor], rows: Tensor | None, size: int
) -> Tensor:
    """It follows Horner's rule: g0 + A1^T (g1 + A2^T (g2 + ...)), with each g
    sparse."""
    backend, slot = backend_for(grads[0]), None
    grads = [grad[0] if len(grad) == 1 else grad.sum(0) for grad in grads]
    if not adjs:
        if rows is None:
            return grads[0].clone(memory_format=torch.contiguous_format)
        return _merge(grads[0], rows, size)
    if rows is not None:
        slot = _slots(rows, size)
        twin = slot.index_select(0, rows).long()
        grads = [_merge(grad, twin, len(rows)) for grad in grads]

    out, out_slot = grads.pop(), slot
    for _, transpose in reversed(_matrices(adjs)):
        out = backend.product(
            transpose, out, x_slot=out_slot, add=grads.pop(), add_slot=slot
        )
        out_slot = None
    return out


def _merge(grad: Tensor, index: Tensor, size: int) -> Tensor:
    wide = grad.to(sum_dtype(grad))
    out = new_empty((size, grad.size(1)), wide).zero_()
    return out.index_add_(0, index, wide).to(grad.dtype)


@_propagate_grad.register_fake
def _(
    adjs: list[Tensor], grads: list[Tensor], rows: Tensor | None, size: int
) -> Tensor:
    return grads[0].new_empty(size, grads[0].size(2))


def _save(ctx: Any, inputs: tuple, output: list[Tensor]) -> None:
    adjs, x, rows, *_ = inputs
    ctx.size = x.size(0)
    ctx.save_for_backward(rows, *adjs)


def _backward(ctx: Any, grads: list[Tensor]) -> tuple:
    check.no_tangent('propagate', *grads)
    rows, *adjs = ctx.saved_tensors
    grad = _propagate_grad(adjs, grads, rows, ctx.size)
    return [None] * len(adjs), grad, None, None, None, None


_propagate.register_autograd(_backward, setup_context=_save)
