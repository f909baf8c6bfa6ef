"""What a batch of one of PyG's loaders asks about, and how far it reaches."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph, NodeType, ends, node_stores


class SeedPairs(NamedTuple):
    """Holds the pairs that a link loader has drawn, in the batch's own numbering.

    Attributes:
        label: That of each pair, where 0 marks a negative.
        negatives: The further targets of triplets.
    """

    source: Tensor
    target: Tensor
    label: Tensor | None = None
    negatives: Tensor | None = None


def seed_pairs(batch: Graph, store: Any) -> SeedPairs | None:
    """Returns the seeds of one relation, if a link loader has made the batch. The
    `edge_label_index` of a whole graph is none, since it may hold the test pairs."""
    nodes = node_stores(batch)
    sources, targets = (nodes.get(name, {}) for name in ends(store))
    if 'src_index' in sources and 'dst_pos_index' in targets:
        negatives = targets.get('dst_neg_index')
        return SeedPairs(sources.src_index, targets.dst_pos_index, None, negatives)
    if (
        'input_id' in store
        and 'edge_label_index' in store
        and 'batch_size' not in store
    ):
        source, target = store.edge_label_index
        return SeedPairs(source, target, store.get('edge_label'))
    return None


def seed_nodes(batch: Graph) -> dict[NodeType, Tensor]:
    """Returns by type the distinct nodes that a loader has sampled around."""
    stores = node_stores(batch)
    found: dict[NodeType, list[Tensor]] = {}
    for name, store in stores.items():
        if isinstance(store.get('batch_size'), int):
            found[name] = [torch.arange(store.batch_size)]
    for store in getattr(batch, 'edge_stores', ()):
        pairs = seed_pairs(batch, store)
        if pairs is not None:
            source, target = ends(store)
            found.setdefault(source, []).append(pairs.source)
            found.setdefault(target, []).append(pairs.target)
            if pairs.negatives is not None:
                found[target].append(pairs.negatives.flatten())
    return {name: torch.cat(nodes).unique() for name, nodes in found.items()}


def num_hops(batch: Graph) -> int | None:
    """Returns how many layers a sampled batch can serve, if it says so. There is no
    limit where its last hop has found no new node."""
    stores = node_stores(batch).values()
    counts = [
        store.num_sampled_nodes for store in stores if 'num_sampled_nodes' in store
    ]
    if not any(own[-1] for own in counts):
        return None
    return len(counts[0]) - 1


def check_hops(batch: Graph, num_layers: int) -> None:
    hops = num_hops(batch)
    if hops is not None and hops < num_layers:
        raise InputError(
            f'The encoder has {num_layers} layers, and the batch only {hops} hop(s), '
            "so its rows would be wrong: give 'num_neighbors' an entry for each layer"
        )
