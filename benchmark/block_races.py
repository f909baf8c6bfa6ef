"""The transforms beside PyG's nearest functions, and the sampler beside
torch-sparse's."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle

import torch
from torch_geometric import utils
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import NeighborSampler as TheirSampler
from torch_geometric.transforms import GDC
from torch_geometric.typing import WITH_TORCH_SPARSE

from benchmark.timing import Race
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.loader import NeighborSampler

P = 0.2


def undirected(num_nodes: int, num_edges: int, width: int) -> Data:
    index = utils.to_undirected(torch.randint(num_nodes, (2, num_edges // 2)))
    edge_attr = torch.randn(index.size(1), 8)
    return Data(torch.randn(num_nodes, width), index, edge_attr)


def small_graphs() -> Batch:
    """Returns 128 graphs of about the size of those in PROTEINS."""
    sizes = torch.randint(10, 70, (128,)).tolist()
    return Batch.from_data_list([undirected(n, 4 * n, 32) for n in sizes])


def _with(data: Data, **attributes) -> Data:
    """Returns a changed copy, as a transform does."""
    return copy.copy(data).update(attributes)


def _kept(data: Data, index: torch.Tensor, mask: torch.Tensor, *_) -> Data:
    return _with(data, edge_index=index, edge_attr=data.edge_attr[mask])


def dropout_edge(data: Data, both: bool = True) -> Data:
    return _kept(data, *utils.dropout_edge(data.edge_index, P, force_undirected=both))


def dropout_node(data: Data) -> Data:
    return _kept(data, *utils.dropout_node(data.edge_index, P, data.num_nodes))


def add_random_edge(data: Data) -> Data:
    index, new = utils.add_random_edge(data.edge_index, P, True, data.num_nodes)
    zeros = data.edge_attr.new_zeros(new.size(1), data.edge_attr.size(1))
    return _with(data, edge_index=index, edge_attr=torch.cat([data.edge_attr, zeros]))


def k_hop_subgraph(data: Data) -> Data:
    seeds = torch.randperm(data.num_nodes)[: data.num_nodes // 10]
    found = utils.k_hop_subgraph(seeds, 2, data.edge_index, num_nodes=data.num_nodes)
    return _kept(data, found[1], found[3])


def mask_feature(data: Data, mode: str = 'col', name: str = 'x') -> Data:
    return _with(data, **{name: utils.mask_feature(data[name], P, mode)[0]})


def shuffle_node(data: Data) -> Data:
    return _with(data, x=utils.shuffle_node(data.x, data.batch)[0])


def both_dropouts(data: Data) -> tuple:
    return dropout_edge(data), dropout_node(data)


def gdc(data: Data) -> list[Data]:
    sparse = {'method': 'topk', 'k': 10, 'dim': 0}
    transform = GDC(normalization_out=None, sparsification_kwargs=sparse)
    return [transform(_with(x, edge_attr=None)) for x in data.to_data_list()]


def fresh_diffusion(data: Data) -> Data:
    return T.Diffusion(k=10)(_with(data, edge_index=data.edge_index.clone()))


def contestants() -> dict[str, tuple[Callable, Callable]]:
    either = T.RandomChoice([T.EdgeDropout(P), T.NodeDropout(P)])
    return {
        'EdgeDropout': (T.EdgeDropout(P), dropout_edge),
        'EdgeDropout, apart': (
            T.EdgeDropout(P, symmetric=False),
            partial(dropout_edge, both=False),
        ),
        'EdgeDropout, exact': (T.EdgeDropout(P, exact=True), dropout_edge),
        'EdgeDropout by PageRank': (
            T.EdgeDropout(P, centrality='pagerank'),
            dropout_edge,
        ),
        'NodeDropout': (T.NodeDropout(P), dropout_node),
        'NodeDropout, exact': (T.NodeDropout(P, exact=True), dropout_node),
        'EdgeAddition': (T.EdgeAddition(P), add_random_edge),
        'KHopSubgraph': (T.KHopSubgraph(), k_hop_subgraph),
        'RandomWalkSubgraph': (T.RandomWalkSubgraph(), k_hop_subgraph),
        'FeatureMasking': (T.FeatureMasking(P), mask_feature),
        'FeatureMasking, all': (
            T.FeatureMasking(P, 'all'),
            partial(mask_feature, mode='all'),
        ),
        'FeatureMasking by PageRank': (
            T.FeatureMasking(P, centrality='pagerank'),
            mask_feature,
        ),
        'EdgeAttrMasking': (
            T.EdgeAttrMasking(P),
            partial(mask_feature, name='edge_attr'),
        ),
        'FeatureShuffle': (T.FeatureShuffle(), shuffle_node),
        'RandomChoice of two dropouts': (either, both_dropouts),
    }


def transforms(num_edges: int) -> Iterator[Race]:
    batch, large = small_graphs(), undirected(num_edges // 10, num_edges, 32)
    for title, data in (('128 graphs', batch), (f'{num_edges:,} edges', large)):
        for name, (ours, peer) in contestants().items():
            label = getattr(peer, 'func', peer).__name__
            yield Race(
                f'{name}/{title}', partial(ours, data), {label: partial(peer, data)}
            )
    peers = {'GDC': partial(gdc, batch)}
    yield Race('Diffusion/128 graphs', partial(fresh_diffusion, batch), peers)


def sampler(num_nodes: int) -> Iterator[Race]:
    """Each makes whole batches under PyG's loader, with a fan-out of 10 and 5."""
    index = torch.randint(num_nodes, (2, 10 * num_nodes))
    data = Data(edge_index=index, num_nodes=num_nodes)
    kinds = {'ours': NeighborSampler}
    kinds |= {'torch-sparse': TheirSampler} if WITH_TORCH_SPARSE else {}
    loaders = {
        name: NodeLoader(data, kind(data, [10, 5])) for name, kind in kinds.items()
    }
    for count in (128, 1024):
        seeds = [torch.randperm(num_nodes)[:count] for _ in range(20)]
        runs = {
            name: partial(lambda loader, own: loader(next(own)), loader, cycle(seeds))
            for name, loader in loaders.items()
        }
        yield Race(
            f'Sampling {count:,} seeds/{num_nodes:,} nodes', runs.pop('ours'), runs
        )
