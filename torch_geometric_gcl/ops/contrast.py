from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.backends.reference import Contrast
from torch_geometric_gcl.ops.dispatch import backend_for, common_dtype, sum_dtype


def info_nce(
    query: Tensor,
    key: Tensor,
    temperature: float = 0.2,
    *,
    positive: Tensor | None = None,
    weight: Tensor | None = None,
    key_mask: Tensor | None = None,
    key_bias: Tensor | None = None,
    key_group: Tensor | None = None,
    normalize: bool = True,
    exclude_positive: bool = False,
    reduction: str = 'mean',
) -> Tensor:
    r"""Computes the InfoNCE loss from `"Representation Learning with Contrastive
    Predictive Coding" <https://arxiv.org/abs/1807.03748>`_, in memory linear in the
    number of rows:

    .. math::
        \ell_i = -s_{i p_i} + \ln \sum_j \exp(s_{ij}), \qquad
        s_{ij} = \cos(\mathbf{q}_i, \mathbf{k}_j) / \tau + b_j

    Gradients reach :obj:`query` and :obj:`key`. A row of zeros has cosine 0
    with everything and gets no gradient. A query that is left without any key
    has loss 0.

    Args:
        query (torch.Tensor): The anchors :math:`\mathbf{q}_i`.
        key (torch.Tensor): The keys :math:`\mathbf{k}_j`. Rows that are no
            query's positive are further negatives.
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        positive (torch.Tensor, optional): The row :math:`p_i` of :obj:`key`
            that is the positive of query :math:`i`. (default: :math:`p_i = i`)
        weight (torch.Tensor, optional): A factor for each query's loss. The
            mean divides by the sum of these. (default: ones)
        key_mask (torch.Tensor, optional): Which keys take part. A query whose
            positive is masked takes no part either. (default: all)
        key_bias (torch.Tensor, optional): A finite :math:`b_j` for each key,
            such as minus its log-frequency. (default: zeros)
        key_group (torch.Tensor, optional): An id for each key. Keys with the
            id of a query's positive are not its negatives.
            (default: :obj:`None`)
        normalize (bool, optional): If :obj:`False`, uses dot products instead
            of cosines. (default: :obj:`True`)
        exclude_positive (bool, optional): If :obj:`True`, leaves the positive
            out of the sum over :math:`j`. (default: :obj:`False`)
        reduction (str, optional): :obj:`"mean"`, :obj:`"sum"` or
            :obj:`"none"`. (default: :obj:`"mean"`)

    Shapes:
        - **input:** query :math:`(Q, F)`, key :math:`(K, F)`, positive and
          weight :math:`(Q)`, key_mask, key_bias and key_group :math:`(K)`
        - **output:** a scalar, or :math:`(Q)`; in float32 or wider
    """
    check.tensor('query', query, 'float', (None, None))
    check.tensor('key', key, 'float', (None, query.size(1)), query.device)
    temperature = check.positive('temperature', temperature)
    check.choice('reduction', reduction, ('mean', 'sum', 'none'))
    if query.size(1) == 0:
        raise InputError("'query' must have at least one column")
    for name, value, kind, owner in (
        ('positive', positive, 'index', query),
        ('weight', weight, 'float', query),
        ('key_mask', key_mask, 'bool', key),
        ('key_bias', key_bias, 'float', key),
        ('key_group', key_group, 'index', key),
    ):
        if value is not None:
            check.tensor(name, value, kind, (owner.size(0),), query.device)
            if value.requires_grad:
                raise InputError(f"'{name}' gets no gradient: detach it")
    if positive is None:
        if key.size(0) < query.size(0):
            raise InputError(
                f"'key' needs a row for each of the {query.size(0)} queries "
                f"(got {key.size(0)}), unless 'positive' is given"
            )
        positive = torch.arange(query.size(0), device=query.device)

    check.no_tangent('info_nce', query, key, weight, key_bias)
    is_shared = query is key
    query, key = common_dtype(query, key)
    dtype = sum_dtype(query)
    weight = torch.ones_like(positive) if weight is None else weight
    with_grad = torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)
    return _info_nce(
        query,
        key,
        positive.long(),
        weight.to(dtype),
        key_mask,
        None if key_bias is None else key_bias.to(dtype),
        None if key_group is None else key_group.long(),
        temperature,
        bool(normalize),
        bool(exclude_positive),
        is_shared,
        reduction,
        with_grad and reduction != 'none',
    )[0]


# A scalar loss gets its gradients in the same pass, and backward scales them.
@torch.library.custom_op('torch_geometric_gcl::info_nce', mutates_args=())
def _info_nce(
    query: Tensor,
    key: Tensor,
    positive: Tensor,
    weight: Tensor,
    key_mask: Tensor | None,
    key_bias: Tensor | None,
    key_group: Tensor | None,
    temperature: float,
    normalize: bool,
    exclude_positive: bool,
    is_shared: bool,
    reduction: str,
    with_grad: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    check.in_range('positive', positive, len(key))
    if key_mask is not None:
        weight = weight * key_mask[positive]
    if reduction == 'mean':
        total = weight.sum()
        weight = weight / total.where(total != 0, 1)
    spec = Contrast(
        *(positive, weight, key_mask, key_bias, key_group),
        *(temperature, normalize, exclude_positive, is_shared),
    )
    loss, query_grad, key_grad = backend_for(query).info_nce(
        query, key, spec, with_grad
    )
    loss = loss * weight if reduction == 'none' else (loss * weight).sum()
    if not with_grad:
        return loss, loss.new_empty(0), loss.new_empty(0)
    return loss, query_grad.contiguous(), key_grad.contiguous()


@_info_nce.register_fake
def _(query: Tensor, key: Tensor, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
    weight, reduction, with_grad = args[1], args[-2], args[-1]
    return (
        weight.new_empty(weight.shape if reduction == 'none' else ()),
        weight.new_empty(query.shape if with_grad else 0),
        weight.new_empty(key.shape if with_grad else 0),
    )


def _save(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    ctx.options, ctx.reduction, ctx.dtype = inputs[7:11], inputs[11], inputs[0].dtype
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*(inputs[:7] if ctx.reduction == 'none' else output[1:]))


def _backward(ctx: Any, grad: Tensor | None, *_: Tensor | None) -> tuple:
    if torch.is_grad_enabled():
        raise RuntimeError("'info_nce' has no second derivative")
    if grad is None:
        return (None,) * 13
    if ctx.reduction == 'none':
        check.no_tangent('info_nce', grad)
        query, key, positive, weight, *per_key = ctx.saved_tensors
        args = query, key, positive, weight * grad, *per_key, *ctx.options
        grads = list(_info_nce(*args, 'sum', True)[1:])
    else:
        grads = [saved * grad for saved in ctx.saved_tensors]
    return *(value.to(ctx.dtype) for value in grads), *[None] * 11


_info_nce.register_autograd(_backward, setup_context=_save)
