from collections import defaultdict

import pytest
import torch
from helpers import KEY, REVERSE, assert_near, graph, random_graph

from torch_geometric_gcl import ops
from torch_geometric_gcl.models import BuyAgain, Popularity, SequentialRules, Trending
from torch_geometric_gcl.models.timed import sequential_rules
from torch_geometric_gcl.transforms import WeighByAge

USERS, ITEMS, END = 9, 14, 50


def timed_graph(has_ties=False):
    """Returns a graph with repeats and weights, and its rows in no order."""
    pairs = torch.stack([torch.randint(n, (120,)) for n in (USERS, ITEMS)], dim=1)
    time = torch.randint(20, (120,)) if has_ties else torch.randperm(120) / 4
    data = graph(pairs, USERS, ITEMS)
    data[KEY].time, data[KEY].edge_weight = (
        time - time.max() + END,
        torch.rand(120) + 0.5,
    )
    columns = *pairs.T, data[KEY].time.double(), data[KEY].edge_weight.double()
    return data, [*zip(*(x.tolist() for x in columns), strict=True)]


def decayed_counts(rows, half_life):
    counts = torch.zeros(USERS, ITEMS, dtype=torch.float64)
    for user, item, time, weight in rows:
        counts[user, item] += weight * 0.5 ** ((END - time) / half_life)
    return counts


@pytest.mark.parametrize('half_life', [3, None])
def test_trending_and_buy_again_count_with_a_decay(half_life):
    data, rows = timed_graph()
    counts, users = decayed_counts(rows, half_life or torch.inf), torch.arange(USERS)
    again = BuyAgain(data, age_half_life=half_life)
    assert_near(again.score_all(users), counts)
    score, index = Trending(data, age_half_life=half_life).recommend(users, 2)
    heaviest = torch.stack([decayed_counts([x], half_life or torch.inf) for x in rows])
    people = heaviest.amax(0).sum(0)
    wanted = people.expand(USERS, -1).masked_fill(counts > 0, -torch.inf).topk(2)
    is_listed = wanted.values.isfinite()
    assert index.equal(wanted.indices.where(is_listed, -1))
    assert_near(score[is_listed], wanted.values[is_listed])


def test_after_a_users_own_items_buy_again_lists_what_is_popular_now():
    data = graph([[0, 0], *([n, 1] for n in (1, 2, 3)), [1, 2], [2, 2]], 4, 3)
    data[KEY].time = torch.tensor([0, 1, 2, 3, 99, 100])
    nothing = ops.CSR(torch.empty(2, 0, dtype=torch.long), size=(4, 3))
    index = BuyAgain(data).recommend(torch.tensor([0]), 3, exclude=nothing)[1]
    assert index.tolist() == [[0, 2, 1]]


@pytest.mark.parametrize('block', [2**17, 7])
def test_sequential_rules_follow_their_formula(block, monkeypatch):
    monkeypatch.setattr(sequential_rules, 'ROWS', block)
    data, rows = timed_graph()
    by_user = defaultdict(list)
    for user, *row in sorted(rows, key=lambda row: row[2]):
        by_user[user].append(row)
    counts = torch.zeros(ITEMS, ITEMS, dtype=torch.float64)
    history = torch.zeros(USERS, ITEMS, dtype=torch.float64)
    for user, own in by_user.items():
        for n, (item, time, weight) in enumerate(own):
            read = weight * 0.5 ** ((len(own) - 1 - n) / 2)
            history[user, item] = max(history[user, item], read)
            for gap, (earlier, *_) in enumerate(own[:n][::-1][:3], start=1):
                count = (
                    weight * 0.6**gap * 0.5 ** ((END - time) / 20) * (earlier != item)
                )
                counts[earlier, item] += count
                counts[item, earlier] += 0.25 * count
    rules = counts / (2 + counts.sum(1, keepdim=True))
    rules *= rules >= rules.topk(5).values[:, -1:]
    model = SequentialRules(
        data,
        window=3,
        gap_decay=0.6,
        backward_weight=0.25,
        shrinkage=2,
        num_rules=5,
        history_half_life=2,
        age_half_life=20,
    )
    assert_near(model.score_all(torch.arange(USERS)), history @ rules)


def test_the_order_of_the_rows_of_one_time_changes_no_rule():
    data, _ = timed_graph(has_ties=True)
    del data[KEY].edge_weight
    shuffled = data.edge_subgraph({KEY: torch.randperm(120)})
    first, second = (SequentialRules(x, window=2) for x in (data, shuffled))
    users = torch.arange(USERS)
    assert_near(first.score_all(users), second.score_all(users))


def test_edges_are_weighed_by_the_age_of_their_latest_row():
    data = graph([[0, 0], [0, 1], [1, 1], [0, 0]], 2, 2)
    data[KEY].time = 1_700_000_000 + 86_400 * torch.tensor([0, 2, 4, 6])
    data[KEY].edge_weight = torch.tensor([1.0, 2, 1, 1])
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0)
    out = WeighByAge('2d', edge_type=KEY)(data)
    for key in (KEY, REVERSE):
        assert_near(out[key].edge_weight, torch.tensor([1, 0.5, 0.5, 1]) / 0.75)
    assert data[KEY].edge_weight.tolist() == [1, 2, 1, 1]


def test_a_few_stray_rows_long_after_the_rest_do_not_end_the_present():
    time = torch.cat([torch.arange(3000), torch.tensor([90_000, 95_000])])
    item = torch.cat([torch.arange(3000) // 1000, torch.tensor([3, 3])])
    data = graph(torch.stack([torch.arange(3002), item], dim=1), 3003, 4)
    data[KEY].time = time
    index = Trending(data, age_half_life=500).recommend(torch.tensor([3002]), 4)[1]
    assert index.tolist() == [[2, 1, 0, 3]]


@pytest.mark.parametrize('cls', [Trending, BuyAgain, SequentialRules])
def test_mistakes_are_named(cls):
    data, _ = timed_graph()
    with pytest.raises(ValueError, match="'7d' cannot be measured"):
        cls(data, age_half_life='7d')
    with pytest.raises(ValueError, match="'age_half_life'"):
        cls(data, age_half_life=-1)
    del data[KEY].time
    with pytest.raises(ValueError, match="give the log a 'time' column"):
        cls(data)


def test_editing_the_scores_of_one_user_changes_no_others():
    model, users = Popularity(random_graph()), torch.arange(2)
    before = model.score_all(users).clone()
    scores = model.score_all(users)
    scores[0] = -torch.inf
    assert scores[1].equal(before[1]) and model.score_all(users).equal(before)
