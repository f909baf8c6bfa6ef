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
from torch_geometric_gcl.data.io.rows import NOT_ONE, Cell, Rows, check_width

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

EXACT = {'FLOAT': 2**24, 'DOUBLE': 2**53}  # Each whole number below is its own float.
FLOATS = re.compile(r'(FLOAT|DOUBLE)\[\d*\]')
INEXACT = (
    'floating-point numbers that are not whole, or too large to be exact: make the '
    'column whole numbers or text at its source'
)


UNTYPED = 'object', 'categ', 'period', 'interval', 'complex', 'spar'
EVENT_COLUMNS = {'src': 'user', 'dst': 'item', 't': 'time'}


def matrix(db: 'DuckDBPyConnection', log: Any, has_ratings: bool = True) -> Rows:
    """Reads a SciPy matrix with a row for each user. Neither 0 nor NaN is a pair."""
    coo = log.tocoo()
    is_nan = np.isnan(coo.data)
    cells = {'user': coo.row, 'item': coo.col}
    cells |= {'rating': coo.data.astype(float)} if has_ratings else {}
    db.register('log', {k: x[(coo.data != 0) & ~is_nan] for k, x in cells.items()})
    remark = f', without its {is_nan.sum():,} cells of NaN' if is_nan.any() else ''
    return described(db, 'log')._replace(remark=remark, shape=tuple(coo.shape))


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
    """Reads a data frame, of which the `columns` are wanted, by default all. Lists in
    any other column are spared, unless a wanted one may be within them. An index counts
    as a column if it has a name, or holds dates."""
    if not hasattr(log, 'iloc'):
        db.register('log', log)
        return described(db, 'log', titles)
    names = [name for name in log.index.names if name not in log.columns]
    if not titles and any(names):
        log = log.reset_index([name for name in names if name])
    elif not titles and log.index.dtype.kind == 'M' and 'time' not in log.columns:
        log = log.reset_index(names='dates of the index')
    elif columns is None and log.index.inferred_type == 'string' and names:
        log = log.reset_index()
    header = titles or [*map(str, log.columns)]
    check_width(header, log.shape[1])
    is_complete = columns is not None and all(
        x.optional or any(map(x.fits, header)) for x in columns
    )
    part, spared, in_json = {}, set[int](), set[int]()
    for n, title in enumerate(header):
        cells = log.iloc[:, n].reset_index(drop=True)
        is_wanted = columns is None or any(column.fits(title) for column in columns)
        if not is_wanted and _is_nested(cells):
            (spared if is_complete else in_json).add(n)
        if n in spared:
            part[f'c{n}'] = np.zeros(len(cells), bool)
        else:
            is_id = any(column.fits(title) for column in ids)
            part[f'c{n}'] = _of_one_type(cells, title, is_id)
    db.register('log', type(log)(part, copy=False))
    found = described(db, 'log').cells
    for n in spared:
        found[n] = Cell('NULL::VARCHAR', is_nested=True)
    for n in in_json:
        found[n] = found[n]._replace(json=f'TRY_CAST(#{n + 1} AS JSON)')
    return Rows('log', header, found)


def _is_nested(cells: Any) -> bool:
    """Returns whether a column's first cell is a list or a record."""
    first = cells.first_valid_index() if cells.dtype == object else None
    return first is not None and _is_collection(cells[first])


def _is_collection(cell: Any) -> bool:
    return isinstance(cell, Collection) and not isinstance(cell, str | bytes)


def _of_one_type(cells: Any, title: str, is_id: bool) -> Any:
    """DuckDB would guess a type from a sample, or else print each object."""
    kind = str(cells.dtype).lower()
    if kind in ('float16', 'float128'):
        return cells.astype(float)
    if not kind.startswith(UNTYPED):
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
    return as_json(cell) if _is_collection(cell) else str(cell)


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
        is_inexact = f'NOT {is_whole} AND NOT isnan({x})'
        return Cell(text, whole, is_inexact, INEXACT, is_number=True)
    if kind.startswith('DECIMAL') and not kind.endswith(']'):
        text = rf"regexp_replace({x}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1')"
        return Cell(text, is_number=True)
    if kind == 'BLOB':  # Older writers of Parquet do not mark their texts.
        return Cell(f'coalesce(TRY(decode({x})), {x}::VARCHAR)')
    if kind.endswith(']') or kind.startswith(('STRUCT', 'MAP', 'BOOLEAN')):
        vector = f'{x}::FLOAT[]' if FLOATS.fullmatch(kind) else None
        text = f'to_json({x})::VARCHAR'
        has_records = 'STRUCT' in kind or 'MAP' in kind
        return Cell(
            text,
            is_no_id=f'{x} IS NOT NULL',
            fault=NOT_ONE,
            vector=vector,
            json=f'to_json({x})' if has_records else None,
            is_nested=kind != 'BOOLEAN',
        )
    return Cell(f'{x}::VARCHAR', is_number=kind.endswith(('INT', 'INTEGER')))
