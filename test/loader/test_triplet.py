import pytest
import torch
from helpers import KEY, graph, pair_set, random_graph

from torch_geometric_gcl.loader import TripletLoader


def epoch(loader):
    return torch.cat(
        [
            torch.stack([user.src_index, item.dst_pos_index, item.dst_neg_index])
            for user, item in ((batch['user'], batch['item']) for batch in loader)
        ],
        dim=1,
    )


def test_an_epoch_is_one_shuffled_pass_with_true_negatives():
    data = random_graph()
    pairs = pair_set(data[KEY].edge_index)
    data[KEY].edge_index = data[KEY].edge_index.repeat(1, 2)
    loader = TripletLoader(data, 16)
    first, second = epoch(loader), epoch(loader)
    assert len(loader) == len(list(loader)) == -(-len(pairs) // 16)
    assert first.size(1) == len(pairs) and pair_set(first[:2]) == pairs
    assert not pair_set(first[::2]) & pairs
    assert not first[:2].equal(second[:2])


def test_a_generator_fixes_the_batches():
    data, rng = random_graph(), torch.Generator()
    runs = [epoch(TripletLoader(data, generator=rng.manual_seed(1))) for _ in range(2)]
    assert runs[0].equal(runs[1])


def test_a_user_with_every_item_is_skipped_and_counted():
    full = [[0, 0], [0, 1], [0, 2]]
    loader = TripletLoader(graph([*full, [1, 0], [1, 2]], 2, 3))
    assert loader.num_skipped_users == 1
    assert pair_set(epoch(loader)) == {(1, 0, 1), (1, 2, 1)}
    with pytest.raises(ValueError, match='No triplet'):
        TripletLoader(graph(full, 2, 3))
