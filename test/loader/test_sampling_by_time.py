"""Sampling by time and by weight."""

from itertools import permutations

import pytest
import torch
from helpers import KEY, REVERSE, assert_near, random_graph
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GraphSAGE

from torch_geometric_gcl.loader import NeighborSampler


def timed_graph():
    data = random_graph(density=0.6)
    data[KEY].time = torch.randint(30, (data.num_edges,))
    data[REVERSE].update(
        {'edge_index': data[KEY].edge_index.flip(0), 'time': data[KEY].time}
    )
    return data


def star(**attributes):
    """The nodes 1 to 5 point at node 0."""
    index = torch.stack([torch.arange(1, 6), torch.zeros(5, dtype=torch.long)])
    return Data(edge_index=index, num_nodes=6, **attributes)


@pytest.mark.parametrize('is_of_nodes', [False, True])
def test_each_seed_gets_the_rows_of_the_graph_at_its_time(is_of_nodes):
    data = Data(torch.randn(30, 3), torch.randint(30, (2, 120)))
    data.time = torch.rand(30 if is_of_nodes else 120)
    of_edges = data.time[data.edge_index[0]] if is_of_nodes else data.time
    when = data.time if is_of_nodes else torch.rand(30)
    sampler, model = (
        NeighborSampler(data, [-1, -1], time_attr='time'),
        GraphSAGE(3, 4, 2),
    )
    batch = NodeLoader(data, sampler, input_time=None if is_of_nodes else when)(
        [*range(30)]
    )
    expected = [
        model(data.x, data.edge_index[:, of_edges <= when[n]])[n] for n in range(30)
    ]
    assert_near(model(batch.x, batch.edge_index)[:30], torch.stack(expected))
    assert batch.batch[:30].tolist() == [*range(30)]


@pytest.mark.parametrize('strategy', ['uniform', 'last'])
@pytest.mark.parametrize('negatives', [None, 'binary', 'triplet'])
def test_no_edge_is_later_than_its_pair(negatives, strategy):
    data = timed_graph()
    sampler = NeighborSampler(
        data, [3, 2], time_attr='time', temporal_strategy=strategy
    )
    when = data[KEY].time - 1
    loader = LinkLoader(
        data,
        sampler,
        KEY,
        edge_label_time=when,
        neg_sampling=negatives,
        batch_size=40,
        shuffle=True,
    )
    for batch in loader:
        seeds = batch[KEY].input_id
        for key, store in batch.edge_items():
            source, target = (batch[key[2 * n]] for n in (0, 1))
            row, col = store.edge_index
            assert len(row) and (store.time <= when[seeds][target.batch[col]]).all()
            assert source.batch[row].equal(target.batch[col])
            real = torch.stack([source.n_id[row], target.n_id[col]])
            assert real.equal(data[key].edge_index[:, store.e_id])
        if negatives != 'triplet':
            user, item = batch[KEY].edge_label_index
            assert batch[KEY].edge_label_time.equal(
                when[seeds][batch['item'].batch[item]]
            )
            assert (
                batch['user']
                .n_id[user[: len(seeds)]]
                .equal(data[KEY].edge_index[0, seeds])
            )


def drawn(data, count, repeats=1, time=None, **options):
    """Returns the sources that each of many draws takes for node 0."""
    sampler = NeighborSampler(data, [count], disjoint=True, **options)
    when = None if time is None else torch.full((repeats,), time)
    seeds = torch.zeros(repeats, dtype=torch.long)
    batch = NodeLoader(data, sampler, seeds, input_time=when)([*range(repeats)])
    return batch.n_id[batch.edge_index[0]].view(repeats, -1)


def test_the_latest_or_any_of_the_earlier_edges():
    data, options = (
        star(time=torch.tensor([4, 1, 9, 3, 2])),
        {'time': 5, 'time_attr': 'time'},
    )
    assert {*drawn(data, 2, temporal_strategy='last', **options)[0].tolist()} == {1, 4}
    shares = drawn(data, 2, 4000, **options).flatten().bincount() / 4000
    assert shares.tolist() == pytest.approx([0, 0.5, 0.5, 0, 0.5, 0.5], abs=0.03)


def test_weights_give_the_odds_of_drawing_without_replacement():
    weight = [8.0, 0.0, 1.0, 4.0, 2.0]
    sources = drawn(star(w=torch.tensor(weight)), 3, 6000, weight_attr='w')
    expected = [0.0] * 6
    for order in permutations(range(5), 3):
        chance, left = 1.0, sum(weight)
        for n in order:
            chance, left = chance * weight[n] / left, left - weight[n]
        for n in order:
            expected[n + 1] += chance
    assert sources.sort().values.diff().all()
    assert (sources.flatten().bincount() / 6000).tolist() == pytest.approx(
        expected, abs=0.025
    )


def test_a_negative_exists_at_its_pairs_time():
    data = timed_graph()
    del data[KEY].time, data[REVERSE].time
    data['item'].time = torch.arange(19)
    when = data[KEY].edge_index[1]
    sampler = NeighborSampler(data, [2], time_attr='time')
    batch = LinkLoader(
        data, sampler, KEY, edge_label_time=when, neg_sampling='triplet'
    )([*range(len(when))])
    assert (batch['item'].time[batch['item'].dst_neg_index] <= when).all()


def test_whatever_would_let_later_edges_in_is_refused():
    data = timed_graph()
    with pytest.raises(ValueError, match="'edge_label_time'"):
        LinkLoader(data, NeighborSampler(data, [2], time_attr='time'), KEY)([0])
    with pytest.raises(ValueError, match="'time_attr'"):
        LinkLoader(
            data, NeighborSampler(data, [2]), KEY, edge_label_time=data[KEY].time
        )([0])
    with pytest.raises(ValueError, match='no node or edge has'):
        NeighborSampler(data, [2], time_attr='when')
    del data[REVERSE].time
    with pytest.raises(ValueError, match='its reverse'):
        NeighborSampler(data, [2], time_attr='time')
