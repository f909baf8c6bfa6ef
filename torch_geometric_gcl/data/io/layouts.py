"""The folders and files in which other libraries and MovieLens keep their data."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.columns import Column, plain, shown_titles
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.files import SUFFIXES, Text, find_files
from torch_geometric_gcl.data.io.rows import Cell, Rows
from torch_geometric_gcl.data.io.words import Words

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

#: The names of each part's file in RecBole, in SSLRec, and in its authors' other code.
PARTS = {
    'train': r'.+\.train\.inter|(train|trn)_?mat\.pkl',
    'valid': r'.+\.valid\.inter|(valid|val)_?mat\.pkl',
    'test': r'.+\.test\.inter|(test|tst)_?mat\.pkl',
}
#: The suffixes of RecBole's files for the tables of a knowledge graph.
ATOMIC = {'triples': '.kg', 'links': '.link'}
OTHER_NAMES = {
    'train': ', NAME.inter, NAME.train.inter, train_mat.pkl or trn_mat.pkl',
    **{name: f' or NAME{suffix}' for name, suffix in ATOMIC.items()},
}
#: Each of these has a field of 0 or 1 in the file `u.item` of MovieLens 100K.
GENRES = (
    *('unknown', 'Action', 'Adventure', 'Animation', "Children's", 'Comedy', 'Crime'),
    *('Documentary', 'Drama', 'Fantasy', 'Film-Noir', 'Horror', 'Musical', 'Mystery'),
    *('Romance', 'Sci-Fi', 'Thriller', 'War', 'Western'),
)


def tables_in(
    folder: Path, names: Collection[str], required: Collection[str]
) -> dict[str, Path]:
    """Returns a folder's file for each of these tables that it has."""
    found = find_files(folder, names)
    if 'train' not in found:
        theirs = parts_in(folder) | {
            k: beside_log(folder, x) for k, x in ATOMIC.items()
        }
        found = {x: file for x in names if (file := found.get(x) or theirs.get(x))}
    for name in (name for name in required if name not in found):
        held = [file.name for file in sorted(folder.iterdir())]
        others = OTHER_NAMES.get(name, '')
        raise InputError(
            f"'{folder}' must hold exactly one of "
            f'{", ".join(name + suffix for suffix in SUFFIXES)}{others}; it has '
            + (shown_titles(held)[1:-1] or 'no file')
        )
    return found


def parts_in(folder: Path) -> dict[str, Path]:
    """Returns the file of each part, or {} if the folder has no such layout."""
    found = {part: _only(folder, pattern) for part, pattern in PARTS.items()}
    if found['train'] is None:
        found = {'train': _only(folder, r'(?!(train|valid|test)\.inter).+\.inter')}
    return {part: file for part, file in found.items() if file is not None}


def holds_a_log(path: Path) -> bool:
    """Returns whether it is a file, or a folder that a log could be read from."""
    if not path.is_dir():
        return path.is_file()
    has_parts = any(path.glob('part*.parquet'))
    return has_parts or bool(find_files(path, ['train']) or parts_in(path))


def beside_log(folder: Path, suffix: str) -> Path | None:
    """Returns the file with this suffix that RecBole keeps beside a log."""
    if not folder.is_dir() or (log := parts_in(folder).get('train')) is None:
        return None
    stem = re.sub(r'(\.train)?\.inter$', '', log.name, flags=re.IGNORECASE)
    return _only(folder, re.escape(stem + suffix))


def sequences(rows: Rows, columns: Sequence[Column]) -> Rows | None:
    """Reads RecBole's sequences, whose rows each have a list of items and the item that
    follows it. A user's next row may repeat that sequence, to go on with it or to end
    sooner. The result has each item once, in its order."""
    user, item = columns[:2]
    lists = [
        n
        for n, title in enumerate(rows.header)
        if title.endswith(':token_seq') and item.fits(plain(title).removesuffix('list'))
        if plain(title).endswith('list')
    ]
    if len(lists) != 1:
        return None
    places = user.find(rows.header) or 0, lists[0], item.find(rows.header) or 0
    owner, before, last = (rows.cells[n].text for n in places)
    source = rf"""(
        WITH lines AS (
            SELECT row_number() OVER () AS line, {owner} AS owner,
                regexp_extract_all(coalesce({before}, ''), '\S+') AS head,
                {last} AS last
            FROM {rows.source}),
        texts AS (
            SELECT *, concat(' ', array_to_string(head, ' '), ' ') AS start,
                concat(start, last, ' ') AS whole
            FROM lines),
        pieces AS (
            SELECT *, lag(whole) OVER (PARTITION BY owner ORDER BY line) AS earlier
            FROM texts ORDER BY line)
        SELECT owner, unnest(CASE
            WHEN suffix(earlier, start) THEN [last]
            WHEN prefix(earlier, whole) THEN []
            ELSE list_append(head, last) END) AS item
        FROM pieces)"""
    cells = [Cell('NULL::VARCHAR', is_nested=True)] * len(rows.header)
    cells[places[0]], cells[places[2]] = Cell('owner'), Cell('item')
    kept = [n for n in range(len(cells)) if n != lists[0]]
    return Rows(
        source,
        [rows.header[n] for n in kept],
        [cells[n] for n in kept],
        f'{rows.remark}, with the items of {rows.header[lists[0]]!r} in their order',
    )


def movies(db: 'DuckDBPyConnection', text: Text) -> Rows | None:
    """Reads MovieLens' tables of items, which have no header."""
    if re.fullmatch(r'\d+::.*::.*', first := text.first.strip()):
        return Words(db, text).fields(['item', 'title', 'genres'], '::')
    if not re.fullmatch(r'\d+(\|[^|]*){4}(\|[01]){19}', first):
        return None
    titles = ['item', 'title', 'release date', 'video release date', 'url']
    rows = Words(db, text).fields([*titles, *GENRES], '|')
    flags = zip(rows.cells[len(titles) :], GENRES, strict=True)
    names = (f"CASE {x.text} WHEN '1' THEN {literal(name)} END" for x, name in flags)
    genres = Cell(f"concat_ws('|', {', '.join(names)})")
    return rows._replace(
        header=[*titles, 'genres'], cells=[*rows.cells[: len(titles)], genres]
    )


def _only(folder: Path, pattern: str) -> Path | None:
    files = [x for x in sorted(folder.iterdir()) if re.fullmatch(pattern, x.name, re.I)]
    if files[1:]:
        raise InputError(
            f"'{folder}' has both '{files[0].name}' and '{files[1].name}': give one"
        )
    return files[0] if files else None
