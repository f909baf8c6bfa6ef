"""JSON, and the dictionaries and lists that have its shapes."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.files import EmptyError, Text
from torch_geometric_gcl.data.io.rows import Rows, json_cell
from torch_geometric_gcl.data.io.typed import as_json, described

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def of_text(db: 'DuckDBPyConnection', text: Text, columns: Sequence[Column]) -> Rows:
    """DuckDB reads a list of records, or a record on each line, as it is."""
    start = ''.join(''.join(line[:100] for line in text.top).split())
    is_lines = sum(line.startswith('{') for line in text.top) > 1
    if not (start.startswith('[{') or is_lines):
        with suppress(json.JSONDecodeError):  # DuckDB says where the fault is.
            return of_value(db, json.loads(text.path.read_bytes()), columns, text.path)
    return _rows(db, text.path)


def of_value(
    db: 'DuckDBPyConnection', value: Any, columns: Sequence[Column], copy: Path
) -> Rows:
    if not (records := _records(value, columns)):
        raise EmptyError('it has no rows')
    with copy.open('w', encoding='utf-8') as file:
        for record in records:
            print(as_json({str(key): x for key, x in record.items()}), file=file)
    return _rows(db, copy)


def _records(value: Any, columns: Sequence[Column]) -> list[Mapping]:
    """Takes a list, an object around one, a list for each column, or an object by the
    first column's ids."""
    name = columns[0].name
    if not isinstance(value, Mapping):
        entries = value if _is_list(value) else [value]
        return [x if isinstance(x, Mapping) else {name: x} for x in entries]
    if any(columns[0].fits(str(key)) for key in value):
        if all(isinstance(x, Mapping) for x in value.values()):  # As pandas saves it.
            rows = dict.fromkeys(row for x in value.values() for row in x)
            return [{key: x.get(row) for key, x in value.items()} for row in rows]
        if not all(map(_is_list, value.values())):
            return [value]
        if len({*map(len, value.values())}) > 1:
            raise InputError('its columns are not equally long')
        return [
            dict(zip(value, x, strict=True)) for x in zip(*value.values(), strict=True)
        ]
    lists = [x for x in value.values() if isinstance(x, list) and x]
    if len(lists) == 1 and isinstance(lists[0][0], Mapping):
        return _records(lists[0], columns)
    if len(columns) > 1:
        return [
            {name: key, columns[1].name: x}
            for key, own in value.items()
            for x in (own if _is_list(own) else [own])
        ]
    return [
        {name: key, **(x if isinstance(x, Mapping) else {'tags': x})}
        for key, x in value.items()
    ]


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _rows(db: 'DuckDBPyConnection', file: Path) -> Rows:
    """Each value is kept as JSON, so that no text is taken for a date or a UUID."""
    start = f'read_json({literal(file)}, hive_partitioning = false'
    every_key = 'map_inference_threshold = -1, field_appearance_threshold = 0'
    survey = f'{start}, sample_size = -1, maximum_depth = 1, {every_key})'
    header = described(db, survey).header
    types = ', '.join(f"{literal(title)}: 'JSON'" for title in header)
    cells = [json_cell(f'#{n + 1}') for n in range(len(header))]
    return Rows(f'{start}, columns = {{{types}}})', header, cells)
