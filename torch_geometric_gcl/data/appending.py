"""Appending rows to an event log that may have some of them already."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import (
    BARRED,
    INEXACT,
    PART,
    TEST,
    Columns,
    EventLog,
    joined,
)
from torch_geometric_gcl.data.further import carried_over
from torch_geometric_gcl.data.items import merged_tables
from torch_geometric_gcl.data.nodes import index_of, with_nodes
from torch_geometric_gcl.data.relations import node_ids, pair_keys, place_of
from torch_geometric_gcl.data.subset import select_edges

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
    `drop_missing`, so are all its rows that the new log lacks.
    """
    old = old.take(old.part < TEST) if TEST in old.given_parts else old
    context, (first, second) = _on_shared_ids(old, new)
    clock, is_timed = _on_shared_clock(old, new, first, second)
    count = len(old)
    for block, other in ((first, second), (second, first)):
        if any(name in other and name not in block for name in VALUES):
            block[INEXACT] = torch.ones_like(block['edge_index'][0], dtype=torch.bool)
    log = replace(new, columns=joined(first, second), context=context, clock=clock)
    log = replace(log, reverse_types=())

    # Only the pairs that both logs have need to be compared.
    keys, is_new = pair_keys(log.pairs), torch.arange(len(log)) >= count
    is_open = torch.isin(keys, keys[count:][torch.isin(keys[count:], keys[:count])])
    is_open &= log.part == 0
    names = ['edge_index', *['time'] * is_timed]
    kept, has_twin = torch.ones_like(is_new), torch.zeros_like(is_new)
    for is_exact in (True, False):
        rows = (is_open & ~has_twin).nonzero().view(-1)
        compared = [*names, *VALUES, BARRED] if is_exact else names
        ours, theirs = _twins(log.columns, compared, rows, count)
        inexact = log.flag(INEXACT)
        if not is_exact:  # A row whose values are not all known goes by pair and time.
            either = inexact[ours] | inexact[theirs]
            ours, theirs = ours[either], theirs[either]
        has_twin[ours] = has_twin[theirs] = True
        kept[ours.where(inexact[ours] & ~inexact[theirs], theirs)] = False
    is_missing = ~is_new & ~has_twin
    log = log.with_columns(**{NEW: is_new & ~has_twin})
    log = log.take(kept & ~is_missing if drop_missing else kept)
    if clock is Clock.ROW_ORDER:
        log = log.with_columns(time=torch.arange(len(log)))
    return Appended(log.in_order(), int(has_twin.sum()) // 2, int(is_missing.sum()))


def _on_shared_ids(old: EventLog, new: EventLog) -> tuple[HeteroData, list[Columns]]:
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
        context = carried_over(old.context, context, key)

    kinds = [getattr(log.context, 'event_kinds', []) for log in (old, new)]
    context.event_kinds = (every := [*dict.fromkeys(kinds[0] + kinds[1])]) or None
    blocks = []
    for log, own, *pairs in zip((old, new), kinds, *ends, strict=True):
        names = 'time', *VALUES, BARRED, INEXACT, *[PART, 'edge_label'] * (log is new)
        block = {name: x for name, x in log.columns.items() if name in names}
        if own:
            block['event'] = torch.cat([index_of(own, every), torch.tensor([-1])])[
                block['event'].long()
            ]
        blocks.append(block | {'edge_index': torch.stack(pairs)})
    return context, blocks


def _on_shared_clock(
    old: EventLog, new: EventLog, first: Columns, second: Columns
) -> tuple[Clock, bool]:
    """Converts the times of both blocks. Also returns whether they tell rows apart."""
    if Clock.ROW_ORDER in (old.clock, new.clock):
        return Clock.ROW_ORDER, False
    if old.time is None or new.time is None:
        return (new if old.time is None else old).clock, False
    if old.clock.ticks == new.clock.ticks:
        return old.clock, True
    if old.clock.ticks is None or new.clock.ticks is None:
        raise InputError(
            'One log has dates and the other plain numbers: the run goes up to '
            f'{old.clock.spell(old.time.max().item())}, and the new rows to '
            f'{new.clock.spell(new.time.max().item())}. Spell their times alike'
        )
    for block, ticks in ((first, old.clock.ticks), (second, new.clock.ticks)):
        block['time'] = block['time'].double() / ticks
    return Clock.DATE, True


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
