"""Taking users out of a log, with all that it holds about them."""

import copy
from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.id_sets import IdSet
from torch_geometric_gcl.data.relations import node_ids
from torch_geometric_gcl.data.subset import node_subset


def without_users(log: EventLog, names: Collection[str]) -> EventLog:
    """Drops their rows, their ids, their features and their edges in every relation. An
    item keeps its node, even if only they had it."""
    stays = torch.tensor([name not in names for name in log.ids(0)])
    user_type, num_nodes = log.edge_type[0], log.size[0]
    nodes = {user_type: stays[:num_nodes].nonzero().view(-1)}
    nodes |= _other_nodes(log, names)
    context = copy.copy(node_subset(log.context, nodes))
    if others := getattr(context, 'test_only_ids', None):
        own = [name for name in others.get(user_type, ()) if name not in names]
        context.test_only_ids = others | {user_type: own}
    if not len(log := log.take(stays[log.pairs[0]])):
        raise InputError("No row is left without the users in 'forget' (--forget)")
    pairs = torch.stack([(stays.cumsum(0) - 1)[log.pairs[0]], log.pairs[1]])
    return replace(log.with_columns(edge_index=pairs), context=context)


def _other_nodes(log: EventLog, names: Collection[str]) -> dict[str, Tensor]:
    """Returns the entities that stay, of each type that has one of these ids. A type
    that is numbered without gaps has such a number by chance, and keeps it."""
    context, nodes, users = log.context, {}, IdSet({*log.ids(0)})
    for node_type in (x for x in context.node_types if x not in log.edge_type[::2]):
        ids = node_ids(context, node_type)
        own = IdSet({*ids})
        is_by_chance = own.is_numbered and not (
            own.has_gaps and own.share_in(users) >= 0.5
        )
        if not (is_by_chance or own.names.isdisjoint(names)):
            stays = torch.tensor([name not in names for name in ids])
            nodes[node_type] = stays.nonzero().view(-1)
    return nodes
