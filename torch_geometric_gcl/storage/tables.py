"""Lists and vectors as files, written whole or not at all."""

import io
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl.data.io.rows import literal
from torch_geometric_gcl.storage.outputs import check_replaceable, is_lists

# What a spreadsheet would run as a formula, and the same behind apostrophes, which a
# reader could not tell from it otherwise. A signed number is harmless.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r]|'*\s*[=+\-@])")
CONTROL = re.compile(r'[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]')
LIST = {'user': 'VARCHAR', 'rank': 'INTEGER', 'item': 'VARCHAR', 'score': 'FLOAT'}


def visible(text: str) -> str:
    """Escapes the characters that would act on a terminal."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write_csv(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence], raw: bool = False
) -> None:
    """Unless it is `raw`, it guards against formulas, and says how often it has."""
    is_terminal, guarded = file.isatty(), set()

    @lru_cache(2**17)
    def text(value: str) -> str:
        if not raw and FORMULA.match(value):
            guarded.add(value := f"'{value}")
        value = visible(value) if is_terminal else value
        if re.search('[,"\r\n]', value):
            return '"' + value.replace('"', '""') + '"'
        return value

    def cell(value: Any) -> str:
        if isinstance(value, str):
            return text(value)
        return f'{value:.7g}' if isinstance(value, float) else str(value)

    file.writelines(f'{",".join(map(cell, row))}\n' for row in chain([header], rows))
    if guarded:
        warnings.warn(
            f'{len(guarded):,} different cell(s) look like formulas, and got an '
            f'apostrophe for spreadsheets, as in {min(guarded)[:100]!r}. To join them '
            'to other data, pass --raw (raw=True) or write Parquet',
            stacklevel=4,
        )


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
    with disk.replacing(path) as file:
        if path.suffix.lower() == '.csv':
            wrapper = io.TextIOWrapper(file, 'utf-8', newline='')
            write_csv(wrapper, header, lines, raw)
            wrapper.detach()
            return
        with _scratch(path) as scratch:
            with (scratch / 'lines').open('w', encoding='utf-8', newline='') as text:
                write_csv(text, header, lines, raw=True)
            query = f"""FROM read_csv({literal(scratch / 'lines')}, auto_detect = false,
                header = true, delim = ',', quote = '"', escape = '"', new_line = '\\n',
                columns = {{{columns}}}, hive_partitioning = false)"""
            _write_parquet(query, None, scratch, file)


def write_vectors(
    ids: list[str], vectors: np.ndarray, path: Path, file: BinaryIO
) -> None:
    """Writes to the open `file` what is meant for the `path`."""
    if path.suffix == '.npz':
        np.savez(file, id=np.array(ids), vector=vectors)
        return
    table = {f'x{n}': column.copy() for n, column in enumerate(vectors.T)}
    query = f'SELECT id::VARCHAR AS id, [{", ".join(table)}] AS vector FROM rows'
    with _scratch(path) as scratch:
        _write_parquet(
            query, {'id': np.array(ids, dtype=object), **table}, scratch, file
        )


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """Gives a private folder beside the path, on the disk that must have room
    anyway."""
    (folder := disk.partial_of(path.absolute())).mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _write_parquet(
    query: str, rows: dict | None, scratch: Path, file: BinaryIO
) -> None:
    import duckdb

    try:
        with duckdb.connect() as db:
            db.execute('SET enable_progress_bar = false')
            if rows is not None:
                db.register('rows', rows)
            db.execute(
                f'COPY ({query}) TO {literal(scratch / "table")} (FORMAT parquet)'
            )
    except duckdb.IOException as error:
        raise OSError(str(error)) from None
    with (scratch / 'table').open('rb') as table:
        shutil.copyfileobj(table, file)
