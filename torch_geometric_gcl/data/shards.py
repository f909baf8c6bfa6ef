"""A split of which each rank has only the pairs of its own users."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import ranks as sending
from torch_geometric_gcl._utils.counting import counts
from torch_geometric_gcl._utils.parking import drop_pages, park
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.interactions import DROPPED, SEEN
from torch_geometric_gcl.data.nodes import tie_keys_of
from torch_geometric_gcl.data.relations import checked_pairs, count_nodes, pair_graph
from torch_geometric_gcl.data.split import Split
from torch_geometric_gcl.data.weights import pair_weights

#: A shard has these attributes of the whole graph, and these of its relation.
OF_GRAPH = 'notes', 'keep_seen', 'protocol', 'list_format'
OF_TARGETS = 'edge_label_index', 'edge_label', 'edge_label_time'


class Totals(NamedTuple):
    """Holds what is known of each user, and then of each item, in a whole graph.

    Attributes:
        counts: The number of their pairs.
        degrees: The sum of those pairs' weights.
        ranks: Unless it is a lone process, the graph has only this rank's pairs.
    """

    counts: tuple[Tensor, ...]
    degrees: tuple[Tensor, ...]
    ranks: Ranks = ALONE


def totals_of(data: HeteroData, key: EdgeType) -> Totals:
    """Returns the totals of a relation, on the CPU."""

    def counted() -> Totals:
        pairs, *size = checked_pairs(data, key)
        sides, weight = [*zip(pairs.cpu(), size, strict=True)], pair_weights(data, key)
        numbers = tuple(counts(side, n) for side, n in sides)
        if weight is None:
            return Totals(numbers, tuple(x.float() for x in numbers))
        return Totals(numbers, tuple(degree(x, weight.cpu(), n) for x, n in sides))

    return shard_totals(data) or once(data, ('totals', key), counted)


def shard_totals(data: HeteroData) -> Totals | None:
    """Returns the totals of the whole, if the graph is a shard."""
    return getattr(data, 'totals_of_whole', None)


def own_pairs(
    pairs: Tensor, weight: Tensor | None, ranks: Ranks
) -> tuple[Tensor, Tensor | None]:
    """Returns the pairs of one rank's users, with their weights. It reads the others a
    block at a time, so they may stay parked."""
    parts, marks = [], []
    for block in pairs.split(sending.MESSAGE, dim=1):
        marks.append(block[0] % ranks.size == ranks.rank)
        parts.append(block[:, marks[-1]])
        drop_pages()
    return torch.cat(parts, dim=1), None if weight is None else weight[torch.cat(marks)]


def dealt(split: Split | None, key: EdgeType, ranks: Ranks) -> Split:
    """Returns this rank's shard of the split that rank 0 gives. The nodes keep their
    numbers, but have no ids. Of the held-out graphs, each rank gets all targets."""
    graphs = {} if split is None else split._asdict()
    present = [name for name in ('train', 'valid', 'test') if graphs.get(name)]
    present = ranks.from_first(present)
    shard = Split(**{x: _shard_of(graphs.get(x), key, ranks) for x in present})

    facts = None
    if split is not None:
        facts = totals_of(split.train, key), tie_keys_of(split.train, key[2])
    totals, shard.train[key[2]].tie_key = ranks.from_first(facts)
    shard.train.totals_of_whole = totals._replace(ranks=ranks)
    shard.train.target_edge_type = key
    return shard


def _shard_of(graph: HeteroData | None, key: EdgeType, ranks: Ranks) -> HeteroData:
    outline = ranks.from_first(None if graph is None else _outline(graph, key))
    store = {} if graph is None else graph[key]
    pairs, weight = _scattered(store.get('edge_index'), store.get('edge_weight'), ranks)
    shard = pair_graph(key, pairs, outline['size'], weight)
    for name in outline['marked']:
        shard[key][name] = _scattered(store.get(name), None, ranks)[0]
    shard[key].update(outline['targets'])
    park(*outline['targets'].values(), parts=ranks.size)
    for name, value in outline['graph'].items():
        setattr(shard, name, value)
    return shard


def _outline(graph: HeteroData, key: EdgeType) -> dict[str, Any]:
    """Returns all that the shards of a graph have in common."""
    store = graph[key]
    return {
        'size': (count_nodes(graph, key[0]), count_nodes(graph, key[2])),
        'marked': [name for name in (DROPPED, SEEN) if name in store],
        'targets': {name: store[name].cpu() for name in OF_TARGETS if name in store},
        'graph': {x: getattr(graph, x) for x in OF_GRAPH if hasattr(graph, x)},
    }


def _scattered(
    pairs: Tensor | None, weight: Tensor | None, ranks: Ranks
) -> tuple[Tensor, Tensor | None]:
    """Sends each rank its `own_pairs` of those of rank 0, a block at a time."""
    count, parts = ranks.from_first(None if pairs is None else pairs.size(1)), []
    for start in range(0, max(count, 1), sending.MESSAGE):
        at, blocks = slice(start, start + sending.MESSAGE), None
        if pairs is not None:
            block = pairs[:, at].cpu(), None if weight is None else weight[at].cpu()
            blocks = [
                own_pairs(*block, Ranks(n, ranks.size)) for n in range(ranks.size)
            ]
        parts.append(ranks.each_from_first(blocks))
    own, weights = zip(*parts, strict=True)
    park(own := torch.cat(own, dim=1), parts=ranks.size)
    return own, None if weights[0] is None else torch.cat(weights)
