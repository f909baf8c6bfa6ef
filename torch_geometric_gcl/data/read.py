"""From a user's files to a graph."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING

from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    as_pairs,
    interaction_graph,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SUFFIXES = ('.csv', '.tsv', '.txt', '.csv.gz', '.tsv.gz')
COLUMNS = {
    'user': ('user', 'userid', 'uid', 'customer', 'customerid'),
    'item': ('item', 'itemid', 'iid', 'product', 'productid', 'movieid'),
}
TABLE = """read_csv(
    $path, header = true, all_varchar = true, quote = '"', escape = '"', comment = ''
)"""


def read_interactions(path: str | Path) -> HeteroData:
    r"""Reads an interaction log as a graph with the relation
    :obj:`("user", "interacts", "item")`.

    Ids are text, listed by node type in :obj:`data.raw_ids`. A file is a
    table whose header names a :obj:`user` and an :obj:`item` column, or a
    :obj:`.txt` file with lines :obj:`user item item ...`.

    Args:
        path (str or Path): A file, or a folder with the files :obj:`train`
            and, optionally, :obj:`valid` and :obj:`test`. These become
            :obj:`edge_index`, :obj:`valid_edge_label_index` and
            :obj:`edge_label_index`. Ids that only the test file has get no
            node, and are numbered from :obj:`num_nodes` on.
    """
    import duckdb

    files = _find_files(Path(path))
    with duckdb.connect() as db:
        db.execute('SET enable_progress_bar = false')
        db.execute('CREATE TABLE log (part UTINYINT, "user" TEXT, item TEXT)')
        for part, file in enumerate(files.values()):
            try:
                _append(db, part, file)
            except duckdb.Error as error:
                cause = ' '.join(str(error).split('\nPossible')[0].split())[:300]
                raise ValueError(f"Cannot read '{file}': {cause}") from None
        num_known = len(files) - ('test' in files)
        users, items = (_number(db, name, num_known) for name in COLUMNS)
        rows = db.execute("""
            SELECT part, u.number AS u, i.number AS i FROM log
            JOIN user_ids u ON u.id = "user" JOIN item_ids i ON i.id = item
            ORDER BY log.rowid
        """).fetchnumpy()
    parts = {
        name: as_pairs(rows['u'][rows['part'] == part], rows['i'][rows['part'] == part])
        for part, name in enumerate(files)
    }
    return interaction_graph(parts, users, items)


def _find_files(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder '{path}'")
    if not path.is_dir():
        return {'train': path}
    files = {}
    for part in ATTRIBUTES:
        names = [part + suffix for suffix in SUFFIXES]
        found = [file for file in path.iterdir() if file.name.lower() in names]
        if len(found) > 1 or (part == 'train' and not found):
            raise ValueError(f"'{path}' must hold exactly one of {', '.join(names)}")
        if found:
            files[part] = found[0]
    return files


def _append(db: 'DuckDBPyConnection', part: int, file: Path) -> None:
    values = {'path': glob.escape(str(file.resolve()))}
    if file.suffix.lower() == '.txt':
        rows = r"""
            SELECT ids[1], unnest(ids[2:]) FROM (
                SELECT regexp_extract_all(line, '[^\s\x{feff}]+') AS ids FROM (
                    SELECT unnest(regexp_split_to_array(content, '[\r\n]')) AS line
                    FROM read_text($path)))"""
    else:
        described = db.execute(f'DESCRIBE FROM {TABLE}', values).fetchall()
        header = [column[0] for column in described]
        user, item = (_find_column(file, header, name) for name in COLUMNS)
        rows = f"""
            SELECT * FROM (
                SELECT nullif(trim(#{user}), '') AS u, nullif(trim(#{item}), '') AS i
                FROM {TABLE})
            WHERE u IS NOT NULL OR i IS NOT NULL"""
    db.execute(f'INSERT INTO log SELECT {part}, * FROM ({rows})', values)

    [(count, incomplete)] = db.execute(
        'SELECT count(*), count_if("user" IS NULL OR item IS NULL) '
        f'FROM log WHERE part = {part}'
    ).fetchall()
    if count == 0:
        raise ValueError(
            f"'{file}' holds no interaction. Expected a table under a header "
            "'user,item', or in a .txt file, lines of 'user item item ...'"
        )
    if incomplete:
        raise ValueError(f"'{file}' has {incomplete:,} row(s) without a user or item")


def _find_column(file: Path, header: list[str], name: str) -> int:
    found = [
        position
        for position, title in enumerate(header, start=1)
        if re.sub(r'[\s_-]', '', title.lower()) in COLUMNS[name]
    ]
    if len(found) != 1:
        raise ValueError(
            f"'{file}' needs one column named '{name}' or '{name}_id' "
            f'(its header is {str(header)[:200]})'
        )
    return found[0]


def _number(db: 'DuckDBPyConnection', column: str, num_known: int) -> list[str]:
    """Numbers a column's ids as they first appear, and returns those of the
    first `num_known` files."""
    db.execute(f"""
        CREATE TABLE {column}_ids AS
        SELECT "{column}" AS id, min(part) AS first_part,
               row_number() OVER (ORDER BY min(rowid)) - 1 AS number
        FROM log GROUP BY id
    """)
    known = (
        f'SELECT id FROM {column}_ids WHERE first_part < {num_known} ORDER BY number'
    )
    return db.execute(known).fetchnumpy()['id'].tolist()
