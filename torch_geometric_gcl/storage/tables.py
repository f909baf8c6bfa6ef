"""Lists and vectors as files, written whole or not at all."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl.data.io.rows import literal
from torch_geometric_gcl.storage.outputs import check_replaceable, is_lists

# What a spreadsheet would run as a formula. A signed number is harmless.
FORMULA = re.compile(r'(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])')
LIST = {'user': 'VARCHAR', 'rank': 'INTEGER', 'item': 'VARCHAR', 'score': 'FLOAT'}


def write_csv(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence], raw: bool = False
) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if not raw and FORMULA.match(value) else value
        return f'{value:.7g}' if isinstance(value, float) else value

    writer = csv.writer(file, lineterminator='\n')
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)


def write_lists(
    lines: Iterable[Sequence], path: Path, raw: bool, shown: Sequence[str], force: bool
) -> None:
    """`shown` are the titles of any further cells."""
    header = [*LIST, *shown]
    if len({title.lower() for title in header}) < len(header):
        raise ValueError(f'A file of lists cannot repeat a title (got {header})')
    types = LIST | dict.fromkeys(shown, 'VARCHAR')
    columns = ', '.join(f'{literal(k)}: {literal(v)}' for k, v in types.items())
    check.choice("the file's suffix", path.suffix.lower(), ('.csv', '.parquet'))
    check_replaceable(path, is_lists, force)
    if path.suffix.lower() == '.csv':
        with disk.replacing(path) as file:
            wrapper = io.TextIOWrapper(file, 'utf-8', newline='')
            write_csv(wrapper, header, lines, raw)
            wrapper.detach()
        return
    with _parquet(path) as (scratch, save):
        with (scratch / 'lines').open('w', encoding='utf-8', newline='') as text:
            write_csv(text, header, lines, raw=True)
        save(f"""FROM read_csv({literal(scratch / 'lines')}, auto_detect = false,
            header = true, delim = ',', quote = '"', escape = '"',
            columns = {{{columns}}}, hive_partitioning = false)""")


def write_vectors(ids: list[str], vectors: np.ndarray, path: Path) -> None:
    if path.suffix == '.npz':
        with disk.replacing(path) as file:
            np.savez(file, id=np.array(ids), vector=vectors)
        return
    table = {f'x{n}': column.copy() for n, column in enumerate(vectors.T)}
    with _parquet(path) as (_, save):
        save(
            f'SELECT id::VARCHAR AS id, [{", ".join(table)}] AS vector FROM rows',
            {'id': np.array(ids, dtype=object), **table},
        )


@contextmanager
def _parquet(path: Path) -> Iterator[tuple[Path, Any]]:
    """Returns a scratch folder beside `path`, and a function that saves a query
    there."""
    import duckdb

    def save(query: str, rows: dict | None = None) -> None:
        try:
            with duckdb.connect() as db:
                db.execute('SET enable_progress_bar = false')
                if rows is not None:
                    db.register('rows', rows)
                db.execute(f'COPY ({query}) TO {literal(partial)} (FORMAT parquet)')
        except duckdb.IOException as error:
            raise OSError(f"Cannot write '{path}': {error}") from None
        partial.replace(path)

    with TemporaryDirectory(dir=path.absolute().parent, suffix='.partial') as scratch:
        partial = Path(scratch, 'table')
        yield Path(scratch), save
