"""Taking the typed columns of vectors out of a table, without making text of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from torch_geometric_gcl.data.io.rows import Cell, Rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MARK = 'vector '  # A cell that stands for a vector has this, and then its row.


def take_vectors(
    db: 'DuckDBPyConnection', rows: Rows, is_wanted: Callable[[int], bool]
) -> tuple[Rows, dict[int, np.ndarray]]:
    """Returns a matrix for each wanted column of equally long lists of floats, by its
    place, and the rows in which its cells only point into that matrix."""
    cells, matrices = [*rows.cells], {}
    for place, cell in enumerate(rows.cells):
        if cell.vector is None or not is_wanted(place):
            continue
        matrix = _matrix(db, rows.source, cell.vector)
        if matrix is not None:
            matrices[place] = matrix
            text = f'CASE WHEN len({cell.vector}) > 0 THEN \'{MARK}\' || "row " END'
            cells[place] = Cell(text)
    if not matrices:
        return rows, {}
    source = f'(SELECT *, row_number() OVER () - 1 AS "row " FROM {rows.source})'
    return rows._replace(source=source, cells=cells), matrices


def rows_of(cells: list[str]) -> np.ndarray:
    """Returns the row that each cell points to, or -1 for an empty one."""
    return np.array([int(cell.removeprefix(MARK) or -1) for cell in cells])


def _matrix(db: 'DuckDBPyConnection', source: str, vector: str) -> np.ndarray | None:
    """Returns nothing unless most lists have one length above 1. The row of any other
    list is NaN."""
    query = f'SELECT coalesce(len({vector}), 0) AS x FROM {source}'
    lengths = np.asarray(db.execute(query).fetchnumpy()['x'])
    counts = np.bincount(lengths[lengths > 0], minlength=1)
    width = int(counts.argmax())
    if width < 2 or counts[width] < 0.8 * counts.sum():
        return None
    query = f'SELECT unnest({vector}) AS x FROM {source} WHERE len({vector}) = {width}'
    values = np.ma.filled(db.execute(query).fetchnumpy()['x'], np.nan)
    matrix = np.full((len(lengths), width), np.nan, np.float32)
    matrix[lengths == width] = values.reshape(-1, width)
    return matrix
