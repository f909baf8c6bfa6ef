"""Every transform on the graphs that PyG users have, drawn at random. Nodes and edges
carry codes, by which their attributes can be followed."""

import copy

import pytest
import torch
import torch_geometric.transforms as P
from helpers import pair_set
from torch_geometric.data import Batch, Data, HeteroData, TemporalData
from torch_geometric.loader import DataLoader, NodeLoader
from torch_geometric.utils import to_edge_index

from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.loader import NeighborSampler

KEY = 'u', 'r', 'i'
TRANSFORMS = {
    'EdgeDropout': T.EdgeDropout(0.4),
    'EdgeDropout exact': T.EdgeDropout(0.4, exact=True),
    'EdgeDropout apart': T.EdgeDropout(0.4, symmetric=False),
    'EdgeDropout central': T.EdgeDropout(0.4, centrality='pagerank'),
    'NodeDropout': T.NodeDropout(0.3),
    'NodeDropout exact': T.NodeDropout(0.3, exact=True),
    'LayerwiseEdgeDropout': T.LayerwiseEdgeDropout(2, 0.4),
    'EdgeAddition': T.EdgeAddition(0.6),
    'RandomWalkSubgraph': T.RandomWalkSubgraph(3),
    'KHopSubgraph': T.KHopSubgraph(1),
    'FeatureMasking': T.FeatureMasking(0.4),
    'FeatureMasking central': T.FeatureMasking(0.4, centrality='eigenvector'),
    'FeatureNoise': T.FeatureNoise(),
    'FeatureShuffle': T.FeatureShuffle(),
    'EdgeAttrMasking': T.EdgeAttrMasking(0.4),
    'SVDView': T.SVDView(2),
    'SimilarityGraph': T.SimilarityGraph(2),
    'Diffusion': T.Diffusion(k=3),
    'RandomChoice': T.RandomChoice(
        [T.NodeDropout(0.3), T.EdgeAddition(0.5), T.FeatureMasking(0.5)], k=2
    ),
}
REPLACING = 'SimilarityGraph', 'Diffusion'
ADDING = *REPLACING, 'SVDView', 'LayerwiseEdgeDropout'
every = pytest.mark.parametrize('name', TRANSFORMS)


def draw_size():
    """Small graphs, among them those with one edge, none, or one for each node."""
    nodes = int(torch.randint(2, 9, ()))
    return nodes, [0, 1, nodes, nodes, 3 * nodes][int(torch.randint(5, ()))]


def dress_nodes(store, size):
    store.x, store.node_code = torch.rand(size, 3) + 1, torch.randperm(size)


def dress_edges(store, count, sources, targets):
    cells = torch.randperm(sources * targets)[:count]
    store.edge_index = torch.stack([cells // targets, cells % targets])
    store.edge_attr = torch.rand(len(cells), 2) + 1
    store.edge_code = torch.rand(len(cells), dtype=torch.float64) + 1


def plain():
    (nodes, edges), data = draw_size(), Data(y=torch.randint(9, (1,)))
    dress_nodes(data, nodes), dress_edges(data, edges, nodes, nodes)
    data.train_mask = torch.rand(nodes) < 0.5
    return data


def hetero():
    (users, edges), items, data = draw_size(), draw_size()[0], HeteroData()
    dress_nodes(data['u'], users), dress_nodes(data['i'], items)
    dress_edges(data[KEY], edges, users, items)
    data.y = torch.randint(9, (1,))
    return data


def batch_of(make):
    return Batch.from_data_list([make() for _ in range(int(torch.randint(1, 5, ())))])


def sampled():
    data = Data()
    dress_nodes(data, 12), dress_edges(data, 30, 12, 12)
    loader = NodeLoader(data, NeighborSampler(data, [2, 2]), batch_size=2, shuffle=True)
    return next(iter(loader))


def with_empty_graph():
    empty = Data(y=torch.tensor([3]), train_mask=torch.ones(0, dtype=torch.bool))
    dress_nodes(empty, 0), dress_edges(empty, 0, 1, 1)
    return Batch.from_data_list([plain(), empty, plain()])


def with_loops():
    data = batch_of(plain)
    loops = torch.arange(data.num_nodes).expand(2, -1)
    data.edge_index = torch.cat([data.edge_index, loops], dim=1)
    data.edge_attr = torch.rand(data.edge_index.size(1), 2) + 1
    data.edge_code = torch.rand(data.edge_index.size(1), dtype=torch.float64) + 1
    return data


def undirected(data):
    """PyG's own guess would take a label or `ptr` for an attribute of the edges."""
    store = data.stores[0]
    aside = {name: store.pop(name) for name in ('y', 'ptr') if name in store}
    data = P.ToUndirected(reduce='max')(data)
    data.stores[0].update(aside)
    return data


CONTAINERS = {
    'Data': plain,
    'HeteroData': hetero,
    'Batch': lambda: batch_of(plain),
    'HeteroBatch': lambda: batch_of(hetero),
    'an empty graph': with_empty_graph,
    'sampled': sampled,
    'undirected Batch': lambda: undirected(batch_of(plain)),
    'undirected HeteroBatch': lambda: undirected(batch_of(hetero)),
    'loops after all edges': with_loops,
    'a view': lambda: T.EdgeAddition(0.5)(T.NodeDropout(0.3)(batch_of(plain))),
}


def tensors(data):
    return {
        (store._key, name): value.tolist()
        for store in data.stores
        for name, value in store.items()
        if torch.is_tensor(value)
    }


def edges(store):
    return list(zip(*store.edge_index.tolist(), store.edge_code.tolist(), strict=True))


def check_view(name, data, view):
    assert type(view).__name__ == type(data).__name__
    before, after = tensors(data), tensors(view)
    for key in before:
        if key[1] in ('y', 'node_code', 'train_mask', 'batch', 'ptr', 'n_id'):
            assert after[key] == before[key]
    assert view.validate()
    for store in view.edge_stores:
        count = store.edge_index.size(1)
        sizes = {
            len(x)
            for k, x in store.items()
            if k.startswith('edge_') and 'index' not in k
        }
        assert sizes <= {count}
        if name not in REPLACING:
            old = data if store._key is None else data[store._key]
            assert {edge for edge in edges(store) if edge[2]} <= set(edges(old))


@every
@pytest.mark.parametrize('container', CONTAINERS)
def test_a_view_is_a_sound_graph(name, container):
    for seed in range(8):
        torch.manual_seed(seed)
        data = CONTAINERS[container]()
        before = tensors(data)
        view = TRANSFORMS[name](data)
        assert tensors(data) == before
        check_view(name, data, view)
        if (
            container.startswith('undirected')
            and 'apart' not in name
            and name != 'SimilarityGraph'
        ):
            there, back = view.edge_stores[0], view.edge_stores[-1]
            assert pair_set(there.edge_index) == pair_set(back.edge_index.flip(0))
        is_stale = container.startswith(('undirected', 'loops'))
        if isinstance(data, Batch) and not (is_stale and name.startswith('Feature')):
            parts = view.to_data_list()
            assert all(part.validate() for part in parts)
            assert tensors(Batch.from_data_list(parts)) == tensors(view)


@every
@pytest.mark.parametrize('make', [plain, hetero])
def test_views_collate(name, make):
    graphs = [make() for _ in range(12)]
    views = [TRANSFORMS[name](graph) for graph in graphs]
    assert len(list(DataLoader(views, 4))) == 3
    if name not in ADDING:
        for pair in ([views[0], graphs[1]], [graphs[1], views[0]]):
            batch = Batch.from_data_list(pair)
            assert batch.num_edges == sum(graph.num_edges for graph in pair)


@pytest.mark.filterwarnings('ignore:Unable to accurately infer')
def test_a_view_of_bare_edges_keeps_its_size_and_collates():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 4]]))
    view = T.EdgeDropout(1)(data)
    batch = Batch.from_data_list([view, data])
    assert view.num_nodes == 5 and batch.edge_index.tolist() == [[5, 6], [6, 9]]
    parts = T.KHopSubgraph(1, 0)(Batch.from_data_list([data] * 2)).to_data_list()
    assert [part.num_nodes for part in parts] == [5, 5]


@every
@pytest.mark.parametrize(
    'layout',
    [torch.sparse_csr, torch.sparse_coo, None],
    ids=['CSR', 'COO', 'SparseTensor'],
)
@pytest.mark.parametrize('is_alone', [False, True])
def test_a_sparse_matrix_changes_as_the_edges_do(name, layout, is_alone):
    data = Data()
    dress_nodes(data, 9), dress_edges(data, 30, 9, 9)
    data.edge_weight = torch.rand(30) + 1
    data = P.ToSparseTensor(remove_edge_index=False, layout=layout)(data)
    bare, given = copy.copy(data), copy.copy(data)
    del bare.adj_t
    if is_alone:
        del given.edge_index
    views = []
    for graph in (bare, given):
        torch.manual_seed(1)
        views.append(TRANSFORMS[name](graph))
    wanted, view = views
    assert set(view.keys()) - {'adj_t'} == set(wanted.keys()) - (
        {'edge_index'} if is_alone else set()
    )
    assert type(view.adj_t) is type(data.adj_t)
    index, weight = to_edge_index(view.adj_t)
    found = zip(*index.flip(0).tolist(), weight.tolist(), strict=True)
    assert set(found) == set(
        zip(*wanted.edge_index.tolist(), wanted.edge_weight.tolist(), strict=True)
    )
    if is_alone and name not in REPLACING:
        view.edge_index = index.flip(0)
        assert sorted(edges(view)) == sorted(edges(wanted))


def test_a_matrix_that_cannot_follow_is_named():
    data = P.ToSparseTensor(remove_edge_index=False)(
        P.AddSelfLoops()(Data(torch.ones(3, 1), torch.tensor([[0], [1]])))
    )
    data.edge_index = data.edge_index[:, :2]
    with pytest.raises(ValueError, match="'adj_t' and 'edge_index' hold different"):
        T.EdgeDropout()(data)
    with pytest.raises(TypeError, match="'adj' must be sparse"):
        T.EdgeDropout()(Data(torch.ones(3, 1), data.edge_index, adj=torch.eye(3)))


@every
def test_events_stay_events_in_order(name):
    count, time = 40, torch.arange(100, 140)
    events = TemporalData(
        src=torch.randint(10, (count,)),
        dst=torch.randint(10, 30, (count,)),
        t=time,
        msg=torch.rand(count, 3) + 1,
        code=time.float(),
        x=torch.rand(30, 3),
    )
    if name in REPLACING:
        with pytest.raises(TypeError, match="'t'.*TemporalData"):
            TRANSFORMS[name](events)
        return
    before = tensors(events)
    view = TRANSFORMS[name](events)
    assert isinstance(view, TemporalData) and before == tensors(events) != tensors(view)
    assert (view.t.diff() >= 0).all() and 100 <= view.t.min() <= view.t.max() < 140
    assert view.src.max() < 10 <= view.dst.min() and len(view.msg) == len(view)
    old = view.code > 0
    for key in ('src', 'dst', 't'):
        assert view[key][old].equal(events[key][view.code[old].long() - 100])
