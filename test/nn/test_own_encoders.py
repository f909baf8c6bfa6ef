"""What `GraphContrast` and the layers make of the usual forms of a PyG pipeline."""

import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import KEY, REVERSE, assert_near, random_graph
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GAT, GCN, GIN, GCNConv, HeteroConv, LightGCN
from torch_geometric.utils import to_torch_csr_tensor

import torch_geometric_gcl as gcl
from torch_geometric_gcl import nn, ops
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.transforms import EdgeDropout

DROP = EdgeDropout(0.3)


def karate(**attributes):
    return KarateClub()[0].update(attributes)


def spy():
    """Returns a loss, and the list of the arguments that it has got."""
    calls = []

    def loss(x, y, node):
        calls.append((x, y, node))
        return (x * y).sum()

    return loss, calls


def test_the_recipe_against_its_formula():
    data, seen = karate(), []
    weight = torch.randn(34, 5, requires_grad=True)

    def encoder(x, edge_index):
        seen.append((x, edge_index))
        return x @ weight

    found = nn.GraphContrast(encoder)(data)
    z = [x.double() @ weight.double() for x, _ in seen]
    first, second = (F.normalize(x - x.mean(0)) for x in z)
    expected = F.cross_entropy(first @ second.T / 0.7, torch.arange(34))
    assert_near(found, expected)
    assert_near(*(torch.autograd.grad(x, weight)[0] for x in (found, expected)))
    for x, edge_index in seen:
        assert 40 < edge_index.size(1) < 116 and 6 < x.sum() < 28


def test_the_recipe_leaves_a_few_features_whole():
    data, seen = karate(), []
    data.x = torch.rand(34, 3)
    encoder = GIN(3, 8, 1)
    nn.GraphContrast(lambda x, edge_index: seen.append(x) or encoder(x, edge_index))(
        data
    )
    assert len(seen) == 2 and all(x.equal(data.x) for x in seen)


def test_the_recipe_has_no_weights_and_a_bounded_cost():
    data = Data(edge_index=torch.randint(3000, (2, 9000)), num_nodes=3000)
    model, (loss, calls) = LightGCN(3000, 4, 2), spy()
    contrast = nn.GraphContrast(model.get_embedding, loss=loss)
    contrast(data)
    assert len(calls[0][2].unique()) == 1024
    assert [*contrast.parameters()] == [*model.parameters()]


def test_views_feed_batch_statistics_only_in_pretraining():
    data, encoder = karate(), GIN(34, 8, 2, norm='batch_norm')
    batch, contrast = Batch.from_data_list([data, data]), nn.GraphContrast(encoder)
    mean = encoder.norms[0].module.running_mean
    for _ in range(2):
        before = mean.clone()
        contrast(batch)
        assert not mean.equal(before)
    encoder(batch.x, batch.edge_index)
    before = mean.clone()
    contrast(batch).backward()
    assert mean.equal(before)
    with pytest.raises(ValueError, match='before the pooling'):
        nn.GraphContrast(lambda *inputs: encoder(*inputs).sum(0, True))(batch)


def test_the_parameters_include_those_of_a_methods_module():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = GCNConv(34, 4)
            self.contrast = nn.GraphContrast(
                self.encode, DROP, projector=torch.nn.Linear(4, 4)
            )

        def encode(self, x, edge_index):
            return self.conv(x, edge_index)

    model = Model().train()
    assert {*model.contrast.parameters()} == {*model.parameters()}
    assert len([*model.contrast.parameters()]) == len(model.state_dict()) == 4


@pytest.mark.parametrize('negatives', [None, 'triplet'])
def test_a_link_batch_contrasts_the_ends_of_its_pairs(negatives):
    data, (loss, calls) = karate(), spy()
    sampler = NeighborSampler(data, [-1, -1])
    batch = LinkLoader(data, sampler, neg_sampling=negatives)([3, 100])
    nn.GraphContrast(GCN(34, 4, 2), DROP, loss)(batch)
    ends = {*data.edge_index[:, [3, 100]].flatten().tolist()}
    ends |= {*batch.n_id[batch.dst_neg_index].tolist()} if negatives else set()
    assert {*calls[0][2].tolist()} == ends


def test_optional_arguments_get_the_views_attributes_but_no_labels():
    data, seen = karate(edge_time=torch.arange(156)), []

    def encoder(x, edge_index, edge_time=None, y=None):
        seen.append((edge_index, edge_time, y))
        return torch.randn(34, 3)

    nn.GraphContrast(encoder, DROP)(data)
    edge_index, time, y = seen[0]
    assert data.edge_index[:, time].equal(edge_index) and y is None

    graph = random_graph()
    graph[KEY].time = torch.arange(graph.num_edges)

    def by_type(edge_index_dict, time_dict=None):
        assert graph[KEY].edge_index[:, time_dict[KEY]].equal(edge_index_dict[KEY])
        return {'user': torch.randn(13, 3)}

    assert nn.GraphContrast(by_type, DROP)(graph) > 0


def test_named_inputs_reach_the_arguments_of_their_names():
    data = karate(edge_attr=torch.randn(156, 3, requires_grad=True))
    encoder = GAT(34, 8, 2, edge_dim=3)
    nn.GraphContrast(encoder, DROP, inputs=('x', 'edge_index', 'edge_attr'))(
        data
    ).backward()
    assert data.edge_attr.grad.any()


def test_more_layers_than_hops_are_refused():
    data = karate()
    batch = NodeLoader(data, NeighborSampler(data, [3]))([0, 1])
    with pytest.raises(ValueError, match='3 layers, and the batch only 1 hop'):
        nn.GraphContrast(GCN(34, 4, 3), DROP)(batch)
    first, second = GCNConv(34, 4), GCNConv(34, 4)
    side_by_side = nn.GraphContrast(
        lambda x, edges: first(x, edges) + second(x, edges), DROP
    )
    assert side_by_side(batch) > 0

    graph = random_graph()
    graph[REVERSE].edge_index = graph[KEY].edge_index.flip(0)
    batch = LinkLoader(
        graph, NeighborSampler(graph, [-1]), KEY, neg_sampling='triplet'
    )([0])
    with pytest.raises(ValueError, match='3 layers, and the batch only 1 hop'):
        gcl.models.LightGCN(graph, num_layers=3).loss(batch)


def test_a_lazy_review_layer_takes_its_widths_from_its_input():
    inputs = (
        torch.randn(6, 5),
        torch.randint(6, (2, 20)),
        torch.randint(3, (20,)),
        torch.randn(20, 7),
    )
    lazy, fixed = (
        nn.ReviewConv(-1, 4, 3, edge_dim=-1),
        nn.ReviewConv(5, 4, 3, edge_dim=7),
    )
    loaded = copy.deepcopy(lazy)
    expected = lazy(*inputs)
    for conv in (fixed, loaded):
        conv.load_state_dict(lazy.state_dict())
        assert conv(*inputs).equal(expected)


@pytest.mark.filterwarnings('ignore:Sparse')
@pytest.mark.parametrize('kind', [nn.RelationAwareConv, nn.PathAttentionConv])
def test_a_relation_layer_takes_one_relation_or_a_matrix(kind):
    x, index = torch.randn(6, 4), (torch.rand(6, 6) < 0.5).nonzero().T
    types, key = torch.randint(3, index[0].shape), ('a', 'to', 'a')
    conv = kind(4, 1)
    found = HeteroConv({key: conv})({'a': x}, {key: index})['a']
    assert_near(found, conv(x, index, 0 * types))
    assert_near(conv(x, to_torch_csr_tensor(index.flip(0), size=6)), found)
    conv = kind(4, 3)
    adj_t = to_torch_csr_tensor(index.flip(0), types, size=6)
    assert_near(conv(x, adj_t), conv(x, index, types))
    with pytest.raises(ValueError, match="'edge_type'"):
        conv(x, index)


def test_mcclk_takes_an_edge_type_for_each_relation():
    data, triples = random_graph(), torch.randint(25, (2, 60))
    data['item'].entity, data['thing'].num_nodes = torch.arange(19), 25
    typed, apart = copy.copy(data), copy.copy(data)
    typed['thing', 'to', 'thing'].update(
        {'edge_index': triples, 'edge_type': torch.arange(60) // 30}
    )
    for name, half in zip('ab', triples.chunk(2, 1), strict=True):
        apart['thing', name, 'thing'].edge_index = half
    models = [gcl.models.MCCLK(x, embedding_dim=4).eval() for x in (typed, apart)]
    models[1].load_state_dict(models[0].state_dict())
    assert_near(models[1]()[1], models[0]()[1])

    del data['item'].entity
    data['item', 'by', 'thing'].edge_index = triples % 19
    assert gcl.models.MCCLK(data, edge_type=KEY)()[1].isfinite().all()


def test_top_k_leaves_out_the_pairs_of_an_edge_index():
    query, key, pairs = (
        torch.randn(13, 4),
        torch.randn(19, 4),
        random_graph()[KEY].edge_index,
    )
    scores = (query @ key.T).index_put(tuple(pairs), torch.tensor(-torch.inf))
    expected, rows = scores.topk(3).indices, torch.tensor([7, 2])
    assert ops.top_k(query, key, 3, exclude=EdgeIndex(pairs.contiguous()))[1].equal(
        expected
    )
    assert ops.top_k(query[rows], key, 3, exclude=pairs, rows=rows)[1].equal(
        expected[rows]
    )
