"""Dealing out a split, so that each rank gets only the pairs of its own users."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import ranks as sending
from torch_geometric_gcl._utils.parking import drop_pages, park
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.spilling import spilling
from torch_geometric_gcl.data.interactions import (
    DROPPED,
    EVENT_TIMES,
    EVENT_WEIGHTS,
    EVENTS,
    SEEN,
)
from torch_geometric_gcl.data.nodes import tie_keys_of
from torch_geometric_gcl.data.relations import count_nodes, pair_graph
from torch_geometric_gcl.data.shards import totals_of
from torch_geometric_gcl.data.split import Split
from torch_geometric_gcl.data.timeline import Timeline, has_times

#: A shard has these attributes of the whole graph, and these of its relation.
OF_GRAPH = 'notes', 'keep_seen', 'protocol', 'list_format', 'unread'
OF_TARGETS = 'edge_label_index', 'edge_label', 'edge_label_time'


Columns = dict[str, Tensor]  # Some pairs, and then a value or more for each.


class Deal(NamedTuple):
    """Says what the shards have: a relation, and whether its times too."""

    key: EdgeType
    has_times: bool


def dealt(split: Split | None, deal: Deal, ranks: Ranks) -> Split:
    """Returns this rank's shard of the split that rank 0 gives. The nodes keep their
    numbers, but have no ids. Of the held-out graphs, each rank gets all targets."""
    graphs = {} if split is None else split._asdict()
    names = [x for x in ('train', 'valid', 'test') if graphs.get(x) is not None]
    facts = ranks.from_first(None if split is None else _facts(split.train, deal))
    shard = Split(
        **{x: _shard_of(graphs.get(x), deal, ranks) for x in ranks.from_first(names)}
    )
    shard.train.totals_of_whole = facts['totals']._replace(ranks=ranks)
    shard.train.target_edge_type = deal.key
    shard.train[deal.key[2]].tie_key = facts['ties']
    for graph in shard:
        if graph is not None and EVENTS in graph[deal.key]:
            size = graph[deal.key][EVENTS].size(1)
            graph.timeline = facts['timeline'] | {'size': size}
    return shard


def _facts(train: HeteroData, deal: Deal) -> dict[str, Any]:
    """Works out what takes the rows of all users."""
    key, timeline = deal.key, {}
    with spilling(train[key].edge_index.size(1)):
        totals = totals_of(train, key)
        if deal.has_times and has_times(train, key):
            rows = Timeline.of(train, key)
            timeline = {x: getattr(rows, x) for x in ('present', 'period', 'trend')}
    return {'totals': totals, 'ties': tie_keys_of(train, key[2]), 'timeline': timeline}


def _shard_of(graph: HeteroData | None, deal: Deal, ranks: Ranks) -> HeteroData:
    outline, groups = (None, []) if graph is None else _parted(graph, deal)
    outline, count = ranks.from_first(outline), ranks.from_first(len(groups))
    shard = pair_graph(deal.key, torch.empty(2, 0), outline['size'])
    for columns in groups or [{}] * count:
        shard[deal.key].update(_scattered(columns, ranks))
    shard[deal.key].update(outline['targets'])
    park(*outline['targets'].values(), parts=ranks.size)
    for name, value in outline['graph'].items():
        setattr(shard, name, value)
    return shard


def _parted(graph: HeteroData, deal: Deal) -> tuple[dict[str, Any], list[Columns]]:
    """Returns what all shards of a graph have in common, and what goes by user."""
    key, store = deal.key, graph[deal.key]
    outline: dict[str, Any] = {
        'size': (count_nodes(graph, key[0]), count_nodes(graph, key[2])),
        'targets': {x: store[x].detach().cpu() for x in OF_TARGETS if x in store},
        'graph': {x: getattr(graph, x) for x in OF_GRAPH if hasattr(graph, x)},
    }
    groups = [{x: store[x] for x in ('edge_index', 'edge_weight') if x in store}]
    groups += [{name: store[name]} for name in (DROPPED, SEEN) if name in store]
    if deal.has_times and has_times(graph, key):
        rows = Timeline.of(graph, key)
        events = {
            EVENTS: rows.pairs,
            EVENT_TIMES: rows.time,
            EVENT_WEIGHTS: rows.weight,
        }
        groups.append({name: x for name, x in events.items() if x is not None})
        outline['graph']['clock'] = str(rows.clock)
    return outline, groups


def _scattered(columns: Columns, ranks: Ranks) -> Columns:
    """Sends each rank its users' rows of the columns of rank 0, a block at a time."""
    pairs, parts = next(iter(columns.values()), None), []
    count = ranks.from_first(None if pairs is None else pairs.size(1))
    for start in range(0, max(count, 1), sending.MESSAGE):
        at, blocks = slice(start, start + sending.MESSAGE), None
        if pairs is not None:
            owner = pairs[0, at].cpu() % ranks.size
            blocks = [
                {name: x[..., at].cpu()[..., owner == n] for name, x in columns.items()}
                for n in range(ranks.size)
            ]
        parts.append(ranks.each_from_first(blocks))
        drop_pages()
    own = {name: torch.cat([part[name] for part in parts], -1) for name in parts[0]}
    park(*own.values(), parts=ranks.size)
    return own
