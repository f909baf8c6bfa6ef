"""The graphs for one fit, whose nodes are numbered by what that fit learns."""

import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import drop_pages, in_passes, new_parked
from torch_geometric_gcl._utils.sort import rising
from torch_geometric_gcl.data.cases import held_rows
from torch_geometric_gcl.data.config import SplitConfig
from torch_geometric_gcl.data.events import (
    OTHERS,
    EventLog,
    as_sessions,
    as_they_appear,
)
from torch_geometric_gcl.data.further import KIND, OF_EVENTS, VECTORS, linked_nodes
from torch_geometric_gcl.data.interactions import (
    DROPPED,
    EVENT_SESSIONS,
    EVENT_TIMES,
    EVENT_WEIGHTS,
    EVENTS,
    SEEN,
)
from torch_geometric_gcl.data.nodes import index_of
from torch_geometric_gcl.data.relations import (
    node_ids,
    pair_graph,
    pair_keys,
    place_of,
    relations,
    reverses,
)
from torch_geometric_gcl.data.reorder import locality_order
from torch_geometric_gcl.data.snapshot import (
    Snapshot,
    among,
    marked,
    of_target_kind,
    one_of_each,
    without_crawlers,
)
from torch_geometric_gcl.data.subset import (
    edge_subset,
    node_subset,
    pair_subset,
    select,
    select_edges,
)
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import folded

#: These columns say what a row means, which a graph's pairs and weights have taken in.
SPENT = {
    *('held_out_part', 'train_mask', 'barred', 'inexact', 'new_mask', OTHERS),
    *('edge_label', 'edge_weight', 'quantity', 'event'),
}
MOST_KINDS = 8  # Only the commonest kinds of event are relations of their own.


class View:
    """The nodes that the model gets come first. The log's other users and items follow
    them, so that they can be served, and be targets, without a row in any table.

    Args:
        log: All rows.
        learned: What the model may know of them.
        later: A mask of the rows after the cut.
        config: The settings of the split.

    Attributes:
        train: The training graph.
        notes: Lines that say what the model does not get.
    """

    def __init__(
        self, log: EventLog, learned: Snapshot, later: Tensor, config: SplitConfig
    ) -> None:
        self._log, self._key, self._config = log, log.edge_type, config
        self._pairs: tuple[Tensor, Tensor] | None = None
        core = _core(log, learned, config)
        if len(core.rows) == 0:
            raise InputError("No pair is left: lower 'min_rating' or 'k_core'")
        self.notes = [
            f'{len(learned.rows) - len(core.rows):,} pairs outside the '
            f'{config.k_core}-core are not trained on'
        ] * bool(config.k_core)

        context = self._context_before(later)
        nodes = [self._nodes(side, context, core, learned) for side in (0, 1)]
        if config.reorder:
            self._number(nodes)
            orders = locality_order(self._renumbered(core.rows), self._size)
            nodes = [own[order] for own, order in zip(nodes, orders, strict=True)]
        self._number(nodes)
        if self._places:
            context = node_subset(
                context, dict(zip(self._key[::2], nodes, strict=True))
            )
        self.train = self._training_graph(context, core)

    def held_out(
        self, before: Snapshot, after: Snapshot, targets: Tensor
    ) -> HeteroData:
        """Returns the graph of what lists know at a cut, with the pairs after it. After
        a cut in time, it also has the visits that those are part of."""
        graph, log = self._graph(before), self._log
        store = graph[self._key]
        store.edge_label_index = self._renumbered(targets)
        if self._config.split == 'time' and log.time is not None:
            store.edge_label_time = log.time[targets]
            visits = held_rows(log, after, targets, self._renumbered, self._config)
            store.update(visits.attributes())
        return graph

    def known(self, whole: Snapshot) -> HeteroData:
        """Returns the graph of what the served lists know, with every id of the log."""
        graph, context = self._graph(whole), self._log.context
        if self._places:
            graph.raw_ids = {}
            for name, place in zip(self._key[::2], self._places, strict=True):
                ids = node_ids(context, name)
                graph.raw_ids[name] = select(ids, 0, place.argsort()[: len(ids)])
        return graph

    def _context_before(self, later: Tensor) -> HeteroData:
        """Cuts every other relation with times where the log, or its user, is cut."""
        log, key = self._log, self._key
        if len(relations(log.context)) == 1 + len(log.reverse_types):
            return log.context
        later = later | (log.part > log.part[~later].max())  # The data's own test too.
        is_timed = self._config.split != 'random' and log.time is not None
        context = self._without_pairs(log.pairs[:, later], spares_timed=is_timed)
        context = self._without_later_heads(context, later)
        if not is_timed:
            return context
        time, user = log.needed('time')[later].double(), log.pairs[0, later]
        cut = time.new_full((len(log.ids(0)),), torch.inf)
        cut.scatter_reduce_(0, user, time, 'amin')
        for name in relations(context):
            store = context[name]
            if name in (key, *log.reverse_types) or 'time' not in store:
                continue
            limit = cut.min()
            if self._config.split != 'time':
                if key[0] not in name[::2]:
                    continue
                limit = cut[store.edge_index[name[::2].index(key[0])]]
            untimed = [x for x in reverses(context, name) if 'time' not in context[x]]
            context = edge_subset(context, {name: store.time < limit})
            context = pair_subset(context, untimed, context[name].edge_index.flip(0))
        return context

    def _without_pairs(self, held: Tensor, spares_timed: bool) -> HeteroData:
        """Takes the held-out pairs out of the other relations between users and items,
        which would give them away. Those with times may be cut by these instead."""
        context, key, masks = self._log.context, self._key, {}
        for name in relations(context):
            if name in (key, *self._log.reverse_types) or {*name[::2]} != {*key[::2]}:
                continue
            both = name, *reverses(context, name)
            if not (spares_timed and any('time' in context[x] for x in both)):
                pairs = context[name].edge_index
                pairs = pairs if name[0] == key[0] else pairs.flip(0)
                masks[name] = ~torch.isin(pair_keys(pairs), pair_keys(held))
        return edge_subset(context, masks)

    def _without_later_heads(self, context: HeteroData, later: Tensor) -> HeteroData:
        """Drops the links of each head that only a later row shows to be an item."""
        item_type, schemas = self._key[2], Schema.of(context).relations
        untitled = {name for name, x in schemas.items() if x.takes_logged_items}
        names = [
            x
            for x in relations(context)
            if x[0] == item_type and (KIND in context[x] or x[1] in untitled)
        ]
        if not names:
            return context
        items = self._log.pairs[1, ~later]
        if table := getattr(context, 'item_table', None):
            items = torch.cat(
                [items, index_of(table['id'], node_ids(context, item_type))]
            )
        masks = {x: torch.isin(context[x].edge_index[0], items.unique()) for x in names}
        return edge_subset(context, masks)

    def _nodes(
        self, side: int, context: HeteroData, core: Snapshot, learned: Snapshot
    ) -> Tensor:
        """Returns the users, or the items, that the model gets."""
        log, name = self._log, self._key[2 * side]
        used, described = log.pairs[side].index_select(0, core.rows), torch.arange(0)
        if side and (table := getattr(context, 'item_table', None)):
            described = index_of(table['id'], node_ids(context, name))
        has_more = any(not x.endswith(VECTORS) for x in context[name].node_attrs())
        if log.is_read and not has_more:
            linked = linked_nodes(context, self._key, side)
            return as_they_appear(torch.cat([as_they_appear(used), described, linked]))
        size = context[name].num_nodes
        stays = log.pairs[side, learned.rows].bincount(minlength=size)[:size] == 0
        stays[used[used < size]] = stays[described] = True
        return stays.nonzero().view(-1)

    def _number(self, nodes: list[Tensor]) -> None:
        """Works out each node's new number, unless all keep their own."""
        self._size, places = (len(nodes[0]), len(nodes[1])), []
        context, self._pairs = self._log.context, None
        self._num_users = context[self._key[0]].num_nodes
        for name, own, side in zip(self._key[::2], nodes, self._log.pairs, strict=True):
            every = torch.arange(max(context[name].num_nodes, int(side.max()) + 1))
            places.append(as_they_appear(torch.cat([own, every])).argsort())
        is_same = all(
            own.equal(torch.arange(context[name].num_nodes))
            for name, own in zip(self._key[::2], nodes, strict=True)
        )
        self._places = [] if is_same else places

    def _renumbered(self, rows: Tensor) -> Tensor:
        """Returns the pairs of these rows. Equal graphs share them, to save memory."""
        if self._pairs is not None and self._pairs[0].equal(rows):
            return self._pairs[1]
        pairs = new_parked((2, len(rows)), self._log.pairs)
        for side, (old, new) in enumerate(zip(self._log.pairs, pairs, strict=True)):
            for some, out in in_passes(rows, new):
                nodes = old.index_select(0, some)
                out.copy_(self._places[side][nodes] if self._places else nodes)
        self._pairs = self._pairs or (rows, pairs)
        return pairs

    def _with_nodes(self, rows: Tensor) -> tuple[Tensor, Tensor | slice]:
        """Returns the pairs whose item the model has, and which rows those are."""
        pairs = self._renumbered(rows)
        mask = (pairs[0] < self._num_users) & (pairs[1] < self._size[1])
        if not mask.all():
            del pairs
            return self._renumbered(marked(rows, mask)), mask
        drop_pages()
        return pairs, slice(None)

    def _graph(self, snapshot: Snapshot) -> HeteroData:
        pairs, kept = self._with_nodes(snapshot.rows)
        weight = None if snapshot.weight is None else _unit_mean(snapshot.weight[kept])
        graph = pair_graph(self._key, pairs, (self._num_users, self._size[1]), weight)
        store, log = graph[self._key], self._log
        self._add_times(graph, snapshot)
        if log.time is not None:
            store.time = log.time[snapshot.rows[kept]]
        if len(snapshot.barred):
            store[DROPPED] = self._with_nodes(snapshot.barred)[0]
        if self._config.target_event is not None and not self._config.any_event_seen:
            rows = of_target_kind(log, snapshot.events, self._config)
            store[SEEN] = self._with_nodes(rows[one_of_each(log, rows)])[0]
        return graph

    def _add_times(self, graph: HeteroData, snapshot: Snapshot) -> None:
        """Adds the clock, and every like if that says more than the pairs do."""
        store, time, weight = graph[self._key], self._log.time, snapshot.event_weight
        for name in (EVENTS, EVENT_TIMES, EVENT_WEIGHTS, EVENT_SESSIONS):
            store[name] = None
        graph.clock = None if time is None else str(self._log.clock)
        if time is not None and len(snapshot.events) > len(snapshot.rows):
            pairs, kept = self._with_nodes(snapshot.events)
            store[EVENTS], store[EVENT_TIMES] = pairs.int(), time[snapshot.events[kept]]
            store[EVENT_WEIGHTS] = None if weight is None else _unit_mean(weight[kept])
            session = as_sessions(self._log.columns.get('session'))
            if session is not None:
                store[EVENT_SESSIONS] = session[snapshot.events[kept]]

    def _training_graph(self, context: HeteroData, core: Snapshot) -> HeteroData:
        log, key = self._log, self._key
        rows = rising(core.rows)
        pairs, weight = self._renumbered(rows), core.weight
        weight = None if weight is None else _unit_mean(weight[core.rows.argsort()])
        train = copy.copy(context)
        if log.reverse_types:
            last = self._config.repeats == 'last'
            train = pair_subset(context, log.reverse_types, pairs.flip(0), last)
        columns = {
            k: x for k, x in log.columns.items() if k not in {*SPENT, 'edge_index'}
        }
        train[key].update(select_edges(columns, rows))
        train[key].edge_index, train[key].edge_weight = pairs, weight
        train.target_edge_type = key
        schema = replace(log.schema, rules=core.rules)
        train.log_schema = None if schema == Schema() else schema.to_dict()
        self._add_times(train, core)
        for relation in log.reverse_types if weight is not None else ():
            back = pair_keys(train[relation].edge_index.flip(0))
            train[relation].edge_weight = weight[place_of(back, pair_keys(pairs))]  # type: ignore[index]
        for kind, rows in _by_kind(log, core.events).items():
            pairs = self._renumbered(rows[one_of_each(log, rows)].sort().values)
            train[key[0], kind + OF_EVENTS, key[2]].edge_index = pairs
        return train


def _by_kind(log: EventLog, rows: Tensor) -> dict[str, Tensor]:
    """Parts some rows by their event, if they are of several kinds."""
    names = [folded(x) for x in getattr(log.context, 'event_kinds', ())]
    if not names or 'event' not in log.columns:
        return {}
    kinds = sorted(set(names))
    event = torch.cat([index_of(names, kinds), torch.tensor([-1])])
    event = event[log.columns['event'][rows].long()]
    count = event[event >= 0].bincount(minlength=len(kinds))
    common = count.argsort(descending=True, stable=True)[:MOST_KINDS].tolist()
    found = {kinds[n]: rows[event == n] for n in sorted(common) if count[n]}
    return found if len(found) > 1 else {}


def _core(log: EventLog, snapshot: Snapshot, config: SplitConfig) -> Snapshot:
    """Drops any crawlers, and then the users and items with fewer than `k_core` pairs,
    until none is left."""
    if not config.k_core and log.time is None:
        return snapshot
    k, kept = config.k_core, torch.arange(len(snapshot.rows))
    if config.skip_crawlers:
        others = without_crawlers(log, snapshot.rows, snapshot.events)
        if len(others) < len(kept):
            kept = kept[among(log, snapshot.rows, others)]
    if not k and len(kept) == len(snapshot.rows):
        return snapshot
    while len(kept):
        user, item = log.pairs[:, snapshot.rows[kept]]
        enough = (user.bincount()[user] >= k) & (item.bincount()[item] >= k)
        if enough.all():
            break
        kept = kept[enough]
    events, rows, weight = snapshot.events, snapshot.rows[kept], snapshot.weight
    stays, of_events = among(log, events, rows), snapshot.event_weight
    return snapshot._replace(
        events=events[stays],
        event_weight=None if of_events is None else of_events[stays],
        rows=rows,
        weight=None if weight is None else weight[kept],
    )


def _unit_mean(weight: Tensor) -> Tensor:
    return (weight / weight.mean()).float()
