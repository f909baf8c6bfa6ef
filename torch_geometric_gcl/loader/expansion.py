"""Growing a subgraph from its seeds, a hop at a time."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops


class Numbering:
    """Holds the nodes of one type that have been reached, in that order."""

    def __init__(self, size: int, seeds: Tensor) -> None:
        self.nodes, self.counts = seeds.long(), [len(seeds)]
        self._local = torch.full((size,), -1)
        self._local.scatter_reduce_(0, self.nodes, torch.arange(len(seeds)), 'amax')

    def start_hop(self) -> Tensor:
        """Returns the local ids of the nodes that the last hop has reached."""
        frontier = torch.arange(len(self.nodes) - self.counts[-1], len(self.nodes))
        self.counts.append(0)
        return frontier

    def add(self, nodes: Tensor) -> Tensor:
        """Returns their local ids."""
        fresh = torch.zeros_like(self._local, dtype=torch.bool).index_fill_(
            0, nodes, True
        )
        new = (fresh & (self._local < 0)).nonzero().view(-1)
        self._local[new] = torch.arange(len(new)) + len(self.nodes)
        self.nodes = torch.cat([self.nodes, new])
        self.counts[-1] += len(new)
        return self._local[nodes]


def draw_entries(
    begin: Tensor, length: Tensor, count: int, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Returns up to `count` distinct positions in each range, and the range of each."""
    taken = length if count < 0 else length.clamp(max=count)
    owner = torch.repeat_interleave(taken)
    offset = torch.arange(len(owner)) - (taken.cumsum(0) - taken)[owner]
    long = length > taken
    if long.any():  # Floyd's algorithm, whose time does not grow with the range.
        first = length[long] - count
        picks = torch.randint(2**62, (count, len(first)), generator=generator)
        for step, pick in enumerate(picks):
            pick %= first + step + 1
            pick.copy_(pick.where((picks[:step] != pick).all(0), first + step))
        offset[long[owner]] = picks.T.flatten()
    return begin[owner] + offset, owner


def expand(
    graphs: dict[EdgeType, ops.CSR],
    sizes: dict[str, int],
    seeds: dict[str, Tensor],
    fan_out: dict[EdgeType, list[int]],
    generator: torch.Generator | None,
) -> dict[str, dict[Any, Any]]:
    """Returns the fields of PyG's `HeteroSamplerOutput`."""
    none = torch.empty(0, dtype=torch.long)
    found = {
        name: Numbering(size, seeds.get(name, none)) for name, size in sizes.items()
    }
    edges: dict[EdgeType, list[Tensor]] = {key: [none.view(3, 0)] for key in graphs}
    for hop in range(len(next(iter(fan_out.values())))):
        frontiers = {name: numbering.start_hop() for name, numbering in found.items()}
        for key, graph in graphs.items():
            incoming, target = graph._cols, frontiers[key[2]]
            node = found[key[2]].nodes[target]
            begin, count = (
                incoming.ptr[node],
                fan_out[key][hop] if key in fan_out else 0,
            )
            entry, owner = draw_entries(
                begin, incoming.ptr[node + 1] - begin, count, generator
            )
            source = found[key[0]].add(incoming.col[entry].long())
            edges[key].append(
                torch.stack([source, target[owner], incoming.edge[entry]])
            )

    joined = {key: torch.cat(hops, dim=1) for key, hops in edges.items()}
    return {
        'node': {name: numbering.nodes for name, numbering in found.items()},
        'num_sampled_nodes': {
            name: numbering.counts for name, numbering in found.items()
        },
        'num_sampled_edges': {
            key: [hop.size(1) for hop in hops[1:]] for key, hops in edges.items()
        },
        **{
            field: {key: columns[row] for key, columns in joined.items()}
            for row, field in enumerate(('row', 'col', 'edge'))
        },
    }
