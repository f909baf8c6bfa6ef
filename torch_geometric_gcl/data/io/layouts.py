"""The folders and files in which other libraries and MovieLens keep their data."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.files import Text, find_files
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
#: Each of these has a field of 0 or 1 in the file `u.item` of MovieLens 100K.
GENRES = (
    *('unknown', 'Action', 'Adventure', 'Animation', "Children's", 'Comedy', 'Crime'),
    *('Documentary', 'Drama', 'Fantasy', 'Film-Noir', 'Horror', 'Musical', 'Mystery'),
    *('Romance', 'Sci-Fi', 'Thriller', 'War', 'Western'),
)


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
    return has_parts or bool(find_files(path, ['train'], ()) or parts_in(path))


def item_table_in(folder: Path) -> Path | None:
    """Returns the table that RecBole keeps beside a log."""
    if not folder.is_dir() or (log := parts_in(folder).get('train')) is None:
        return None
    stem = re.sub(r'(\.train)?\.inter$', '', log.name, flags=re.IGNORECASE)
    return _only(folder, re.escape(stem) + r'\.item')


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
