import copy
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
from torch_geometric_gcl.data.relations import (
    count_nodes,
    find_edge_type,
    is_flipped,
    relations,
)
from torch_geometric_gcl.loader.expansion import expand

ONE_TYPE = ('node', 'to', 'node')  # What a `Data` is treated as.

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
    replacement. The seeds come first in a batch.

    Negatives are checked: each keeps the source of a positive, and takes a
    target that this source has no edge to in :obj:`data`, uniformly. A source
    that has every target is an error. Time and weights are not supported.

    Args:
        data (Data or HeteroData): The graph. Sampling runs on the CPU.
        num_neighbors (List[int] or Dict[Tuple[str, str, str], List[int]]): The
            edges to draw per node at each hop, or :obj:`-1` for all. A
            dictionary gives them by relation, and leaves out the others.
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Sequence[int] | Mapping[EdgeType, Sequence[int]],
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        self.generator, self._hetero = generator, isinstance(data, HeteroData)
        if not self._hetero:
            size, index = data.num_nodes, data.edge_index
            data = HeteroData(node={'num_nodes': size})
            data[ONE_TYPE].edge_index = index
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
        self._fan_out = {
            find_edge_type(data, key): check_fan_out(counts)
            for key, counts in num_neighbors.items()
        }
        if len({len(counts) for counts in self._fan_out.values()}) != 1:
            raise InputError("'num_neighbors' needs the same hops for every relation")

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
        _refuse_time(index.time)
        node_type = index.input_type if self._hetero else ONE_TYPE[0]
        if node_type not in self._sizes:
            raise InputError(f'Unknown node type {node_type!r}: {list(self._sizes)}')
        return self._sample({node_type: index.node}, (index.input_id, None))

    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Output:
        r"""Samples around seed edges and their negatives, for a
        :obj:`LinkLoader`."""
        _refuse_time(index.time)
        key = index.input_type if self._hetero else ONE_TYPE
        if key not in self._graphs:
            raise InputError(f'Unknown edge type {key}: {list(self._graphs)}')
        source, target, count = index.row.long(), index.col.long(), len(index.row)
        triplet = neg_sampling is not None and neg_sampling.is_triplet()
        label = index.label
        if neg_sampling is not None:
            owner, negative = self._negatives(key, source, neg_sampling)
            target = torch.cat([target, negative])
            if not triplet:
                source = torch.cat([source, owner])
                label = torch.ones(count) if label is None else label
                label = torch.cat(
                    [label, label.new_zeros(len(owner), *label.shape[1:])]
                )

        if key[0] == key[2]:
            nodes, local = torch.cat([source, target]).unique(return_inverse=True)
            seeds = {key[0]: nodes}
            source, target = local.split([len(source), len(target)])
        else:
            seeds = {}
            seeds[key[0]], source = source.unique(return_inverse=True)
            seeds[key[2]], target = target.unique(return_inverse=True)
        if triplet:
            negative = target[count:].view(count, -1).squeeze(1)
            return self._sample(
                seeds, (index.input_id, source, target[:count], negative, None)
            )
        pairs = torch.stack([source, target])
        return self._sample(seeds, (index.input_id, pairs, label, None))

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
        found = self._sample(seeds, ())
        for name, nodes in found.node.items():
            batch[name].n_id = nodes
        for relation, row in found.row.items():
            batch[relation].edge_index = torch.stack([row, found.col[relation]])
        return batch.to(device)

    def _negatives(
        self, key: EdgeType, source: Tensor, options: NegativeSampling
    ) -> tuple[Tensor, Tensor]:
        if options.src_weight is not None or options.dst_weight is not None:
            raise InputError(
                "'neg_sampling' cannot have weights: negatives are uniform"
            )
        wanted = -int(-len(source) * options.amount // 1)
        owner = source[torch.arange(wanted) * len(source) // wanted]
        generator = for_this_worker(self.generator)
        return owner, ops.sample_negatives(
            self._graphs[key], owner, generator=generator
        )

    def _sample(self, seeds: dict[str, Tensor], metadata: tuple) -> Output:
        for name, nodes in seeds.items():
            check.in_range(f'the seeds of {name}', nodes, self._sizes[name])
        generator = for_this_worker(self.generator)
        parts = expand(self._graphs, self._sizes, seeds, self._fan_out, generator)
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


def _refuse_time(time: Tensor | None) -> None:
    if time is not None:
        raise InputError('NeighborSampler does not sample by time')
