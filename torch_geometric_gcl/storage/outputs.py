"""Telling a command's own earlier output from a file that it must not destroy."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from torch_geometric_gcl._utils.sql import connect, literal
from torch_geometric_gcl.serving import archive

MARK = 'torch_geometric_gcl'  # Plots and files of vectors name it as their creator.
Test = Callable[[Path], bool]


def check_replaceable(path: Path, is_ours: Test, force: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"'{path}' is a folder: name a file")
    if not force and path.exists() and path.stat().st_size and not is_ours(path):
        raise FileExistsError(
            f"'{path}' exists, and is no earlier output of this kind: choose another "
            'place, or overwrite it (--force, or force=True)'
        )


def is_lists(path: Path, header: Sequence[str]) -> bool:
    """Returns whether a file's first columns have these titles."""
    if path.suffix.lower() == '.parquet':
        return _parquet_columns(path)[: len(header)] == [*header]
    return bool(re.match(','.join(header).encode() + rb'[,\n]', _start(path)))


def is_vectors(path: Path) -> bool:
    """Returns whether an export has written this file. Many a user's own vectors have
    the same form, so it takes our mark, or a bundle from before there was one."""
    if path.suffix == '.parquet':
        has_form = _parquet_columns(path) == ['id', 'vector']
    else:
        has_form = _arrays(path) == ['id.npy', 'vector.npy']
    if not has_form:
        return False
    return MARK.encode() in _end(path) or _is_in_unmarked_export(path)


def _is_in_unmarked_export(path: Path) -> bool:
    bundle = path.with_name(archive.NAME)
    sides = (path.with_stem(side) for side in ('users', 'items'))
    is_whole = bundle.is_file() and all(x.is_file() for x in sides)
    return is_whole and is_bundle(bundle) and not archive.marks_vectors(bundle)


def is_bundle(path: Path) -> bool:
    return _arrays(path)[:2] == ['header.npy', 'array-0.npy']


def is_report(path: Path) -> bool:
    start = _start(path)
    return start.startswith(b'<!doctype html>') and b"'none'; img-src data:;" in start


def is_plot(path: Path) -> bool:
    is_image = _start(path).startswith((b'\x89PNG', b'%PDF', b'<?xml'))
    return is_image and MARK.encode() in path.read_bytes()


def _start(path: Path) -> bytes:
    with path.open('rb') as file:
        return file.read(512)


def _end(path: Path) -> bytes:
    """Returns the bytes that have the comment of an archive, or Parquet's metadata."""
    with path.open('rb') as file:
        file.seek(max(path.stat().st_size - 512, 0))
        return file.read()


def _arrays(path: Path) -> list[str]:
    try:
        with ZipFile(path) as archive:
            return archive.namelist()
    except BadZipFile:
        return []


def _parquet_columns(path: Path) -> list[str]:
    """Returns the titles of a file that DuckDB has written, and of any other none."""
    import duckdb

    file = literal(re.sub(r'[*?[]', r'[\g<0>]', str(path.absolute())))
    try:
        with connect() as db:
            query = f'SELECT created_by FROM parquet_file_metadata({file})'
            [(writer,)] = db.execute(query).fetchall()
            table = db.sql(f'FROM read_parquet({file}, hive_partitioning = false)')
            return table.columns if str(writer).startswith('DuckDB') else []
    except duckdb.Error:
        return []
