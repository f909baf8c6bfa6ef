"""From the rows of a relation to its edges in the graph of a log."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.columns import plain
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.further import KIND, with_relation
from torch_geometric_gcl.data.id_sets import IdSet
from torch_geometric_gcl.data.interactions import as_pairs
from torch_geometric_gcl.data.io.log import Log
from torch_geometric_gcl.data.knowledge import Triples, item_links
from torch_geometric_gcl.data.nodes import all_ids, tie_keys
from torch_geometric_gcl.data.relation_ends import ENTITY, End
from torch_geometric_gcl.data.relations import node_ids, relations
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import folded, speller


@dataclass(frozen=True)
class KnownIds:
    """Holds the graph of a log, its relation to predict, and the graph of any `earlier`
    log that it goes on with."""

    data: HeteroData
    key: EdgeType
    earlier: HeteroData | None

    @cached_property
    def sets(self) -> dict[str, IdSet]:
        """The ids of the users, of the items, and of each type of `items_of`."""
        found = {}
        for side, kind in enumerate(('user', 'item')):
            names = {name for name in all_ids(self.data, self.key, side) if name}
            if self.earlier is not None:
                own = self.earlier.target_edge_type[2 * side]
                names.update(node_ids(self.earlier, own))
            found[kind] = IdSet(names)
        return found | {kind: IdSet(x.keys()) for kind, x in self.items_of.items()}

    @cached_property
    def items_of(self) -> dict[str, dict[str, list[str]]]:
        """By the type of some entities, the items that a relation links to each."""
        found: dict[str, dict[str, dict[str, None]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for graph in (x for x in (self.earlier, self.data) if x is not None):
            for relation in relations(graph):
                if relation[0] == self.key[2] and relation[2] not in self.key[::2]:
                    items, entities = (node_ids(graph, x) for x in relation[::2])
                    for item, entity in graph[relation].edge_index.T.tolist():
                        found[relation[2]][entities[entity]][items[item]] = None
        return {
            k: {x: [*items] for x, items in own.items()} for k, own in found.items()
        }

    def spelled(self, kind: str, names: list[str]) -> list[str]:
        """Returns some ids of a kind in the spelling that the log has for them."""
        if kind not in self.sets:
            return names
        return [*map(speller(self.sets[kind].names), names)]

    def has_any(self, names: Sequence[str]) -> bool:
        return any(name in ids.names for ids in self.sets.values() for name in names)

    def clock(self) -> Clock | None:
        """Returns that of the log's times, if it has any."""
        store = self.data[self.key]
        if 'time' in store:
            return Clock.read(store.time, getattr(self.data, 'has_dates', None))[0]
        name = Schema.of(self.data).clock
        return None if name is None else Clock(name)


class RelationTable(NamedTuple):
    """Holds the rows of a relation, whose columns are 'source' and 'target'.

    Attributes:
        ids: Those that each of the two columns counts among.
        is_piece: Whether it goes on with a relation of an earlier log.
    """

    log: Log
    ends: list[End]
    ids: list[list[str]]
    is_piece: bool


class Links(NamedTuple):
    """Holds edges between two lists of ids, and the row of the table behind each."""

    kinds: tuple[str, str]
    ids: Sequence[list[str]]
    pairs: Tensor
    rows: np.ndarray


def add_edges(
    table: RelationTable, known: KnownIds, name: str, label: str
) -> tuple[HeteroData, list[str]]:
    """Returns the graph with the relation, and lines that say what it holds."""
    columns, data, key = table.log.tables['train'], known.data, known.key
    notes, rows = [*table.log.notes], np.arange(len(columns['source']))
    if (columns.get('weight', rows) < 0).any():
        raise InputError(f'{label} has a negative weight: leave those rows out')
    if 'value' in columns:
        is_negative = columns['value'] < 0
        rows = rows[~is_negative]
        notes.append(f'{is_negative.sum():,} row(s) with a negative value are no links')

    links = _links(table, known, rows)
    if count := len(rows) - len(np.unique(links.rows)):
        kind = links.kinds[0]
        notes.append(f'{count:,} of its rows reach no {kind}, and are not learned from')
    types = {'user': key[0], 'item': key[2]}
    entities = _entity_type(table.ends[1].title, name, known)
    relation = types[links.kinds[0]], name, types.get(links.kinds[1], entities)
    counts = _counts(links, known, label, must_match=not table.is_piece)
    notes.append(f'It joins {relation[0]} to {relation[2]}, and the log has {counts}')

    edges, clock = {'edge_index': links.pairs}, known.clock()
    if 'weight' in columns:
        edges['edge_weight'] = torch.from_numpy(columns['weight'][links.rows])
    if 'kind' in columns:
        kinds = [' '.join(folded(kind).split()) for kind in columns['kind']]
        edges[KIND] = tie_keys(kinds)[links.rows]
    if clock is not None and 'time' in columns:
        time = torch.from_numpy(columns['time'])
        edges['time'] = _on_clock(time, table.log.has_dates, clock, label)[links.rows]
    elif clock is not None:
        notes[-1] += '. It has no times, so it counts as known from the start'
    elif 'time' in columns:
        notes[-1] += '. Its times are not used, since the log has none'
    ids = dict(zip(relation[::2], links.ids, strict=True))
    return with_relation(data, key, relation, ids, edges), notes


def _links(table: RelationTable, known: KnownIds, rows: np.ndarray) -> Links:
    """Returns the edges of some rows. An id that may be an entity makes no item."""
    columns, (first, second) = table.log.tables['train'], (x.kind for x in table.ends)
    triples = Triples(columns['source'][rows], columns['target'][rows], rows)
    heads, tails = map(known.spelled, (first, second), table.ids)
    if first in known.items_of:
        owners = [known.items_of[first].get(name, []) for name in heads]
    else:
        owners = [[x] if x in known.sets[first].names else [] for x in heads]
        may_have_entities = table.log.schema.takes_logged_items and not all(owners)
        if second in ('user', 'item', ENTITY) and not may_have_entities:
            return Links((first, second), [heads, tails], as_pairs(*triples[:2]), rows)
    # Numbers among the tails are items only if the heads show that the two share ids.
    is_in_doubt = IdSet({*heads}).is_numbered and all(
        owners[n] for n in {*triples.head}
    )
    shares_ids = table.ids[0] is table.ids[1] and not is_in_doubt
    names, found = item_links(triples, owners, shares_ids)
    kinds = 'user' if first == 'user' else 'item', ENTITY
    return Links(kinds, [names, table.ids[1]], as_pairs(*found[:2]), found.rows)


def _entity_type(title: str, name: str, known: KnownIds) -> str:
    """Names a type of node after its column. PyG could not tell it from a relation of
    the same name."""
    taken = {name, *known.key[::2], *(other[1] for other in relations(known.data))}
    node_type = plain(title) or ENTITY
    return f'{node_type}id' if node_type in taken else node_type


def _counts(links: Links, known: KnownIds, label: str, must_match: bool) -> str:
    """Says how many of a relation's users and items the log has."""
    counts = []
    for kind, names in dict(zip(links.kinds, links.ids, strict=True)).items():
        if kind == ENTITY:
            continue
        logged = known.sets[kind].names
        count = sum(name in logged for name in names)
        if must_match and not count:
            example = f'it has ids such as {names[0][:100]!r}, and ' if names else ''
            raise InputError(
                f'{label} matches no {kind}: {example}the log has {min(logged)[:100]!r}'
            )
        counts.append(f'{count:,} of its {len(names):,} {kind}s')
    return ' and '.join(counts)


def _on_clock(time: Tensor, has_dates: bool | None, clock: Clock, label: str) -> Tensor:
    """Returns a relation's times in the unit of the log's."""
    own, time = Clock.read(time, has_dates)
    if (own.ticks is None) != (clock.ticks is None):
        theirs = 'plain numbers' if clock.ticks is None else 'dates'
        raise InputError(
            f"{label} goes up to {own.spell(time.max().item())}, and the log's times "
            f'are {theirs}: spell their times alike'
        )
    return clock.converted(time, own)
