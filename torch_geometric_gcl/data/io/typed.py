"""The forms whose columns have types: data frames, matrices, Parquet and JSON."""

from collections.abc import Collection, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from torch_geometric.data import TemporalData

from torch_geometric_gcl.data.io import files
from torch_geometric_gcl.data.io.columns import Column
from torch_geometric_gcl.data.io.rows import Cell, Rows, check_width, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

EXACT = {'FLOAT': 2**24, 'DOUBLE': 2**53}  # Each whole number below is its own float.
NOT_ONE = 'a list, a record or a truth value, where one id must be'
INEXACT = (
    'floating-point numbers that are not whole, or too large to be exact: make the '
    'column whole numbers or text at its source'
)


EVENT_COLUMNS = {'src': 'user', 'dst': 'item', 't': 'time'}


def matrix(db: 'DuckDBPyConnection', log: Any, has_ratings: bool = True) -> Rows:
    """Reads a SciPy matrix with a row for each user. Neither 0 nor NaN is a pair."""
    coo = log.tocoo()
    is_nan = np.isnan(coo.data)
    cells = {'user': coo.row, 'item': coo.col}
    cells |= {'rating': coo.data.astype(float)} if has_ratings else {}
    db.register('log', {k: x[(coo.data != 0) & ~is_nan] for k, x in cells.items()})
    remark = f', without its {is_nan.sum():,} cells of NaN' if is_nan.any() else ''
    return _described(db, 'log')._replace(remark=remark)


def events(db: 'DuckDBPyConnection', log: TemporalData) -> Rows:
    """Reads each event's `src` as the user, `dst` as the item and `t` as the time. Any
    other vector over the events is a column of its own name."""
    cells = {
        EVENT_COLUMNS.get(name, name): value.detach().cpu().numpy()
        for name, value in log.to_dict().items()
        if isinstance(value, Tensor) and value.shape == (len(log),)
    }
    db.register('log', cells)
    return _described(db, 'log')


def frame(
    db: 'DuckDBPyConnection',
    log: Any,
    columns: Sequence[Column] | None,
    ids: Sequence[Column],
    titles: list[str] | None,
) -> Rows:
    """Of a pandas frame, DuckDB sees only the wanted `columns`, by default all."""
    if not hasattr(log, 'iloc'):
        db.register('log', log)
        return _described(db, 'log', titles)
    header = titles or [*map(str, log.columns)]
    check_width(header, log.shape[1])
    used = [
        n
        for n, title in enumerate(header)
        if columns is None or any(column.fits(title) for column in columns)
    ]
    cells = [Cell('NULL')] * len(header)
    if used:
        part = log.iloc[:, used].set_axis([f'c{n}' for n in used], axis=1)
        part = part.reset_index(drop=True)
        for n in used:
            is_id = any(column.fits(header[n]) for column in ids)
            part[f'c{n}'] = _of_one_type(part[f'c{n}'], header[n], is_id)
        db.register('log', part)
        for n, cell in zip(used, _described(db, 'log').cells, strict=True):
            cells[n] = cell
    return Rows('log', header, cells)


def _of_one_type(cells: Any, title: str, is_id: bool) -> Any:
    """DuckDB would guess a type from a sample, or else print each object."""
    kind = str(cells.dtype).lower()
    if not kind.startswith(
        ('object', 'categ', 'period', 'interval', 'complex', 'spar')
    ):
        return cells
    cells = cells.astype(object)
    types = set(map(type, cells.dropna()))
    if types in ({str}, {bytes}) or (not is_id and types <= {list, np.ndarray}):
        return cells
    texts = cells.copy()
    texts[cells.notna()] = [
        _as_id(cell, title, row) if is_id else str(cell)
        for row, cell in cells.dropna().items()
    ]
    return texts


def _as_id(cell: Any, title: str, row: int) -> str:
    fault = ''
    if isinstance(cell, float | np.floating):
        limit = EXACT['DOUBLE' if isinstance(cell, float) else 'FLOAT']
        if float(cell).is_integer() and abs(float(cell)) < limit:
            return str(int(cell))
        fault = INEXACT
    elif isinstance(cell, bool | np.bool_ | Collection) and not isinstance(cell, str):
        fault = NOT_ONE
    if fault:
        raise ValueError(
            f'its column {title!r} holds {fault}; the first is row {row + 1:,}, '
            f'with {str(cell)[:40]!r}'
        )
    return str(int(cell) if isinstance(cell, Integral) else cell)


def parquet(
    db: 'DuckDBPyConnection', path: Path, scratch: Path, titles: list[str] | None
) -> Rows:
    """Reads a file, or a folder of parts."""
    parts = files.parts_of(path) if path.is_dir() else [path]
    if (path / '_delta_log').exists():
        raise ValueError('it is a Delta table, which keeps deleted rows: export it')
    if not parts:
        raise ValueError('it is empty')
    if '.parquet' in map(files.suffix_of, parts):
        for part in parts:
            if files.suffix_of(part) != '.parquet':
                raise ValueError(f"it has '{part.name}' among its Parquet parts")
    copies = [scratch / f'part-{n}' for n in range(len(parts))]
    for part, copy in zip(parts, copies, strict=True):
        files.copy_parquet(part, copy)
    source = f"""read_parquet([{', '.join(map(literal, copies))}],
        hive_partitioning = false, union_by_name = true)"""
    remark = f', in {len(parts):,} Parquet part(s)' if path.is_dir() else ''
    return _described(db, source, titles)._replace(remark=remark)


def json_records(db: 'DuckDBPyConnection', file: Path) -> Rows:
    """Each value is kept as JSON, so that no text is taken for a date or a UUID."""
    start = f'read_json({literal(file)}, hive_partitioning = false'
    header = _described(db, f'{start}, sample_size = -1, maximum_depth = 1)').header
    types = ', '.join(f"{literal(title)}: 'JSON'" for title in header)
    cells = [
        Cell(
            f"#{n} ->> '$'",
            rf"""CASE WHEN suffix(#{n}, '.0') AND strlen(#{n}) < 18
                THEN (#{n}::VARCHAR)[:-3] ELSE #{n} ->> '$' END""",
            f"(#{n}::VARCHAR)[1] IN ('[', '{{', 't', 'f')",
            NOT_ONE,
        )
        for n in range(1, len(header) + 1)
    ]
    return Rows(f'{start}, columns = {{{types}}})', header, cells)


def _described(
    db: 'DuckDBPyConnection', source: str, titles: list[str] | None = None
) -> Rows:
    described = db.execute(f'DESCRIBE FROM {source}').fetchall()
    header = titles or [row[0] for row in described]
    check_width(header, len(described))
    cells = [_cell(f'#{n}', row[1]) for n, row in enumerate(described, start=1)]
    return Rows(source, header, cells)


def _cell(x: str, kind: str) -> Cell:
    if kind in EXACT:
        text = f'CASE WHEN NOT isnan({x}) THEN {x}::VARCHAR END'
        is_whole = f'({x} = floor({x}) AND abs({x}) < {EXACT[kind]})'
        whole = f'CASE WHEN {is_whole} THEN {x}::BIGINT::VARCHAR ELSE {text} END'
        return Cell(text, whole, f'NOT {is_whole} AND NOT isnan({x})', INEXACT)
    if kind.endswith(']') or kind.startswith(('STRUCT', 'MAP', 'BOOLEAN')):
        return Cell(f'to_json({x})::VARCHAR', None, f'{x} IS NOT NULL', NOT_ONE)
    return Cell(f'{x}::VARCHAR')
