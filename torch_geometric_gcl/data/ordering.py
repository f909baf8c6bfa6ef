"""Putting the rows of a log in an order that does not depend on its file."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils.sort import stable_argsort
from torch_geometric_gcl.data.events import EventLog, as_they_appear
from torch_geometric_gcl.data.nodes import tie_keys
from torch_geometric_gcl.data.relations import pair_keys
from torch_geometric_gcl.data.subset import node_subset
from torch_geometric_gcl.serving.spellings import folded

VALUES = 'rating', 'quantity', 'edge_weight'
MIXER = 0x2545_F491_4F6C_DD1D
HASHED = 2**30  # The rows of a user and a time go by a hash below this.


def in_order(log: EventLog) -> EventLog:
    """Sorts a table with times, and numbers its nodes as they then appear. Rows of one
    time have no order of their own, so a file that is sorted by item teaches
    nothing."""
    if not log.is_read or log.time is None:
        return log
    order = stable_argsort(_tie_keys(log))
    order = order[stable_argsort(log.time[order])]
    log = log.take(_with_repeats_sorted(log, order))
    pairs, nodes = log.pairs.clone(), {}
    for side, name in zip(pairs, log.edge_type[::2], strict=True):
        size = log.context[name].num_nodes
        has_node = side < size
        nodes[name] = as_they_appear(torch.cat([side[has_node], torch.arange(size)]))
        side[has_node] = nodes[name].argsort()[side[has_node]]
    context = node_subset(log.context, nodes)
    return replace(log.with_columns(edge_index=pairs), context=context)


def _tie_keys(log: EventLog) -> Tensor:
    """Returns a key for each row that keeps a user's rows together, and shuffles them
    by their items. The data's own held-out rows follow, in the order of their files."""
    user, item = (tie_keys(log.ids(n))[log.pairs[n]] for n in (0, 1))
    mixed = (user * MIXER + item) * MIXER
    mixed = (mixed ^ mixed >> 32) * MIXER >> 33 & HASHED - 1
    for part in log.given_parts:
        mixed[log.part == part] = HASHED + part
    return user << 31 | mixed


def _with_repeats_sorted(log: EventLog, order: Tensor) -> Tensor:
    """Sorts the rows of one pair and one time by their values, the largest first. So a
    return follows its purchase, and of two ratings the lower one is the latest."""
    keys, time = pair_keys(log.pairs)[order], log.needed('time')[order]
    follows = F.pad((keys.diff() == 0) & (time.diff() == 0), (1, 0))
    places = (follows | follows.roll(-1)).nonzero().view(-1)
    rows, columns = order[places], log.columns
    values = [-columns[x][rows].nan_to_num(math.inf) for x in VALUES if x in columns]
    if 'event' in columns:
        kinds = tie_keys([*map(folded, log.context.event_kinds), ''])
        values.append(kinds[columns['event'][rows].long()])
    levels = [(~follows[places]).cumsum(0), log.part[rows], *values]
    by_values = np.lexsort([x.numpy() for x in reversed(levels)])
    return order.index_copy(0, places, rows[by_values])
