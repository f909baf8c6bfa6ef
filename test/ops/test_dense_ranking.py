import pytest
import torch
from helpers import random_index

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.dense_ranking import top_k_of


@pytest.mark.parametrize('k', [1, 20, 400])
def test_lists_are_those_of_a_sort_by_score_and_count(device, k):
    """The scores tie often, and are closer together than TF32 can tell."""
    scores = 1 + torch.randint(9, (70, 300)) * 2.0**-20
    count, allowed = torch.randint(5, (300,)), torch.rand(300) < 0.8
    seen, users = random_index(70, 300, 900), torch.randperm(70)
    inputs = (
        ops.CSR(seen.to(device), size=(70, 300)),
        allowed.to(device),
        count.to(device),
    )
    best, index = top_k_of(
        lambda at: scores.to(device)[at], users.to(device), k, *inputs
    )
    for user, values, items in zip(users, best.tolist(), index.tolist(), strict=True):
        own, counts = scores[user].tolist(), count.tolist()
        free = {*allowed.nonzero().view(-1).tolist()} - {
            *seen[1, seen[0] == user].tolist()
        }
        wanted = sorted(free, key=lambda item: (-own[item], -counts[item], item))[:k]
        assert items == wanted + [-1] * (k - len(wanted))
        assert values[: len(wanted)] == [own[item] for item in wanted]
