import oracles
import pytest
import torch
from helpers import KEY, REVERSE, assert_near, dense, graph, pair_set, random_graph
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import k_hop_subgraph, to_undirected

from torch_geometric_gcl import transforms as T


def complete(num_users, num_items):
    return graph(torch.ones(num_users, num_items).nonzero(), num_users, num_items)


def path(length):
    nodes = torch.arange(length)
    return Data(edge_index=torch.stack([nodes[:-1], nodes[1:]]), num_nodes=length)


@pytest.mark.parametrize(('p', 'kept'), [(0, 1000), (0.1, 900), (0.29, 710), (1, 0)])
def test_p_is_the_drop_rate(p, kept):
    slack = 60 if 0 < p < 1 else 0
    for exact in (False, True):
        by_edge = T.EdgeDropout(p, exact=exact)(complete(25, 40))
        by_node = T.NodeDropout(p, node_type='item', exact=exact)(complete(1, 1000))
        for view in (by_edge, by_node):
            assert abs(view.num_edges - kept) <= (0 if exact else slack)


def test_edges_are_dropped_independently():
    view = T.EdgeDropout(0.5)(complete(300, 400))[KEY].edge_index
    sign = 2 * dense(view, torch.ones(view.size(1)), (300, 400)) - 1
    assert sign.sum(1).std() == pytest.approx(400**0.5, rel=0.15)
    assert sign.sum(0).std() == pytest.approx(300**0.5, rel=0.15)
    # Coin flips give sqrt(300) + sqrt(400); any pattern of rows gives far more.
    assert torch.linalg.matrix_norm(sign, 2) < 1.1 * (300**0.5 + 400**0.5)


@pytest.mark.parametrize('cls', [T.EdgeDropout, T.EdgeAddition])
def test_one_relation_changes_with_its_reverse(cls):
    data, other = random_graph(), ('item', 'suggested_to', 'user')
    pairs = data[KEY].edge_index
    data[REVERSE].edge_index = pairs.flip(0)[:, torch.randperm(pairs.size(1))]
    data[other].edge_index = pairs.flip(0)[:, :20]
    view = cls(0.5, edge_type='likes')(data)
    assert pair_set(view[KEY].edge_index) != pair_set(pairs)
    assert pair_set(view[KEY].edge_index) == pair_set(view[REVERSE].edge_index.flip(0))
    assert view[other].edge_index is data[other].edge_index


def test_a_dropped_node_loses_all_its_edges():
    view = T.NodeDropout(0.25, exact=True)(complete(8, 12))[KEY].edge_index
    assert [len(side.unique()) for side in view] == [6, 9] and view.size(1) == 54


@pytest.mark.filterwarnings('ignore:Unable to accurately infer')
def test_ids_are_kept_when_the_last_node_is_dropped():
    assert T.EdgeDropout(1)(Data(edge_index=path(5).edge_index)).num_nodes == 5


def test_each_layer_has_its_own_mask():
    view = T.LayerwiseEdgeDropout(3, 0.2, exact=True)(complete(25, 40))[KEY]
    assert (
        view.edge_index.size(1) == 1000
        and view.edge_layer_mask.sum(0).tolist() == [800] * 3
    )
    assert view.edge_layer_mask.all(1).sum() == pytest.approx(512, abs=50)


@pytest.mark.parametrize('density', [0.02, 0.4, 0.9, 1])
def test_added_edges_are_new_and_distinct(density):
    data = random_graph(30, 50, density)
    count = data.num_edges
    data[KEY].edge_weight, data[KEY].time = (
        torch.rand(count),
        torch.arange(count).numpy(),
    )
    view = T.EdgeAddition(0.5, fill_values={'time': -9})(data)[KEY]
    assert view.edge_index.size(1) == len(pair_set(view.edge_index))
    assert view.edge_index.size(1) == min(count + round(count / 2), 1500)
    assert view.edge_weight[count:].eq(1).all() and (view.time[count:] == -9).all()


@pytest.mark.parametrize('directed', [True, False])
def test_no_self_loop_is_added(directed):
    data = path(4) if directed else ToUndirected()(path(4))
    view = T.EdgeAddition(1)(data)
    assert len(pair_set(view.edge_index)) == 2 * data.num_edges
    assert not view.has_self_loops()


def test_a_walk_follows_edges():
    spans = set()
    for _ in range(40):
        start, _ = T.RandomWalkSubgraph(4, 0.001)(path(200)).edge_index
        assert start.diff().eq(1).all()  # One unbroken stretch.
        spans.add(len(start))
    assert spans == {1, 2, 3, 4}


def test_k_hops_against_pyg():
    index = to_undirected(torch.randint(60, (2, 70)))
    view = T.KHopSubgraph(2, 0.001)(Data(edge_index=index, num_nodes=60))
    egos = [pair_set(k_hop_subgraph(n, 2, index, num_nodes=60)[1]) for n in range(60)]
    assert view.num_edges and pair_set(view.edge_index) in egos


@pytest.mark.parametrize('normalize', [True, False])
@pytest.mark.parametrize(('size', 'rank'), [((30, 50), 4), ((50, 30), 4), ((3, 4), 6)])
def test_the_svd_view_is_the_best_of_its_rank(size, rank, normalize):
    data = random_graph(*size, 0.5)
    data[KEY].edge_weight = torch.rand(data.num_edges)
    matrix = dense(data[KEY].edge_index, data[KEY].edge_weight, size)
    u, sigma, vh = torch.linalg.svd(
        oracles.normalized(matrix) if normalize else matrix, False
    )
    view = T.SVDView(rank, normalize=normalize, num_iterations=30)(data)
    left, right = view['user'].svd_source, view['item'].svd_target
    assert (left.shape, right.shape) == ((size[0], rank), (size[1], rank))
    assert_near(left @ right.T, (u * sigma)[:, :rank] @ vh[:rank], 1e-4)


def test_the_directions_can_be_dropped_apart():
    data = ToUndirected()(complete(40, 50))
    view = T.EdgeDropout(0.5, symmetric=False)(data)
    there, back = (store.edge_index for store in view.edge_stores)
    assert there.size(1) == pytest.approx(1000, abs=80)
    assert len(pair_set(there) & pair_set(back.flip(0))) == pytest.approx(500, abs=70)


@pytest.mark.parametrize('symmetric', [True, False])
@pytest.mark.parametrize('kind', ['degree', 'pagerank', 'eigenvector'])
def test_central_edges_are_dropped_more_rarely(kind, symmetric):
    index = to_undirected(torch.tensor([[0, 0, 0, 0, 1, 4, 5], [1, 2, 3, 4, 2, 5, 6]]))
    score = oracles.centrality(dense(index, torch.ones(14), (7, 7)), kind)
    wanted = oracles.gca_rates(
        0.4, (score[index].mean(0) if symmetric else score[index[1]]).log()
    )
    copies = Batch.from_data_list([Data(edge_index=index, num_nodes=7)] * 3000)
    view = T.EdgeDropout(0.4, symmetric=symmetric, centrality=kind)(copies)
    kept = dense(view.edge_index % 7, torch.ones(view.num_edges), (7, 7))[*index] / 3000
    assert (1 - kept - wanted).abs().max() < 0.035


@pytest.mark.parametrize('undirected', [False, True])
def test_added_edges_are_like_the_old(undirected):
    source, target = torch.arange(4), torch.arange(4, 8)
    data = Data(
        edge_index=torch.stack([source, target]),
        node_type=torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 2]),
        edge_type=torch.full((4,), 3),
        time=torch.arange(100, 104),
    )
    if undirected:
        data.edge_index = torch.cat([data.edge_index, data.edge_index.flip(0)], dim=1)
        data.edge_type = torch.cat([data.edge_type, data.edge_type + 1])
        data.time = data.time.repeat(2)
    view = T.EdgeAddition(1)(data)
    assert len(pair_set(view.edge_index)) == 2 * data.num_edges
    kinds = torch.cat([view.node_type[view.edge_index], view.edge_type[None]])
    assert {*map(tuple, kinds.T.tolist())} == {(0, 1, 3), *[(1, 0, 4)] * undirected}
    times = dense(view.edge_index, view.time.float(), (9, 9))
    assert 100 <= view.time.min() <= view.time.max() <= 103
    assert times.equal(times.T) == undirected


def diffused(matrix, alpha=0.2, coefficients=None):
    """The matrix has a row for each target."""
    eye = torch.eye(len(matrix), dtype=torch.float64)
    scale = (matrix + eye).sum(1).rsqrt()
    step = scale[:, None] * (matrix + eye) * scale
    if coefficients is None:
        return alpha * (eye - (1 - alpha) * step).inverse()
    return sum(c * step.matrix_power(n) for n, c in enumerate(coefficients))


@pytest.mark.parametrize('coefficients', [None, [0.1, 0.5, 0.4]])
@pytest.mark.parametrize('is_large', [False, True])
def test_diffusion(is_large, coefficients, monkeypatch):
    if is_large:
        monkeypatch.setattr('torch_geometric_gcl.transforms.diffusion.DENSE', 5)
    index = (torch.rand(30, 30) < 0.1).fill_diagonal_(False).nonzero().T
    data = Data(edge_index=index, edge_weight=torch.rand(index.size(1)), num_nodes=30)
    wanted = diffused(
        dense(index.flip(0), data.edge_weight, (30, 30)), 0.2, coefficients
    )
    whole, few = (T.Diffusion(k=k, coefficients=coefficients)(data) for k in (30, 4))
    found = dense(whole.edge_index.flip(0), whole.edge_weight, (30, 30))
    assert_near(found, wanted, 0.02 if is_large else 1e-5)
    assert few.edge_index[1].bincount().max() == 4
    mass = wanted[*few.edge_index.flip(0)].sum()
    assert mass > (0.97 if is_large else 0.9999) * wanted.topk(4).values.sum()


def test_the_diffusion_of_a_bipartite_relation():
    data = random_graph(6, 7, 0.3)
    block = dense(data[KEY].edge_index, torch.ones(data.num_edges), (6, 7))
    matrix = torch.zeros(13, 13, dtype=torch.float64)
    matrix[:6, 6:], matrix[6:, :6] = block, block.T
    view = T.Diffusion(0.3)(data)[KEY]
    assert_near(
        dense(view.edge_index, view.edge_weight, (6, 7)), diffused(matrix, 0.3)[:6, 6:]
    )


def test_a_diffusion_notices_an_edit_in_place():
    data, transform = path(5), T.Diffusion()
    transform(data).edge_weight.zero_()
    assert transform(data).edge_weight.all()
    data.edge_index[1, 0] = 4
    assert transform(data).edge_index.equal(T.Diffusion()(data.clone()).edge_index)
    assert (0, 1) not in pair_set(transform(data).edge_index)
