import pytest
import torch
from helpers import KEY, REVERSE, assert_near, graph, pair_set, random_graph
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NegativeSampling

from torch_geometric_gcl.loader import NeighborSampler


def both_ways(*size):
    data = random_graph(*size)
    data[REVERSE].edge_index = data[KEY].edge_index.flip(0)
    return data


def test_unlimited_fan_out_gives_the_whole_graphs_rows():
    data = Data(x=torch.randn(60, 3), edge_index=torch.randint(60, (2, 130)))
    model = GraphSAGE(3, 4, num_layers=2)
    expected = model(data.x, data.edge_index)
    loader = NodeLoader(
        data, NeighborSampler(data, [-1, -1]), batch_size=7, shuffle=True
    )
    for batch in loader:
        trimmed = {
            'num_sampled_nodes_per_hop': batch.num_sampled_nodes,
            'num_sampled_edges_per_hop': batch.num_sampled_edges,
        }
        out = model(batch.x, batch.edge_index, **trimmed)[: batch.batch_size]
        assert_near(out, expected[batch.input_id])
        assert batch.num_nodes < 60


@pytest.mark.parametrize('shift', [0, 1])
def test_edges_are_real_distinct_and_within_the_fan_out(shift):
    data = both_ways(30, 40)
    data[REVERSE].edge_index = data[REVERSE].edge_index.roll(shift, 1)
    sampler = NeighborSampler(data, {KEY: [0, 2], 'liked_by': [5, 0]})
    shared = sampler._graphs[KEY]._rows is sampler._graphs[REVERSE]._cols
    assert shared == (shift == 0)
    batch = next(iter(NodeLoader(data, sampler, 'user', batch_size=4)))
    for key, limit in ((KEY, 2), (REVERSE, 5)):
        store, (source, target) = batch[key], batch[key].edge_index
        ids = torch.stack([batch[key[0]].n_id[source], batch[key[2]].n_id[target]])
        assert ids.equal(data[key].edge_index[:, store.e_id])
        assert len(store.e_id.unique()) == store.num_edges
        degree = data[key].edge_index[1].bincount()[ids[1]]
        assert target.bincount()[target].equal(degree.clamp(max=limit))
    assert batch['user'].n_id[:4].tolist() == [0, 1, 2, 3]


def test_every_subset_of_neighbours_is_as_likely():
    data = graph(torch.ones(5, 3000).nonzero(), 5, 3000)
    loader = NodeLoader(data, NeighborSampler(data, [2]), 'item', batch_size=3000)
    batch = next(iter(loader))
    users = batch['user'].n_id[batch[KEY].edge_index[0]].view(3000, 2)
    counts = (2**users).sum(1).unique(return_counts=True)[1]
    assert counts.tolist() == pytest.approx([300] * 10, abs=65)


@pytest.mark.parametrize('size', [(6, 9), (9, 6)])
@pytest.mark.parametrize(('amount', 'workers'), [(1, 0), (30, 2)])
def test_triplets_have_true_negatives(size, amount, workers):
    data, positives, negatives = both_ways(*size), [], set()
    loader = LinkLoader(
        *(data, NeighborSampler(data, [2, 2], generator=torch.Generator()), KEY),
        neg_sampling=NegativeSampling('triplet', amount),
        batch_size=4,
        num_workers=workers,
    )
    for batch in loader:
        users, items = batch['user'], batch['item']
        user = users.n_id[users.src_index]
        assert items.dst_neg_index.shape == (
            (len(user), 30) if amount > 1 else user.shape
        )
        positives.append(torch.stack([user, items.n_id[items.dst_pos_index]]))
        drawn = items.n_id[items.dst_neg_index].flatten()
        negatives |= pair_set(torch.stack([user.repeat_interleave(amount), drawn]))
    pairs = data[KEY].edge_index
    unseen = {(u, i) for u in pairs[0].tolist() for i in range(size[1])} - pair_set(
        pairs
    )
    assert torch.cat(positives, dim=1).equal(pairs)
    assert negatives == unseen if amount > 1 else negatives < unseen


@pytest.mark.parametrize('ratio', [None, 0.5, 2])
def test_labelled_pairs(ratio):
    data = Data(edge_index=torch.randint(12, (2, 50)), num_nodes=12)
    loader = LinkLoader(
        data, NeighborSampler(data, [3]), neg_sampling_ratio=ratio, batch_size=10
    )
    batch = next(iter(loader))
    pairs = batch.n_id[batch.edge_label_index].T.tolist()
    is_edge = [tuple(pair) in pair_set(data.edge_index) for pair in pairs]
    assert is_edge == [True] * 10 + [False] * int(10 * (ratio or 0))
    assert ratio is None or batch.edge_label.tolist() == is_edge


def test_bad_input_is_named():
    data = graph([[0, 0], [0, 1], [1, 0]], 2, 2)
    for counts in (3, [-2], {KEY: [1.5]}):
        with pytest.raises((TypeError, ValueError), match="'num_neighbors'"):
            NeighborSampler(data, counts)
    with pytest.raises(ValueError, match='unknown.*likes'):
        NeighborSampler(data, {REVERSE: [1]})
    with pytest.raises(ValueError, match=r'every column.*\(row 0\)'):
        list(LinkLoader(data, NeighborSampler(data, [1]), KEY, neg_sampling='triplet'))
    assert data.edge_types == [KEY]
