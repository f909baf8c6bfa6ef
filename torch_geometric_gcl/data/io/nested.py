"""Records within records, as columns with dotted titles."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.rows import Cell, Rows, json_cell

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SAMPLE = 10_000  # So many rows tell the keys of a column's records.
MOST_KEYS = 100  # A record with more is a table by ids, and stays one cell.


def flattened(db: 'DuckDBPyConnection', rows: Rows, columns: Sequence[Column]) -> Rows:
    """Gives each field of a record a column, such as 'properties.sku'. If a list of
    records has a column that is needed, each of those gets a row."""
    shapes = _shapes(db, rows)
    if not any(isinstance(shape, dict | list) for shape in shapes.values()):
        return rows
    flat = _with_fields(rows, shapes, columns)
    for place, shape in shapes.items():
        if _lacking(flat, columns) and isinstance(shape, list):
            entries = f"unnest(json_extract({rows.cells[place].json}, '$[*]'))"
            cells = [*rows.cells]
            cells[place] = json_cell('"entry "')
            source = f'(SELECT *, {entries} AS "entry " FROM {rows.source})'
            each = rows._replace(source=source, cells=cells)
            each = _with_fields(each, shapes | {place: shape[0]}, columns)
            if isinstance(shape[0], dict) and not _lacking(each, columns):
                return each
    return flat


def _shapes(db: 'DuckDBPyConnection', rows: Rows) -> dict[int, Any]:
    """Returns the structure of each column that may hold records or lists."""
    cells = {n: cell.json for n, cell in enumerate(rows.cells) if cell.json}
    if not cells:
        return {}
    values = ', '.join(f'({x})::JSON AS c{n}' for n, x in cells.items())
    shapes = ', '.join(f'json_group_structure(c{n})' for n in cells)
    query = f'SELECT {shapes} FROM (SELECT {values} FROM {rows.source} LIMIT {SAMPLE})'
    [found] = db.execute(query).fetchall()
    return {n: json.loads(x or 'null') for n, x in zip(cells, found, strict=True)}


def _with_fields(rows: Rows, shapes: dict[int, Any], columns: Sequence[Column]) -> Rows:
    """Replaces each record by its fields. One with the title of a column that is not
    there otherwise, such as 'item', goes by that title alone."""
    cells: list[tuple[tuple[str, ...], Cell]] = []
    for place, (title, cell) in enumerate(zip(rows.header, rows.cells, strict=True)):
        paths = [*_paths(shapes.get(place))]
        dotted = ['.'.join([title, *path]) for path in paths]
        is_id = any(x.fits(title) and not any(map(x.fits, dotted)) for x in columns)
        if is_id or paths in ([], [()]):
            cells.append(((title,), cell))
            continue
        for path in paths:
            pointer = ''.join(
                '/' + x.replace('~', '~0').replace('/', '~1') for x in path
            )
            field = f'json_extract({cell.json}, {literal(pointer)})'
            cells.append(((title, *path), json_cell(field)))
    header = ['.'.join(path) for path, _ in cells]
    for column in (x for x in columns if not any(map(x.is_titled, header))):
        for place, (path, _) in enumerate(cells):
            header[place] = path[-1] if column.is_titled(path[-1]) else header[place]
    return rows._replace(header=header, cells=[cell for _, cell in cells])


def _paths(shape: Any) -> Iterator[tuple[str, ...]]:
    if not isinstance(shape, dict) or len(shape) > MOST_KEYS:
        yield ()
        return
    for key, inner in shape.items():
        yield from ((key, *path) for path in _paths(inner))


def _lacking(rows: Rows, columns: Sequence[Column]) -> bool:
    return any(not x.optional and not any(map(x.fits, rows.header)) for x in columns)
