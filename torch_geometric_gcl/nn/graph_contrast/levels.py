"""What is contrasted with what, at each level."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor
from torch_geometric.data import Batch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph, node_stores
from torch_geometric_gcl.nn.graph_contrast.rows import Encoded, shared_nodes

LEVELS = ('node', 'graph', 'node-graph')


class Pairing(NamedTuple):
    """Holds the rows of one call of a loss, before any head."""

    anchors: list[Tensor]  # And then the corrupted ones, if there are any.
    keys: Tensor
    nodes: Tensor | None = None  # The node of each anchor, unless it is its row.
    key_row: Tensor | None = None  # The key of each anchor, likewise.


def pair_up(
    level: str,
    data: Graph,
    anchors: Sequence[Encoded],
    key: Encoded,
    nodes: Tensor | None,
    readout: str | Callable | None,
) -> Pairing:
    if level == 'node':
        nodes = shared_nodes([*anchors, key], nodes)
        found = Pairing([side.rows(nodes) for side in anchors], key.rows(nodes), nodes)
        shape = len(found.anchors[0]), *found.keys.shape[1:]
        check.tensor("the encoder's second view", found.keys, 'float', shape)
        return found
    readout = readout or ('sum' if isinstance(data, Batch) else 'mean')
    keys = key.pooled(readout, count := count_graphs(data), nodes)
    if level == 'graph':
        return Pairing([side.pooled(readout, count, nodes) for side in anchors], keys)
    anchors[0].check_nodes()
    members, graph = anchors[0].members(nodes)
    return Pairing(
        [side.x.index_select(0, members) for side in anchors], keys, key_row=graph
    )


def count_graphs(data: Graph) -> int:
    if isinstance(data, Batch):
        return data.num_graphs
    found = [store.batch for store in node_stores(data).values() if 'batch' in store]
    return max((int(batch.max()) + 1 for batch in found if len(batch)), default=1)


def check_other_graphs(level: str, data: Graph) -> None:
    """A loader's last batch may hold one graph, which must not end a training."""
    if count_graphs(data) > 1:
        return
    message = (
        f"At the level '{level}', the negatives are the other graphs of a batch, and "
        'there are none'
    )
    if not isinstance(data, Batch):
        raise InputError(f'{message}: give a batch, or corruption=FeatureShuffle()')
    warnings.warn(f"{message}: set the loader's 'drop_last'", stacklevel=2)
