import pytest
import torch
from helpers import KEY, graph, pair_set, random_graph, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.loader import NegativeSampler
from torch_geometric_gcl.loader.negatives import STRATEGIES

# User 0 has item 0. The items have 4, 3, 1 and 0 pairs.
DATA = graph([[0, 0], [1, 0], [2, 0], [3, 0], [1, 1], [2, 1], [3, 1], [1, 2]], 4, 4)
USER = torch.zeros(20_000, dtype=torch.long)
VECTORS = torch.ones(4, 1), torch.tensor([[9.0], [0.0], [3.0], [1.0]])


def shares(items):
    return (items.flatten().bincount(minlength=4) / items.numel()).tolist()


@pytest.mark.parametrize('strategy', STRATEGIES)
def test_a_negative_is_never_the_users_own(strategy):
    data = random_graph(density=0.7)
    pairs, vectors = data[KEY].edge_index, (torch.randn(13, 3), torch.randn(19, 3))
    items = NegativeSampler(data, strategy, 4)(*pairs, vectors)
    drawn = torch.stack([pairs[0].repeat_interleave(4), items.flatten()])
    assert items.shape == (pairs.size(1), 4)
    assert items.min() >= 0 and items.max() < 19
    assert not pair_set(drawn) & pair_set(pairs)


@pytest.mark.parametrize('exponent', [0.75, 0.0, -1.0])
def test_popularity(exponent):
    odds = torch.tensor([4.0, 2.0, 1.0]) ** exponent
    items = NegativeSampler(DATA, 'popularity', exponent=exponent)(USER, USER)
    assert shares(items) == pytest.approx([0, *(odds / odds.sum()).tolist()], abs=0.015)


def test_hard_keeps_the_best_of_its_candidates():
    items = NegativeSampler(DATA, 'hard', num_candidates=2)(USER, USER, VECTORS)
    assert shares(items) == pytest.approx([0, 1 / 9, 5 / 9, 3 / 9], abs=0.015)
    with pytest.raises(ValueError, match="'vectors'"):
        NegativeSampler(DATA, 'hard')(USER, USER)


@pytest.mark.parametrize(('correct', 'expected'), [(False, 0.75), (True, 0.5)])
def test_in_batch(correct, expected):
    user, item = DATA[KEY].edge_index.repeat(1, 5000)
    sampler = NegativeSampler(
        DATA, 'in-batch', num_candidates=200, correct_frequency=correct
    )
    items = sampler(user, item)[user == 0]
    assert shares(items) == pytest.approx([0, expected, 1 - expected, 0], abs=0.03)


def test_the_adversary_learns_what_the_model_gets_wrong():
    sampler = NegativeSampler(DATA, 'adversarial')
    vectors = VECTORS[0], torch.tensor([[0.0], [0.0], [3.0], [1.0]])
    assert shares(sampler.eval()(USER, USER, vectors))[2] < 0.4
    for _ in range(50):
        sampler.train()(USER[:8], USER[:8], vectors)
    assert shares(sampler.eval()(USER, USER, vectors))[2] > 0.8


@pytest.mark.parametrize('strategy', STRATEGIES)
def test_a_user_with_every_item_is_an_error(strategy):
    sampler = NegativeSampler(graph([[0, 0], [0, 1]], 1, 2), strategy)
    with pytest.raises(ValueError, match='every'):
        sampler(USER[:1], USER[:1], VECTORS)


@pytest.mark.filterwarnings('ignore:The model loses')
def test_each_strategy_changes_a_run_and_resumes_exactly():
    write_log('log.csv')

    def weights(negatives, out, epochs):
        options = {'negatives': negatives, 'num_negatives': 2, 'progress': False}
        run = gcl.train(
            'LightGCN',
            'log.csv',
            out=out,
            epochs=epochs,
            valid_ratio=0,
            resume=True,
            **options,
        )
        return run.model.embedding.flatten().tolist()

    whole = {name: weights(name, name, 2) for name in STRATEGIES}
    assert len(set(map(tuple, whole.values()))) == 5
    weights('adversarial', 'broken', 1)
    assert weights('adversarial', 'broken', 2) == whole['adversarial']
