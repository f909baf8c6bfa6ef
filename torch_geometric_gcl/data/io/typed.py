"""The forms whose columns have types: data frames, matrices and Parquet."""

import json
import re
from collections.abc import Collection, Sequence, Set
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from torch_geometric.data import TemporalData

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io import files
from torch_geometric_gcl.data.io.rows import Cell, Rows, check_width

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

EXACT = {'FLOAT': 2**24, 'DOUBLE': 2**53}  # Each whole number below is its own float.
FLOATS = re.compile(r'(FLOAT|DOUBLE)\[\d*\]')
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
    return described(db, 'log')._replace(remark=remark)


def events(db: 'DuckDBPyConnection', log: TemporalData) -> Rows:
    """Reads each event's `src` as the user, `dst` as the item and `t` as the time. Any
    other vector over the events is a column of its own name."""
    cells = {
        EVENT_COLUMNS.get(name, name): value.detach().cpu().numpy()
        for name, value in log.to_dict().items()
        if isinstance(value, Tensor) and value.shape == (len(log),)
    }
    db.register('log', cells)
    return described(db, 'log')


def frame(
    db: 'DuckDBPyConnection',
    log: Any,
    columns: Sequence[Column] | None,
    ids: Sequence[Column],
    titles: list[str] | None,
) -> Rows:
    """Of a pandas frame, DuckDB sees only the wanted `columns`, by default all. An
    index counts as a column if it has a name."""
    if not hasattr(log, 'iloc'):
        db.register('log', log)
        return described(db, 'log', titles)
    names = [name for name in log.index.names if name not in log.columns]
    if not titles and any(names):
        log = log.reset_index([name for name in names if name])
    elif columns is None and log.index.inferred_type == 'string' and names:
        log = log.reset_index()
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
        for n, cell in zip(used, described(db, 'log').cells, strict=True):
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
    if types in ({str}, {bytes}):
        return cells
    if not is_id and types and all(map(_is_of_floats, cells.dropna())):
        return cells.map(lambda x: np.asarray(x, float), na_action='ignore')
    texts = cells.copy()
    texts[cells.notna()] = [
        _as_id(cell, title, row) if is_id else _as_text(cell)
        for row, cell in cells.dropna().items()
    ]
    return texts


def _is_of_floats(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind == 'f'
    return isinstance(cell, list) and {*map(type, cell)} == {float}


def as_json(value: Any) -> str:
    def plain(x: Any) -> Any:
        if isinstance(x, Set):
            return sorted(x, key=str)
        return x.tolist() if hasattr(x, 'tolist') else str(x)

    return json.dumps(value, default=plain, ensure_ascii=False)


def _as_text(cell: Any) -> str:
    is_nested = isinstance(cell, Collection) and not isinstance(cell, str)
    return as_json(cell) if is_nested else str(cell)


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
        raise InputError(
            f'its column {title!r} holds {fault}; the first is row {row + 1:,}, '
            f'with {str(cell)[:40]!r}'
        )
    is_whole = isinstance(cell, Decimal) and cell == cell.to_integral()
    return str(int(cell) if is_whole or isinstance(cell, Integral) else cell)


def parquet(
    db: 'DuckDBPyConnection', path: Path, scratch: Path, titles: list[str] | None
) -> Rows:
    """Reads a file, or a folder of parts."""
    parts = files.parts_of(path) if path.is_dir() else [path]
    if (path / '_delta_log').exists():
        raise InputError('it is a Delta table, which keeps deleted rows: export it')
    if not parts:
        raise InputError('it is empty')
    if '.parquet' in map(files.suffix_of, parts):
        for part in parts:
            if files.suffix_of(part) != '.parquet':
                raise InputError(f"it has '{part.name}' among its Parquet parts")
    copies = [scratch / f'part-{n}' for n in range(len(parts))]
    for part, copy in zip(parts, copies, strict=True):
        files.copy_parquet(part, copy)
    source = f"""read_parquet([{', '.join(map(literal, copies))}],
        hive_partitioning = false, union_by_name = true)"""
    remark = f', in {len(parts):,} Parquet part(s)' if path.is_dir() else ''
    return described(db, source, titles)._replace(remark=remark)


def described(
    db: 'DuckDBPyConnection', source: str, titles: list[str] | None = None
) -> Rows:
    columns = db.execute(f'DESCRIBE FROM {source}').fetchall()
    header = titles or [row[0] for row in columns]
    check_width(header, len(columns))
    cells = [_cell(f'#{n}', row[1]) for n, row in enumerate(columns, start=1)]
    return Rows(source, header, cells)


def _cell(x: str, kind: str) -> Cell:
    if kind in EXACT:
        text = f'CASE WHEN NOT isnan({x}) THEN {x}::VARCHAR END'
        is_whole = f'({x} = floor({x}) AND abs({x}) < {EXACT[kind]})'
        whole = f'CASE WHEN {is_whole} THEN {x}::BIGINT::VARCHAR ELSE {text} END'
        return Cell(text, whole, f'NOT {is_whole} AND NOT isnan({x})', INEXACT)
    if kind.startswith('DECIMAL') and not kind.endswith(']'):
        return Cell(rf"regexp_replace({x}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1')")
    if kind.endswith(']') or kind.startswith(('STRUCT', 'MAP', 'BOOLEAN')):
        vector = f'{x}::FLOAT[]' if FLOATS.fullmatch(kind) else None
        text = f'to_json({x})::VARCHAR'
        return Cell(text, None, f'{x} IS NOT NULL', NOT_ONE, vector)
    return Cell(f'{x}::VARCHAR')
