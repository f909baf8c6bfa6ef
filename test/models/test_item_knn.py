import pytest
import torch
from formulas import ITEMS, USERS, Case
from helpers import assert_near, graph

from torch_geometric_gcl.data.nodes import tie_keys
from torch_geometric_gcl.data.relations import node_ids
from torch_geometric_gcl.models import ItemKNN


@pytest.mark.parametrize(('count', 'shrinkage'), [(2, 0.0), (4, 3.0), (100, 10.0)])
def test_scores(count, shrinkage):
    case = Case()
    degree = case.matrix.sum(0)
    divisor = (degree.outer(degree).sqrt() + shrinkage).clamp(min=1e-9)
    similar = (case.matrix.T @ case.matrix / divisor).fill_diagonal_(0)
    hashed = -tie_keys(node_ids(case.data, 'item'))
    for row in similar:
        order = sorted(
            range(ITEMS),
            key=lambda i: (-round(float(row[i]), 9), -degree[i], -hashed[i]),
        )
        row[order[count:]] = 0
    expected = (case.matrix @ similar).masked_fill(case.matrix > 0, -torch.inf)

    model, users = (
        ItemKNN(case.data, num_similar=count, shrinkage=shrinkage),
        torch.randperm(USERS),
    )
    score, index = model.recommend(users, ITEMS + 2)
    for user, values, items in zip(users, score, index, strict=True):
        wanted = expected[user][expected[user].isfinite()].sort(descending=True).values
        assert items[len(wanted) :].eq(-1).all()
        assert_near(values[: len(wanted)], wanted)
        assert_near(expected[user, items[: len(wanted)]], wanted)


def test_nothing_is_items_by_items():
    pairs = torch.stack([torch.arange(20).repeat(10), torch.randperm(10**5)[:200]])
    with torch.profiler.profile(profile_memory=True) as profile:
        index = ItemKNN(graph(pairs.T, 10**5, 10**5)).recommend(torch.arange(99), 3)[1]
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 2**26
    assert torch.isin(index, pairs[1]).all()  # A tie goes to an item with a user.
