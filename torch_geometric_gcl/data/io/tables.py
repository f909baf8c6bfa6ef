"""Reading a table that is no log: a list of ids, or all cells of an item table."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.columns import Column, shown_titles
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.cleaning import load_rows
from torch_geometric_gcl.data.io.database import label_of, open_database
from torch_geometric_gcl.data.io.files import EmptyError
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.rows import Rows
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.data.io.vectors import take_vectors

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Cells(NamedTuple):
    """Holds each column of a table by its title, as texts and as numbers. A missing
    text is '', and a cell that is no number is NaN. The texts of a column that has
    `vectors` only point to their rows."""

    label: str
    remark: str
    id_title: str
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    vectors: dict[str, np.ndarray]


def read_ids(source: Any, wanted: Wanted, reading: ReadConfig) -> list[tuple]:
    """Returns the rows of the wanted columns of ids. There may be none."""
    with (
        suppress(EmptyError),
        open_database() as database,
        database.opened(source, wanted, reading) as rows,
    ):
        places = {x: x.find(rows.header) or 0 for x in wanted.columns}
        table = load_rows(database.db, 'ids', rows, places).table
        cells = ', '.join(f'"{x.name}"' for x in places)
        found = database.db.execute(f'SELECT {cells} FROM {table.sql}').fetchall()
        return [row for row in found if all(row)]
    return []


def read_cells(
    source: Any,
    column: Column,
    reading: ReadConfig,
    choose: Callable[[dict[str, list[str]]], str],
    may_be_vector: Callable[[str], bool],
) -> Cells:
    """Returns all of a table. From its texts, `choose` gives the title of its ids."""
    wanted = Wanted([column], takes_all=True)
    with open_database() as database, database.opened(source, wanted, reading) as rows:
        db, titles = database.db, rows.titles
        if len(set(titles)) < len(titles):
            raise InputError(f'its header repeats a title: {shown_titles(titles)}')
        rows, matrices = take_vectors(db, rows, lambda n: may_be_vector(titles[n]))
        chosen = choose(_texts(db, rows, None)[1])
        table, texts = _texts(db, rows, chosen)
        mark = values.decimal_mark(table, [f'c{n}' for n in range(len(titles))])
        numbers = {}
        for n, title in enumerate(titles):
            value = values.number(table, f'c{n}', 'DOUBLE', mark)
            found = db.execute(f"SELECT coalesce({value}, 'NaN') AS x FROM {table.sql}")
            numbers[title] = np.asarray(found.fetchnumpy()['x'])
    vectors = {titles[place]: matrix for place, matrix in matrices.items()}
    return Cells(label_of(source), rows.remark, chosen, texts, numbers, vectors)


def _texts(
    db: 'DuckDBPyConnection', rows: Rows, id_title: str | None
) -> tuple[Table, dict[str, list[str]]]:
    places = {
        Column(f'c{n}', 'item' if title == id_title else 'text', optional=True): n
        for n, title in enumerate(rows.titles)
    }
    table = load_rows(db, 'cells', rows, places).table
    cells = ', '.join(f"coalesce({x.name}, '')" for x in places)
    found = db.execute(f'SELECT {cells} FROM {table.sql}').fetchall()
    if not any(map(any, found)):
        raise EmptyError('it has no rows')
    return table, {x: [row[n] for row in found] for n, x in enumerate(rows.titles)}
