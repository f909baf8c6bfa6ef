"""The contract must catch a broken model."""

from typing import ClassVar

import pytest
import torch

from torch_geometric_gcl.models import MFBPR
from torch_geometric_gcl.testing import check_model


class Forgetful(MFBPR):
    calls = 0

    def loss(self, batch):
        self.calls += 1
        return {name: self.calls * term for name, term in super().loss(batch).items()}


class Collapsed(MFBPR):
    def loss(self, batch):
        return {'l2': super().loss(batch)['l2']}


class Unused(MFBPR):
    def __init__(self, data):
        super().__init__(data)
        self.spare = torch.nn.Parameter(torch.ones(1))


class Repeating(MFBPR):
    def recommend(self, users, k=10, **options):
        score, index = super().recommend(users, k, **options)
        return score, index[:, :1].expand_as(index)


class Demanding(MFBPR):
    def __init__(self, data, width):
        super().__init__(data, embedding_dim=width)


class Misplaced(MFBPR):
    node_tables: ClassVar = {'embedding': ('item', 'user')}


@pytest.mark.parametrize(
    ('model', 'complaint'),
    [
        (Forgetful, 'differs after a resume'),
        (Collapsed, 'own community'),
        (Unused, "'spare' is never trained"),
        (Repeating, 'must get the items'),
        (Misplaced, "'embedding' does not follow the ids"),
        (Demanding, "'width' must be a keyword"),
    ],
)
def test_a_fault_is_caught(model, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_model(model, learning_rate=0.01)
