"""The best entries of a sparse product, against the dense product in float64."""

import pytest
import torch
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops


def sparse(dense, device):
    index = dense.nonzero().T
    return ops.CSR(index.to(device), dense[*index].float().to(device), size=dense.shape)


def whole_numbers(rows, columns):
    """Their sums are exact, so ties are real. Some are negative."""
    return torch.randint(-2, 4, (rows, columns)) * (torch.rand(rows, columns) < 0.25)


@given(seeds, st.integers(1, 45), st.booleans(), st.sampled_from([40, 500]))
def test_it_lists_what_the_dense_product_does(device, seed, k, is_scaled, width):
    torch.manual_seed(seed)
    torch.set_num_threads(1 + seed % 3)
    left, right = whole_numbers(9, 12), whole_numbers(12, width)
    excluded, priority = torch.rand(9, width) < 0.2, torch.randint(3, (width,))
    scores, options = left.double() @ right.double(), {}
    if is_scaled:
        a, b = (torch.randint(1, 4, (size,)).float() for size in scores.shape)
        scores /= a.outer(b) + 2
        options = {'norms': (a.to(device), b.to(device)), 'shrinkage': 2.0}

    values, columns = ops.top_k_of_product(
        *(sparse(left, device), sparse(right, device), k),
        exclude=sparse(excluded, device),
        priority=priority.to(device),
        **options,
    )

    for row, own in enumerate(scores.tolist()):
        free = (~excluded[row]).nonzero().view(-1).tolist()
        best = sorted(free, key=lambda n: (-own[n], -priority[n], n))[:k]
        lacking = k - len(best)
        assert columns[row].tolist() == best + [-1] * lacking
        wanted = [own[n] for n in best] + [-torch.inf] * lacking
        assert values[row].tolist() == pytest.approx(wanted, rel=1e-6)


def test_a_product_too_large_to_hold_is_ranked():
    size = 300_000
    index = torch.arange(size)
    shift = ops.CSR(torch.stack([index, index.roll(-1)]), size=(size, size))
    values, columns = ops.top_k_of_product(shift, shift, 1)
    assert columns[:, 0].equal(index.roll(-2))
    assert (values == 1).all()


def test_arguments_that_do_not_fit_are_refused():
    left, right = sparse(torch.eye(3), 'cpu'), sparse(torch.eye(4), 'cpu')
    with pytest.raises(ValueError, match="'right' must have 3 rows"):
        ops.top_k_of_product(left, right, 2)
    with pytest.raises(ValueError, match="only with 'norms'"):
        ops.top_k_of_product(left, left, 2, shrinkage=1.0)
    with pytest.raises(ValueError, match='priority'):
        ops.top_k_of_product(left, left, 2, priority=torch.arange(4))
