import oracles
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_near, dense, random_graph
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

from torch_geometric_gcl import transforms as T


@pytest.mark.parametrize(('p', 'kept'), [(0, 1), (0.1, 0.9), (1, 0)])
@pytest.mark.parametrize('mode', ['col', 'row', 'all'])
def test_masking(p, kept, mode):
    x = T.FeatureMasking(p, mode)(Data(x=torch.ones(1000, 1000))).x
    assert x.mean() == pytest.approx(kept, abs=0.03 if p == 0.1 else 0)
    if p == 0.1:
        whole = [bool((x.amin(dim) == x.amax(dim)).all()) for dim in (0, 1)]
        assert whole == [mode == 'col', mode == 'row']


def test_noise_on_one_attribute_of_one_type():
    data = random_graph()
    data['user'].z, data['item'].z = torch.ones(13, 900), torch.ones(19, 2)
    view = T.FeatureNoise(0.3, attr='z', node_type='user')(data)
    assert view['user'].z.mean() == pytest.approx(1, abs=0.01)
    assert view['user'].z.std() == pytest.approx(0.3, abs=0.01)
    assert view['item'].z is data['item'].z


def test_missing_or_unfit_features_are_named():
    data = random_graph()
    data['user'].x = torch.ones(13, 2, dtype=torch.long)
    with pytest.raises(ValueError, match="'item' has no node features 'x'"):
        T.FeatureMasking(node_type='item')(data)
    with pytest.raises(TypeError, match="'x' must have a floating-point dtype"):
        T.FeatureNoise()(data)


@pytest.mark.parametrize('k', [3, 50])
def test_the_similarity_graph(k):
    data = random_graph()
    x = data['item'].x = torch.randn(19, 4) + 1
    x[5] = 0
    cosine = F.normalize(x.double()) @ F.normalize(x.double()).T
    kept = cosine * (cosine >= cosine.topk(min(k, 19)).values[:, -1:])
    factor = torch.where(kept.sum(1) > 0, kept.sum(1) ** -0.5, 0)
    transform = T.SimilarityGraph(k)
    old = Data(x, torch.zeros(2, 7, dtype=torch.long), edge_attr=torch.ones(7))
    views = transform(data), transform(old), transform(Batch.from_data_list([old] * 2))
    for edges in (views[0]['similar'], views[1], views[2][1]):
        weights = dense(edges.edge_index.flip(0), edges.edge_weight, (19, 19))
        assert_near(weights, factor[:, None] * kept * factor)
    assert len(data.edge_types) == 1 and 'edge_attr' in old
    assert not any('edge_attr' in view for view in views)


def test_ids_are_masked_only_by_a_given_id():
    data = Data(x=torch.arange(1, 201))
    with pytest.raises(TypeError, match="'fill_value'"):
        T.FeatureMasking(0.5, 'row')(data)
    for mode in ('row', 'col'):
        x = T.FeatureMasking(0.5, mode, fill_value=999)(data).x
        assert 70 < (x == 999).sum() < 130 and x.where(x != 999, data.x).equal(data.x)


def test_the_features_of_central_nodes_are_masked_more_rarely():
    index = to_undirected(torch.tensor([[0, 0, 0, 3], [1, 2, 3, 4]]))
    x = torch.cat([torch.eye(5)[:, [0, 1, 3]], -torch.ones(5, 1), torch.zeros(5, 1)], 1)
    wanted = oracles.gca_rates(0.3, torch.tensor([3.0, 1, 2, 8]).log())
    batch = Batch.from_data_list([Data(x, index)] * 3000)
    view = T.FeatureMasking(0.3, centrality='degree')(batch)
    masked = (view.x.view(3000, 5, 5) == 0).all(1).float().mean(0)
    assert (masked[:4] - wanted).abs().max() < 0.03 and view.x.isfinite().all()


@pytest.mark.parametrize('mode', ['col', 'row', 'all'])
def test_both_directions_of_an_edge_are_masked_alike(mode):
    index = torch.ones(30, 30).fill_diagonal_(0).nonzero().T
    data = Data(edge_index=index, edge_attr=torch.ones(870, 500), num_nodes=30)
    x = T.EdgeAttrMasking(0.3, mode)(data).edge_attr
    assert x.mean() == pytest.approx(0.7, abs=0.07)
    whole = [bool((x.amin(dim) == x.amax(dim)).all()) for dim in (0, 1)]
    assert whole == [mode == 'col', mode == 'row']
    by_pair = torch.zeros(30, 30, 500).index_put_(tuple(index), x)
    assert by_pair.equal(by_pair.transpose(0, 1))


def test_a_shuffle_stays_within_a_graph_and_a_type():
    kinds = torch.arange(40) % 2
    batch = Batch.from_data_list(
        [Data(x=torch.arange(40) + n, node_type=kinds) for n in (0, 40)]
    )
    x = T.FeatureShuffle()(batch).x
    assert x.sort().values.equal(batch.x) and (x != batch.x).sum() > 60
    assert (x // 40).equal(batch.batch) and (x % 2).equal(batch.node_type)
