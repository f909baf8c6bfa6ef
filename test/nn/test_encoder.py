import copy
import pickle

import oracles
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as PyG
from formulas import ITEMS, USERS, Case, as_dense, mean, next_seed
from helpers import KEY, assert_matches, assert_near
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import dropout_edge

from torch_geometric_gcl import nn, ops
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.nn import View

CPU = torch.device('cpu')


@pytest.fixture
def case(isolated):
    return Case()


def table():
    return torch.randn(USERS + ITEMS, 6)


def light(case, depth=2):
    return nn.LightEncoder().bind(case.data, depth, 6)


def rows(case, x):
    return x[torch.cat([case.u, case.i, case.j])]


def undirected(case):
    index = torch.stack([case.pairs[0], case.pairs[1] + USERS])
    return torch.cat([index, index.flip(0)], dim=1)


@pytest.mark.parametrize('nodes', ['triplets', 'all'])
@pytest.mark.parametrize(
    'make', [nn.LightEncoder, lambda: nn.ConvEncoder(nn.LightGCNConv())]
)
def test_it_is_a_stack_of_light_gcn_conv(case, nodes, make):
    encoder, conv = make().bind(case.data, 3, 6), nn.LightGCNConv()
    conv.fuse = False

    def stack(x):
        layers = [x]
        for _ in range(3):
            layers.append(conv(layers[-1], undirected(case)))
        return [*layers, mean(layers[1:3])]

    def ours(x):
        [z] = encoder(x, case.batch, View(nodes=nodes))
        return torch.stack([torch.cat([*h]) for h in (*z, z.mean(1, 3))])

    assert_matches(
        ours, lambda x: torch.stack([rows(case, h) for h in stack(x)]), table()
    )
    assert_matches(lambda x: encoder.readout(x, 1, 3), lambda x: stack(x)[-1], table())


def test_views_of_the_plain_graph_make_one_pass(case, monkeypatch):
    calls, propagate, x = [], ops.propagate, table()
    monkeypatch.setattr(
        ops, 'propagate', lambda *a, **k: calls.append(k) or propagate(*a, **k)
    )
    torch.manual_seed(1)
    views = light(case)(x, case.batch, View(), View(noise=0.1), View(noise=0.3))
    torch.manual_seed(1)
    seed = next_seed()
    assert len(calls) == 1
    for place, (z, noise) in enumerate(zip(views, (0, 0.1, 0.3), strict=True)):
        wanted = oracles.layers([case.adj] * 2, x.double(), noise, seed, place)
        assert_near(torch.cat([*z[-1]]), rows(case, wanted[2]))


@pytest.mark.parametrize(
    'conv', [SAGEConv(6, 6), SAGEConv(-1, 6), GATConv(6, 3, heads=2)], ids=str
)
def test_any_convolution(case, conv):
    encoder, x = nn.ConvEncoder(conv, 'relu').bind(case.data, 2, 6), table()
    first, second = encoder.convs
    assert not any(
        map(
            torch.equal,
            *(map(torch.Tensor.detach, [*c.parameters()][-1:]) for c in encoder.convs),
        )
    )
    wanted = second(first(x, undirected(case)).relu(), undirected(case))
    [z] = encoder(x, case.batch)
    assert_near(torch.cat([*z[2]]), rows(case, wanted))
    assert len([*encoder.parameters()]) == 2 * len([*first.parameters()])


def weigh(data):
    data[KEY].edge_weight = 1 + data[KEY].edge_index[1].float()
    return data


def thin(data):
    data[KEY].edge_index = dropout_edge(data[KEY].edge_index, 0.3)[0]
    return data


@pytest.mark.parametrize(
    'transform',
    [
        T.EdgeAddition(0.2),
        T.EdgeDropout(0.2),
        T.NodeDropout(0.2),
        T.KHopSubgraph(1),
        T.RandomWalkSubgraph(),
        T.RandomChoice([T.EdgeDropout(0.2), T.EdgeAddition(0.2)]),
        PyG.Compose([PyG.ToUndirected(), T.EdgeDropout(0.2)]),
        weigh,
        thin,
    ],
    ids=lambda transform: getattr(transform, '__name__', type(transform).__name__),
)
def test_a_view_propagates_over_what_the_transform_returns(case, transform):
    x = table()
    torch.manual_seed(3)
    [z] = light(case)(x, case.batch, View(transform))
    torch.manual_seed(3)
    store = transform(copy.copy(case.data))[KEY]
    matrix = torch.zeros(USERS, ITEMS).double()
    matrix[tuple(store.edge_index)] = store.get('edge_weight', torch.ones(())).double()
    assert not matrix.equal(case.matrix)
    adj = oracles.symmetric(oracles.normalized(matrix))
    assert_near(torch.cat([*z[2]]), rows(case, adj @ adj @ x.double()))


def test_pygs_transforms_of_one_node_type(case):
    encoder, plain = light(case), oracles.symmetric(case.matrix)
    two_hops = ((plain + plain @ plain) > 0).double().fill_diagonal_(0)
    for view, matrix in (
        (View(PyG.TwoHop()), two_hops),
        (View(PyG.AddSelfLoops(), homogeneous=True), plain + torch.eye(len(plain))),
    ):
        assert_near(
            as_dense(encoder.matrices(view, CPU)[0]), oracles.normalized(matrix)
        )


def test_a_view_lasts_an_epoch(case):
    encoder, view = light(case), View(T.LayerwiseEdgeDropout(2, 0.5))
    first, second = map(as_dense, encoder.matrices(view, CPU))
    assert not first.equal(second)
    twin, same_view = pickle.loads(pickle.dumps((encoder, view)))
    assert as_dense(twin.matrices(same_view, CPU)[0]).equal(first)
    encoder.on_epoch_start(2)
    assert not as_dense(encoder.matrices(view, CPU)[0]).equal(first)


@pytest.mark.parametrize(
    ('transform', 'cause'),
    [
        (T.EdgeDropout(0.0), 'no effect'),
        (PyG.NormalizeFeatures(), 'no effect'),
        (PyG.ToUndirected(), 'no effect'),
        (T.SVDView(), "'svd_source', which propagation would ignore"),
        (PyG.Compose([T.EdgeDropout(), T.SVDView()]), 'would ignore'),
        (T.FeatureMasking(), "no node features.*'noise'"),
        (T.SimilarityGraph(), 'no node features'),
        (T.MultiView([T.EdgeDropout()] * 2), 'not one graph'),
        (T.LayerwiseEdgeDropout(3), '3 layers, for 2'),
        (PyG.RemoveIsolatedNodes(), 'removes nodes'),
        (PyG.VirtualNode(), 'adds or removes nodes'),
    ],
    ids=str,
)
def test_a_view_without_effect_or_with_a_wrong_one_is_refused(case, transform, cause):
    with pytest.raises(ValueError, match=cause) as error:
        light(case)(table(), case.batch, View(transform))
    assert type(transform).__name__ in str(error.value)


def test_other_mistakes(case):
    view, encoder = View(T.EdgeDropout()), light(case)
    conv = nn.ConvEncoder(GCNConv(6, 6)).bind(case.data, 1, 6)
    for cause, mistake in {
        'given twice': lambda: encoder(table(), case.batch, view, view),
        'without a layer': lambda: light(case, 0)(table(), case.batch, View(noise=1)),
        r'bind\(data\)': lambda: nn.LightEncoder()(table(), case.batch),
        "'table'": lambda: encoder(table()[1:], case.batch),
        'no negatives': lambda: [
            *encoder(table(), case.batch, View(nodes='pairs'))[0][0]
        ],
        'weighs edges': lambda: conv(table(), case.batch, View(weigh)),
        'is cached': lambda: nn.ConvEncoder(GCNConv(6, 6, cached=True)),
        'returns 4 columns': lambda: nn.ConvEncoder(GCNConv(6, 4)).bind(
            case.data, 1, 6
        ),
    }.items():
        with pytest.raises(ValueError, match=cause):
            mistake()


@pytest.mark.parametrize('unit_rows', [False, True])
@pytest.mark.parametrize('nodes', ['triplets', 'all'])
def test_the_normalisation_of_light_gcn_plus_plus(case, unit_rows, nodes):
    encoder = nn.LightEncoder(0.6, -0.1, unit_rows).bind(case.data, 3, 6)
    plain = oracles.symmetric(case.matrix)
    degree = plain.sum(1).clamp(min=1)
    adj = degree[:, None] ** -0.6 * plain * degree**0.1

    def layers(x):
        out = [x]
        for _ in range(3):
            out.append(adj @ (F.normalize(out[-1]) if unit_rows else out[-1]))
        return torch.stack(out)

    def ours(x):
        [z] = encoder(x, case.batch, View(nodes=nodes))
        return torch.stack([torch.cat([*h]) for h in z])

    assert_matches(
        ours, lambda x: rows(case, layers(x).movedim(0, 1)).movedim(1, 0), table()
    )
    assert_matches(encoder.readout, lambda x: layers(x).mean(0), x := table())
    sent = plain @ encoder.messages(x).double() * degree[:, None] ** -0.6
    assert_near(sent, layers(x.double())[1:].mean(0))
    clean, noisy = encoder(x, case.batch, View(), View(noise=0.3))
    assert_near((noisy[1].user - clean[1].user).norm(dim=1), torch.full((24,), 0.3))


def test_a_spectral_start():
    case = Case()
    users, items = (x + 12 - x.mean() for x in map(case.matrix.sum, (1, 0)))
    u, sigma, vh = torch.linalg.svd(case.matrix / users.outer(items).sqrt())
    wanted = F.normalize((torch.cat([u[:, :4], vh[:4].T]) * sigma[:4])[:, 1:], eps=1e-6)
    found = nn.spectral_embedding(case.pairs, (USERS, ITEMS), 3)
    assert_near(found @ found.T, wanted @ wanted.T, 1e-3)
    assert not nn.spectral_embedding(case.pairs, (USERS, ITEMS), 40)[:, USERS:].any()
