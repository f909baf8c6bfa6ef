"""The CPU back end: lays out buffers for the kernels in `ops/csrc`.

The kernels sum in 32 bits. The product and the grouped softmax read and write bfloat16
as it is, which halves their traffic; other half-precision inputs are widened first.
"""

import torch
from torch import Tensor

from torch_geometric_gcl._utils.native import call
from torch_geometric_gcl.ops.backends.buffers import empty
from torch_geometric_gcl.ops.backends.reference import (
    Choices,
    Contrast,
    Factor,
    Groups,
    Noise,
)
from torch_geometric_gcl.ops.csr import Rows


def _threads(work: int) -> int:
    """Waking threads costs more than a small job."""
    return torch.get_num_threads() if work > 2**15 else 1


def _stored(x: Tensor) -> torch.dtype:
    return x.dtype if x.dtype == torch.bfloat16 else torch.float32


def _values(adj: Rows) -> tuple[Tensor, int]:
    """Returns the values, and the step between them, which is 0 if all are one."""
    step = min(adj.value.stride(0), 1)
    return (adj.value if step else adj.value[:1]).float(), step


def _noise_args(noise: Noise | None) -> tuple[float, int, int, int, int]:
    if noise is None:
        return 0.0, 0, 0, 0, 0
    return float(noise.length), int(noise.seed), *noise[2:]


def product(
    adj: Rows,
    x: Tensor,
    rows: Tensor | None = None,
    x_slot: Tensor | None = None,
    add: Tensor | None = None,
    add_slot: Tensor | None = None,
    noise: Noise | None = None,
) -> Tensor:
    num_entries, width = len(adj.col), x.size(1)
    stored = _stored(x)
    out = empty(len(adj.order if rows is None else rows), width, dtype=stored)
    call(
        'product',
        *(adj.ptr, adj.col, *_values(adj), num_entries),
        *(stored == torch.bfloat16, x.to(stored), width, rows, x_slot),
        *(None if add is None else add.to(stored), add_slot),
        *_noise_args(noise),
        *(out, len(out), _threads(num_entries * width)),
    )
    return out.to(x.dtype)


def scaled_product(adj: Rows, x: Tensor, factor: Factor) -> Tensor:
    out, width = empty(len(adj.order), x.size(1)), x.size(1)
    call(
        'scaled_product',
        *(adj.ptr, adj.col, adj.value.float(), len(out), x.float(), width),
        *(factor.table.float(), factor.row, out, _threads(len(adj.col) * width)),
    )
    return out.to(x.dtype)


def edge_dot(adj: Rows, a: Tensor, b: Tensor, factor: Factor | None = None) -> Tensor:
    out, width = empty(len(adj.col)), a.size(1)
    call(
        'edge_dot',
        *(adj.ptr, adj.col, adj.edge, len(a), a.float(), b.float(), width),
        *((None, None) if factor is None else (factor.table.float(), factor.row)),
        *(out, _threads(len(out) * width)),
    )
    return out.to(a.dtype)


def softmax(adj: Rows, x: Tensor) -> Tensor:
    out = empty(*x.shape)
    call(
        'softmax',
        *(adj.ptr, adj.edge, len(adj.order), x.float(), x.size(1)),
        *(out, _threads(8 * x.numel())),
    )
    return out.to(x.dtype)


def perturb(x: Tensor, noise: Noise, rows: Tensor | None = None) -> Tensor:
    out = empty(*x.shape)
    call(
        'perturb',
        *(x.float(), *x.shape, rows, *_noise_args(noise)),
        *(out, _threads(x.numel())),
    )
    return out.to(x.dtype)


def info_nce(
    query: Tensor, key: Tensor, spec: Contrast, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    # Rows that take no part are left out, and cost nothing.
    queries = spec.weight.nonzero().view(-1)
    keys, positive = torch.arange(len(key)), spec.positive[queries]
    if spec.key_mask is not None:
        keys = keys[spec.key_mask]
        positive = (spec.key_mask.cumsum(0) - 1)[positive]

    loss = empty(len(query)).zero_()
    grads = [
        None if not with_grad
        else empty(*x.shape) if len(live) == len(x)
        else empty(*x.shape).zero_()
        for x, live in ((query, queries), (key, keys))
    ]  # fmt: skip
    width, whole = query.size(1), grads[1] if len(keys) == len(key) else None
    size = call('info_nce_workspace', len(queries), len(keys), width, with_grad, whole)
    call(
        'info_nce',
        *(query.float(), queries, len(queries), key.float(), keys, len(keys), width),
        *(positive, spec.weight[queries].float()),
        None if spec.key_bias is None else spec.key_bias[keys].float(),
        None if spec.key_group is None else spec.key_group[keys],
        *(float(spec.temperature), spec.normalize, spec.exclude_positive),
        _is_symmetric(spec, queries, keys, positive),
        *(empty(size), loss, *grads, whole, _threads(len(queries) * len(keys))),
    )
    return loss, grads[0], grads[1]


def _is_symmetric(
    spec: Contrast, queries: Tensor, keys: Tensor, positive: Tensor
) -> bool:
    """Returns whether row a meets row b just as b meets a, with logits that span so
    little that no exponential vanishes."""
    is_narrow = spec.normalize and spec.key_bias is None and spec.temperature >= 0.05
    if not (spec.is_shared and is_narrow and queries.equal(keys)):
        return False
    group = None if spec.key_group is None else spec.key_group[keys]
    is_mutual = positive[positive].equal(torch.arange(len(keys)))
    return is_mutual and (group is None or group[positive].equal(group))


def group_logsumexp(
    query: Tensor, key: Tensor, spec: Groups, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    value, stored = empty(len(query)).zero_(), _stored(query)
    grads = [
        empty(*x.shape, dtype=stored).zero_() if with_grad else None
        for x in (query, key)
    ]
    call(
        'group_logsumexp',
        stored == torch.bfloat16,
        *(query.to(stored), spec.queries, spec.queries.size(1)),
        *(key.to(stored), spec.keys, spec.keys.size(1), len(spec.keys), key.size(1)),
        *(spec.weight.float(), spec.key_bias, float(spec.temperature), value, *grads),
        _threads(spec.queries.numel() * spec.keys.size(1)),
    )
    return value, grads[0], grads[1]


def unit_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    unit, scale = empty(*x.shape, dtype=x.dtype), torch.empty(len(x), 1)
    is_half = x.dtype == torch.bfloat16
    call('unit_rows', is_half, x, *x.shape, unit, scale, _threads(x.numel()))
    return unit, scale


def pull_back(
    unit: Tensor, scale: Tensor, grad: Tensor, pulled: Tensor, factor: Tensor | None
) -> Tensor:
    pull = torch.empty(len(unit))
    call(
        'pull_back',
        *(unit.dtype == torch.bfloat16, unit, scale, *unit.shape),
        *(pulled.to(unit.dtype), factor, grad, pull, _threads(unit.numel())),
    )
    return pull.sum()


def top_k(
    query: Tensor,
    key: Tensor,
    k: int,
    barred: tuple[Tensor, Tensor, Tensor] | None,
    key_mask: Tensor | None,
) -> tuple[Tensor, Tensor]:
    score = empty(len(query), k)
    index = torch.empty(score.shape, dtype=torch.int64)
    call(
        'top_k',
        *(query.float(), len(query), key.float(), len(key), key.size(1), None, k),
        *(barred or (None, None, None)),
        *(key_mask, score, index, _threads(len(query) * key.numel() // 16)),
    )
    return score, index


def network_loss(
    choices: Choices, shares: Tensor, shift: Tensor, hidden: Tensor, output: Tensor
) -> tuple[Tensor, ...]:
    """The hidden layer must be a multiple of 16 wide."""
    weights, loss = (shares, shift, hidden, output), torch.empty(len(choices.users))
    grads = [torch.zeros(x.shape) for x in weights]
    call(
        'network_loss',
        *(*choices[:3], *choices.features.shape[1:], choices.users, len(loss)),
        *(choices.noise, *weights, len(output), loss, *grads),
    )
    return loss.mean(), *grads


def products_above(index: Tensor, source: Tensor, target: Tensor, bar: int) -> Tensor:
    mask = empty(count := index.size(1), dtype=torch.int8).view(torch.bool)
    call('products_above', *index, count, source, target, bar, mask, _threads(count))
    return mask


def marked_columns(index: Tensor, mask: Tensor) -> Tensor:
    out = empty(2, kept := int(mask.count_nonzero()), dtype=torch.int64)
    call('marked_columns', index, mask, len(mask), out, kept, _threads(len(mask)))
    return out


def nth_absent(adj: Rows, rows: Tensor, rank: Tensor) -> Tensor:
    out = torch.empty(len(rows), dtype=torch.int64)
    call('nth_absent', adj.ptr, adj.col, rows, rank, len(out), out, _threads(len(out)))
    return out
