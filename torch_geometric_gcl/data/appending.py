"""Appending rows to an event log that may have some of them already."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import (
    BARRED,
    INEXACT,
    OTHERS,
    PART,
    TEST,
    Columns,
    EventLog,
    joined,
)
from torch_geometric_gcl.data.further import carried_over
from torch_geometric_gcl.data.items import merged_tables
from torch_geometric_gcl.data.nodes import index_of, with_nodes
from torch_geometric_gcl.data.ordering import in_order
from torch_geometric_gcl.data.pieces import on_clock_of
from torch_geometric_gcl.data.quantiles import ENOUGH
from torch_geometric_gcl.data.relations import node_ids, pair_keys, place_of
from torch_geometric_gcl.data.subset import select_edges
from torch_geometric_gcl.serving.spellings import folded

VALUES = 'edge_weight', 'rating', 'quantity', 'event'
#: This column marks the rows that the old log did not have.
NEW = 'new_mask'


class Appended(NamedTuple):
    """Holds the joined log, and how many rows both logs had, or only the old one."""

    log: EventLog
    num_shared: int
    num_missing: int


def append(old: EventLog, new: EventLog, drop_missing: bool = False) -> Appended:
    """Joins two logs by their ids. Rows that agree in every column are the same row,
    and occur as often as they do in the log that has more of them.

    The old log's own test rows are dropped, and its other parts are forgotten. With
    `drop_missing`, so are all its rows that the new log lacks, and the links of any
    relation that the new log has too.
    """
    old = old.take(old.part < TEST) if TEST in old.given_parts else old
    new = on_clock_of(old, new)
    context, (first, second) = _on_shared_ids(old, new, drop_missing)
    for block, other in ((first, second), (second, first)):
        if any(name in other and name not in block for name in ('time', *VALUES)):
            block[INEXACT] = torch.ones_like(block['edge_index'][0], dtype=torch.bool)
    schema = new.schema if new.is_read else old.schema
    if OTHERS not in second:
        schema = replace(schema, others_key=old.schema.others_key)
    elif schema.others_key != old.schema.others_key:  # They are of other columns.
        first.pop(OTHERS, None)
    context.log_schema = schema.to_dict()
    clock = new.clock if old.time is None else old.clock
    clock = Clock.ROW_ORDER if new.clock is Clock.ROW_ORDER else clock
    log = replace(new, columns=joined(first, second), context=context, clock=clock)
    log = replace(log, reverse_types=())

    is_timed = 'time' in first and 'time' in second and clock is not Clock.ROW_ORDER
    ours, theirs = _same_rows(log, len(old), is_timed)
    is_new, inexact = torch.arange(len(log)) >= len(old), log.flag(INEXACT)
    kept = torch.ones_like(is_new)
    kept[ours.where(inexact[ours] & ~inexact[theirs], theirs)] = False
    if OTHERS in second:
        log.columns[OTHERS][ours] = log.columns[OTHERS][theirs]
    has_twin = torch.zeros_like(is_new).index_fill_(0, torch.cat([ours, theirs]), True)
    is_missing = ~is_new & ~has_twin
    log = log.with_columns(**{NEW: is_new & ~has_twin})
    log = log.take(kept & ~is_missing if drop_missing else kept)
    if clock is Clock.ROW_ORDER:
        log = log.with_columns(time=torch.arange(len(log)))
    return Appended(in_order(log).dated(), len(ours), int(is_missing.sum()))


def _same_rows(log: EventLog, num_old: int, is_timed: bool) -> tuple[Tensor, Tensor]:
    """Returns the old rows that are among the new ones, and those new ones."""
    keys = pair_keys(log.pairs)
    shared = keys[num_old:][torch.isin(keys[num_old:], keys[:num_old])]
    is_open = torch.isin(keys, shared) & (log.part == 0)
    found: list[Tensor] = []

    def twins(*names: str) -> Tensor:
        compared = ['edge_index', *(['time'] if is_timed else []), *names]
        rows = is_open.nonzero().view(-1)
        return torch.stack(_twins(log.columns, compared, rows, num_old))

    def settle(rows: Tensor) -> None:
        found.append(rows)
        is_open[rows.view(-1)] = False

    settle(twins(*VALUES, BARRED, OTHERS))
    if OTHERS in log.columns:
        alike = twins(*VALUES, BARRED)
        count = found[0].size(1) + alike.size(1)
        is_unknown = (log.columns[OTHERS][alike] == 0).any(0)
        settle(alike[:, is_unknown | _is_repeated(log, num_old, count, is_timed)])
    alike = twins()  # A row whose values are not all known goes by its pair and time.
    settle(alike[:, log.flag(INEXACT)[alike].any(0)])
    ours, theirs = torch.cat(found, 1)
    return ours, theirs


def _is_repeated(log: EventLog, num_old: int, num_alike: int, is_timed: bool) -> bool:
    """Returns whether the new rows have nearly all old ones of their period again. If
    these then differ in a column that is not read, such as a status, it has changed."""
    count = num_old
    if is_timed:
        old, new = log.needed('time').tensor_split([num_old])
        count = int(((old >= new.min()) & (old <= new.max())).sum())
    return num_alike >= max(ENOUGH, 0.9 * count)


def _on_shared_ids(
    old: EventLog, new: EventLog, drop_missing: bool
) -> tuple[HeteroData, list[Columns]]:
    """Returns the context of both logs, and their rows in its numbering."""
    key, context = new.edge_type, copy.copy(new.context)
    for relation in new.reverse_types:
        del context[relation]
    ends, test_only = [], {}
    for side, name in enumerate(key[::2]):
        old_ids = node_ids(old.context, old.edge_type[2 * side])
        context = copy.copy(with_nodes(context, key, side, old_ids))
        ids = [*dict.fromkeys([*node_ids(context, name), *new.ids(side)])]
        test_only[name] = ids[context[name].num_nodes :]
        ends.append([index_of(x.ids(side), ids)[x.pairs[side]] for x in (old, new)])
    context.test_only_ids = test_only if any(test_only.values()) else None
    tables = (getattr(log.context, 'item_table', None) for log in (old, new))
    context.item_table = merged_tables(*tables)
    if old.is_read and new.is_read and old.edge_type == key:
        context = carried_over(old.context, context, key, drop_missing)

    kinds = [getattr(log.context, 'event_kinds', []) for log in (old, new)]
    spellings: dict[str, str] = {}
    for kind in kinds[0] + kinds[1]:
        spellings.setdefault(folded(kind), kind)
    context.event_kinds = [*spellings.values()] or None
    blocks = []
    for log, own, *pairs in zip((old, new), kinds, *ends, strict=True):
        names = ['time', 'session', *VALUES, OTHERS, BARRED, INEXACT]
        names += [PART, 'edge_label'] if log is new else []
        block = {name: x for name, x in log.columns.items() if name in names}
        if own:
            codes = torch.cat(
                [index_of(map(folded, own), spellings), torch.tensor([-1])]
            )
            block['event'] = codes[block['event'].long()]
        blocks.append(block | {'edge_index': torch.stack(pairs)})
    return context, blocks


def _twins(
    columns: Columns, names: list[str], rows: Tensor, num_old: int
) -> tuple[Tensor, Tensor]:
    """Pairs the n-th old one of some rows with the n-th new one that equals it."""
    values: dict[str, Any] = {name: columns[name] for name in names if name in columns}
    values = select_edges(values, rows)
    kind = torch.zeros_like(rows)
    for column in (pair_keys(values.pop('edge_index')), *values.values()):
        column = column.nan_to_num(-torch.inf) if column.is_floating_point() else column
        code = column.unique(return_inverse=True)[1]
        kind = (kind * len(rows) + code).unique(return_inverse=True)[1]
    is_old = rows < num_old
    ours, theirs = (_numbered(kind[side], len(rows)) for side in (is_old, ~is_old))
    place = place_of(theirs, ours)
    return rows[is_old][place[place >= 0]], rows[~is_old][place >= 0]


def _numbered(kind: Tensor, size: int) -> Tensor:
    """Makes equal values distinct, by adding how many came before each."""
    ordered, order = kind.sort(stable=True)
    before = torch.arange(len(kind)) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(kind).scatter_(0, order, ordered * size + before)
