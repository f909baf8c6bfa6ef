from functools import partial

import pytest
import torch
from helpers import assert_matches, random_index

from torch_geometric_gcl import ops

SHAPES = [(0,), (40,), (40, 7), (900, 3)]  # The last has rows of several chunks.


def membership(count):
    index = random_index(11, 6, count)
    return index, index[0] == torch.arange(12).unsqueeze(1)


@pytest.mark.parametrize('shape', SHAPES)
@pytest.mark.parametrize('reduce', ['sum', 'mean'])
def test_scatter(device, shape, reduce):
    index, member = membership(shape[0])
    matrix = member.double()
    if reduce == 'mean':
        matrix /= matrix.sum(1, keepdim=True).clamp(min=1)
    ours = partial(ops.scatter, ops.CSR(index.to(device), size=(12, 6)), reduce=reduce)
    assert_matches(ours, matrix.matmul, torch.randn(shape), device=device)


@pytest.mark.parametrize('shape', SHAPES)
@pytest.mark.parametrize('shift', [0, 500, -500])
def test_softmax(device, shape, shift):
    index, member = membership(shape[0])

    def oracle(src):
        out = src.clone()
        for row in member:
            out[row] = src[row].softmax(0)
        return out

    ours = partial(ops.softmax, ops.CSR(index.to(device), size=(12, 6)))
    assert_matches(ours, oracle, 3 * torch.randn(shape) + shift, device=device)


def test_softmax_of_masked_entries(device):
    adj = ops.CSR(torch.tensor([[0, 0, 1], [0, 1, 0]], device=device), size=(2, 2))
    src = torch.tensor([-torch.inf, 3, -torch.inf], device=device)
    assert ops.softmax(adj, src).tolist() == [0, 1, 0]


def test_bad_input_is_named():
    adj = ops.CSR(torch.tensor([[0], [1]]), size=(2, 2))
    with pytest.raises(ValueError, match="'src'"):
        ops.softmax(adj, torch.ones(2))
    with pytest.raises(ValueError, match="'reduce'"):
        ops.scatter(adj, torch.ones(1), 'max')
    with pytest.raises(TypeError, match="'adj'"):
        ops.scatter(torch.tensor([0]), torch.ones(1))
