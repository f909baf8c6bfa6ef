"""Taking users out of a log, with all that it holds about them."""

import copy
from collections.abc import Collection
from dataclasses import replace

import torch

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.subset import node_subset


def without_users(log: EventLog, names: Collection[str]) -> EventLog:
    """Drops their rows, their ids, their features and their edges in every relation. An
    item keeps its node, even if only they had it."""
    stays = torch.tensor([name not in names for name in log.ids(0)])
    user_type, num_nodes = log.edge_type[0], log.size[0]
    nodes = {user_type: stays[:num_nodes].nonzero().view(-1)}
    context = copy.copy(node_subset(log.context, nodes))
    if others := getattr(context, 'test_only_ids', None):
        own = [name for name in others.get(user_type, ()) if name not in names]
        context.test_only_ids = others | {user_type: own}
    if not len(log := log.take(stays[log.pairs[0]])):
        raise InputError("No row is left without the users in 'forget' (--forget)")
    pairs = torch.stack([(stays.cumsum(0) - 1)[log.pairs[0]], log.pairs[1]])
    return replace(log.with_columns(edge_index=pairs), context=context)
