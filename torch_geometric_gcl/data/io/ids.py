"""Checking the ids of a column, and telling those that stand for no id."""

import re
from collections import Counter
from collections.abc import Mapping
from statistics import median

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.io import values
from torch_geometric_gcl.data.io.table import Table

MAX_ID = 1000  # Characters.
WHOLE = r'-?(0|[1-9]\d*)'
AS_TEXT = 'Export the column again, as text'
LEAST_GAPS = 3  # A word such as 'NA' with fewer rows than this is an id.
SAMPLE = 1000  # So many rows tell whether the cells are lists.


def may_be_odd(x: str) -> str:
    """Tests quickly for an id that must be trimmed, refused or taken for missing."""
    is_long = f'strlen({x}) > {MAX_ID}'
    is_word = f'(strlen({x}) < 5 AND {values.is_blank(x)})'
    is_padded = f'{x} IS DISTINCT FROM {values.trimmed(x)}'
    return f"{x} IS NULL OR {is_long} OR {is_word} OR {is_padded} OR contains({x}, '+')"


def check_ids(table: Table, x: str, title: str) -> None:
    what = f'whose {title!r} is longer than {MAX_ID:,} characters'
    table.refuse(x, f'length({x}) > {MAX_ID}', what)
    table.refuse(
        x,
        rf"contains({x}, '+') AND regexp_full_match({x}, '\d([.,]\d+)?[eE]\+\d\d+')",
        f'whose {title!r} has been rounded to a floating-point number',
        AS_TEXT,
    )


def missing_words(table: Table, x: str, known: Mapping[str, bool]) -> dict[str, bool]:
    """Returns for each id such as 'NA' whether it stands for a missing one. Unless that
    is `known`, it does so if it has a large share of the rows, and many more of them
    than most ids have."""
    query = f"""
        WITH counts AS (
            SELECT {x} AS id, count(*) AS size FROM {table.sql}
            WHERE {x} IS NOT NULL GROUP BY ALL)
        SELECT id, size, usual, most FROM counts, (
            SELECT coalesce(median(size), 0) AS usual, coalesce(max(size), 0) AS most
            FROM counts WHERE NOT {values.is_blank('id')})
        WHERE {values.is_blank('id')} ORDER BY id"""
    found = {}
    for word, size, usual, most in table.db.execute(query).fetchall():
        is_large = size >= LEAST_GAPS and (size > most or size >= table.size / 100)
        found[word] = known.get(word, is_large and size > 3 * usual)
    return found


def has_float_ids(table: Table, column: str) -> bool:
    """Returns whether some id is a whole number with a point, such as 17850.0."""
    is_float = rf"suffix(id, '0') AND regexp_full_match(id, '{WHOLE}\.0+')"
    return table.distinct(column).any(f"contains(id, '.') AND {is_float}")


def as_whole_ids(table: Table, column: str, title: str) -> bool:
    """Drops the '.0' that pandas writes once a column has a gap. It does so, and says
    so, only if all ids are whole numbers."""
    x = f'"{column}"'
    if table.distinct(column).any(rf"NOT regexp_full_match(id, '{WHOLE}(\.0+)?')"):
        return False
    table.refuse(
        x,
        f"contains({x}, '.') AND abs({x}::DOUBLE) >= {2**53}",
        f'whose {title!r} is a floating-point number that is too large to be exact',
        AS_TEXT,
    )
    table.replace(column, f"split_part({x}, '.', 1)")
    return True


def refuse_lists(table: Table, x: str, title: str) -> None:
    """Refuses a column whose cells each list several ids."""
    query = f'SELECT {x} FROM {table.sql} WHERE {x} IS NOT NULL LIMIT {SAMPLE}'
    cells = [cell for (cell,) in table.db.execute(query).fetchall()]
    if _are_lists(cells):
        raise InputError(
            f'the cells of its {title!r} are lists, such as '
            f'{max(cells, key=len)[:40]!r}'
            ": give each id a row of its own, or each user a line 'user item item ...' "
            '(--format adjacency)'
        )


def _are_lists(cells: list[str]) -> bool:
    """Returns whether most cells have several parts, which turn up at other places in
    other cells. Unlike the words of names, the parts are all numbered alike, or else
    they are separated by marks and come again, while the cells do not."""
    distinct = [cell.strip('[]() ') for cell in dict.fromkeys(cells)]
    has_marks = any(re.search('[,;|]', cell) for cell in distinct)
    rows = [re.split(r'\s*[,;|]\s*' if has_marks else r'\s+', x) for x in distinct]
    if not rows or median(map(len, rows)) < 2:
        return False
    counts = Counter(part for row in rows for part in row)
    places = {(part, n) for row in rows for n, part in enumerate(row)}
    is_code = len({*map(len, rows)}) == 1 and len(rows[0]) < 4
    is_thousands = all(re.fullmatch(r'\d{1,3}([ ,]\d{3}){0,2}', x) for x in distinct)
    if len(places) == len(counts) or is_code or is_thousands:
        return False
    shapes = {re.sub(r'\d+', '0', part) for part in counts}
    if len(shapes) == 1:
        return True
    come_again = sum(n for n in counts.values() if n > 1) > counts.total() / 2
    return has_marks and come_again and len(distinct) > 0.8 * len(cells)
