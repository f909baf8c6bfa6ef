import pickle

import pytest
import torch
from helpers import assert_near, dense, random_index

from torch_geometric_gcl import ops


def test_entries_keep_the_order_given():
    index, weight = random_index(5, 8, 30), torch.randn(30)
    adj = pickle.loads(pickle.dumps(ops.CSR(index, weight, size=(5, 8))))
    assert (adj.shape, adj.t().shape, adj.num_edges) == ((5, 8), (8, 5), 30)
    assert adj.index.equal(index) and adj.t().index.equal(index.flip(0))
    assert adj.weight.equal(weight) and adj.t().weight.equal(weight)
    assert adj.count().equal(index[0].bincount(minlength=5))
    assert adj.to(dtype=torch.float64).weight.dtype == torch.float64
    out = ops.spmm(adj.with_weight(2 * weight).t(), torch.eye(5))
    assert_near(out, dense(index, 2 * weight, (5, 8)).T)


def test_it_is_a_snapshot():
    index, weight = torch.tensor([[0, 1], [1, 2]], dtype=torch.int32), torch.ones(2)
    adj = ops.CSR(index, weight, size=(2, 3))
    index.fill_(10**9), weight.zero_(), adj.index.fill_(10**9)
    assert ops.spmm(adj, torch.eye(3)).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_from_ptr():
    adj = ops.CSR.from_ptr(
        torch.tensor([0, 2, 2, 3]), torch.tensor([3, 0, 1]), num_cols=4
    )
    assert adj.shape == (3, 4)
    assert adj.index.tolist() == [[0, 0, 2], [3, 0, 1]]


@pytest.mark.parametrize('ptr', [[], [1, 3], [0, 2], [0, 4], [0, 3, 2, 3], [0, -1, 3]])
def test_malformed_ptr(ptr):
    with pytest.raises(ValueError, match="'ptr'"):
        ops.CSR.from_ptr(torch.tensor(ptr).long(), torch.arange(3), num_cols=3)


@pytest.mark.parametrize(
    ('index', 'weight', 'size', 'error', 'name'),
    [
        ([[2], [0]], None, (2, 3), IndexError, r'index\[0\]'),
        ([[0], [3]], None, (2, 3), IndexError, r'index\[1\]'),
        ([[0], [-1]], None, (2, 3), IndexError, r'index\[1\]'),
        ([[0], [2**32]], None, (2, 3), IndexError, r'index\[1\]'),
        ([[0.0], [1.0]], None, (2, 3), TypeError, 'index'),
        ([[0, 1]], None, (2, 3), ValueError, 'index'),
        ([[0], [1]], torch.ones(2), (2, 3), ValueError, 'weight'),
        ([[0], [1]], None, (2, -3), ValueError, 'size'),
        ([[0], [1]], None, (2, 2**31), ValueError, 'size'),
    ],
)
def test_bad_input_is_named(index, weight, size, error, name):
    with pytest.raises(error, match=f"'{name}'"):
        ops.CSR(torch.tensor(index), weight, size=size)
