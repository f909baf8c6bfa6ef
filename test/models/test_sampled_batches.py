import pytest
import torch
from helpers import KEY, assert_near, random_graph
from torch_geometric.data import HeteroData
from torch_geometric.loader import LinkLoader, LinkNeighborLoader
from torch_geometric.typing import WITH_TORCH_SPARSE

import torch_geometric_gcl as gcl
from torch_geometric_gcl import models, ops
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.testing import check_model

RATES, RATED_BY = ('user', 'rates', 'book'), ('book', 'rated_by', 'user')
# Noise goes by a row's place in its batch, and all keys are all of the batch's.
SAME_ON_A_SAMPLE = {
    'SimGCL': {'noise': 0.0},
    'XSimGCL': {'noise': 0.0},
    'SGL': {'contrast_keys': 'batch', 'augmentation': 'RW', 'drop_rate': 0.3},
    'NCL': {'contrast_keys': 'batch', 'num_clusters': 5},
    'DirectAU': {'num_layers': 2},
    'RecDCL': {'embedding_dim': 8},
}
LEARNED = [
    name
    for name, cls in models.ZOO.items()
    if issubclass(cls, models.EmbeddingModel) and cls.task.name == 'ranking'
]


def amazon_book():
    """The layout of PyG's `AmazonBook` and `MovieLens100K`."""
    pairs, data = random_graph(90, 120, 0.02)[KEY].edge_index, HeteroData()
    data['user'].num_nodes, data['book'].x = 90, torch.randn(120, 2)
    data[RATES].edge_index, data[RATES].edge_label_index = pairs[:, 9:], pairs[:, :9]
    data[RATES].edge_label = torch.full((9,), 4.0)
    data[RATED_BY].edge_index = pairs[:, 9:].flip(0, 1)
    return data


def sample(data, fan_out, pyg=False):
    options = {'edge_label_index': RATES, 'neg_sampling': 'triplet', 'batch_size': 6}
    if not pyg:
        return next(iter(LinkLoader(data, NeighborSampler(data, fan_out), **options)))
    if not WITH_TORCH_SPARSE:
        pytest.skip('torch-sparse is not installed')
    return next(iter(LinkNeighborLoader(data, fan_out, **options)))


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
@pytest.mark.parametrize('pyg', [False, True], ids=['ours', 'LinkNeighborLoader'])
@pytest.mark.parametrize('name', LEARNED)
def test_unlimited_fan_out_gives_the_whole_graphs_loss(name, pyg):
    data, whole = amazon_book(), HeteroData()
    batch = sample(data, [-1] * 3, pyg)
    assert batch.num_nodes < data.num_nodes
    for node_type, store in batch.node_items():
        for key in {'src_index', 'dst_pos_index', 'dst_neg_index'} & set(store):
            whole[node_type][key] = store.n_id[store[key]]

    def result(batch):
        torch.manual_seed(1)
        model = models.ZOO[name](data, **SAME_ON_A_SAMPLE.get(name, {}))
        model.on_epoch_start(99)
        loss = sum(model.loss(batch).values())
        return loss, *torch.autograd.grad(loss, model.embedding)

    for actual, expected in zip(result(batch), result(whole), strict=True):
        assert_near(actual, expected, 1e-4)


def test_a_limited_fan_out_is_unbiased():
    data = amazon_book()
    model, total = models.LightGCN(data, embedding_dim=4), 0
    for _ in range(300):
        at = model.triplets(sample(data, [1]))
        total += ops.spmm(at.local(model.adj), at.table)[at.user] / 300
    assert_near(total, ops.spmm(model.adj, model.embedding)[at.node[at.user]], 0.15)


def test_training_on_samples_keeps_the_contract():
    check_model(models.LightGCN, num_layers=2, num_neighbors=[5, 5], batch_size=256)


@pytest.mark.filterwarnings('ignore:The model loses')
def test_pyg_type_names_work_as_they_are():
    run = gcl.train(
        'SGL', amazon_book(), epochs=1, num_neighbors=[3, 3, 3], progress=False
    )
    assert run.task.edge_type == RATES and 'recall@20' in run.metrics['test']


def test_our_datasets_fit_pygs_loaders():
    data = gcl.datasets.Demo(num_users=20)[0]
    loader = LinkLoader(data, NeighborSampler(data, [2]), data.edge_types[0])
    assert next(iter(loader)).raw_ids['user'][3] == 'user-3'


def test_an_unfit_batch_is_named():
    data = amazon_book()
    model = models.LightGCN(data)
    with pytest.raises(ValueError, match="neg_sampling='triplet'"):
        model.loss(next(iter(LinkLoader(data, NeighborSampler(data, [2]), RATES))))
    del data[RATED_BY]
    with pytest.raises(ValueError, match='ToUndirected'):
        model.loss(sample(data, [2]))
