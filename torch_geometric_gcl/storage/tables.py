"""Lists and vectors as files, written whole or not at all."""

import io
import re
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import connect, identifier, literal
from torch_geometric_gcl._utils.terminal import visible
from torch_geometric_gcl.serving.lines import Columns
from torch_geometric_gcl.storage.outputs import MARK, check_replaceable, is_lists

# What a spreadsheet would run as a formula, and the same behind apostrophes, which a
# reader could not tell from it otherwise. A signed number is harmless.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r]|'*\s*[=+\-@])")
QUOTED = re.compile('[,"\r\n]')
SUFFIXES = ['.csv', '.parquet']
TYPES = {'rank': 'INTEGER', 'score': 'FLOAT'}  # Any other column is text.
IDS_AT_ONCE = 4096
FORMATS = {'O': '%s', 'i': '%d', 'f': '%.7g'}  # By the kind of an array.


class CsvCells(dict[str, str]):
    """Spells each text as a cell, once. Unless it is `raw`, it guards against formulas,
    and keeps the cells that it has changed for that."""

    def __init__(self, raw: bool, is_terminal: bool) -> None:
        self._raw, self._is_terminal = raw, is_terminal
        self.guarded: set[str] = set()

    def __missing__(self, text: str) -> str:
        cell = text
        if not self._raw and FORMULA.match(cell):
            cell = f"'{cell}"
            self.guarded.add(cell)
        cell = visible(cell) if self._is_terminal else cell
        if QUOTED.search(cell):
            cell = '"' + cell.replace('"', '""') + '"'
        if len(self) > 2**18:  # The memory must not grow with the number of users.
            self.clear()
        self[text] = cell
        return cell


def write_csv(
    file: TextIO,
    header: Sequence[str],
    blocks: Iterable[Columns],
    raw: bool = False,
    is_shown: bool = False,
) -> None:
    """Writes blocks of columns. It says how many cells it has guarded. Control
    characters are escaped for a terminal, or for text that `is_shown` in one."""
    cells, blocks = CsvCells(raw, is_shown or file.isatty()), iter(blocks)
    first = [*islice(blocks, 1)]  # A question that fails prints no header.
    file.write(','.join(cells[title] for title in header) + '\n')
    for block in chain(first, blocks):
        line = ','.join(FORMATS[x.dtype.kind] for x in block) + '\n'
        columns = (
            map(cells.__getitem__, x.tolist()) if x.dtype == object else x.tolist()
            for x in block
        )
        file.write(''.join(map(line.__mod__, zip(*columns, strict=True))))
    guarded = cells.guarded
    if guarded:
        warnings.warn(
            f'{len(guarded):,} different cell(s) look like formulas, and got an '
            f'apostrophe for spreadsheets, as in {min(guarded)[:100]!r}. To join them '
            'to other data, pass --raw (raw=True) or write Parquet',
            stacklevel=4,
        )


def write_lists(
    blocks: Iterable[Columns], path: Path, header: Sequence[str], raw: bool, force: bool
) -> None:
    """Writes a CSV or a Parquet file, as the suffix says."""
    if len({title.lower() for title in header}) < len(header):
        raise InputError(f'A file of lists cannot repeat a title (got {[*header]})')
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"the file's suffix must be one of {SUFFIXES} (got {path.suffix!r})"
        )
    check_replaceable(path, partial(is_lists, header=header[:4]), force)
    with disk.replacing(path) as file:
        if path.suffix.lower() == '.csv':
            wrapper = io.TextIOWrapper(file, 'utf-8', newline='')
            write_csv(wrapper, header, blocks, raw)
            wrapper.detach()
            return
        types = [TYPES.get(title, 'VARCHAR') for title in header]
        with _parquet(path, file) as (db, copy):
            columns = (f'c{n} {kind}' for n, kind in enumerate(types))
            db.execute(f'CREATE TABLE lines ({", ".join(columns)})')
            for block in blocks:
                db.register('block', {f'c{n}': x for n, x in enumerate(block)})
                db.execute('INSERT INTO lines FROM block')
            titles = (f'c{n} AS {identifier(x)}' for n, x in enumerate(header))
            copy(f'SELECT {", ".join(titles)} FROM lines')


def write_vectors(
    ids: list[str], vectors: np.ndarray, path: Path, file: BinaryIO
) -> None:
    """Writes to the open `file` what is meant for the `path`."""
    if path.suffix == '.npz':
        _write_archive(ids, vectors, file)
        return
    table = {f'x{n}': column.copy() for n, column in enumerate(vectors.T)}
    query = f'SELECT id::VARCHAR AS id, [{", ".join(table)}] AS vector FROM rows'
    with _parquet(path, file) as (db, copy):
        db.register('rows', {'id': np.array(ids, dtype=object), **table})
        copy(query)


def _write_archive(ids: list[str], vectors: np.ndarray, file: BinaryIO) -> None:
    """Writes what `np.load` reads. NumPy pads each id to the longest, so the ids are
    compressed, a block at a time."""
    kind = np.dtype((str, max(map(len, ids), default=1)))
    header = {'descr': kind.str, 'fortran_order': False, 'shape': (len(ids),)}
    with ZipFile(file, 'w', ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = MARK.encode()
        with archive.open('id.npy', 'w', force_zip64=True) as entry:
            np.lib.format.write_array_header_1_0(entry, header)
            for start in range(0, len(ids), IDS_AT_ONCE):
                entry.write(np.array(ids[start : start + IDS_AT_ONCE], kind).tobytes())
        with archive.open(ZipInfo('vector.npy'), 'w', force_zip64=True) as entry:
            np.lib.format.write_array(entry, vectors)


@contextmanager
def _parquet(path: Path, file: BinaryIO) -> Iterator[tuple[Any, Callable[[str], None]]]:
    """Gives a database, and a function that writes a query's rows to the open `file`.
    Its private folder lies beside the path, on the disk that must have room anyway."""
    import duckdb

    def copy(query: str) -> None:
        options = f'FORMAT parquet, KV_METADATA {{creator: {literal(MARK)}}}'
        db.execute(f'COPY ({query}) TO {literal(scratch / "table")} ({options})')
        with (scratch / 'table').open('rb') as table:
            shutil.copyfileobj(table, file)

    scratch = disk.partial_of(path.absolute())
    scratch.mkdir(0o700)
    try:
        with connect(scratch, scratch / 'lines.db') as db:
            db.execute('SET pandas_analyze_sample = 0')  # Every object is a text.
            yield db, copy
    except duckdb.IOException as error:
        raise OSError(str(error)) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
