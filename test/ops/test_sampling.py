import pytest
import torch
from helpers import pair_set, random_index

from torch_geometric_gcl import ops


@pytest.mark.parametrize('size', [(6, 3), (3, 6), (5, 12)])
def test_negatives_are_uniform_over_the_unseen(device, size):
    index = random_index(size[0], size[1] - 1, 2 * size[1])  # With repeats.
    rows = torch.arange(size[0]).repeat(600)
    drawn = ops.sample_negatives(ops.CSR(index.to(device), size=size), rows.to(device))
    for row in range(size[0]):
        count = drawn.cpu()[rows == row].bincount(minlength=size[1])
        unseen = [j for j in range(size[1]) if (row, j) not in pair_set(index)]
        assert count.nonzero().view(-1).tolist() == unseen
        expected = 600 / len(unseen)
        assert (count[unseen] - expected).abs().max() < 4.5 * expected**0.5


def test_the_whole_history_counts(device):
    adj = ops.CSR(torch.tensor([[0] * 4, [4, 0, 1, 3]], device=device), size=(1, 5))
    user = torch.zeros(1, dtype=torch.long, device=device)
    assert [int(ops.sample_negatives(adj, user)) for _ in range(5)] == [2] * 5


def test_an_empty_graph_and_a_generator(device):
    adj = ops.CSR(torch.empty(2, 0, dtype=torch.long, device=device), size=(2, 50))
    rows, rng = (
        torch.ones(40, dtype=torch.int32, device=device),
        torch.Generator(device),
    )
    first = ops.sample_negatives(adj, rows, generator=rng.manual_seed(3))
    assert first.unique().numel() > 15
    assert first.equal(ops.sample_negatives(adj, rows, generator=rng.manual_seed(3)))


def test_bad_input_is_named():
    adj = ops.CSR(torch.tensor([[1, 1, 1], [0, 1, 2]]), size=(2, 3))
    with pytest.raises(ValueError, match=r'every column.*\(row 1\)'):
        ops.sample_negatives(adj, torch.tensor([0, 1]))
    with pytest.raises(IndexError, match="'rows'"):
        ops.sample_negatives(adj, torch.tensor([2]))
