from functools import partial

import pytest
import torch
from helpers import assert_matches, assert_near, dense, random_index, seeds, widths
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops

sizes = st.tuples(st.integers(1, 20), st.integers(21, 40)).flatmap(st.permutations)


def check_spmm(index, size, width, device, dtype=torch.float32, tolerance=2e-5):
    assert_matches(
        lambda w, x: ops.spmm(ops.CSR(index.to(device), w, size=size), x),
        lambda w, x: dense(index, w, size) @ x,
        torch.randn(index.size(1)),
        torch.randn(size[1], width).to(dtype),
        device=device,
        tolerance=tolerance,
    )


@given(seeds, sizes, st.integers(0, 200), widths)
def test_spmm(device, seed, size, count, width):
    torch.manual_seed(seed)
    check_spmm(random_index(*size, count), size, width, device)


@pytest.mark.parametrize('width', [1, 7, 64, 300])
def test_spmm_with_a_huge_row_among_empty_ones(device, width):
    row = torch.tensor([1, 4, 5, 6]).repeat_interleave(torch.tensor([5, 1403, 128, 3]))
    index = torch.stack([row, torch.randint(30, row.shape)])
    check_spmm(index[:, torch.randperm(len(row))], (9, 30), width, device)


@pytest.mark.parametrize('size', [(0, 0), (0, 3), (3, 0), (2, 3)])
@pytest.mark.parametrize('width', [0, 5])
def test_spmm_on_an_empty_graph(device, size, width):
    check_spmm(torch.empty(2, 0, dtype=torch.long), size, width, device)


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_half_precision_sums_in_float32(device, dtype):
    check_spmm(random_index(9, 14, 300), (9, 14), 24, device, dtype, tolerance=2e-2)
    adj = ops.CSR(torch.zeros(2, 4096, dtype=torch.long, device=device), size=(1, 1))
    with torch.autocast(device, dtype=dtype):
        out = ops.spmm(adj, torch.ones(1, 3, device=device))
    assert out.dtype == dtype
    assert out.tolist() == [[4096] * 3]  # A sum in half precision stalls at 2048.


def test_non_contiguous_inputs(device):
    index = random_index(6, 9, 60).T.contiguous().T[:, ::2].int()
    assert_matches(
        lambda w, x: ops.spmm(ops.CSR(index.to(device), w[::2], size=(6, 9)), x.T).T,
        lambda w, x: (dense(index, w[::2], (6, 9)) @ x.T).T,
        torch.randn(60),
        torch.randn(17, 9),
        device=device,
    )


@given(seeds, sizes, st.integers(0, 200), widths)
def test_edge_dot(device, seed, size, count, width):
    torch.manual_seed(seed)
    index = random_index(*size, count)
    assert_matches(
        partial(ops.edge_dot, ops.CSR(index.to(device), size=size)),
        lambda a, b: (a @ b.T)[index[0], index[1]],
        *(torch.randn(n, width) for n in size),
        device=device,
    )


def test_second_derivatives():
    adj = ops.CSR(random_index(4, 6, 12), size=(4, 6))
    w, a, b = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in (12, (4, 3), (6, 3))
    )
    check = torch.autograd.gradgradcheck
    assert check(lambda w, x: ops.spmm(adj.with_weight(w), x), (w, b))
    assert check(partial(ops.edge_dot, adj), (a, b))


def test_a_learned_weight_is_read_at_every_use():
    index, x = random_index(4, 6, 12), torch.randn(6, 3)
    weight = torch.nn.Parameter(torch.ones(12))
    adj = ops.CSR(index, weight, size=(4, 6))
    for _ in range(2):
        out = ops.spmm(adj, x)
        assert_near(out, dense(index, weight, (4, 6)) @ x.double())
        out.sum().backward()
        torch.optim.SGD([weight], lr=0.5).step()


def test_large_results_never_share_memory():
    adj = ops.CSR(torch.arange(9000).repeat(2, 1), size=(9000, 9000))
    kept = [ops.spmm(adj, torch.full((9000, 64), float(n)))[-1] for n in range(9)]
    assert [float(row[0]) for row in kept] == list(range(9))


@pytest.mark.parametrize(
    ('x', 'error'),
    [
        (torch.ones(4, 2), ValueError),
        (torch.ones(3), ValueError),
        (torch.ones(3, 2, dtype=torch.long), TypeError),
        (torch.ones(3, 2).to_sparse(), TypeError),
        (torch.ones(3, 2, device='meta'), ValueError),
        ([[1.0]] * 3, TypeError),
    ],
)
def test_bad_dense_input_is_named(x, error):
    adj = ops.CSR(torch.tensor([[0], [2]]), size=(2, 3))
    with pytest.raises(error, match="'x'"):
        ops.spmm(adj, x)
    with pytest.raises(error, match="'col_x'"):
        ops.edge_dot(adj, torch.ones(2, 2), x)
