import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.data.relations import count_nodes, mirrors, pair_keys, place_of
from torch_geometric_gcl.nn.adjacency import both_ways, normalized_adjacency
from torch_geometric_gcl.nn.pair_graph import PairGraph

NUM_PROBES = 16  # A random transform may leave a small graph as it is, now and then.
READ = {'num_nodes', 'edge_index', 'edge_weight', 'edge_attr', 'edge_layer_mask'}

Edges = tuple[Tensor, Tensor | None]  # Targets and sources, and any weights.


class View:
    r"""How an :class:`Encoder` sees the graph in one pass: as it is or through a
    transform, and with or without the noise of `SimGCL
    <https://arxiv.org/abs/2112.08679>`_ after each layer.

    The transform gets the relation as a :class:`~torch_geometric.data.HeteroData`.
    It may drop, add or weigh edges, or give each layer its own, as
    :class:`~torch_geometric_gcl.transforms.LayerwiseEdgeDropout` does. Degrees are
    counted on what it returns. A view is drawn on first use, and anew after each
    :meth:`Encoder.on_epoch_start`.

    A transform is refused if it never changes an edge, if it renumbers the nodes, or
    if it returns anything that propagation would ignore, such as features.

    Args:
        graph (callable, optional): The transform. (default: :obj:`None`)
        noise (float, optional): The length of the noise. (default: :obj:`0.0`)
        nodes (str, optional): Whose vectors are needed: those of the batch's
            :obj:`"triplets"`, of its :obj:`"pairs"` alone, which is cheaper, or of
            :obj:`"all"` nodes too, as keys of a :class:`Contrast`.
            (default: :obj:`"triplets"`)
        homogeneous (bool, optional): Whether the transform gets an undirected
            :class:`~torch_geometric.data.Data` of the users and then the items
            instead. (default: if its :obj:`forward` is annotated to take only that)
        strict (bool, optional): If :obj:`False`, a transform that changes nothing is
            accepted. (default: :obj:`True`)
    """

    def __init__(
        self,
        graph: Callable | None = None,
        noise: float = 0.0,
        *,
        nodes: str = 'triplets',
        homogeneous: bool | None = None,
        strict: bool = True,
    ) -> None:
        if graph is not None and (isinstance(graph, type) or not callable(graph)):
            raise InputTypeError(
                f"A view's 'graph' must be a transform, as EdgeDropout(0.1) "
                f'(got {graph!r})'
            )
        self.graph, self.noise = graph, check.non_negative('noise', noise)
        self.nodes = check.choice('nodes', nodes, ('triplets', 'pairs', 'all'))
        self.homogeneous, self.strict = homogeneous, check.flag('strict', strict)
        self._drawn: tuple[Any, list[ops.CSR]] = None, []  # For what, and the matrices.
        self._fits_samples = False  # Whether they are known to have no new edge.

    def for_nodes(self, nodes: str) -> 'View':
        r"""Returns a view of the same kind, drawn apart, for other :obj:`nodes`."""
        options = {name: getattr(self, name) for name in keywords(View)}
        options['nodes'] = nodes
        return View(**options)

    def __repr__(self) -> str:
        return f'View(graph={self.graph!r}, noise={self.noise})'


def draw(
    view: View,
    graph: PairGraph,
    depth: int,
    device: torch.device,
    exponents: tuple[float, float],
) -> list[ops.CSR]:
    """Returns the matrix of each layer."""
    layers = _edges(view, view.graph, graph, depth, device)
    adjs = [
        normalized_adjacency(*edges, sum(graph.size), exponents) for edges in layers
    ]
    return (adjs * depth)[:depth]


def probe(view: View, graph: PairGraph, depth: int) -> Iterator[Edges]:
    """Returns the edges of some draws, which leave every generator as it was."""
    transform, device = copy.deepcopy(view.graph), graph.pairs.device
    for seed in range(NUM_PROBES):
        with torch.random.fork_rng(
            [device] * (device.type == 'cuda'), device_type='cuda'
        ):
            torch.default_generator.manual_seed(seed)
            layers = _edges(view, transform, graph, depth, device)
        yield from layers


def adds_edges(index: Tensor, graph: PairGraph) -> bool:
    known = both_ways(graph.pairs.to(index.device), graph.size[0])
    return not torch.isin(pair_keys(index), pair_keys(known)).all()


def changes(edges: Edges, graph: PairGraph) -> bool:
    """A common factor of the weights cancels out against the degrees."""
    index, weight = edges
    known = both_ways(graph.pairs, graph.size[0])
    if index.shape != known.shape or not mirrors(index, known):
        return True
    weight = torch.ones_like(index[0]).float() if weight is None else weight
    before = torch.ones_like(weight)
    if graph.weight is not None:
        before = graph.weight.repeat(2)[place_of(pair_keys(index), pair_keys(known))]
    return not weight.mul(before.sum()).allclose(before * weight.sum(), 1e-6, 0)


def _edges(
    view: View, transform: Any, graph: PairGraph, depth: int, device: torch.device
) -> list[Edges]:
    """Returns the transforms of all layers, or of each."""
    data, key = graph.as_data(device), graph.edge_types[0]
    homogeneous = (
        _takes_data(transform) if view.homogeneous is None else view.homogeneous
    )
    if homogeneous:
        index = both_ways(data[key].edge_index, graph.size[0]).long()
        weight = None if graph.weight is None else data[key].edge_weight.repeat(2)
        data = Data(edge_index=index, edge_weight=weight, num_nodes=sum(graph.size))
    try:
        store = _read(transform(data), graph, homogeneous)
    except (ValueError, AttributeError, AssertionError) as error:
        raise InputError(
            f'{transform!r} cannot be a view. {str(error).rstrip(".")}. A view changes '
            "the edges; to perturb the vectors instead, set its 'noise'"
        ) from error
    # PyG's diffusion returns its weights as 'edge_attr'.
    index, weight = store.edge_index, store.get('edge_weight', store.get('edge_attr'))
    if weight is not None:
        check.tensor('edge_weight', weight := weight.float(), 'float', index.shape[1:])
        if not (weight.isfinite() & (weight >= 0)).all():
            raise InputError(f'{transform!r} gives weights below 0, or not finite')
    masks = store.edge_layer_mask.T if 'edge_layer_mask' in store else [slice(None)]
    if 'edge_layer_mask' in store and len(masks) != max(depth, 1):
        raise InputError(f'{transform!r} draws {len(masks)} layers, for {depth}')
    layers = [(index[:, m], None if weight is None else weight[m]) for m in masks]
    if homogeneous:
        return [(index.flip(0), weight) for index, weight in layers]
    return [
        (both_ways(index, graph.size[0]), None if weight is None else weight.repeat(2))
        for index, weight in layers
    ]


def _takes_data(transform: Any) -> bool:
    if members := getattr(transform, 'transforms', None):
        return any(map(_takes_data, members))
    first, *_ = inspect.signature(
        getattr(transform, 'forward', transform)
    ).parameters.values()
    return first.annotation is Data


def _read(out: Any, graph: PairGraph, homogeneous: bool) -> Any:
    """Returns the store of the edges that a transform has returned."""
    if not isinstance(out, Data if homogeneous else HeteroData):
        raise InputError(f'It returns a {type(out).__name__}, not one graph')
    key = graph.edge_types[0]
    store = out.stores[0] if homogeneous else out[key]
    if 'edge_index' not in store:
        raise InputError("It returns no 'edge_index'")
    size = (
        [out.num_nodes] * 2 if homogeneous else [count_nodes(out, n) for n in key[::2]]
    )
    if size != ([sum(graph.size)] * 2 if homogeneous else list(graph.size)):
        raise InputError('It adds or removes nodes, so the rows would not line up')
    unread = [name for each in out.stores for name in each if name not in READ]
    unread += [
        other._key
        for other in out.edge_stores
        if other is not store and not mirrors(store.edge_index, other.edge_index)
    ]
    if unread:
        raise InputError(f'It returns {unread[0]!r}, which propagation would ignore')
    for side, count in zip(store.edge_index, size, strict=True):
        check.in_range('edge_index', side, count)
    return store
