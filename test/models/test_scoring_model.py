import pytest
import torch
from helpers import KEY, assert_near, dense, random_graph

from torch_geometric_gcl import ops
from torch_geometric_gcl.data.nodes import tie_keys
from torch_geometric_gcl.data.relations import node_ids
from torch_geometric_gcl.models import ScoringModel
from torch_geometric_gcl.testing import check_model


class Nearest(ScoringModel):
    """An item scores by its nearest one in the history; item 0 is never listed."""

    def score(self, history):
        has = ops.spmm(history, torch.eye(self.num_items))
        return nearest(has).index_fill(1, torch.tensor(0), self.barred)

    barred = -torch.inf


def nearest(has):
    place = torch.arange(has.size(1))
    return (has.unsqueeze(2) / (1 + (place[:, None] - place).abs())).amax(1)


def test_one_method_gives_every_answer():
    data = random_graph(150, 19)
    model, pairs = Nearest(data), data[KEY].edge_index
    has = dense(pairs, torch.ones(pairs.size(1)), (150, 19))
    scores, count, users = nearest(has), has.sum(0), torch.randperm(150)
    allowed, hashed = torch.arange(19) != 5, -tie_keys(node_ids(data, 'item'))
    _, index = model.recommend(users, 19, candidates=allowed)
    for user, items in zip(users, index.tolist(), strict=True):
        free = [i for i in range(1, 19) if i != 5 and not has[user, i]]
        free.sort(key=lambda i: (-scores[user, i], -count[i], -hashed[i]))
        assert items == free + [-1] * (19 - len(free))
    history = ops.CSR(pairs, size=(150, 19))
    assert model.recommend_new(history, 19, candidates=allowed)[1][users].equal(index)
    asked = torch.stack([users, 1 + users % 18])
    assert_near(model.predict(asked), scores[tuple(asked)])
    shares = model.contributions(torch.tensor([3, 9]), 4)
    assert_near(shares, torch.tensor([1 / 2 - 1 / 6, 0]))


def test_it_keeps_the_contract():
    check_model(type('Everything', (Nearest,), {'barred': 0.0}))


def test_a_model_that_must_know_the_user():
    class ByUser(ScoringModel):
        def score_users(self, users):
            return -(users[:, None] - torch.arange(self.num_items)).abs()

    model, nothing = (
        ByUser(random_graph()),
        ops.CSR(torch.empty(2, 0).long(), size=(13, 19)),
    )
    assert model.recommend(torch.tensor([7]), 1, exclude=nothing)[1].item() == 7
    with pytest.raises(ValueError, match='cannot score a bare history'):
        model.recommend_new(nothing)
