import oracles
import pytest
import torch
from helpers import assert_near, random_graph
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE, LightGCN, to_hetero
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl.nn import GraphContrast
from torch_geometric_gcl.transforms import EdgeDropout, MultiView

DROP = EdgeDropout(0.4)


def check(contrast, data, nodes, encode, groups):
    torch.manual_seed(1)
    actual = contrast(data, nodes)
    torch.manual_seed(1)
    first, second = (encode(DROP(data)) for _ in range(2))
    expected = sum(
        oracles.nce(first[name].double(), second[name].double(), n, n, 0.3).mean()
        for name, n in groups
    )
    assert_near(actual, expected)
    weights = list(contrast.parameters())
    grads = (torch.autograd.grad(loss, weights) for loss in (actual, expected))
    for ours, theirs in zip(*grads, strict=True):
        assert_near(ours, theirs)


@pytest.mark.parametrize('transform', [DROP, MultiView([DROP] * 2)], ids=['one', 'two'])
def test_a_homogeneous_encoder(transform):
    data = Data(x=torch.randn(20, 3), edge_index=torch.randint(20, (2, 60)))
    model, head = GCN(3, 8, 2), torch.nn.Linear(8, 4)
    contrast = GraphContrast(model, transform, 0.3, projector=head)

    def encode(view):
        return [head(model(view.x, view.edge_index))]

    some, others = torch.tensor([3, 9, 3, 1]), torch.arange(10, 20)
    check(contrast, data, None, encode, [(0, torch.arange(20))])
    check(contrast, data, [some, others], encode, [(0, some.unique()), (0, others)])


def test_a_heterogeneous_encoder():
    data = ToUndirected()(random_graph())
    data['user'].x, data['item'].x = torch.randn(13, 3), torch.randn(19, 3)
    model = to_hetero(GraphSAGE(3, 8, 2), data.metadata())
    contrast = GraphContrast(model, DROP, 0.3)

    def encode(view):
        return model(view.x_dict, view.edge_index_dict)

    groups = {'user': torch.arange(13), 'item': torch.arange(19)}
    check(contrast, data, None, encode, groups.items())
    groups = {'user': torch.arange(4), 'item': torch.arange(5, 9)}
    check(contrast, data, groups, encode, groups.items())
    with pytest.raises(ValueError, match="'nodes' must map some of.*'user'"):
        contrast(data, {'usr': torch.arange(2)})


def test_an_encoder_without_features():
    data = Data(edge_index=torch.randint(20, (2, 60)), num_nodes=20)
    model = LightGCN(20, 4, 2)
    with pytest.raises(ValueError, match="no 'x'.*'inputs'"):
        GraphContrast(lambda x, edge_index: x, DROP)(data)
    contrast = GraphContrast(model.get_embedding, DROP)
    contrast(data).backward()
    assert model.embedding.weight.grad.any(1).all()
    with pytest.raises(IndexError, match="'nodes'"):
        contrast(data, torch.tensor([20]))
