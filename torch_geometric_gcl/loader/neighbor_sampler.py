import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.random import for_this_worker
from torch_geometric_gcl.data.containers import ONE_TYPE, as_hetero
from torch_geometric_gcl.data.relations import (
    count_nodes,
    find_edge_type,
    is_flipped,
    relations,
)
from torch_geometric_gcl.loader.edge_values import read_times, read_weights
from torch_geometric_gcl.loader.expansion import Expansion, Seeds
from torch_geometric_gcl.loader.incoming import Incoming

Output: TypeAlias = SamplerOutput | HeteroSamplerOutput


class NeighborSampler(BaseSampler):
    r"""The neighbour sampling of `GraphSAGE <https://arxiv.org/abs/1706.02216>`_
    for PyG's :class:`~torch_geometric.loader.LinkLoader` and
    :class:`~torch_geometric.loader.NodeLoader`, with no compiled add-on.

    .. code-block:: python

        sampler = NeighborSampler(data, [10, 5])
        loader = LinkLoader(data, sampler, edge_type, neg_sampling='triplet',
                            batch_size=1024, shuffle=True, num_workers=2)

    At each hop, every newly reached node draws from its incoming edges, without
    replacement. The seeds come first in a batch, whose cost does not grow with the
    graph.

    With a :obj:`time_attr`, it draws only edges that are no later than their seed, as
    :class:`~torch_geometric.loader.NeighborLoader` does. The seeds' times are the
    loader's :obj:`edge_label_time` or :obj:`input_time`, or else the seed nodes' own.
    To keep a pair out of its own batch, give it an earlier time than its edge has.

    Negatives are checked: each keeps the source of a positive, and takes a
    target that this source has no edge to in :obj:`data`, uniformly. A source
    that has every target is an error. One that does not exist at its seed's time gives
    way to any that does.

    Args:
        data (Data or HeteroData): The graph. Sampling runs on the CPU.
        num_neighbors (List[int] or Dict[Tuple[str, str, str], List[int]]): The
            edges to draw per node at each hop, or :obj:`-1` for all. A
            dictionary gives them by relation, and leaves out the others.
        time_attr (str, optional): The attribute of the edges, or of the nodes, that
            holds their times. (default: :obj:`None`)
        temporal_strategy (str, optional): :obj:`"uniform"`, or :obj:`"last"` for the
            latest edges. (default: :obj:`"uniform"`)
        weight_attr (str, optional): The attribute of the edges that they are drawn in
            proportion to. An edge of weight 0 is never drawn. (default: :obj:`None`)
        disjoint (bool, optional): Whether each seed gets a subgraph of its own, which
            the nodes' :obj:`batch` tells. Sampling by time always does so.
            (default: :obj:`False`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Sequence[int] | Mapping[EdgeType, Sequence[int]],
        *,
        time_attr: str | None = None,
        temporal_strategy: str = 'uniform',
        weight_attr: str | None = None,
        disjoint: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        self.generator, self._hetero = generator, isinstance(data, HeteroData)
        check.choice('temporal_strategy', temporal_strategy, ('uniform', 'last'))
        if temporal_strategy == 'last' and (time_attr is None or weight_attr):
            raise InputError("'last' needs a 'time_attr', and goes by no 'weight_attr'")
        self.disjoint = check.flag('disjoint', disjoint) or time_attr is not None
        self._times = read_times(data, time_attr)
        self._arrivals = {k: (*x.sort(),) for k, x in self._times.nodes.items()}
        weights, data = read_weights(data, weight_attr), as_hetero(data)
        keys = relations(data)
        if not keys:
            raise InputError("'data' has no 'edge_index'")
        names = [*data.node_types, *(name for key in keys for name in key[::2])]
        self._sizes = {name: count_nodes(data, name) for name in names}
        self._graphs: dict[EdgeType, ops.CSR] = {}
        for key in keys:
            self._graphs[key] = self._matrix(data, key)

        if not isinstance(num_neighbors, Mapping):
            num_neighbors = dict.fromkeys(keys, num_neighbors)
        fan_out = {
            find_edge_type(data, key): check_fan_out(counts)
            for key, counts in num_neighbors.items()
        }
        if len({len(counts) for counts in fan_out.values()}) != 1:
            raise InputError("'num_neighbors' needs the same hops for every relation")
        edges = {
            key: Incoming.of(graph._cols, self._times.edges.get(key), weights.get(key))
            for key, graph in self._graphs.items()
        }
        self._expansion = Expansion(
            [*self._sizes], edges, fan_out, self.disjoint, temporal_strategy == 'last'
        )

    def _matrix(self, data: HeteroData, key: EdgeType) -> ops.CSR:
        """A relation that is another one flipped, edge for edge, shares its memory."""
        index = data[key].edge_index.cpu()
        for other, graph in self._graphs.items():
            backwards = other[::2] == key[::-2]
            if backwards and is_flipped(index, data[other].edge_index.cpu()):
                return graph.t()
        return ops.CSR(index, size=(self._sizes[key[0]], self._sizes[key[2]]))

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> Output:
        r"""Samples around seed nodes, for a :obj:`NodeLoader`."""
        node_type = index.input_type if self._hetero else ONE_TYPE[0]
        if node_type not in self._sizes:
            raise InputError(f'Unknown node type {node_type!r}: {list(self._sizes)}')
        time = index.time
        if time is None and node_type in self._times.nodes:
            time = self._times.nodes[node_type][index.node]
        self._check_time(time, 'input_time')
        seeds = Seeds(index.node, time, torch.arange(len(index.node)))
        return self._sample({node_type: seeds}, (index.input_id, index.time))

    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Output:
        r"""Samples around seed edges and their negatives, for a
        :obj:`LinkLoader`."""
        self._check_time(index.time, 'edge_label_time')
        key = index.input_type if self._hetero else ONE_TYPE
        if key not in self._graphs:
            raise InputError(f'Unknown edge type {key}: {list(self._graphs)}')
        count, label, time = len(index.row), index.label, index.time
        is_triplet = neg_sampling is not None and neg_sampling.is_triplet()
        # These have the pair that each source, and each target, belongs to.
        of_source = of_target = torch.arange(count)
        target = index.col.long()
        if neg_sampling is not None:
            owner, negative = self._negatives(key, index, neg_sampling)
            target, of_target = (
                torch.cat([target, negative]),
                torch.cat([of_target, owner]),
            )
            if not is_triplet:
                of_source = of_target
                label = torch.ones(count) if label is None else label
                label = torch.cat(
                    [label, label.new_zeros(len(owner), *label.shape[1:])]
                )

        source = index.row.long()[of_source]
        seeds = {}
        if key[0] == key[2]:
            both, owners = (
                torch.cat([source, target]),
                torch.cat([of_source, of_target]),
            )
            seeds[key[0]], local = self._seeds(both, owners, time)
            source, target = local.split([len(source), len(target)])
        else:
            seeds[key[0]], source = self._seeds(source, of_source, time)
            seeds[key[2]], target = self._seeds(target, of_target, time)
        time = None if time is None else time[of_source]
        if is_triplet:
            negative = target[count:].view(count, -1).squeeze(1)
            found = source, target[:count], negative
            return self._sample(seeds, (index.input_id, *found, time))
        pairs = torch.stack([source, target])
        return self._sample(seeds, (index.input_id, pairs, label, time))

    def _seeds(
        self, nodes: Tensor, owner: Tensor, time: Tensor | None
    ) -> tuple[Seeds, Tensor]:
        """Returns the seeds for the ends of some pairs, and each end's local id."""
        if self.disjoint:
            own = None if time is None else time[owner]
            return Seeds(nodes, own, owner), torch.arange(len(nodes))
        nodes, local = nodes.unique(return_inverse=True)
        return Seeds(nodes), local

    def _check_time(self, time: Tensor | None, name: str) -> None:
        if time is None and self._times.edges:
            raise InputError(f"To sample by time, give the loader its '{name}'")
        if time is not None and not self._times.edges:
            raise InputError(
                f"'{name}' has no effect without the sampler's 'time_attr'"
            )

    def _around(self, triplets: HeteroData, key: EdgeType) -> HeteroData:
        """Returns a batch of a `TripletLoader`, as a `LinkLoader` would give it."""
        batch = copy.copy(triplets)
        users, items = (batch[name] for name in key[::2])
        device, seeds = users.src_index.device, {}
        targets = torch.column_stack([items.dst_pos_index, items.dst_neg_index])
        seeds[key[0]], users.src_index = users.src_index.cpu().unique(
            return_inverse=True
        )
        seeds[key[2]], local = targets.cpu().unique(return_inverse=True)
        items.dst_pos_index, items.dst_neg_index = local[:, 0], local[:, 1:].squeeze(1)
        found = self._sample({name: Seeds(x) for name, x in seeds.items()}, ())
        for name, nodes in found.node.items():
            batch[name].n_id = nodes
        for relation, row in found.row.items():
            batch[relation].edge_index = torch.stack([row, found.col[relation]])
        return batch.to(device)

    def _negatives(
        self, key: EdgeType, index: EdgeSamplerInput, options: NegativeSampling
    ) -> tuple[Tensor, Tensor]:
        """Returns the pair that each negative belongs to, and its target."""
        if options.src_weight is not None or options.dst_weight is not None:
            raise InputError(
                "'neg_sampling' cannot have weights: negatives are uniform"
            )
        wanted = math.ceil(len(index.row) * options.amount)
        owner = torch.arange(wanted) * len(index.row) // wanted
        generator = for_this_worker(self.generator)
        drawn = ops.sample_negatives(
            self._graphs[key], index.row[owner], generator=generator
        )
        if index.time is not None and key[2] in self._arrivals:
            times, nodes = self._arrivals[key[2]]
            count = torch.searchsorted(times, index.time[owner], right=True).clamp(
                min=1
            )
            place = torch.randint(2**62, count.shape, generator=generator) % count
            exists = self._times.nodes[key[2]][drawn] <= index.time[owner]
            drawn = drawn.where(exists, nodes[place])
        return owner, drawn

    def _sample(self, seeds: dict[str, Seeds], metadata: tuple) -> Output:
        for name, own in seeds.items():
            check.in_range(f'the seeds of {name}', own.nodes, self._sizes[name])
        parts = self._expansion.around(seeds, for_this_worker(self.generator))
        if self._hetero:
            return HeteroSamplerOutput(**parts, metadata=metadata)
        only = {name: next(iter(by_type.values())) for name, by_type in parts.items()}
        return SamplerOutput(**only, metadata=metadata)


def check_fan_out(counts: Sequence[int]) -> list[int]:
    if not isinstance(counts, list | tuple):
        raise InputTypeError(
            f"'num_neighbors' must be a list, as [10, 5] (got {counts!r})"
        )
    return [check.count('num_neighbors', count, -1) for count in counts]
