import copy

import oracles
import pytest
import torch
from helpers import KEY, REVERSE, assert_matches, assert_near, dense, random_index
from torch_geometric import EdgeIndex
from torch_geometric.nn import HeteroConv, LGConv, LightGCN, to_hetero
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.nn import LightGCNConv, bipartite_adjacency

FORMATS = ['index', 'EdgeIndex', 'coo', 'csr', 'csc', 'CSR', 'SparseTensor']


def arguments(form, index, weight, size):
    """The graph of `size[0]` sources and `size[1]` targets, in one format."""
    if form == 'index':
        return index, weight
    if form == 'EdgeIndex':
        return EdgeIndex(index, sparse_size=size), weight
    if form == 'CSR':
        return (ops.CSR(index.flip(0), weight, size=size[::-1]),)
    if form == 'SparseTensor':
        if not WITH_TORCH_SPARSE:
            pytest.skip('torch-sparse is not installed')
        return (SparseTensor.from_edge_index(index, weight, size).t(),)
    coo = torch.sparse_coo_tensor(index.flip(0), weight, size[::-1])
    return (coo if form == 'coo' else getattr(coo, f'to_sparse_{form}')(),)


@pytest.mark.parametrize('form', FORMATS)
@pytest.mark.parametrize('size', [(2, 3), (9, 6), (6, 9)])
@pytest.mark.parametrize('fuse', [True, False])
def test_a_bipartite_graph(form, size, fuse):
    index, conv = random_index(*size, 2 * size[0]), LightGCNConv()
    conv.fuse = fuse

    def ours(x, weight):
        pair = x, torch.empty(size[1], 1)
        return conv(pair, *arguments(form, index, weight, size))

    assert_matches(
        ours,
        lambda x, weight: oracles.normalized(dense(index, weight, size)).T @ x,
        torch.randn(size[0], 7),
        torch.rand(index.size(1)) + 0.1,
    )


@pytest.mark.parametrize('normalize', [True, False])
@pytest.mark.parametrize('weighted', [True, False])
@pytest.mark.parametrize('shape', [(8, 5), (3, 8, 5)])
@pytest.mark.parametrize(
    'options', [{}, {'flow': 'target_to_source'}, {'aggr': 'mean'}], ids=str
)
def test_it_equals_lg_conv(normalize, weighted, shape, options):
    index, weight = random_index(8, 8, 20), torch.rand(20) if weighted else None
    ours, theirs = (cls(normalize, **options) for cls in (LightGCNConv, LGConv))
    assert_matches(
        lambda x: ours(x, index, weight),
        lambda x: theirs(x, index, weight.double() if weighted else None),
        torch.randn(shape),
    )


def test_it_stands_in_within_pyg_light_gcn():
    index, model = random_index(8, 8, 20), LightGCN(8, 4, num_layers=2)
    expected = model.get_embedding(index)
    model.convs = torch.nn.ModuleList(LightGCNConv() for _ in range(2))
    assert_near(model.get_embedding(index), expected)


class OneLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = LightGCNConv()

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


@pytest.mark.parametrize('size', [(2, 3), (3, 2)])
@pytest.mark.parametrize('wrapper', ['HeteroConv', 'to_hetero'])
def test_heterogeneous_wrappers(size, wrapper):
    index = torch.tensor([[0, 0, 1, 1], [0, 1, 1, 2]])
    index = index if size[0] == 2 else index.flip(0)
    edges = {KEY: index, REVERSE: index.flip(0)}
    if wrapper == 'HeteroConv':
        model = HeteroConv({key: LightGCNConv() for key in edges})
    else:
        model = to_hetero(OneLayer(), (['user', 'item'], list(edges)))

    def ours(x):
        out = model(dict(zip(['user', 'item'], x.split(size), strict=True)), edges)
        return torch.cat([out['user'], out['item']])

    adj = oracles.symmetric(oracles.normalized(dense(index, torch.ones(4), size)))
    assert_matches(ours, adj.matmul, torch.randn(5, 3))
    assert_near(ops.spmm(bipartite_adjacency(index, size), torch.eye(5)), adj)


def test_the_cache_notices_a_changed_graph():
    conv, index, x = LightGCNConv(), random_index(8, 8, 20), torch.randn(8, 3)
    with torch.inference_mode():
        conv(x, index)
    conv(x.requires_grad_(), index).sum().backward()
    index.numpy()[1] = index.numpy()[1, ::-1].copy()  # Unseen by version counters.
    assert_near(conv(x, index), LGConv()(x, index))
    more = torch.randn(11, 3)
    assert_near(copy.deepcopy(conv)(more, index), LGConv()(more, index))


def test_off_the_host_the_cache_goes_by_versions(monkeypatch):
    monkeypatch.setattr('torch_geometric_gcl._utils.check.on_host', lambda value: False)
    conv, index, x = LightGCNConv(), random_index(8, 8, 20), torch.randn(8, 3)
    for _ in range(2):
        assert_near(conv(x, index), LGConv()(x, index))
        index[1] = index[1].roll(1)


def test_zero_degrees_keep_gradients_finite():
    index = torch.tensor([[0, 1, 1], [0, 0, 1]])
    weight = torch.tensor([1.0, 0.0, 0.0], requires_grad=True)
    out = LightGCNConv()((torch.ones(2, 2), torch.ones(3, 2)), index, weight)
    out.sum().backward()
    assert out.tolist() == [[1, 1], [0, 0], [0, 0]]
    assert weight.grad.isfinite().all()


def test_no_edges():
    out = LightGCNConv()(torch.ones(3, 2), torch.empty(2, 0, dtype=torch.long))
    assert out.equal(torch.zeros(3, 2))


def test_it_compiles():
    conv, index, x = LightGCNConv(), random_index(8, 8, 20), torch.randn(8, 3)
    compiled = torch.compile(conv, backend='eager', fullgraph=True)
    assert_near(compiled(x, index), LGConv()(x, index))


def test_bad_input_is_named():
    conv, x, index = LightGCNConv(), torch.ones(3, 2), torch.tensor([[0], [1]])
    with pytest.raises(IndexError, match='edge_index'):
        conv(x, index + 2)
    with pytest.raises(TypeError, match="'edge_index'"):
        conv(x, index.float())
    with pytest.raises(ValueError, match="'edge_weight'"):
        conv(x, index, torch.ones(2))
    with pytest.raises(ValueError, match="'x'"):
        conv(torch.ones(3), index)
    malformed = torch.sparse_csr_tensor([0, 9, 1, 1], [0], [1.0], (3, 3))
    with pytest.raises(ValueError, match="'ptr'"):
        conv(x, malformed)
