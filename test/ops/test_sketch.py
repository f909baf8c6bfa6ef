"""A served model answers a lone user from a sketch of its items."""

import pytest
import torch
from helpers import random_graph, seeds, widths
from hypothesis import given

from torch_geometric_gcl import ops
from torch_geometric_gcl.models import MFBPR


def served(width):
    return MFBPR(random_graph(5, 300, 0.1), embedding_dim=width).serve()


def assert_alone_as_together(model, k, **options):
    together = model.recommend(torch.arange(5), k, **options)
    for user, (score, index) in enumerate(zip(*together, strict=True)):
        found = model.recommend(torch.tensor([user]), k, **options)
        assert found[1][0].tolist() == index.tolist()
        torch.testing.assert_close(found[0][0], score)


@given(seeds, widths)
def test_rows_and_columns_of_any_size(device, seed, width):
    if ops.get_backend(device) != 'cpp':
        pytest.skip('Only the C++ core has a sketch')
    torch.manual_seed(seed)
    torch.set_num_threads(1 + seed % 3)
    model = served(width)
    with torch.no_grad():
        model.embedding.normal_().mul_(
            torch.randn(305, 1).exp() * torch.randn(width).exp()
        )
    assert_alone_as_together(model, 20, candidates=torch.rand(300) < 0.8)


def test_items_that_a_byte_cannot_tell_apart():
    model = served(16)
    with torch.no_grad():
        model.embedding.random_(0, 8).add_(500)  # The scores are exact, and often tie.
    assert_alone_as_together(model, 20)


def test_odd_vectors_and_a_list_longer_than_the_catalogue():
    model = served(6)
    assert_alone_as_together(model, 400)
    with torch.no_grad():
        model.embedding[[0, 20]], model.embedding[:, 2] = 0, 0
    assert_alone_as_together(model, 10)
    with torch.no_grad():
        model.embedding[30, 1] = torch.nan
    assert_alone_as_together(model, 10)
