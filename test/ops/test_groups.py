import pytest
import torch
from helpers import assert_matches, assert_near

from torch_geometric_gcl import ops


def dealt(count, groups):
    """Groups with holes, which leave some rows out."""
    rows = torch.randperm(count + 5)[: count // groups * groups]
    return rows.where(rows < count, -1).view(groups, -1)


def by_loops(query, key, queries, keys, temperature, weight, bias):
    out = query.new_zeros(len(query))
    for own, theirs in zip(queries, keys, strict=True):
        own, theirs = own[own >= 0], theirs[theirs >= 0]
        if len(theirs):
            logits = query[own] @ key[theirs].T / temperature + bias[theirs]
            out = out.index_put((own,), logits.exp().sum(1).log())
    return out * weight


@pytest.mark.parametrize(
    ('sizes', 'width', 'groups', 'reduction'),
    [
        ((1, 1), 1, 1, 'none'),
        ((37, 90), 7, 3, 'none'),
        ((150, 41), 33, 2, 'sum'),
        ((70, 300), 130, 1, 'sum'),
    ],
)
def test_values_and_gradients(device, sizes, width, groups, reduction):
    queries, keys = (dealt(n, groups).clamp(min=0 if n == 1 else -1) for n in sizes)
    keys[2:] = -1
    weight, bias = torch.rand(sizes[0]), torch.randn(sizes[1])

    def ours(query, key):
        given = {'weight': weight.to(device), 'key_bias': bias.to(device)}
        index = queries.to(device), keys.to(device)
        return ops.group_logsumexp(
            query, key, *index, 0.3, **given, reduction=reduction
        )

    def oracle(query, key):
        out = by_loops(query, key, queries, keys, 0.3, weight, bias)
        return out.sum() if reduction == 'sum' else out

    inputs = (torch.randn(n, width) / width**0.5 for n in sizes)
    assert_matches(ours, oracle, *inputs, device=device)


def test_huge_logits_do_not_overflow(device):
    query, key = torch.tensor([[30.0], [-30]]), torch.tensor([[10.0], [20]])
    inputs = (x.to(device) for x in (query, key, *[torch.arange(2)[None]] * 2))
    assert_near(ops.group_logsumexp(*inputs), torch.tensor([600.0, -300]))


def test_half_precision_sums_in_float32(device):
    query, key = (torch.randn(n, 16).half() / 4 for n in (20, 50))
    groups = dealt(20, 2), dealt(50, 2)
    found = ops.group_logsumexp(*(x.to(device) for x in (query, key, *groups)))
    wanted = by_loops(query.double(), key.double(), *groups, 1, 1, torch.zeros(50))
    assert found.dtype == torch.float32
    assert_near(found, wanted, 2e-3)


@pytest.mark.parametrize(
    ('sizes', 'width'), [((1, 1), 1), ((70, 131), 33), ((200, 300), 128)]
)
@pytest.mark.parametrize('is_even', [True, False])
def test_bfloat16_loses_no_more_than_its_own_rounding(device, sizes, width, is_even):
    """The rows' lengths, weights and biases differ widely. Rows that are all alike give
    the largest sums of integers."""
    draw = torch.ones if is_even else torch.randn
    query, key = (draw(n, width) * torch.randn(n, 1).exp() / width**0.5 for n in sizes)
    query, key = (x.clamp(-1, 1).div(2).bfloat16() for x in (query, key))
    groups = [torch.randperm(n)[None] for n in sizes]
    weight, bias = torch.randn(sizes[0]).exp(), 3 * torch.randn(sizes[1])

    def both_ways(function, *inputs):
        inputs = [x.requires_grad_() for x in inputs]
        value = function(*inputs)
        return value, *torch.autograd.grad(value.sum(), inputs)

    given = {'weight': weight.to(device), 'key_bias': bias.to(device)}
    index = [x.to(device) for x in groups]
    found = both_ways(
        lambda *x: ops.group_logsumexp(*x, *index, 0.5, **given),
        *(x.clone().to(device) for x in (query, key)),
    )
    wanted = both_ways(
        lambda *x: by_loops(*x, *groups, 0.5, weight, bias),
        *(x.double() for x in (query, key)),
    )
    assert_near(found[0], wanted[0], 2e-3)
    for ours, theirs in zip(found[1:], wanted[1:], strict=True):
        error = (ours.cpu().double() - theirs).norm(dim=1)
        assert (error <= 0.02 * theirs.norm(dim=1) + 1e-4 * theirs.norm()).all()


@pytest.mark.filterwarnings('ignore::RuntimeWarning')
@pytest.mark.parametrize('side', [0, 1])
def test_a_nan_in_bfloat16_reaches_the_value(device, side):
    inputs = [torch.randn(9, 8).bfloat16().to(device) for _ in range(2)]
    inputs[side][3, 2] = torch.nan
    groups = torch.arange(9, device=device)[None]
    assert ops.group_logsumexp(*inputs, groups, groups, reduction='sum').isnan()


@pytest.mark.parametrize(
    ('keys', 'cause'),
    [([[0], [0]], 'twice'), ([[0], [3]], 'must lie in'), ([[0, 1]], 'key_groups')],
)
def test_bad_groups(keys, cause):
    x, queries = torch.ones(3, 2), torch.tensor([[0], [1]])
    with pytest.raises((ValueError, IndexError), match=cause):
        ops.group_logsumexp(x, x, queries, torch.tensor(keys))
