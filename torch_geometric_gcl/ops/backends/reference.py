"""The kernels in plain PyTorch, for any device and dtype.

Half precision is widened to float32. Dense scores are made a block of queries
at a time, so memory stays linear in the number of rows.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl.ops.csr import Rows
from torch_geometric_gcl.scoring import network

# Elements of the largest temporary: a CPU's cache, or enough to keep a GPU busy.
BLOCK, DEVICE_BLOCK = 2**22, 2**26
MIN_NORM = 1e-12


class Noise(NamedTuple):
    length: float
    seed: Tensor  # An int64 scalar, on the device so that the host never waits.
    stream: int  # Tells apart the layers and views of one seed.
    before: int = 0  # The columns of the whole table that precede these.
    after: int = 0


class Factor(NamedTuple):
    """Holds a vector `table[row[e]]` that scales entry e, column by column."""

    table: Tensor
    row: Tensor  # int32, in stored order.


class Contrast(NamedTuple):
    """Holds the arguments of `ops.info_nce`, with their defaults filled in."""

    positive: Tensor
    weight: Tensor  # Of each query in the sum; zero if its positive is masked.
    key_mask: Tensor | None
    key_bias: Tensor | None
    key_group: Tensor | None
    temperature: float
    normalize: bool
    exclude_positive: bool
    #: Whether query and key are one tensor, so only the sum of their gradients counts.
    is_shared: bool = False


class Groups(NamedTuple):
    """Holds the arguments of `ops.group_logsumexp`, with their defaults filled in."""

    queries: Tensor  # A row for each group, padded with -1.
    keys: Tensor
    weight: Tensor
    key_bias: Tensor | None
    temperature: float


class Choices(NamedTuple):
    """Holds the candidates of N users, of whom a step draws some.

    Attributes:
        features: What is known of each candidate (N, F, K).
        is_candidate: A mask of those that count (N, K).
        wanted: The share that each should get. A drawn user's sum to 1.
        users: The rows that are drawn (B).
        noise: It is added to every user's features (F, K).
    """

    features: Tensor
    is_candidate: Tensor
    wanted: Tensor
    users: Tensor
    noise: Tensor


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _blocks(rows: Tensor, cost: int) -> list[slice]:
    step = max((BLOCK if rows.is_cpu else DEVICE_BLOCK) // max(cost, 1), 1)
    return [slice(start, start + step) for start in range(0, len(rows), step)]


def _from_slots(x: Tensor, slot: Tensor | None) -> Tensor:
    """Returns `x[slot]`, where slot -1 is a row of zeros."""
    return x if slot is None else F.pad(x, (0, 0, 1, 0)).index_select(0, slot + 1)


def product(
    adj: Rows,
    x: Tensor,
    rows: Tensor | None = None,
    x_slot: Tensor | None = None,
    add: Tensor | None = None,
    add_slot: Tensor | None = None,
    noise: Noise | None = None,
) -> Tensor:
    """Returns `(perturb(adj @ x[x_slot]) + add[add_slot])[rows]`.

    The slots (int32) and `rows` (int64) may hold -1, for a row of zeros.
    """
    table = _from_slots(_wide(x), x_slot).detach().contiguous()
    if table.numel() == 0:
        out = table.new_zeros(len(adj.order), x.size(1))
    else:
        out = F.embedding_bag(
            adj.col.long(),
            table,
            adj.ptr,
            mode='sum',
            per_sample_weights=adj.value.to(table.dtype),
            include_last_offset=True,
        )
    if add is not None:
        add = _from_slots(_from_slots(add, add_slot), rows)
    out = _from_slots(out, rows)
    if noise is not None:
        out = perturb(out, noise, rows)
    return (out if add is None else out + add).to(x.dtype)


def scaled_product(adj: Rows, x: Tensor, factor: Factor) -> Tensor:
    """Returns `adj @ x`, with each entry's message scaled by its factor."""
    out, row = _wide(x.new_zeros(len(adj.order), x.size(1))), adj.row_of_entries()
    for block in _blocks(row, x.size(1)):
        message = _wide(x[adj.col[block]]) * factor.table[factor.row[block]]
        out.index_add_(0, row[block], message.mul_(adj.value[block, None]))
    return out.to(x.dtype)


def edge_dot(adj: Rows, a: Tensor, b: Tensor, factor: Factor | None = None) -> Tensor:
    """Returns `a[row] . (factor * b[col])` for each entry, in the caller's order."""
    out, row = a.new_empty(len(adj.col)), adj.row_of_entries()
    for block in _blocks(out, a.size(1)):
        terms = _wide(a[row[block]]) * _wide(b[adj.col[block]])
        if factor is not None:
            terms *= factor.table[factor.row[block]]
        out[adj.edge[block]] = terms.sum(1).to(a.dtype)
    return out


def softmax(adj: Rows, x: Tensor) -> Tensor:
    """Returns the softmax of `x`, a row per entry, over the entries of each row."""
    row = adj.in_given_order(adj.row_of_entries())
    wide = _wide(x)
    peak = wide.new_full((len(adj.order), x.size(1)), torch.finfo(wide.dtype).min)
    peak.scatter_reduce_(0, row[:, None].expand_as(x), wide, 'amax')
    exp = (wide - peak[row]).exp()
    total = torch.zeros_like(peak).index_add_(0, row, exp)
    return (exp / total.clamp(min=1)[row]).to(x.dtype).contiguous()


def _mix(h: Tensor) -> Tensor:
    """Returns Wellons' `lowbias32` hash, on uint32 values held in int64."""
    h = h & 0xFFFFFFFF
    h = (h ^ (h >> 16)) * 0x7FEB352D & 0xFFFFFFFF
    h = (h ^ (h >> 15)) * (0x846CA68B - 2**32) & 0xFFFFFFFF
    return h ^ (h >> 16)


def perturb(x: Tensor, noise: Noise, rows: Tensor | None = None) -> Tensor:
    """Adds noise that depends only on (seed, stream, `rows[i]`, column)."""
    if rows is None:
        rows = torch.arange(len(x), device=x.device)
    key = _mix(_mix(_mix(noise.seed) + noise.stream) ^ _mix(rows))
    own = slice(noise.before, noise.before + x.size(1))
    column = torch.arange(own.stop + noise.after, device=x.device) * 0x9E3779B9
    out = x.new_empty(x.shape)
    for block in _blocks(x, 32 * len(column)):
        wide = _wide(x[block])
        delta = (_mix(key[block, None] + column) >> 9).to(wide.dtype) + 0.5
        out[block] = wide + noise.length * wide.sign() * F.normalize(delta)[:, own]
    return out


def unit_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the rows at unit length, and the factors for `unit_rows_grad`."""
    norm = _wide(x).norm(dim=1, keepdim=True)
    return x / norm.clamp(min=MIN_NORM), (1 / norm).masked_fill(norm <= MIN_NORM, 0)


def unit_rows_grad(grad: Tensor, unit: Tensor, factor: Tensor) -> Tensor:
    return (grad - unit * (grad * unit).sum(1, keepdim=True)) * factor


def info_nce(
    query: Tensor, key: Tensor, spec: Contrast, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Returns the loss of each query, and the gradients of `(weight * loss).sum()`, in
    float32 or wider. A query with no weight or no key has loss 0."""
    query, key = _wide(query), _wide(key)
    if spec.normalize:
        (query, query_factor), (key, key_factor) = unit_rows(query), unit_rows(key)
    loss = query.new_zeros(len(query))
    query_grad, key_grad = query.new_zeros(query.shape), key.new_zeros(key.shape)

    for block in _blocks(query, len(key)):
        scaled, positive = query[block] / spec.temperature, spec.positive[block, None]
        with torch.autocast(query.device.type, enabled=False):
            logits = scaled @ key.T
        if spec.key_bias is not None:
            logits += spec.key_bias
        target = logits.gather(1, positive)
        if spec.key_group is not None:
            logits.masked_fill_(spec.key_group == spec.key_group[positive], -torch.inf)
            logits.scatter_(1, positive, target)
        if spec.exclude_positive:
            logits.scatter_(1, positive, -torch.inf)
        if spec.key_mask is not None:
            logits.masked_fill_(~spec.key_mask, -torch.inf)
        total = logits.logsumexp(1, keepdim=True)
        idle = (total == -torch.inf) | (spec.weight[block, None] == 0)
        loss[block] = (total - target).masked_fill(idle, 0).view(-1)
        if with_grad:
            slope = logits.sub_(total).exp_()
            slope.scatter_add_(1, positive, -torch.ones_like(target))
            slope.mul_(spec.weight[block, None]).masked_fill_(idle, 0)
            query_grad[block].addmm_(slope, key, alpha=1 / spec.temperature)
            key_grad.addmm_(slope.T, scaled)

    if not with_grad:
        return loss, None, None
    if spec.normalize:
        query_grad = unit_rows_grad(query_grad, query, query_factor)
        key_grad = unit_rows_grad(key_grad, key, key_factor)
    return loss, query_grad, key_grad


def group_logsumexp(
    query: Tensor, key: Tensor, spec: Groups, with_grad: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Returns each query's value without its weight, and the gradients of the weighted
    sum, in float32 or wider. Each table gets a last row, which the padding names."""
    query, key = (F.pad(_wide(x), (0, 0, 0, 1)) for x in (query, key))
    bias = key.new_zeros(len(key) - 1) if spec.key_bias is None else spec.key_bias
    weight, bias = F.pad(spec.weight, (0, 1)), F.pad(bias, (0, 1), value=-torch.inf)
    value, query_grad, key_grad = map(torch.zeros_like, (weight, query, key))
    size = max(spec.keys.size(1), query.size(1))

    for block in _blocks(spec.queries, spec.queries.size(1) * size):
        k, queries = spec.keys[block], spec.queries[block]
        keys, slopes = key[k], key.new_zeros(*k.shape, key.size(1))
        for part in _blocks(queries.T, len(k) * size):  # A lone group may be large.
            scaled = query[q := queries[:, part]] / spec.temperature
            with torch.autocast(query.device.type, enabled=False):
                logits = torch.baddbmm(bias[k].unsqueeze(1), scaled, keys.mT)
                total = logits.logsumexp(2)
                value[q] = total = total.masked_fill(total == -torch.inf, 0)
                if with_grad:
                    slope = logits.sub_(total[..., None]).exp_() * weight[q, None]
                    query_grad[q] = slope @ keys / spec.temperature
                    slopes.baddbmm_(slope.mT, scaled)
        key_grad[k] = slopes
    if not with_grad:
        return value[:-1], None, None
    return value[:-1], query_grad[:-1], key_grad[:-1]


def top_k(
    query: Tensor,
    key: Tensor,
    k: int,
    barred: tuple[Tensor, Tensor, Tensor] | None,
    key_mask: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Returns the best `k <= len(key)` scores and keys of each query. With
    `barred = (col, begin, end)`, query i may not get the keys
    `col[begin[i]:end[i]]`."""
    query, key = _wide(query), _wide(key)
    score = query.new_empty(len(query), k)
    index = torch.empty_like(score, dtype=torch.int64)
    for block in _blocks(query, len(key)):
        with torch.autocast(query.device.type, enabled=False):
            scores = query[block] @ key.T
        scores.nan_to_num_(nan=-torch.inf, posinf=torch.inf, neginf=-torch.inf)
        if key_mask is not None:
            scores.masked_fill_(~key_mask, -torch.inf)
        if barred is not None:
            _bar(scores, barred[0], barred[1][block], barred[2][block])
        score[block], index[block] = _stable_top_k(scores, k)
    return score, index.masked_fill_(score == -torch.inf, -1)


def _bar(scores: Tensor, col: Tensor, begin: Tensor, end: Tensor) -> None:
    row = torch.repeat_interleave(end - begin)
    shift = end - (end - begin).cumsum(0)
    entry = torch.arange(len(row), device=row.device) + shift[row]
    scores[row, col[entry]] = -torch.inf


def _stable_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` breaks ties at random, so rows with one are sorted instead."""
    score, index = scores.topk(min(k + 1, scores.size(1)))
    tied = (score[:, 1:] == score[:, :-1]).any(1)
    index[tied, :k] = scores[tied].argsort(dim=1, descending=True, stable=True)[:, :k]
    return score[:, :k], index[:, :k]


def network_loss(
    choices: Choices, shares: Tensor, shift: Tensor, hidden: Tensor, output: Tensor
) -> tuple[Tensor, ...]:
    """Returns the mean cross-entropy of a softmax over the scores that
    `network.forward` gives to each drawn user's candidates, and its four gradients."""
    features, is_candidate, wanted = (x[choices.users] for x in choices[:3])
    with torch.enable_grad():
        weights = [x.detach().requires_grad_() for x in (shares, shift, hidden, output)]
        scores = network.forward(features + choices.noise, *weights)
        loss = F.cross_entropy(scores.masked_fill(~is_candidate, -1e4), wanted)
        return loss.detach(), *torch.autograd.grad(loss, weights)


def nth_absent(adj: Rows, rows: Tensor, rank: Tensor) -> Tensor:
    """Returns the `rank[i]`-th column, from 0, that row `rows[i]` does not hold."""
    if len(adj.col) == 0:
        return rank.clone()
    begin = adj.ptr[rows]
    low, high = begin, adj.ptr[rows + 1]
    for _ in range(len(adj.col).bit_length()):
        middle = (low + high) // 2
        held = adj.col[middle.clamp(max=len(adj.col) - 1)]
        below = (held - (middle - begin) <= rank) & (low < high)
        low, high = middle.add(1).where(below, low), high.where(below, middle)
    return rank + low - begin
