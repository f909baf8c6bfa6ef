"""Numbering the ids of one kind across tables, in the order in which they appear."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from torch_geometric_gcl._utils.parking import drop_pages, parked_array
from torch_geometric_gcl.data.io.table import Table
from torch_geometric_gcl.serving.spellings import canonical

BLOCK = 2**16  # Rows.


class Encoded(NamedTuple):
    """Holds a column as its distinct ids, and the place of each row's among them.

    Attributes:
        ids: The one that stands for a missing id is masked.
        first_rows: The first row that has each.
    """

    ids: np.ma.MaskedArray
    codes: np.ndarray
    first_rows: np.ndarray


class Numbered(NamedTuple):
    """Holds the ids in their order, and for each column the number of each row's id, or
    -1 for none. The first `num_early` ids are those of the early tables."""

    ids: list[str]
    numbers: list[np.ndarray]
    num_early: int


def encoded(table: Table, column: str) -> Encoded:
    """Fetches a column. Rows find their ids by a hash, which is as exact as their texts
    once no two of the distinct ids share it."""
    distinct = table.distinct(column)
    for salt in count():
        key = f'hash(id || {salt})' if salt else 'hash(id)'
        query = f'SELECT id, {key} AS key FROM {distinct.sql} ORDER BY key'
        ids, keys = table.db.sql(query).fetchnumpy().values()
        if np.diff(keys).all():
            break
    find, codes = _finder(np.asarray(keys)), parked_array(table.size, np.int32)
    first_rows = np.full(len(ids), table.size, np.int32)
    for rows, is_in_piece in table.pieces():
        cells = f'SELECT "{column}" AS id FROM {table.sql} WHERE {is_in_piece}'
        hashes = table.db.sql(f'SELECT {key} AS key FROM ({cells})').fetchnumpy()['key']
        codes[rows] = _in_blocks(find, np.asarray(hashes))
        places = np.arange(rows.start, rows.stop, dtype=np.int32)
        np.minimum.at(first_rows, codes[rows], places)
    return Encoded(np.ma.asarray(ids), codes, first_rows.astype(np.int64))


def numbered(
    tables: Sequence[Sequence[Encoded]], num_early: int, key: Callable[[str], str]
) -> Numbered:
    """Numbers the ids of some columns of each table, row by row. Ids with the same
    `key` are one, and keep their first spelling."""
    columns = [column for table in tables for column in table]
    places = np.concatenate(
        [
            (n << 48) + len(table) * column.first_rows + side
            for n, table in enumerate(tables)
            for side, column in enumerate(table)
        ]
    )
    every = np.ma.concatenate([column.ids for column in columns])
    order = places.argsort()
    order = order[~np.ma.getmaskarray(every)[order]]
    names, number = every.data[order].tolist(), np.full(len(every), -1, np.int32)
    if len(columns) == 1 and key is canonical and ''.join(names).isascii():
        number[order] = np.arange(len(names))
    else:
        index: dict[str, int] = {}
        number[order] = [index.setdefault(key(name), len(index)) for name in names]
        names = [names[n] for n in np.unique(number[order], return_index=True)[1]]
    parts = np.split(number, np.cumsum([len(column.ids) for column in columns])[:-1])
    numbers = [
        _in_blocks(own.take, column.codes)
        for own, column in zip(parts, columns, strict=True)
    ]
    early = number[places >> 48 < num_early]
    return Numbered(names, numbers, int(early.max(initial=-1)) + 1)


def _finder(keys: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a search for the places of hashes among the distinct `keys`, which rise.
    A hash's first bits tell where to begin."""
    bits = len(keys).bit_length() + 1
    shift = np.uint64(64 - bits)
    counts = np.bincount((keys >> shift).view(np.int64), minlength=2**bits)
    starts = (counts.cumsum() - counts).astype(np.int32)

    def find(block: np.ndarray) -> np.ndarray:
        places = starts.take((block >> shift).view(np.int64))
        missed = np.flatnonzero(keys.take(places) != block)
        while len(missed):
            places[missed] += 1
            missed = missed[keys.take(places[missed]) != block[missed]]
        return places

    return find


def _in_blocks(
    look_up: Callable[[np.ndarray], np.ndarray], x: np.ndarray
) -> np.ndarray:
    """Returns an index for each entry. The blocks fit the cache, and share the
    threads."""
    out = parked_array(len(x), np.int32)

    def fill(start: int) -> None:
        out[start : start + BLOCK] = look_up(x[start : start + BLOCK])

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(fill, range(0, len(x), BLOCK)))
    drop_pages()
    return out
