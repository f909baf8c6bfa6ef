from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, assert_near, seeds, widths
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops


def oracle(query, key, temperature=0.2, reduction='mean', **options):
    """A loop over the queries, straight from the docstring."""
    everyone = torch.arange(len(key))
    if options.get('normalize', True):
        query, key = F.normalize(query), F.normalize(key)
    logits = query @ key.T / temperature + options.get('key_bias', 0)
    mask = options.get('key_mask', everyone >= 0)
    group = options.get('key_group', everyone)
    positive = options.get('positive', everyone[: len(query)])
    weight = options.get('weight', torch.ones(len(query))) * mask[positive]
    losses = []
    for row, own in zip(logits, positive, strict=True):
        counts = mask & (group != group[own])
        counts[own] = not options.get('exclude_positive', False)
        losses.append(
            row[counts].logsumexp(0) - row[own] if counts.any() else 0 * row[0]
        )
    loss = torch.stack(losses) * weight
    if reduction == 'mean' and weight.sum() != 0:
        return loss.sum() / weight.sum()
    return loss if reduction == 'none' else loss.sum()


def check(device, query, key, tolerance=2e-5, **options):
    moved = {k: v.to(device) if torch.is_tensor(v) else v for k, v in options.items()}
    ours, expected = partial(ops.info_nce, **moved), partial(oracle, **options)
    assert_matches(ours, expected, query, key, device=device, tolerance=tolerance)
    with torch.no_grad():
        value = ours(query.to(device), key.to(device))
    assert_near(value, expected(query.double(), key.double()), tolerance)


def all_options(num_queries, num_keys):
    return {
        'positive': torch.randint(num_keys, (num_queries,)),
        'weight': torch.rand(num_queries) * (torch.rand(num_queries) < 0.8),
        'key_mask': torch.rand(num_keys) < 0.7,
        'key_bias': torch.randn(num_keys),
        'key_group': torch.randint(5, (num_keys,)),
        'normalize': False,
        'exclude_positive': True,
        'temperature': 1.5,
    }


@given(
    seeds,
    st.integers(1, 70),
    st.integers(0, 60),
    widths,
    st.sets(st.sampled_from(list(all_options(1, 1)))),
    st.sampled_from(['mean', 'sum', 'none']),
)
def test_info_nce(device, seed, count, extra, width, names, reduction):
    torch.manual_seed(seed)
    query, key = torch.randn(count, width), torch.randn(count + extra, width)
    query, key = query + query.sign(), key + key.sign()  # No row is nearly zero.
    options = {k: v for k, v in all_options(count, count + extra).items() if k in names}
    if 'normalize' in names:
        query /= width**0.5
    check(device, query, key, tolerance=2e-4, reduction=reduction, **options)


@pytest.mark.parametrize('name', [None, *all_options(1, 1)])
def test_each_option(device, name):
    query, key = torch.randn(66, 24), torch.randn(101, 24)
    options = {name: all_options(66, 101)[name]} if name else {}
    check(device, query, key, **options)
    if name:
        assert not oracle(query, key, **options).isclose(oracle(query, key))


@pytest.mark.parametrize('shape', [(300, 70), (70, 600)])
def test_several_tiles_with_all_options(device, shape):
    query, key = (torch.randn(7, count).T for count in shape)  # Not contiguous.
    check(device, query, key, reduction='none', **all_options(*shape))


@pytest.mark.parametrize('normalize', [True, False])
def test_large_logits_do_not_overflow(device, normalize):
    query, key = (100 * F.normalize(torch.randn(n, 16)) for n in (20, 130))
    check(device, query, key, tolerance=1e-4, temperature=0.01, normalize=normalize)


@pytest.mark.parametrize(('scale', 'weight'), [(1e-9, 1e9), (1e9, 1e-9), (1, 0.01)])
def test_scales_beyond_half_precision(device, scale, weight):
    query, key = torch.randn(20, 16) * scale, torch.randn(70, 16) / (10 * scale)
    options = {'weight': torch.rand(20) * weight, 'reduction': 'sum'}
    for normalize in (True, False):
        check(device, query, key, normalize=normalize, **options)


def test_half_precision(device):
    query, key = torch.randn(70, 32), torch.randn(300, 32)
    check(device, query.half(), key.half(), tolerance=5e-3, reduction='sum')
    with torch.autocast(device, dtype=torch.float16):
        loss = ops.info_nce(query.to(device), key.to(device))
    assert loss.dtype == torch.float32
    assert_near(loss, oracle(query.double(), key.double()), 1e-3)


def test_a_zero_row_gets_no_gradient(device):
    query, key = torch.randn(2, 4, 8, device=device).unbind()
    query[1], key[2] = 0, 0
    loss = ops.info_nce(query.requires_grad_(), key.requires_grad_())
    loss.backward()
    assert_near(loss, oracle(query.cpu().double(), key.cpu().double()))
    assert query.grad.abs().sum(1).gt(0).tolist() == [True, False, True, True]
    assert key.grad.abs().sum(1).gt(0).tolist() == [True, True, False, True]


@pytest.mark.parametrize('case', ['no rows', 'no key left', 'all masked'])
def test_nothing_to_contrast_gives_zero(device, case):
    x = torch.randn(int(case != 'no rows'), 4, device=device, requires_grad=True)
    mask = torch.full((len(x),), case != 'all masked', device=device)
    loss = ops.info_nce(x, 2 * x, key_mask=mask, exclude_positive=True)
    loss.backward()
    assert loss == 0 and not x.grad.any()


@pytest.mark.filterwarnings('ignore::RuntimeWarning')
@pytest.mark.parametrize('side', [0, 1])
def test_nan_is_not_hidden(device, side):
    inputs = torch.randn(2, 5, 8, device=device)
    inputs[side, 2, 3] = torch.nan
    assert ops.info_nce(*inputs).isnan()


def test_second_derivative_is_refused():
    x = torch.randn(3, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match='second derivative'):
        torch.autograd.grad(ops.info_nce(x, x), x, create_graph=True)


@pytest.mark.parametrize(
    ('options', 'error'),
    [
        ({'key': torch.ones(2, 4)}, ValueError),
        ({'key': torch.ones(3, 5)}, ValueError),
        ({'query': torch.ones(3, 4).long()}, TypeError),
        ({'temperature': 0}, ValueError),
        ({'temperature': torch.tensor(0.2)}, TypeError),
        ({'positive': torch.tensor([0, 1, 3])}, IndexError),
        ({'positive': torch.tensor([0, -1, 2])}, IndexError),
        ({'weight': torch.ones(3, requires_grad=True)}, ValueError),
        ({'key_mask': torch.ones(3)}, TypeError),
        ({'key_group': torch.arange(2)}, ValueError),
        ({'reduction': 'max'}, ValueError),
    ],
)
def test_bad_input_is_named(options, error):
    with pytest.raises(error, match=f"'{next(iter(options))}'"):
        ops.info_nce(**{'query': torch.ones(3, 4), 'key': torch.ones(3, 4), **options})


@pytest.mark.parametrize('temperature', [0.02, 0.05, 0.5])
@pytest.mark.parametrize(
    'names',
    [
        (),
        ('key_group',),
        ('exclude_positive', 'weight'),
        ('key_mask', 'key_group', 'weight'),
        ('positive',),
        ('key_bias',),
    ],
)
def test_rows_among_themselves(device, names, temperature):
    """Each row's positive has it as its own, unless 'positive' is drawn."""
    x, pair = torch.randn(2 * 83, 5), torch.arange(83)
    options = {
        'key_group': torch.randint(30, (83,)).repeat(2),
        'key_mask': (torch.rand(83) < 0.8).repeat(2),
        'weight': torch.rand(166) + 0.1,
    }
    options = {k: v for k, v in (all_options(166, 166) | options).items() if k in names}
    options = {'positive': torch.cat([pair + 83, pair]), **options}
    moved = {k: v.to(device) if torch.is_tensor(v) else v for k, v in options.items()}
    assert_matches(
        lambda x: ops.info_nce(x, x, temperature, reduction='none', **moved),
        lambda x: oracle(x, x, temperature, 'none', **options),
        x,
        device=device,
        tolerance=1e-4,
    )
