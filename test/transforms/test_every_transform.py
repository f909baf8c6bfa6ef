"""What all the transforms promise, on every kind of graph."""

import copy
import pickle

import pytest
import torch
from helpers import KEY, REVERSE, pair_set, random_graph
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader, LinkLoader
from torch_geometric.transforms import Compose
from torch_geometric.utils import to_undirected

from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.loader import NeighborSampler

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
CASES = {
    'EdgeDropout': {'p': 0.5},
    'NodeDropout': {'p': 0.3},
    'LayerwiseEdgeDropout': {'num_layers': 2, 'p': 0.5},
    'EdgeAddition': {'p': 0.5},
    'RandomWalkSubgraph': {'walk_length': 4, 'seed_ratio': 0.2},
    'KHopSubgraph': {'num_hops': 1, 'seed_ratio': 0.1},
    'FeatureMasking': {'p': 0.5, 'mode': 'all'},
    'FeatureNoise': {},
    'FeatureShuffle': {},
    'EdgeAttrMasking': {'p': 0.5, 'attr': 'edge_code', 'mode': 'all'},
    'SVDView': {'rank': 3, 'num_iterations': 0},
}
every = pytest.mark.parametrize('name', CASES)


def make(name, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)
    return getattr(T, name)(**{**CASES[name], **options}, generator=generator)


def dress(store, index):
    """Gives each edge a code, and as many supervision edges as there are edges."""
    store.edge_index = index[:, torch.randperm(index.size(1))]
    store.edge_attr = store.edge_index.T.double() + 1
    store.edge_code = torch.rand(index.size(1), 3)
    store.edge_note = [str(pair) for pair in store.edge_index.T.tolist()]
    store.edge_label_index, store.edge_label = index, torch.rand(index.size(1))


def hetero():
    data = random_graph(17, 23)
    pairs = data[KEY].edge_index
    dress(data[KEY], pairs), dress(data[REVERSE], pairs.flip(0))
    del data[REVERSE].edge_label_index, data[REVERSE].edge_label
    data['user'].x, data['item'].x = torch.rand(17, 4), torch.rand(23, 6)
    return data


def homogeneous():
    data = Data(x=torch.rand(30, 4))
    dress(data, to_undirected(torch.randint(30, (2, 60))))
    return data


def sampled():
    data = hetero()
    del data[KEY].edge_note, data[REVERSE].edge_note
    loader = LinkLoader(data, NeighborSampler(data, [4, 4]), KEY, batch_size=9)
    return next(iter(loader))


GRAPHS = {
    'Data': homogeneous,
    'HeteroData': hetero,
    'Batch': lambda: Batch.from_data_list([homogeneous() for _ in range(3)]),
    'HeteroBatch': lambda: Batch.from_data_list([hetero() for _ in range(3)]),
    'sampled': sampled,
}


def content(data):
    return [
        {
            name: value.tolist() if torch.is_tensor(value) else value
            for name, value in store.items()
        }
        for store in data.stores
    ]


def test_the_cases_are_all_of_them():
    assert {
        *CASES,
        'Diffusion',
        'MultiView',
        'RandomChoice',
        'SimilarityGraph',
        'TemporalSplit',
        'WeighByAge',
        'AttributesAsUsers',
    } == set(T.__all__)


@every
@pytest.mark.parametrize('kind', GRAPHS)
def test_a_view_is_seeded_and_leaves_its_input_intact(name, kind):
    data = GRAPHS[kind]().to(DEVICE)
    before, state = copy.deepcopy(content(data)), torch.get_rng_state()
    view, again, other = (make(name, seed)(data) for seed in (1, 1, 2))
    assert content(data) == before != content(view)
    assert content(view) == content(again) != content(other)
    assert torch.get_rng_state().equal(state)
    assert type(view) is type(data) and view.num_nodes == data.num_nodes
    assert view.validate()
    for new, old in zip(view.edge_stores, data.edge_stores, strict=True):
        assert new.edge_index.device == old.edge_index.device
        for key in {'edge_label_index', 'edge_label', 'input_id'} & set(old):
            assert new[key].equal(old[key])
        if 'num_sampled_edges' in new:
            assert sum(new.num_sampled_edges) == new.num_edges == len(new.e_id)


def check_edges(view):
    for store in view.edge_stores:
        old = store.edge_attr[:, 0] > 0
        assert store.edge_attr[old].equal(store.edge_index.T[old].double() + 1)
        notes = [note for note in store.edge_note if note]
        assert notes == [str(pair) for pair in store.edge_index.T[old].tolist()]
    forward, backward = view.edge_stores[0], view.edge_stores[-1]
    for layer in range(2):
        there, back = (
            s.edge_index[:, s.edge_layer_mask[:, layer]]
            if 'edge_layer_mask' in s
            else s.edge_index
            for s in (forward, backward)
        )
        assert there.numel() and pair_set(there) == pair_set(back.flip(0))


@every
@pytest.mark.parametrize('graph', [homogeneous, hetero])
def test_attributes_and_reverse_edges_stay_in_step(name, graph):
    check_edges(make(name)(graph()))


@every
@pytest.mark.parametrize('graph', [homogeneous, hetero])
def test_a_batch_still_comes_apart(name, graph):
    graphs = [graph() for _ in range(3)]
    for store in (store for data in graphs for store in data.edge_stores):
        del store.edge_note
    batch = Batch.from_data_list(graphs)
    batch.extra = torch.tensor(7)
    view = make(name)(batch)
    assert view.extra == 7
    for part in view.to_data_list():
        assert part.validate()
        for store in part.edge_stores:
            old = store.edge_attr[:, 0] > 0
            assert old.any() and store.edge_attr[old].equal(
                store.edge_index.T[old] + 1.0
            )
    assert [content(data) for data in batch.to_data_list()] == list(
        map(content, graphs)
    )


@every
def test_an_edge_index_keeps_its_class_and_a_true_order(name):
    data = homogeneous()
    data.edge_index = EdgeIndex(data.edge_index, sparse_size=(30, 30)).sort_by('col')[0]
    index = make(name)(data).edge_index.validate()
    assert index.sparse_size() == (30, 30)
    assert index.is_sorted == (name != 'EdgeAddition')


@every
def test_a_graph_without_edges(name):
    data = Data(x=torch.ones(3, 2), edge_index=torch.empty(2, 0, dtype=torch.int32))
    data.edge_code = torch.ones(0, 3)
    assert make(name)(data).edge_index.shape == (2, 0)


@every
def test_it_pickles_and_prints(name):
    transform, data = make(name), hetero()
    twin = pickle.loads(pickle.dumps(transform))
    assert content(twin(data)) == content(transform(data))
    assert repr(twin).startswith(f'{name}(')


@pytest.mark.parametrize('generator', [None, torch.Generator()])
def test_workers_and_epochs_draw_different_views(generator):
    transform = Compose(
        [T.FeatureNoise(), T.MultiView([T.EdgeDropout(0.5, generator=generator)] * 2)]
    )
    dataset = InMemoryDataset(transform=transform)
    dataset.data, dataset.slices = dataset.collate([homogeneous()] * 2)
    loader = DataLoader(dataset, num_workers=2, timeout=60)
    views = [view for _ in range(2) for pair in loader for view in pair]
    assert len({str(view.edge_index.tolist()) for view in views}) == 8


@every
def test_bad_input_is_named_and_makes_no_store(name):
    data, keywords = hetero(), vars(make(name))
    data['user', 'likes', 'user'].edge_index = torch.tensor([[0], [1]])
    types = data.metadata()
    for rate in {'p', 'seed_ratio'} & set(keywords):
        for value in (-0.1, 1.5, float('nan')):
            with pytest.raises(ValueError, match=f"'{rate}' must lie in"):
                make(name, **{rate: value})
    if 'edge_type' in keywords:
        with pytest.raises(ValueError, match='lieks.* is unknown.*liked_by'):
            make(name, edge_type=('user', 'lieks', 'item'))(data)
        with pytest.raises(
            ValueError, match="ambiguous.*'likes', 'item'.*'likes', 'user'"
        ):
            make(name, edge_type='likes')(data)
    else:
        with pytest.raises(ValueError, match="'usr' is unknown.*'user'"):
            make(name, node_type='usr')(data)
    for empty in (Data(), HeteroData()):
        with pytest.raises(ValueError, match="'x'|'edge_index'|'edge_type'"):
            make(name)(empty)
    assert data.metadata() == types
