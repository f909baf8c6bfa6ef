from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.backends.reference import Groups
from torch_geometric_gcl.ops.dispatch import backend_for, common_dtype, sum_dtype


def group_logsumexp(
    query: Tensor,
    key: Tensor,
    query_groups: Tensor,
    key_groups: Tensor,
    temperature: float = 1.0,
    *,
    weight: Tensor | None = None,
    key_bias: Tensor | None = None,
    reduction: str = 'none',
) -> Tensor:
    r"""Computes the normaliser of a softmax in which each query meets only the keys of
    its own group :math:`G(i)`, without storing any logit:

    .. math::
        \ell_i = w_i \ln \sum_{j \in G(i)}
        \exp(\mathbf{q}_i^{\top} \mathbf{k}_j / \tau + b_j)

    Gradients reach :obj:`query` and :obj:`key`. A query that is in no group, or whose
    group has no key, gives 0. In bfloat16, the products are taken in 16 bits.

    Args:
        query (torch.Tensor): The queries :math:`\mathbf{q}_i`.
        key (torch.Tensor): The keys :math:`\mathbf{k}_j`.
        query_groups (torch.Tensor): Each row lists the queries of one group, and
            :obj:`-1` fills its empty places. No query may occur twice.
        key_groups (torch.Tensor): The keys of the same groups, in the same form.
        temperature (float, optional): :math:`\tau`. (default: :obj:`1.0`)
        weight (torch.Tensor, optional): The factors :math:`w_i`. (default: ones)
        key_bias (torch.Tensor, optional): A finite :math:`b_j` for each key.
            (default: zeros)
        reduction (str, optional): :obj:`"none"`, or :obj:`"sum"`, which gets its
            gradients in the same pass. (default: :obj:`"none"`)

    Shapes:
        - **input:** query :math:`(Q, F)`, key :math:`(K, F)`, query_groups
          :math:`(G, *)`, key_groups :math:`(G, *)`, weight :math:`(Q)`,
          key_bias :math:`(K)`
        - **output:** :math:`(Q)`, or a scalar; in float32 or wider
    """
    check.tensor('query', query, 'float', (None, None))
    device, width = query.device, query.size(1)
    check.tensor('key', key, 'float', (None, width), device)
    check.tensor('query_groups', query_groups, 'index', (None, None), device)
    check.tensor('key_groups', key_groups, 'index', (len(query_groups), None), device)
    check.choice('reduction', reduction, ('none', 'sum'))
    if width == 0:
        raise InputError("'query' must have at least one column")
    for name, value, owner in (('weight', weight, query), ('key_bias', key_bias, key)):
        if value is not None:
            check.tensor(name, value, 'float', (owner.size(0),), device)
            if value.requires_grad:
                raise InputError(f"'{name}' gets no gradient: detach it")

    check.no_tangent('group_logsumexp', query, key, weight, key_bias)
    query, key = common_dtype(query, key)
    dtype = sum_dtype(query)
    with_grad = torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)
    return _group_logsumexp(
        query,
        key,
        query_groups.long(),
        key_groups.long(),
        (query.new_ones(query.size(0)) if weight is None else weight).to(dtype),
        None if key_bias is None else key_bias.to(dtype),
        check.positive('temperature', temperature),
        reduction,
        with_grad and reduction == 'sum',
    )[0]


def logsumexp_and_gradients(
    query: Tensor, key: Tensor, spec: Groups
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the weighted sum and both of its gradients, outside of autograd."""
    return _group_logsumexp(query, key, *spec, 'sum', True)


def gradient_dtype(x: Tensor) -> torch.dtype:
    """Returns the type in which a gradient waits for its factor. It could vanish in
    float16."""
    return x.dtype if x.dtype == torch.bfloat16 else sum_dtype(x)


def _check_groups(name: str, groups: Tensor, size: int) -> None:
    """The kernels write each row without an atomic, so a row may have one group."""
    rows = groups.reshape(-1)
    is_row = (rows >= -1) & (rows < size)
    check.holds(is_row.all(), f"'{name}' must lie in [-1, {size})")
    count = rows.new_zeros(size + 1).index_add_(0, rows + 1, torch.ones_like(rows))
    check.holds((count[1:] <= 1).all(), f"'{name}' lists a row twice")


@torch.library.custom_op('torch_geometric_gcl::group_logsumexp', mutates_args=())
def _group_logsumexp(
    query: Tensor,
    key: Tensor,
    query_groups: Tensor,
    key_groups: Tensor,
    weight: Tensor,
    key_bias: Tensor | None,
    temperature: float,
    reduction: str,
    with_grad: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    _check_groups('query_groups', query_groups, len(query))
    _check_groups('key_groups', key_groups, len(key))
    spec = Groups(query_groups, key_groups, weight, key_bias, temperature)
    value, *grads = backend_for(query).group_logsumexp(query, key, spec, with_grad)
    value = value * weight if reduction == 'none' else (value * weight).sum()
    if not with_grad:
        return value, value.new_empty(0), value.new_empty(0)
    return value, *(grad.to(gradient_dtype(query)).contiguous() for grad in grads)


@_group_logsumexp.register_fake
def _(query: Tensor, key: Tensor, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
    weight, reduction, with_grad = args[2], args[-2], args[-1]
    dtype = gradient_dtype(query) if with_grad else None
    return (
        weight.new_empty(weight.shape if reduction == 'none' else ()),
        weight.new_empty(query.shape if with_grad else 0, dtype=dtype),
        weight.new_empty(key.shape if with_grad else 0, dtype=dtype),
    )


def _save(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    ctx.temperature, ctx.reduction, ctx.dtype = inputs[6], inputs[7], inputs[0].dtype
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*(inputs[:6] if ctx.reduction == 'none' else output[1:]))


def _backward(ctx: Any, grad: Tensor | None, *_: Tensor | None) -> tuple:
    if torch.is_grad_enabled():
        raise RuntimeError("'group_logsumexp' has no second derivative")
    if grad is None:
        return (None,) * 9
    if ctx.reduction == 'none':
        check.no_tangent('group_logsumexp', grad)
        *inputs, weight, bias = ctx.saved_tensors
        args = *inputs, weight * grad, bias, ctx.temperature
        grads = list(_group_logsumexp(*args, 'sum', True)[1:])
    else:
        grads = [saved * grad for saved in ctx.saved_tensors]
    return *(value.to(ctx.dtype) for value in grads), *[None] * 7


_group_logsumexp.register_autograd(_backward, setup_context=_save)
