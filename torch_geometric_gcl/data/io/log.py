"""The tables of one file or folder, read together."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData, TemporalData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.events import OTHERS, PART, PARTS, EventLog, joined
from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    EDGE_TYPE,
    as_pairs,
    interaction_graph,
    set_labels,
)
from torch_geometric_gcl.data.io import layouts
from torch_geometric_gcl.data.io.database import label_of, open_database
from torch_geometric_gcl.data.io.files import is_split_folder, suffix_of
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.loading import Loader
from torch_geometric_gcl.serving.schema import Schema

#: The attribute of the edges that each column becomes.
VALUES = {
    'rating': 'rating',
    'time': 'time',
    'weight': 'edge_weight',
    'quantity': 'quantity',
    'event': 'event',
    'session': 'session',
}


@dataclass(frozen=True)
class Log:
    """Holds what was read, in the terms of `Loader` and of what it fetches.

    Attributes:
        has_dates: If it is `None`, the look of the numbers tells.
        files: Those that were read.
        edge_type: The relation of the rows.
        label: The column that a graph has as the label of its held-out pairs.
    """

    tables: dict[str, dict[str, np.ndarray]]
    ids: dict[str, list[str]]
    test_only_ids: dict[str, list[str]]
    notes: list[str]
    unread: dict[str, str]
    has_dates: bool | None
    schema: Schema
    files: Sequence[Path] = ()
    edge_type: EdgeType = EDGE_TYPE
    label: str = ''

    @cached_property
    def context(self) -> HeteroData:
        """The nodes and what is known about the log, to which a reader may add."""
        user, _, item = key = self.edge_type
        no_pairs = {'train': torch.empty(2, 0, dtype=torch.long)}
        data = interaction_graph(no_pairs, self.ids[user], self.ids[item], key)
        data.notes, data.unread = self.notes, self.unread
        data.has_dates, data.log_schema = self.has_dates, self.schema.to_dict()
        data.is_anonymous = self.schema.is_anonymous or None
        if 'event' in self.ids:
            data.event_kinds = self.ids['event'] + self.test_only_ids['event']
        test_only = {x: self.test_only_ids[x] for x in (user, item)}
        data.test_only_ids = {x: ids for x, ids in test_only.items() if ids} or None
        return data

    def events(self) -> EventLog:
        """Returns the rows of all parts, in the order of their files."""
        columns = self._columns('train')
        given = [part for part in PARTS if part in self.tables]
        for part in given:
            own = {k: x for k, x in self._columns(part).items() if k in columns}
            own[PART] = torch.full_like(own['edge_index'][0], PARTS[part])
            columns = joined(columns, own)
        clock = Clock(self.schema.clock or Clock.NUMBER)
        if 'time' in columns:
            columns['time'] = Clock.read(columns['time'], self.has_dates)[1]
        context = copy.copy(self.context)
        context.target_edge_type = self.edge_type
        parts = tuple(PARTS[part] for part in given)
        return EventLog(self.edge_type, columns, context, clock, parts, is_read=True)

    def graph(self) -> HeteroData:
        """Returns the graph of the rows. A held-out table's column goes into such an
        attribute as 'edge_label_time'."""
        data = copy.copy(self.context)
        store = data[self.edge_type]
        store.update(self._columns('train'))
        store.pop(OTHERS, None)
        for part in (part for part in PARTS if part in self.tables):
            table, stem = self.tables[part], ATTRIBUTES[part].removesuffix('_index')
            store[ATTRIBUTES[part]] = self._pairs(part)
            for column in (column for column in VALUES if column in table):
                name = stem if column == self.label else f'{stem}_{column}'
                store[name] = torch.from_numpy(table[column])
        for part in (x for x in ATTRIBUTES if 'label' in self.tables.get(x, ())):
            set_labels(data, part, torch.from_numpy(self.tables[part]['label']))
        return data

    def _pairs(self, part: str) -> torch.Tensor:
        return as_pairs(*(self.tables[part][name] for name in self.edge_type[::2]))

    def _columns(self, part: str) -> dict[str, Any]:
        table, columns = self.tables[part], {'edge_index': self._pairs(part)}
        for column, name in (VALUES | {OTHERS: OTHERS}).items():
            if column in table:
                columns[name] = torch.from_numpy(table[column])
        if 'review' in table and part == 'train':
            columns['review'] = table['review'].tolist()
        return columns


def is_split(source: Any, format: str | None) -> bool:
    """Returns whether it is a folder with a file for each table."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return is_folder and is_split_folder(Path(source), format)


def read_log(
    source: Any,
    columns: Sequence[Column],
    reading: ReadConfig,
    schema: Schema | None = None,
    others: Mapping[str, Sequence[Column]] | None = None,
    is_piece: bool = True,
) -> Log:
    """Reads the split files, and the `others` by name. With the `schema` of an earlier
    log they are read as that was, and if each `is_piece` of it, they must fit."""
    others, columns = others or {}, _checked(columns, reading)
    held_out = [  # A target needs no weight.
        x._replace(optional=True) if x.kind in ('weight', 'event', 'session') else x
        for x in columns
    ]
    wanted = {'train': columns, **others, 'valid': held_out, 'test': held_out}
    logs = _sources(source, [*wanted], [*others], reading.format)
    files = {name: log for name, log in logs.items() if isinstance(log, Path)}
    texts = [name for name, file in files.items() if suffix_of(file) == '.txt']
    is_ordered, has_table = reading.row_order, False
    with open_database(reading.time_zone) as database:
        is_piece &= schema is not None
        loader = Loader(database.db, reading, schema or Schema(), is_piece)
        for name, log in logs.items():
            is_part = name in ATTRIBUTES
            own = reading if is_part else reading.replace(columns=None)
            if name not in (texts or ATTRIBUTES):
                own = own.replace(format=None)
            asked = Wanted(
                [x.as_in(loader.schema.titles) for x in wanted[name]],
                takes_columns=is_part,
                is_beside_table=is_part and has_table,
                is_known=loader.has_any,
            )
            with database.opened(log, asked, own) as rows:
                if name == 'train' and (flat := layouts.sequences(rows, columns)):
                    rows, is_ordered = flat, True
                kept = [x for x in asked.columns if x.kind != 'time' or not is_ordered]
                loader.load(name, label_of(log), rows, kept)
            has_table |= is_part and not rows.is_adjacency
        return replace(log_of(loader, is_ordered), files=[*files.values()])


def log_of(loader: Loader, is_ordered: bool = False) -> Log:
    """Fetches what a loader holds, and works out the clock of its times. If the rows
    `is_ordered`, their order stands in for those."""
    tables, ids, test_only_ids = loader.fetch()
    schema, notes, train = loader.schema, [*loader.notes], tables['train']
    has_dates: bool | None = loader.has_dates or None
    if is_ordered or (not has_dates and 'number' in (schema.time_format, schema.clock)):
        has_dates = False
    if is_ordered:
        train['time'] = np.arange(len(next(iter(train.values()))))
        schema = replace(schema, clock=str(Clock.ROW_ORDER))
        notes.append('The order of the rows stands in for their times')
    elif 'time' in train:
        clock, time = Clock.read(torch.from_numpy(train['time']), has_dates)
        first, last = (clock.spell(x.item()) for x in time.aminmax())
        notes[0] += f'; its rows go from {first} to {last}'
        schema = replace(schema, clock=str(clock))
    valid = tables.get('valid', {})
    if 'time' in valid:  # It joins histories in its order.
        order = valid['time'].argsort(kind='stable')
        tables['valid'] = {name: column[order] for name, column in valid.items()}
    return Log(tables, ids, test_only_ids, notes, loader.unread, has_dates, schema)


def _checked(columns: Sequence[Column], reading: ReadConfig) -> Sequence[Column]:
    """Returns the columns to read, once the options are known to fit them."""
    names = {f'{column.name}_col' for column in columns} | {'item_col'}
    for name, title in reading:
        if name.endswith('_col') and title is not None and name not in names:
            raise InputError(f"'{name}' has no effect: this model reads no such column")
    if reading.format == 'adjacency' and reading.titles:
        raise InputError("An adjacency list has no 'columns' (--columns)")
    for title in reading.titles or ():
        if title != '_' and not any(column.fits(title) for column in columns):
            known = ', '.join(x.title or x.name for x in columns)
            raise InputError(
                f"'columns' (--columns) names {title!r}, which is none of {known}. "
                "Write '_' for a column to skip"
            )
    is_named = any(column.kind == 'time' and column.title for column in columns)
    if reading.row_order and (is_named or reading.time_format or reading.time_zone):
        raise InputError("'row_order' (--row-order) goes with no other option of time")
    return columns


def _sources(
    source: Any, names: list[str], others: list[str], format: str | None
) -> dict[str, Any]:
    if isinstance(source, str | os.PathLike):
        if not (source := Path(source)).exists():
            raise FileNotFoundError(f"There is no file or folder '{source}'")
    elif not (
        isinstance(source, TemporalData)
        or hasattr(source, 'columns')
        or hasattr(source, 'tocoo')
    ):
        raise InputTypeError(
            'The data must be a path, a data frame, a SciPy sparse matrix or a '
            'TemporalData, or for a run also a HeteroData '
            f'(got {type(source).__name__})'
        )
    if is_split(source, format):
        return layouts.tables_in(source, names, ['train', *others])
    if others:
        raise InputError(
            f'The data must be a folder with the files train, {", ".join(others)}'
        )
    return {'train': source}
