import pytest
import torch
from helpers import assert_matches, random_index

from torch_geometric_gcl import ops


@pytest.mark.parametrize(
    ('size', 'count', 'width'),
    [
        ((6, 9), 0, 5),
        ((9, 6), 40, 1),
        ((6, 9), 40, 7),
        ((9, 6), 900, 64),
        ((4, 7), 30, 300),
    ],
)
@pytest.mark.parametrize('learned', [True, False])
def test_relational_spmm(device, size, count, width, learned):
    (row, col), kind = random_index(*size, count), torch.randint(3, (count,))
    fixed = torch.randn(count)
    types = ops.CSR(torch.stack([kind, row]).to(device), size=(4, size[0]))

    def ours(x, relation, weight=fixed):
        adj = ops.CSR(torch.stack([row, col]).to(device), weight.to(device), size=size)
        return ops.relational_spmm(adj, types, x, relation)

    def oracle(x, relation, weight=fixed):
        cube = torch.zeros(*size, 4, dtype=torch.float64)
        cube = cube.index_put((row, col, kind), weight.double(), accumulate=True)
        return torch.einsum('ijt,jd,td->id', cube, x, relation)

    inputs = [torch.randn(size[1], width), torch.randn(4, width), fixed][: 2 + learned]
    assert_matches(ours, oracle, *inputs, device=device)


def test_bad_input_is_named():
    adj, x = ops.CSR(random_index(2, 3, 4), size=(2, 3)), torch.ones(3, 5)
    with pytest.raises(ValueError, match="'types'"):
        ops.relational_spmm(adj, adj, x, x[:2])
    with pytest.raises(ValueError, match="'relation'"):
        ops.relational_spmm(adj, adj.t(), x, x[:2])
