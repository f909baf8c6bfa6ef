"""The ways in which people spell ids and numbers, as SQL over the text `x`."""

from unicodedata import normalize

from torch_geometric_gcl.data.io.table import Table

MAX_ID = 1000  # Characters.
BLANKS = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '\\n')"
SKIP = 'To skip such rows, pass --skip-incomplete'
NEGATIVE = r'\x{2212}([\d.,]+)|\(([\d.,]+)\)|([\d.,]+)-'  # As typeset, or in accounts.
CURRENCY = r'\s*(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|PLN|kr|zł|%)\s*'
WIDE = ''.join(map(chr, range(0xFF0B, 0xFF1A)))  # Digits and signs of full width.
GAP = r"[ \x{a0}\x{202f}\x{2019}'']"  # These part nothing but thousands.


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
    if table.any(rf"NOT regexp_full_match({x}, '-?(0|[1-9]\d*)\.0+')"):
        return False
    table.refuse(
        x,
        f'abs({x}::DOUBLE) >= {2**53}',
        f'whose {name!r} is a floating-point number that is too large to be exact',
        'Export the column again, as text',
    )
    table.replace(column, f"split_part({x}, '.', 1)")
    return True


def is_blank(x: str) -> str:
    return f'({x} IS NULL OR lower({x}) IN {BLANKS})'


def number(table: Table, x: str, kind: str = 'FLOAT', mark: str | None = None) -> str:
    """The result is NULL for a cell that is no finite number. A point or a comma before
    the last three digits may be decimal or not. The column's other cells settle that,
    or else the table's decimal `mark`."""
    value = f'TRY_CAST({x} AS {kind})'
    if mark == ',' or table.any(f'{value} IS NULL AND {x} IS NOT NULL'):
        x = f"translate({x}, '{WIDE}', '{normalize('NFKC', WIDE)}')"
        x = rf"regexp_replace({x}, '^(-?){CURRENCY}|\x{{a0}}?{CURRENCY}$', '\1', 'g')"
        x = rf"regexp_replace({x}, '^(?:{NEGATIVE})$', '-\1\2\3')"
        bare = f"regexp_replace({x}, '{GAP}', '', 'g')"
        read = {'.': f"replace({bare}, ',', '')", ',': f"translate({bare}, ',.', '.')"}
        either = read.get(decimal_mark(table, [x]) or mark or '', bare)
        value = f"""TRY_CAST(CASE
            WHEN {_fits(x, '.')} AND {_fits(x, ',')} THEN {either}
            WHEN {_fits(x, '.')} THEN {read['.']}
            WHEN {_fits(x, ',')} THEN {read[',']} ELSE {x} END AS {kind})"""
    return f'CASE WHEN isfinite({value}) THEN {value} END'


def decimal_mark(table: Table, columns: list[str]) -> str | None:
    """Returns the mark that some cell shows to be decimal, unless another cell shows
    the other. Without any comma, there is nothing to settle."""
    if not table.any(
        ' OR '.join([f"contains({x}, ',')" for x in columns] or ['false'])
    ):
        return None
    shown = [
        mark
        for mark, other in ('.,', ',.')
        if table.any(
            ' OR '.join(
                f'({_fits(x, mark)} AND NOT {_fits(x, other)})' for x in columns
            )
        )
    ]
    return shown[0] if len(shown) == 1 else None


def _fits(x: str, mark: str) -> str:
    """Tests for a number with this decimal mark, and the other between thousands."""
    whole = rf'[1-9]\d?\d?(([{",.".replace(mark, "")}]|{GAP})\d\d\d)+|\d+'
    return rf"regexp_full_match({x}, '[-+]?({whole})([{mark}]\d+)?')"
