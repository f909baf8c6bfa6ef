"""The ways in which people spell ids and numbers, as SQL over the text `x`."""

from torch_geometric_gcl.data.io.table import Table

MAX_ID = 1000  # Characters.
BLANKS = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '\\n')"
SKIP = 'To skip such rows, pass --skip-incomplete'
NEGATIVE = r'\x{2212}([\d.,]+)|\(([\d.,]+)\)|([\d.,]+)-'  # As typeset, or in accounts.


def trimmed(cell: str) -> str:
    """`trim` is slow, so ASCII without a space at either end is spared it."""
    x = f'({cell})'
    bare = f"strlen({x}) = length({x}) AND {x} >= '!' AND NOT suffix({x}, ' ')"
    return f"CASE WHEN {bare} THEN {x} ELSE nullif(trim({x}), '') END"


def may_be_no_id(x: str) -> str:
    """Tests quickly for any row that `check_ids` would refuse."""
    return f"strlen({x}) > {MAX_ID} OR contains({x}, '+')"


def check_ids(table: Table, x: str, name: str) -> None:
    what = f'whose {name!r} is longer than {MAX_ID:,} characters'
    table.refuse(x, f'length({x}) > {MAX_ID}', what)
    table.refuse(
        x,
        rf"regexp_full_match({x}, '\d([.,]\d+)?[eE]\+\d\d+')",
        f'whose {name!r} has been rounded to a floating-point number',
        'Export the column again, as text',
    )


def as_whole_ids(table: Table, column: str, name: str) -> bool:
    """pandas writes 17850 as 17850.0 once its column has a gap. Mends a column of only
    such ids, and says whether it was one."""
    x = f'"{column}"'
    if table.any(rf"NOT regexp_full_match({x}, '-?(0|[1-9]\d*)\.0')"):
        return False
    table.refuse(
        x,
        f'abs({x}::DOUBLE) >= {2**53}',
        f'whose {name!r} is a floating-point number that is too large to be exact',
        'Export the column again, as text',
    )
    table.replace(column, f'{x}[:-3]')
    return True


def is_blank(x: str) -> str:
    return f'({x} IS NULL OR lower({x}) IN {BLANKS})'


def number(table: Table, x: str, kind: str = 'FLOAT') -> str:
    """The result is NULL for a cell that is no finite number. A comma is decimal if
    some cell shows that it cannot part thousands, and no cell has a point that
    could."""
    if table.any(f"TRY_CAST({x} AS {kind}) IS NULL AND {x} SIMILAR TO '{NEGATIVE}'"):
        x = rf"regexp_replace({x}, '^(?:{NEGATIVE})$', '-\1\2\3')"
    value = f'TRY_CAST({x} AS {kind})'
    if table.any(f"contains({x}, ',')") and not table.any(_thousands(x, r'\.')):
        has_comma = rf"regexp_full_match({x}, '[-+]?\d+,\d+')"
        if table.any(f'{has_comma} AND NOT {_thousands(x, ",")}'):
            decimal = f"TRY_CAST(replace({x}, ',', '.') AS {kind})"
            value = f'CASE WHEN {has_comma} THEN {decimal} ELSE {value} END'
    return f'CASE WHEN isfinite({value}) THEN {value} END'


def _thousands(x: str, mark: str) -> str:
    return rf"regexp_full_match({x}, '[-+]?[1-9]\d?\d?({mark}\d\d\d)+')"
