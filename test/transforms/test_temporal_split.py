import pytest
import torch
from helpers import KEY, REVERSE, pair_set, random_graph
from torch_geometric.data import Batch, Data, TemporalData

from torch_geometric_gcl.transforms import TemporalSplit


def timed_graph():
    data = random_graph(30, 20)
    data[KEY].time = torch.randint(6, (data[KEY].num_edges,))
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0)
    return data


def times_by_user(view, user):
    return view[KEY].time[view[KEY].edge_index[0] == user]


@pytest.mark.parametrize('count', [None, 3])
def test_each_history_is_cut_between_two_of_its_times(count):
    data = timed_graph()
    data = Batch.from_data_list([data] * count) if count else data
    past, future = TemporalSplit()(data)
    ours, theirs = (pair_set(x[KEY].edge_index) for x in (past, future))
    assert ours | theirs == pair_set(data[KEY].edge_index) and not ours & theirs
    for view in (past, future):
        assert pair_set(view[REVERSE].edge_index.flip(0)) == pair_set(
            view[KEY].edge_index
        )
    for user in range(data['user'].num_nodes):
        before, after = times_by_user(past, user), times_by_user(future, user)
        assert bool(len(after)) == (len(times_by_user(data, user).unique()) > 1)
        assert not len(after) or before.max() < after.min()
    if count:
        assert sum(x[KEY].num_edges for x in past.to_data_list()) == len(ours)


def test_each_gap_is_as_likely():
    user = torch.arange(3000).repeat_interleave(5)
    time = torch.tensor([1, 2, 2, 50, 51]).repeat(3000)
    data = Data(edge_index=torch.stack([user, user]), time=time, num_nodes=3000)
    lengths = TemporalSplit()(data)[0].edge_index[0].bincount()
    assert (lengths.bincount() / 3000).tolist() == pytest.approx(
        [0, 1 / 3, 0, 1 / 3, 1 / 3], abs=0.03
    )


def test_weights_halve_with_the_times_between_an_edge_and_its_cut():
    data = timed_graph()
    data[KEY].edge_weight = torch.full((data[KEY].num_edges,), 3.0)
    past, future = TemporalSplit(2, 0.5)(data)
    for view, half_life, sign in ((past, 2, 1), (future, 0.5, -1)):
        store = view[KEY]
        for user, time, weight in zip(
            store.edge_index[0], store.time, store.edge_weight, strict=True
        ):
            between = (sign * (times_by_user(view, user).unique() - time) > 0).sum()
            assert weight == pytest.approx(3 * 2 ** (-int(between) / half_life))


def test_it_is_seeded_and_leaves_its_input_intact():
    data = timed_graph()
    before = data[KEY].edge_index.clone()
    first, again, other = (
        TemporalSplit(generator=torch.Generator().manual_seed(seed))(data)[0][KEY]
        for seed in (1, 1, 2)
    )
    assert pair_set(first.edge_index) == pair_set(again.edge_index)
    assert pair_set(first.edge_index) != pair_set(other.edge_index)
    assert data[KEY].edge_index.equal(before)


def test_it_cuts_a_stream_of_events():
    src, dst = torch.tensor([[0, 1, 0, 1], [2, 3, 3, 2]])
    past, future = TemporalSplit()(TemporalData(src, dst, torch.arange(4)))
    assert (past.t.tolist(), future.t.tolist()) == ([0, 1], [2, 3])


def test_it_asks_for_times():
    with pytest.raises(ValueError, match="need a 'time'"):
        TemporalSplit()(random_graph())
