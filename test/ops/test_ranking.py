import pytest
import torch
from helpers import assert_near, random_index, seeds, widths
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops


def check(device, query, key, k):
    index = random_index(9, len(key), 2 * len(key))
    rows, mask = torch.randint(9, (len(query),)), torch.rand(len(key)) < 0.9
    score, found = ops.top_k(
        *(query.to(device), key.to(device), k),
        exclude=ops.CSR(index.to(device), size=(9, len(key))),
        rows=rows.to(device),
        key_mask=mask.to(device),
    )
    scores = query.double() @ key.double().T
    for i, values in enumerate(scores.tolist()):
        barred = set(index[1, index[0] == rows[i]].tolist())
        allowed = [j for j in mask.nonzero().view(-1).tolist() if j not in barred]
        best = sorted(allowed, key=lambda j: (-values[j], j))[:k]
        assert found[i].tolist() == best + [-1] * (k - len(best))
        assert_near(score[i, : len(best)], scores[i, best])
        assert score[i, len(best) :].eq(-torch.inf).all()


@given(seeds, st.integers(0, 70), st.integers(1, 150), widths, st.integers(1, 12))
def test_top_k_with_ties(device, seed, num_queries, num_keys, width, k):
    torch.manual_seed(seed)  # Small whole numbers: exact sums, and many ties.
    query, key = (
        torch.randint(-2, 3, (n, width)).float() for n in (num_queries, num_keys)
    )
    check(device, query, key, k)


@pytest.mark.parametrize(('count', 'k'), [(3, 20), (67, 5), (17, 200)])
def test_top_k_of_many_keys(device, count, k):
    check(device, torch.randn(33, count).T, torch.randn(33, 700).T, k)


VECTORS = {
    'of any length': lambda *size: torch.randn(size) * torch.randn(size[0], 1).exp(),
    'with uneven columns': lambda *size: torch.randn(size) * torch.randn(size[1]).exp(),
    'all of one sign': lambda *size: (
        torch.randn(size[0], 1).sign() + torch.rand(size) / 4
    ),
    'with one entry': lambda *size: (
        torch.randn(size) * (torch.rand(size) < 1 / size[1])
    ),
    'tiny': lambda *size: 1e-15 * torch.randn(size),
    'huge': lambda *size: 1e15 * torch.randn(size),
}


@pytest.mark.parametrize('kind', VECTORS)
@pytest.mark.parametrize('width', [3, 129, 700])
def test_no_bound_dismisses_a_key_that_belongs_in_a_list(device, kind, width):
    if ops.get_backend(device) != 'cpp':
        pytest.skip('Only the C++ core has bounds')
    query, key = VECTORS[kind](161, width), VECTORS[kind](2000, width)
    scores = query.double() @ key.double().T
    found = scores.gather(1, ops.top_k(query, key, 10)[1])
    wanted = scores.topk(10).values
    assert ((found - wanted).abs() <= 1e-5 * scores.abs().amax(1, True)).all()


@pytest.mark.parametrize('threads', [2, 5])
@pytest.mark.parametrize('k', [20, 3000])
def test_threads_share_the_keys_of_a_few_queries(monkeypatch, threads, k):
    monkeypatch.setattr(torch, 'get_num_threads', lambda: threads)
    query, key = (torch.randint(-1, 2, (n, 64)).float() for n in (3, 9001))
    check('cpu', query, key, k)


def test_a_short_list_holds_each_unseen_item_once(device):
    seen = ops.CSR(torch.tensor([[0, 0, 0], [0, 2, 3]], device=device), size=(1, 5))
    ones = torch.ones(6, 2, device=device)
    assert ops.top_k(ones[:1], ones[1:], 4, exclude=seen)[1].tolist() == [
        [1, 4, -1, -1]
    ]
    assert ops.top_k(ones[:1], ones[:0], 2)[1].tolist() == [[-1, -1]]


@pytest.mark.filterwarnings('ignore::RuntimeWarning')
@pytest.mark.parametrize('count', [1, 20])
def test_nan_is_never_returned(device, count):
    key = torch.tensor([[1.0], [torch.nan], [2.0]], device=device)
    found = ops.top_k(torch.ones(count, 1, device=device), key, 3)[1]
    assert found.tolist() == [[2, 0, -1]] * count


def test_bad_input_is_named():
    x, seen = torch.ones(2, 3), ops.CSR(torch.tensor([[0], [1]]), size=(4, 2))
    with pytest.raises(ValueError, match="'k'"):
        ops.top_k(x, x, 0)
    with pytest.raises(ValueError, match="'key'"):
        ops.top_k(x, x.T, 1)
    with pytest.raises(ValueError, match="'exclude'"):
        ops.top_k(x, x, 1, exclude=seen)
    with pytest.raises(IndexError, match="'rows'"):
        ops.top_k(x, x, 1, exclude=seen, rows=torch.tensor([0, 4]))
