"""The ways in which people spell numbers, as SQL over the text `x`."""

from unicodedata import normalize

from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.table import Table

BLANKS = 'na', 'n/a', '#n/a', 'nan', '<na>', 'null', 'none', '\\n'
SPELL = 'Write numbers as 1234.5, or give their decimal mark (--decimal-mark)'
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


def without_point(x: str) -> str:
    """Spells a whole number such as 17.0 as 17, and leaves any other text as it is."""
    return rf"regexp_replace({x}, '^(\d+)\.0+$', '\1')"


def is_blank(x: str) -> str:
    return f'({x} IS NULL OR lower({x}) IN ({", ".join(map(literal, BLANKS))}))'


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
    the other."""

    def is_shown(mark: str, other: str) -> bool:
        tests = (
            f"""CASE WHEN contains({x}, '{mark}') OR {x} LIKE '%{other}%{other}%'
                THEN {_fits(x, mark)} AND NOT {_fits(x, other)} END"""
            for x in columns
        )
        return table.any(' OR '.join(tests) or 'false')

    shown = [mark for mark, other in ('.,', ',.') if is_shown(mark, other)]
    return shown[0] if len(shown) == 1 else None


def refuse_unclear_points(table: Table, x: str, name: str, delimiter: str) -> None:
    """Refuses a number such as 1.200, in a table that does not show its decimal mark.
    Between commas the point is decimal, unless other numbers have no places at all."""
    is_unclear = f"contains({x}, '.') AND {_fits(x, '.')} AND {_fits(x, ',')}"
    if delimiter != ',' or table.any(f"NOT contains({x}, '.') AND {_fits(x, '.')}"):
        table.refuse(
            x, is_unclear, f'without a number for {name!r} that is clear', SPELL
        )


def _fits(x: str, mark: str) -> str:
    """Tests for a number with this decimal mark, and the other between thousands."""
    whole = rf'[1-9]\d?\d?(([{",.".replace(mark, "")}]|{GAP})\d\d\d)+|\d+'
    return rf"regexp_full_match({x}, '[-+]?({whole})([{mark}]\d+)?')"
