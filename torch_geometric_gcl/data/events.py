"""The event log, which keeps every row of a user's data once."""

import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Relation
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.interactions import ATTRIBUTES, DROPPED, NEGATIVES
from torch_geometric_gcl.data.nodes import index_of
from torch_geometric_gcl.data.people import end_of
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    first_of_each,
    has_repeats,
    node_ids,
    pair_keys,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.split import Split, on_device, plain_graph
from torch_geometric_gcl.data.subset import select_edges
from torch_geometric_gcl.data.weights import checked_weights
from torch_geometric_gcl.serving.schema import Schema

TRAIN, VALID, TEST = range(3)
PARTS = {'valid': VALID, 'test': TEST}
#: These columns are about the log's own upkeep, and reach no graph.
PART, PINNED, BARRED, INEXACT = 'held_out_part', 'train_mask', 'barred', 'inexact'
#: This one has a hash of the cells that a table has beside ours, or 0 if it is unknown.
OTHERS = 'other_cells'
#: A row that lacks one of these columns has this value. Any other gap is a zero.
BLANKS = {
    'rating': torch.nan,
    'quantity': 1,
    'event': -1,
    'session': -1,
    'edge_label': 1,
}

Columns = dict[str, Any]  # They are named as the attributes of a graph's edges.


@dataclass(frozen=True, eq=False)
class EventLog:
    r"""Every row of a log, once. Nothing is merged or dropped here, because what a row
    means depends on the rows before a cut alone.

    Attributes:
        edge_type (Tuple[str, str, str]): The relation from users to items.
        columns (dict): The :obj:`edge_index` of the rows, and any :obj:`time`,
            :obj:`edge_weight`, :obj:`rating`, :obj:`quantity`, :obj:`event`,
            :obj:`session` or further attribute. Their :obj:`held_out_part` is 1 to
            validate on, and 2 to test on.
        context (HeteroData): The nodes, their ids, and the other relations.
        clock (Clock): What the times stand for.
        given_parts (Tuple[int, ...]): The held-out parts that came with the data.
        is_read (bool): Whether it was read from a table. Then a node exists from its
            first row on, whereas a graph declares its nodes beforehand.
        reverse_types (Tuple[EdgeType, ...]): The relations that mirror the rows.
        is_cut (bool): Whether the rows' parts are final.
    """

    edge_type: EdgeType
    columns: Columns
    context: HeteroData
    clock: Clock = Clock.NUMBER
    given_parts: tuple[int, ...] = ()
    is_read: bool = False
    reverse_types: tuple[EdgeType, ...] = ()
    is_cut: bool = False

    @classmethod
    def from_graph(cls, data: HeteroData, edge_type: Relation | None = None) -> Self:
        r"""Makes a row of each edge, and of each held-out or barred pair."""
        key, context = target_edge_type(data, edge_type), on_device(data, 'cpu')
        pairs, *size = checked_pairs(context, key, distinct=False)
        store, mirrors = context[key], tuple(reverses(context, key))
        if pairs.size(1) == 0:
            raise InputError(f"'data' has no edge of type {key}")
        store.edge_weight = checked_weights(context, key)
        if 'edge_label' in store and not {'edge_label_index', 'rating'} & {*store}:
            store.rating = store.pop('edge_label')  # As PyG's MovieLens has them.
        held = {name: store.pop(name) for name in list(store) if 'edge_label' in name}
        columns = {name: store.pop(name) for name in store.edge_attrs()}
        columns['edge_index'], store.edge_index = pairs, pairs.new_empty(2, 0)
        for name in ('time', 'rating', PINNED, PART):
            if isinstance(x := columns.get(name, store.get(name)), Tensor):
                check.tensor(name, x.double(), 'float', (pairs.size(1),))
        is_cut, context.target_edge_type = PART in columns, key
        if NEGATIVES in held:
            columns = joined(_block(held, NEGATIVES, (), edge_label=0.0), columns)
        if DROPPED in held:
            columns = joined(columns, _block(held, DROPPED, (), **{BARRED: True}))
        given = {n: ATTRIBUTES[x] for x, n in PARTS.items() if ATTRIBUTES[x] in held}
        for part, name in given.items():
            columns = joined(columns, _block(held, name, columns, **{PART: part}))
        for name, count in zip(key[::2], size, strict=True):
            context[name].num_nodes = count
        clock = Clock.NUMBER
        if isinstance(columns.get('time'), Tensor):
            if columns['time'].isnan().any():
                raise InputError("'time' must not be NaN")
            has_dates = getattr(data, 'has_dates', None)
            clock, columns['time'] = Clock.read(columns['time'], has_dates)
        return cls(key, columns, context, clock, tuple(given), False, mirrors, is_cut)

    @classmethod
    def from_split(cls, split: Split) -> Self:
        r"""Makes a row of each pair that a split knows. The rows behind it are lost."""
        key, data = target_edge_type(split.train), copy.copy(split.train)
        known = (split.train if split.known is None else split.known)[key]
        for relation in (*reverses(data, key), key):
            del data[relation]
        names = 'edge_index', 'edge_weight', 'time', DROPPED
        data[key].update({name: known.get(name) for name in names})
        log = cls.from_graph(data, key)
        return log.with_columns(**{INEXACT: torch.ones(len(log), dtype=torch.bool)})

    def __len__(self) -> int:
        return self.pairs.size(1)

    @property
    def pairs(self) -> Tensor:
        return self.columns['edge_index']

    @property
    def time(self) -> Tensor | None:
        time = self.columns.get('time')
        return time if isinstance(time, Tensor) else None

    @property
    def sessions(self) -> Tensor | None:
        r"""A number for the session of each row, which is below 0 if it has none."""
        if getattr(self.context, 'is_anonymous', False):
            return self.pairs[0]
        return as_sessions(self.columns.get('session'))

    @property
    def part(self) -> Tensor:
        return self.columns.get(PART, torch.zeros(len(self), dtype=torch.int8))

    def flag(self, name: str) -> Tensor:
        r"""Returns a column of truth values, which are false if the log lacks it."""
        return self.columns.get(name, torch.zeros(len(self), dtype=torch.bool))

    def needed(self, name: str, flags: str = '') -> Tensor:
        r"""Returns a column, or raises an error that says why the log lacks it."""
        if isinstance(column := self.columns.get(name), Tensor):
            return column
        raise InputError(
            getattr(self.context, 'unread', {}).get(name)
            or f"The rows have no {name}s: give the log a '{name}' column (or name one "
            f"with --{name}-col{flags}), or the edges of {self.edge_type} a '{name}'"
        )

    def ids(self, side: int) -> list[str]:
        r"""Returns the id of each user, or for side 1 of each item. Those that only the
        data's own test pairs have come last, and have no node."""
        node_type = self.edge_type[2 * side]
        ids = node_ids(self.context, node_type)
        ids += getattr(self.context, 'test_only_ids', {}).get(node_type, [])
        return ids + [
            f'\0{n}' for n in range(len(ids), int(self.pairs[side].max()) + 1)
        ]

    @property
    def size(self) -> tuple[int, int]:
        r"""The number of users and of items that have a node."""
        user, _, item = self.edge_type
        return self.context[user].num_nodes, self.context[item].num_nodes

    @cached_property
    def schema(self) -> Schema:
        r"""What has been found out about the tables that the rows were read from."""
        return Schema.of(self.context)

    def end(self, rows: Tensor) -> float:
        r"""Returns when some rows end, which are given oldest first."""
        time = self.needed('time')[rows]
        future_from = self.schema.future_from or self.clock.future_from(time)
        return end_of(time, self.pairs[0, rows], future_from)

    @cached_property
    def has_repeats(self) -> bool:
        r"""Whether any two rows have the same pair."""
        return has_repeats(self.pairs)

    @cached_property
    def pair(self) -> Tensor:
        r"""For each row, the first row that has its pair."""
        if not self.has_repeats:
            return torch.arange(len(self))
        return first_of_each(pair_keys(self.pairs))

    @cached_property
    def is_repeated(self) -> Tensor:
        r"""For each row, whether another one has its pair too."""
        is_later = self.pair != torch.arange(len(self))
        return is_later.index_fill(0, self.pair[is_later], True)

    def take(self, rows: Tensor) -> Self:
        r"""Returns the log of these rows, by index or by mask."""
        return replace(self, columns=select_edges(self.columns, rows))

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, columns=self.columns | columns)

    def with_notes(self, *notes: str) -> Self:
        r"""Adds lines that a run prints about its data."""
        return self.with_context_values(
            notes=[*getattr(self.context, 'notes', ()), *notes]
        )

    def with_context_values(self, **values: Any) -> Self:
        r"""Sets attributes of the context. One that is :obj:`None` is removed."""
        context = copy.copy(self.context)
        for name, value in values.items():
            setattr(context, name, value)
        return replace(self, context=context)

    def with_context(self, context: HeteroData) -> Self:
        r"""Takes a context that has further nodes. An id that only the test rows had
        may be one of them."""
        log = replace(self, context=context)
        if not hasattr(self.context, 'test_only_ids'):
            return log
        sides = (index_of(self.ids(n), log.ids(n))[self.pairs[n]] for n in (0, 1))
        return log.with_columns(edge_index=torch.stack([*sides]))

    def dated(self) -> Self:
        r"""Records the clock and which rows are in the future today, so that no later
        day changes where the log ends."""
        if self.time is None:
            return self
        future_from = self.clock.future_from(self.time)
        schema = replace(self.schema, clock=str(self.clock), future_from=future_from)
        return self.with_context_values(log_schema=schema.to_dict())

    def to_dict(self) -> dict[str, Any]:
        r"""Returns plain containers, which load with :obj:`weights_only=True`."""
        rows = plain_graph(HeteroData({self.edge_type: self.columns}))[self.edge_type]
        plain = {
            'columns': rows,
            'context': plain_graph(self.context),
            'clock': str(self.clock),
        }
        return {x.name: getattr(self, x.name) for x in fields(self)} | plain

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        r"""Reverses :meth:`to_dict`."""
        context, clock = HeteroData.from_dict(state['context']), Clock(state['clock'])
        return replace(cls(**state), context=context, clock=clock)


def as_sessions(column: Any) -> Tensor | None:
    """Returns an attribute, if it has a whole number for each row."""
    is_flat = isinstance(column, Tensor) and column.dim() == 1
    return column if is_flat and not column.is_floating_point() else None


def as_they_appear(index: Tensor) -> Tensor:
    """Returns the distinct indices in the order of their first appearance."""
    values = index.numpy()
    first = np.full(values.max(initial=-1) + 1, len(values), np.int32)
    np.minimum.at(first, values, np.arange(len(values), dtype=np.int32))
    return torch.from_numpy(values[np.sort(first[first < len(values)])])


def joined(first: Columns, second: Columns) -> Columns:
    """Puts two blocks of rows end to end. A block without weights gets the other's
    mean, and one without times gets the other's nearest."""

    def column(name: str, block: Columns, other: Columns) -> Any:
        if name in block:
            return block[name]
        x, count = other[name], block['edge_index'].size(1)
        if not isinstance(x, Tensor):
            return [''] * count
        if name == 'edge_weight' and len(x):
            return x.mean().expand(count)
        if name == 'time' and len(x):
            return (x.min() if block is first else x.max()).expand(count)
        x = x.float() if name == 'rating' else x
        return x.new_full((count, *x.shape[1:]), BLANKS.get(name, 0))

    out: Columns = {}
    for name in first | second:
        a, b = column(name, first, second), column(name, second, first)
        if not isinstance(a, Tensor):
            out[name] = [*a, *b]
        elif name == 'time' and a.dtype != b.dtype:
            out[name] = torch.cat([a.double(), b.double()])
        else:
            out[name] = torch.cat([a, b], -1 if name == 'edge_index' else 0)
    return out


def _block(held: Columns, name: str, wanted: Any, **constants: Any) -> Columns:
    """Returns the rows of an attribute such as 'edge_label_index', with their labels,
    those of the `wanted` columns that they have, and some `constants`."""
    check.tensor(name, pairs := held[name], 'index', (2, None))
    check.in_range(name, pairs, 2**31)
    stem, count = name.removesuffix('_index'), pairs.size(1)
    names = {x: f'{stem}_{x.removeprefix("edge_")}' for x in wanted}
    block = {k: held[v] for k, v in (names | {'edge_label': stem}).items() if v in held}
    if 'edge_label' in block:
        block['edge_label'] = block['edge_label'].float()
        check.tensor(stem, block['edge_label'], 'float', (count,))
    block |= {k: torch.full((count,), value) for k, value in constants.items()}
    return block | {'edge_index': pairs.long()}
