"""What a graph knows of its users and items beside the target relation."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.events import Columns, joined
from torch_geometric_gcl.data.nodes import index_of, tie_keys, with_nodes
from torch_geometric_gcl.data.relations import node_ids, pair_keys, relations, reverses
from torch_geometric_gcl.data.subset import select_edges

Input = tuple[str, ...]  # A relation, or a node type and its attribute.
#: These end the name of a relation that holds one kind of the log's rows, and that of
#: an attribute that holds vectors from a file.
OF_EVENTS, VECTORS = ' events', '_vectors'
KIND = 'edge_kind'


def further_relations(data: HeteroData, key: EdgeType) -> dict[str, EdgeType]:
    """Returns the other relations by name, each in one direction."""
    kept, taken = [], {key, *reverses(data, key)}
    for other in sorted(relations(data), key=lambda x: x[1].startswith('rev_')):
        if other not in taken:
            kept.append(other)
            taken.update(reverses(data, other))
    count = Counter(other[1] for other in kept)
    return {x[1] if count[x[1]] == 1 else ' '.join(x): x for x in kept}


def node_vectors(data: HeteroData, key: EdgeType) -> dict[str, tuple[str, str]]:
    """Returns by name the attributes that give each user, or each item, a vector."""
    return {
        f'{node_type}.{name}': (node_type, name)
        for node_type, store in data.node_items()
        if node_type in key[::2]
        for name, x in store.items()
        if isinstance(x, Tensor) and x.is_floating_point() and store.is_node_attr(name)
        if x.dim() == 2 and x.size(1) > 1
    }


def further_inputs(data: HeteroData, key: EdgeType) -> dict[str, Input]:
    return {**further_relations(data, key), **node_vectors(data, key)}


def kinds_of(data: HeteroData, relation: EdgeType) -> Tensor | None:
    """Returns the kind of each triple, if the relation is a knowledge graph. One from a
    file has a hash of each kind's name, which is the same in each piece."""
    store = data[relation]
    kind = store.get('edge_type', store.get(KIND))
    if kind is not None:
        check.tensor('edge_type', kind, 'index', (store.edge_index.size(1),))
    return None if kind is None else kind.long()


def linked_nodes(data: HeteroData, key: EdgeType, side: int) -> Tensor:
    """Returns the users, or the items, that have a vector or an edge of another
    relation. Their order follows from their ids alone."""
    node_type = key[2 * side]
    found = [
        data[other].edge_index[end]
        for other in further_relations(data, key).values()
        for end in (0, 1)
        if other[2 * end] == node_type
    ]
    for owner, name in node_vectors(data, key).values():
        found += [data[owner][name].any(1).nonzero().view(-1)] * (owner == node_type)
    if not found:
        return torch.arange(0)
    nodes = torch.cat(found).unique()
    return nodes[tie_keys(node_ids(data, node_type))[nodes].argsort(stable=True)]


def with_relation(
    data: HeteroData,
    key: EdgeType,
    relation: EdgeType,
    ids: Mapping[str, Sequence[str]],
    edges: Mapping[str, Tensor],
) -> HeteroData:
    """Adds `edges` whose index counts among the `ids` of each node type. An id that the
    graph lacks gets a node."""
    data, ends = copy.copy(data), []
    for side, node_type in enumerate(relation[::2]):
        used, place = edges['edge_index'][side].unique(return_inverse=True)
        names = [ids[node_type][n] for n in used.tolist()]
        if node_type in key[::2]:  # The target's held-out pairs may name these ids.
            data = with_nodes(data, key, key[::2].index(node_type), names)
        else:
            data = with_nodes(data, relation, side, names)
        ends.append(index_of(names, node_ids(data, node_type))[place])
    data = copy.copy(data)
    data[relation].update({**edges, 'edge_index': torch.stack(ends)})
    data.target_edge_type = key
    return data


def with_vectors(
    data: HeteroData, key: EdgeType, name: str, ids: Sequence[str], x: Tensor
) -> HeteroData:
    """Gives these items vectors. Any other item keeps its own, or gets zeros."""
    data = copy.copy(with_nodes(data, key, 1, ids))
    items = node_ids(data, key[2])
    old = data[key[2]].get(name, x.new_zeros(len(items), x.size(1)))
    data[key[2]][name] = old.index_copy(0, index_of(ids, items), x)
    return data


def carried_over(
    old: HeteroData, new: HeteroData, key: EdgeType, drop_missing: bool
) -> HeteroData:
    """Gives the context of a log what files have added to an earlier one. A relation is
    appended to the old one of its name, or with `drop_missing` replaces it. A vector
    replaces the old one of its item."""
    ids = {name: node_ids(old, name) for name in old.node_types}
    for relation in further_relations(old, key).values():
        later = dict(new[relation]) if relation in relations(new) else None
        if later is None or not drop_missing:
            new = with_relation(new, key, relation, ids, dict(old[relation]))
        if later is not None and not drop_missing:
            earlier = {name: new[relation][name] for name in old[relation]}
            new[relation].update(_appended(earlier, later, relation[1]))
    for node_type, name in node_vectors(old, key).values():
        before, now = old[node_type][name], new[node_type].get(name)
        if name.endswith(VECTORS) and (now is None or now.size(1) == before.size(1)):
            new = with_vectors(new, key, name, ids[node_type], before)
            if now is not None:
                new[node_type][name] = now.where(now.any(1, True), new[node_type][name])
    return new


def _appended(earlier: Columns, later: Columns, name: str) -> Columns:
    """Joins two pieces of a relation. A link that both have at one time is the
    later's."""
    if 'time' in earlier and 'time' not in later:
        raise InputError(
            f"The run's relation {name!r} has times, and its new rows none"
        )
    links, count = joined(earlier, later), earlier['edge_index'].size(1)
    keys = pair_keys(links['edge_index']).unique(return_inverse=True)[1]
    for column in (links[x] for x in ('time', KIND) if x in earlier):
        keys = keys * len(keys) + column.unique(return_inverse=True)[1]
        keys = keys.unique(return_inverse=True)[1]
    is_replaced = torch.isin(keys, keys[count:]) & (torch.arange(len(keys)) < count)
    return select_edges(links, ~is_replaced)
