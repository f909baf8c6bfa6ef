"""Growing a subgraph from its seeds, a hop at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.loader.incoming import Incoming

NODE = (
    2**32 - 1
)  # A key has a node in these bits, and the tree that it is in above them.
NONE = np.empty(0, np.int64)


class Seeds(NamedTuple):
    """Holds the nodes of one type to start from.

    Attributes:
        time: That of each.
        owner: Which of the loader's inputs each belongs to.
    """

    nodes: Tensor
    time: Tensor | None = None
    owner: Tensor | None = None


class Numbering:
    """Holds the keys of the nodes of one type that have been reached, in that order."""

    def __init__(self, seeds: np.ndarray) -> None:
        self.keys, self.counts = seeds, [len(seeds)]

    def start_hop(self) -> np.ndarray:
        """Returns the local ids of the nodes that the last hop has reached."""
        frontier = np.arange(len(self.keys) - self.counts[-1], len(self.keys))
        self.counts.append(0)
        return frontier

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Returns their local ids."""
        known = len(self.keys)
        ordered, order = _sorted(np.concatenate([self.keys, keys]))
        is_first = np.ones(len(order), bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
        starts = np.flatnonzero(is_first)
        local = order[starts]
        new = np.flatnonzero(local >= known)
        local[new] = np.arange(known, known + len(new))
        self.keys = np.concatenate([self.keys, ordered[starts[new]]])
        self.counts[-1] += len(new)
        found = np.empty_like(order)
        found[order] = local[is_first.cumsum() - 1]
        return found[known:]


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts stably. Where each key has room for its place, no indices need sorting."""
    bits = len(keys).bit_length()
    if keys.max(initial=0) >> (63 - bits):
        order = keys.argsort(kind='stable')
        return keys[order], order
    packed = keys << bits | np.arange(len(keys))
    packed.sort()
    return packed >> bits, packed & (1 << bits) - 1


@dataclass(frozen=True)
class Expansion:
    """Says how a graph is sampled.

    Attributes:
        fan_out: The edges to draw for each node at each hop, by relation.
        is_disjoint: Whether each seed grows a tree of its own, which shares no node.
    """

    node_types: list[str]
    edges: Mapping[EdgeType, Incoming]
    fan_out: Mapping[EdgeType, list[int]]
    is_disjoint: bool = False
    takes_latest: bool = False

    def around(
        self, seeds: Mapping[str, Seeds], generator: torch.Generator | None
    ) -> dict[str, dict[Any, Any]]:
        """Returns the fields of PyG's `HeteroSamplerOutput`."""
        found, trees = {name: Numbering(NONE) for name in self.node_types}, 0
        for name, own in seeds.items():
            keys = own.nodes.long().numpy()
            if self.is_disjoint:
                keys = np.arange(trees, trees + len(keys)) << 32 | keys
            found[name], trees = Numbering(keys), trees + len(keys)
        times = [x.time.numpy() for x in seeds.values() if x.time is not None]
        time = np.concatenate(times) if times else None

        hops: dict[EdgeType, list[np.ndarray]] = {key: [] for key in self.edges}
        for hop in range(len(next(iter(self.fan_out.values())))):
            frontiers = {name: own.start_hop() for name, own in found.items()}
            for key, own_hops in hops.items():
                count = self.fan_out[key][hop] if key in self.fan_out else 0
                own_hops.append(
                    self._hop(key, found, frontiers[key[2]], count, time, generator)
                )
        fields = _fields(found, hops)
        if self.is_disjoint:
            owner = torch.cat([x.owner for x in seeds.values() if x.owner is not None])
            fields['batch'] = {
                name: torch.from_numpy(owner.numpy()[own.keys >> 32])
                for name, own in found.items()
            }
        return fields

    def _hop(
        self,
        key: EdgeType,
        found: Mapping[str, Numbering],
        targets: np.ndarray,
        count: int,
        time: np.ndarray | None,
        generator: torch.Generator | None,
    ) -> np.ndarray:
        """Returns the local source, the local target and the id of each drawn edge."""
        if not (count and len(targets)):
            return NONE.reshape(3, 0)
        edges, keys = self.edges[key], found[key[2]].keys[targets]
        until = None if time is None else time[keys >> 32]
        entry, owner = edges.draw(
            keys & NODE, until, count, self.takes_latest, generator
        )
        sources = edges.source[entry].astype(np.int64)
        if self.is_disjoint:
            sources |= (keys & ~NODE)[owner]
        return np.stack([found[key[0]].add(sources), targets[owner], edges.edge[entry]])


def _fields(
    found: Mapping[str, Numbering], hops: Mapping[EdgeType, list[np.ndarray]]
) -> dict[str, dict[Any, Any]]:
    fields: dict[str, dict[Any, Any]] = {
        'node': {name: torch.from_numpy(x.keys & NODE) for name, x in found.items()},
        'num_sampled_nodes': {name: x.counts for name, x in found.items()},
        'num_sampled_edges': {k: [x.shape[1] for x in own] for k, own in hops.items()},
    }
    for key, own in hops.items():
        rows = np.concatenate([NONE.reshape(3, 0), *own], axis=1)
        for name, row in zip(('row', 'col', 'edge'), rows, strict=True):
            fields.setdefault(name, {})[key] = torch.from_numpy(row)
    return fields
