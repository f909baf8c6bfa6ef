"""A view reaches the encoder, or there is an error."""

import copy

import pytest
import torch
import torch_geometric.transforms as P
from helpers import assert_near
from torch_geometric.data import Batch, Data, TemporalData
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN, MLP, GATv2Conv, GCNConv, SGConv

from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.nn import GraphContrast, InfoNCELoss


@pytest.fixture
def club():
    return KarateClub()[0]


def seeded(contrast, data):
    torch.manual_seed(1)
    return contrast(data)


@pytest.mark.parametrize('is_wrapped', [False, True])
@pytest.mark.parametrize('is_clean_first', [False, True])
@pytest.mark.parametrize('cls', [GCNConv, SGConv])
def test_a_cached_layer_sees_the_views_and_keeps_the_graph(
    club, cls, is_clean_first, is_wrapped
):
    plain = cls(34, 8)
    cached = cls(34, 8, cached=True)
    cached.load_state_dict(plain.state_dict())
    if is_clean_first:
        cached(club.x, club.edge_index)
    encoder = (lambda x, edges: cached(x, edges)) if is_wrapped else cached
    losses = (
        seeded(GraphContrast(x, T.EdgeDropout(0.5)), club) for x in (encoder, plain)
    )
    assert_near(*losses)
    assert cached.cached
    assert_near(*(conv(club.x, club.edge_index) for conv in (cached, plain)))


@pytest.mark.parametrize('inputs', [('x', 'adj_t'), None])
def test_a_sparse_matrix_is_thinned(club, inputs):
    conv, drop = GCNConv(34, 8), T.EdgeDropout(0.5)
    data = P.ToSparseTensor(remove_edge_index=inputs is None)(club)
    assert_near(
        seeded(GraphContrast(conv, drop, inputs=inputs), data),
        seeded(GraphContrast(conv, drop), club),
    )


def test_rows_are_matched_by_node(club):
    conv, first, second = GCNConv(34, 8), *(torch.randperm(34)[:20] for _ in range(2))
    views = lambda g: g.subgraph(first), lambda g: g.subgraph(second)
    both = [n for n in first.tolist() if n in second]
    rows = [
        conv(view(club).x, view(club).edge_index)[
            [nodes.tolist().index(n) for n in both]
        ]
        for view, nodes in zip(views, (first, second), strict=True)
    ]
    assert_near(GraphContrast(conv, views)(club), InfoNCELoss()(*rows))


def test_nodes_that_a_view_adds_are_left_out(club):
    conv, view = GCNConv(34, 8), P.VirtualNode()(club)
    wanted = InfoNCELoss()(
        conv(club.x, club.edge_index), conv(view.x, view.edge_index)[:34]
    )
    contrast = GraphContrast(conv, (None, P.VirtualNode()), inputs=('x', 'edge_index'))
    assert_near(contrast(club), wanted)


def test_rows_that_cannot_be_matched_are_refused(club):
    def cut(graph):
        return Data(graph.x[:20], graph.subgraph(torch.arange(20)).edge_index)

    with pytest.raises(ValueError, match='renumbers'):
        GraphContrast(GCNConv(34, 8), cut)(club)
    halves = (
        lambda g: g.subgraph(torch.arange(9)),
        lambda g: g.subgraph(torch.arange(9, 34)),
    )
    with pytest.raises(ValueError, match='none in common'):
        GraphContrast(GCNConv(34, 8), halves)(club)


@pytest.mark.parametrize(
    'encoder', [GCNConv(34, 8), GCN(34, 8, 2)], ids=['conv', 'model']
)
def test_the_encoder_gets_the_weights(club, encoder):
    club.edge_weight = 10 * torch.rand(156)
    h = encoder(club.x, club.edge_index, club.edge_weight)
    assert_near(GraphContrast(encoder, T.EdgeDropout(0))(club), InfoNCELoss()(h, h))


def test_only_a_layer_that_uses_edge_features_gets_them(club):
    club.edge_attr, mask = torch.rand(156, 9), T.EdgeAttrMasking(0.5)
    conv = GATv2Conv(34, 8, edge_dim=9)
    GraphContrast(conv, mask)(club).backward()
    assert conv.lin_edge.weight.grad.any()
    for encoder in (GATv2Conv(34, 8), GCN(34, 8, 2)):
        assert GraphContrast(encoder, T.EdgeDropout())(club) > 0
        with pytest.raises(ValueError, match=r"only \['edge_attr'\]"):
            GraphContrast(encoder, mask)(club)


@pytest.mark.parametrize('is_batch', [False, True])
@pytest.mark.parametrize(
    'view', [T.LayerwiseEdgeDropout(2, 0.9), T.SVDView(3)], ids=repr
)
def test_a_view_that_the_encoder_does_not_get(club, view, is_batch):
    conv, data = GCNConv(34, 8), Batch.from_data_list([club] * 2) if is_batch else club
    with pytest.raises(ValueError, match='no input of the encoder has changed'):
        GraphContrast(conv, view)(data)
    with pytest.raises(ValueError, match='which the encoder does not get'):
        GraphContrast(conv, P.Compose([view, T.FeatureMasking(0.5)]))(data)


def test_an_encoder_that_takes_the_layers_masks(club):
    conv = GCNConv(34, 8)

    def encoder(x, edge_index, edge_layer_mask):
        return conv(x, edge_index[:, edge_layer_mask[:, 0]])

    assert_near(
        seeded(GraphContrast(encoder, T.LayerwiseEdgeDropout(1, 0.5)), club),
        seeded(GraphContrast(conv, T.EdgeDropout(0.5)), club),
    )


def test_an_encoder_that_takes_the_graph(club):
    conv, mlp, drop = GCNConv(34, 8), MLP([34, 8]), T.EdgeDropout(0.5)
    assert_near(
        seeded(GraphContrast(lambda data: conv(data.x, data.edge_index), drop), club),
        seeded(GraphContrast(conv, drop), club),
    )
    for encoder in (mlp, lambda data: mlp(data.x)):
        with pytest.raises(ValueError, match='does not use what they change'):
            GraphContrast(encoder, drop)(club)


@pytest.mark.parametrize('view', [T.Diffusion(), T.SimilarityGraph(3)], ids=repr)
def test_a_view_that_is_not_random_needs_another(club, view):
    with pytest.raises(ValueError, match=r'always the same.*\(None, view\)'):
        GraphContrast(GCNConv(34, 8), view)(club)
    assert GraphContrast(GCNConv(34, 8), (None, view))(club) > 0


def test_without_views_the_encoder_needs_dropout(club):
    assert GraphContrast(GCN(34, 8, 2, dropout=0.5), None)(club) > 0
    with pytest.raises(ValueError, match='both sides are the same'):
        GraphContrast(GCN(34, 8, 2), None)(club)


def test_a_learned_view_is_trained_and_one_encoder_is_saved_once(club):
    class Shift(torch.nn.Linear):
        def forward(self, graph):
            return graph.update({'x': super().forward(graph.x)})

    contrast = GraphContrast(GCNConv(34, 8), (None, Shift(34, 34)))
    contrast(club).backward()
    assert [p.grad.any() for p in contrast.parameters()] == [True] * 4
    assert len(contrast.state_dict()) == 4


def test_views_that_agree_by_chance_are_no_error():
    data = Data(torch.randn(3, 2), torch.tensor([[0, 1], [1, 2]]))
    for p in (0.1, 0.5, 0.9):
        assert all(
            GraphContrast(GCNConv(2, 4), T.EdgeDropout(p))(data) > 0 for _ in range(30)
        )


def test_a_transform_that_edits_its_graph_leaves_the_users_alone(club):
    def noisy(graph):
        graph.x = graph.x + torch.randn(34, 34)
        return graph

    before = copy.deepcopy(club.to_dict())
    GraphContrast(GCNConv(34, 8), noisy)(club)
    assert before.keys() == set(club.keys()) and club.x.equal(before['x'])


def test_events():
    src, dst = torch.randint(20, (2, 60))
    events, x = TemporalData(src=src, dst=dst, t=torch.arange(60)), torch.randn(20, 3)
    conv, drop = GCNConv(3, 8), T.EdgeDropout(0.5)
    events.x = x
    assert_near(
        seeded(GraphContrast(conv, drop), events),
        seeded(GraphContrast(conv, drop), Data(x, events.edge_index)),
    )
