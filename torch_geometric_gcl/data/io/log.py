"""The tables of one file or folder, read together."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData, TemporalData

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    EDGE_TYPE,
    as_pairs,
    interaction_graph,
)
from torch_geometric_gcl.data.io.files import find_files, is_split_folder, suffix_of
from torch_geometric_gcl.data.io.layouts import parts_in
from torch_geometric_gcl.data.io.spellings import warn_of_look_alikes
from torch_geometric_gcl.data.io.tables import open_tables

VALUES = 'rating', 'time', 'weight', 'quantity', 'event'


class Log(NamedTuple):
    """Holds the columns of each table by name, and each set of ids."""

    tables: dict[str, dict[str, np.ndarray]]
    ids: dict[str, list[str]]
    notes: list[str]
    unread: dict[str, str]
    test_only_ids: dict[str, list[str]]
    has_dates: bool | None  # None leaves it to the look of the numbers.

    def parts(self, target: str = 'item') -> dict[str, Tensor]:
        return {
            part: as_pairs(self.tables[part]['user'], self.tables[part][target])
            for part in ATTRIBUTES
            if part in self.tables
        }

    def graph(self, label: str = '') -> HeteroData:
        """Returns the graph of the rows. A held-out table's column goes into such an
        attribute as 'edge_label_time', or if it is the `label`, into 'edge_label'."""
        data = interaction_graph(self.parts(), self.ids['user'], self.ids['item'])
        store = data[EDGE_TYPE]
        for part, index in ATTRIBUTES.items():
            stem, table = index.removesuffix('_index'), self.tables.get(part, {})
            for column in (column for column in VALUES if column in table):
                if part == 'train':
                    name = 'edge_weight' if column == 'weight' else column
                else:
                    name = stem if column == label else f'{stem}_{column}'
                store[name] = torch.from_numpy(table[column])
        if 'review' in self.tables['train']:
            store.review = self.tables['train']['review'].tolist()
        if 'event' in self.ids:
            data.event_kinds = self.ids['event'] + self.test_only_ids['event']
        return self.noted(data)

    def noted(self, data: HeteroData) -> HeteroData:
        data.notes, data.unread = self.notes, self.unread
        data.has_dates = self.has_dates
        data.test_only_ids = {
            kind: ids
            for kind, ids in self.test_only_ids.items()
            if ids and kind in data.node_types
        } or None
        return data


def is_split(source: Any, format: str | None) -> bool:
    """Returns whether it is a folder with a file for each table."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return is_folder and is_split_folder(Path(source), format)


def read_log(
    source: Any,
    columns: Sequence[Column],
    reading: ReadConfig,
    others: Mapping[str, Sequence[Column]] | None = None,
) -> Log:
    """Reads the split files, and the `others` by name."""
    others, columns = others or {}, _checked(columns, reading)
    held_out = [  # A target needs no weight.
        column._replace(optional=True) if column.kind in ('weight', 'event') else column
        for column in columns
    ]
    wanted = {'train': columns, **others, 'valid': held_out, 'test': held_out}
    logs = _sources(source, [*wanted], [*others], reading.format)
    texts = [
        name
        for name, log in logs.items()
        if isinstance(log, Path) and suffix_of(log) == '.txt'
    ]
    with open_tables(reading.time_zone) as tables:
        for name, log in logs.items():
            own = reading if name in ATTRIBUTES else reading.replace(columns=None)
            if name not in (texts or ATTRIBUTES):
                own = own.replace(format=None)
            tables.load(name, log, wanted[name], own, name in ATTRIBUTES)
        kinds = {x.kind for group in wanted.values() for x in group if x.is_id}
        ids = {kind: tables.number(kind, 'test') for kind in kinds}
        found = {name: tables.fetch(name) for name in logs}
    for kind in sorted(ids):
        warn_of_look_alikes(kind, chain(*ids[kind]))
    has_dates: bool | None = tables.has_dates or None
    if reading.row_order or reading.time_format == 'number':
        has_dates = False
    if reading.row_order:
        found['train']['time'] = np.arange(len(found['train']['user']))
        tables.notes.append('The order of the rows stands in for their times')
    elif 'time' in found['train']:
        clock, time = Clock.read(torch.from_numpy(found['train']['time']), has_dates)
        first, last = (clock.spell(x.item()) for x in time.aminmax())
        tables.notes[0] += f'; its rows go from {first} to {last}'
    if 'time' in (valid := found.get('valid', {})):  # It joins histories in its order.
        order = valid['time'].argsort(kind='stable')
        found['valid'] = {name: column[order] for name, column in valid.items()}
    listed, test_only = ({kind: ids[kind][n] for kind in ids} for n in (0, 1))
    return Log(found, listed, tables.notes, tables.unread, test_only, has_dates)


def _checked(columns: Sequence[Column], reading: ReadConfig) -> list[Column]:
    """Returns the columns to read, once the options are known to fit them."""
    names = {f'{column.name}_col' for column in columns} | {'item_col'}
    for name, title in reading:
        if name.endswith('_col') and title is not None and name not in names:
            raise InputError(f"'{name}' has no effect: this model reads no such column")
    if reading.format == 'adjacency' and reading.titles:
        raise InputError("An adjacency list has no 'columns' (--columns)")
    for title in reading.titles or ():
        if title != '_' and not any(column.fits(title) for column in columns):
            known = ', '.join(x.title or x.name for x in columns if x.kind != 'verdict')
            raise InputError(
                f"'columns' (--columns) names {title!r}, which is none of {known}. "
                "Write '_' for a column to skip"
            )
    if not reading.row_order:
        return list(columns)
    is_named = any(column.kind == 'time' and column.title for column in columns)
    if is_named or reading.time_format or reading.time_zone:
        raise InputError("'row_order' (--row-order) goes with no other option of time")
    return [column for column in columns if column.kind != 'time']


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
        has_own = find_files(source, ['train'], ())
        if not (has_own or others) and (parts := parts_in(source)):
            return parts
        return find_files(source, names, ['train', *others])
    if others:
        raise InputError(
            f'The data must be a folder with the files train, {", ".join(others)}'
        )
    return {'train': source}
