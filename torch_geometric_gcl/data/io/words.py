"""Text without a header, whose words are parted by spaces or tabs."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from torch_geometric_gcl._utils.columns import Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.sql import literal
from torch_geometric_gcl.data.io.files import Text
from torch_geometric_gcl.data.io.rows import Cell, Rows, shown

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TABLE_WIDTH = 4  # User, item, rating and time.
SEQUENCE = r'[^\s:,;|]+: *[^\s:,;|]+( +[^\s:,;|]+)*'
NUMBERS = r"regexp_full_match(line, '[\d\s]*')"


class Words:
    """Holds the lines that are not empty, as a table."""

    def __init__(self, db: 'DuckDBPyConnection', text: Text, mark: str = ' ') -> None:
        """The `mark` parts words as a space does."""
        self._db = db
        db.execute(  # Its `read_text` would take a `key=value` folder for a column.
            r"""
            CREATE OR REPLACE TABLE words AS
            SELECT number, line, regexp_extract_all(line, '\S+') AS words FROM (
                SELECT unnest(lines) AS line, generate_subscripts(lines, 1) AS number
                FROM (SELECT string_split(?, chr(10)) AS lines))
            WHERE regexp_matches(line, '\S')""",
            [text.path.read_text('utf-8').replace(mark, ' ')],
        )
        [(self.count, self.least, self.most, self._starts, self._first)] = db.execute(
            """SELECT count(*), min(len(words)), max(len(words)),
                      count(DISTINCT words[1]), arg_min(words, number) FROM words"""
        ).fetchall()

    @classmethod
    def of_sequences(cls, db: 'DuckDBPyConnection', text: Text) -> Self | None:
        """Reads SELFRec's lines 'user:item item ...', if all have that form. Their
        users differ, which tells them from ids that merely hold a colon."""
        if not re.fullmatch(SEQUENCE, text.first.strip()):
            return None
        lines = [
            x for x in map(str.strip, text.path.read_text('utf-8').split('\n')) if x
        ]
        users = {line.partition(':')[0] for line in lines}
        fits = len(users) == len(lines) and all(
            re.fullmatch(SEQUENCE, x) for x in lines
        )
        return cls(db, text, ':') if fits else None

    def table(self, titles: list[str], rest: bool = False) -> Rows:
        """With `rest`, the last column is the rest of the line."""
        cells = [Cell(f'words[{n + 1}]', is_number=True) for n in range(len(titles))]
        if rest:
            cells[-1] = Cell(f"array_to_string(words[{len(titles)}:], ' ')")
        return Rows('words', titles, cells, ', which has no header', has_header=False)

    def fields(self, titles: list[str], delimiter: str) -> Rows:
        """Parts the lines by a delimiter, in a form that knows no quotes."""
        fields = f'string_split(line, {literal(delimiter)})'
        if line := self._find(f'len({fields}) != {len(titles)}'):
            raise InputError(f'{line} does not have {len(titles)} fields')
        cells = [Cell(f'{fields}[{n + 1}]') for n in range(len(titles))]
        return self.table(titles)._replace(cells=cells)

    def lines(self, title: str, skip: int) -> Rows:
        """Takes each line after the first `skip` for one cell."""
        source = f'words WHERE number > {skip}'
        return Rows(source, [title], [Cell('line')], has_header=skip > 0)

    def adjacency(self, columns: Sequence[Column]) -> Rows:
        """A line that starts with the first column's title is a header."""
        first, second = titles = [column.name for column in columns]
        is_header = columns[0].fits(self._first[0]) and not self._recurs(
            self._first[:1]
        )
        source = f"""(
            SELECT words[1] AS first, unnest(
                CASE WHEN len(words) > 1 THEN words[2:] ELSE [NULL] END) AS second
            FROM words
            WHERE NOT ({is_header} AND words[1] = {literal(self._first[0])}))"""
        remark = f", as an adjacency list of lines '{first} {second} {second} ...'"
        remark += ' under a header' * is_header
        return Rows(
            source, titles, [Cell('first'), Cell('second')], remark, True, False
        )

    def doubt(
        self,
        columns: Sequence[Column],
        is_beside_table: bool,
        is_known: Callable[[list[str]], bool],
    ) -> str | None:
        """Says what else the lines could be, than these columns or their adjacency
        list."""
        is_pairs = len(columns) == 2 and columns[1].kind != 'text'
        unlike = {}
        if is_pairs and columns[1].kind != 'entity':
            marks = r'[,;|"]|\S:[-+]?[\d.]+(\s|$)'
            marks += r'|\s(-1|-?\d*\.\d+)(\s|$)' * (self.most > 2)
            unlike['has more than plain ids'] = f"regexp_matches(line, '{marks}')"
        if columns[-1].kind != 'text':
            unlike['has both tabs and spaces'] = (
                rf"regexp_matches(line, '\S\s*\t\s*\S') AND NOT {NUMBERS} "
                r"AND regexp_matches(line, '\S +\S')"
            )
        if self._find(r"regexp_full_match(words[1], '\d+')"):
            unlike['starts with a word, and others with a number'] = (
                r"NOT regexp_matches(words[1], '\d')"
            )
        if not is_pairs and columns[-1].kind != 'text':
            width = max(len(self._first), len(columns))
            unlike[f'does not have {width} words'] = f'len(words) != {width}'
        for what, condition in unlike.items():
            if line := self._find(condition):
                return f'{line} {what}'
        is_even, is_narrow = self.least == self.most, self.most <= TABLE_WIDTH
        signs = is_even + (is_narrow or is_beside_table) + (self._starts < self.count)
        if is_pairs and self.most > 2 and signs > 1:
            return 'its lines could be the rows of a table'
        first = self._first
        is_data = self.count == 1 or any(word.isdigit() for word in first)
        if not (is_data or self._recurs(first) or is_known(first)):
            return 'its first line could be a header'
        return None

    def has_unit_weights(self) -> bool:
        """Returns whether its lines are all 'user item 1', as SELFRec has them."""
        other = "len(words) != 3 OR words[3] NOT IN ('1', '1.0') OR contains(line, ',')"
        return self.count > 1 and not self._find(other)

    def misfit(self, width: int, may_be_short: bool) -> str | None:
        return self._find(f'len(words) {">" if may_be_short else "!="} {width}')

    def _recurs(self, words: list[str]) -> bool:
        """Returns whether one of them is in another line than the first, or a repeat of
        it."""
        given, first = (f'[{", ".join(map(literal, x))}]' for x in (words, self._first))
        return bool(self._find(f'list_has_any(words, {given}) AND words != {first}'))

    def _find(self, condition: str) -> str | None:
        query = f'SELECT number, line FROM words WHERE {condition} LIMIT 1'
        found = self._db.execute(query).fetchone()
        return f'line {found[0]:,}, {shown(found[1])},' if found else None
