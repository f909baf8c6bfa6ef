"""The SQL that each form of log is turned into."""

from typing import NamedTuple

from torch_geometric_gcl._utils.errors import InputError

NOT_ONE = 'a list, a record or a truth value, where one id must be'


class Cell(NamedTuple):
    """Holds the SQL of a column's cells.

    Attributes:
        text: A cell as text.
        id: The id that it stands for, if that is spelled otherwise.
        is_no_id: Whether it is no id. `fault` has the words for such a one.
        vector: A typed list of floats.
        json: A cell that may be a record or a list.
        is_nested: Whether all cells are.
        is_number: Whether a program has spelled its numbers, so that a point is
            decimal.
    """

    text: str
    id: str | None = None
    is_no_id: str | None = None
    fault: str = ''
    vector: str | None = None
    json: str | None = None
    is_nested: bool = False
    is_number: bool = False


class Rows(NamedTuple):
    """Says what to select from.

    Attributes:
        is_adjacency: Whether a row may lack its second id.
        file_header: Its own, if the user has named the columns.
        delimiter: That of a text file.
        shape: That of a matrix.
    """

    source: str
    header: list[str]
    cells: list[Cell]
    remark: str = ''
    is_adjacency: bool = False
    has_header: bool = True
    file_header: list[str] | None = None
    delimiter: str = ''
    shape: tuple[int, int] | None = None

    @property
    def titles(self) -> list[str]:
        """Returns the header, with a title for each column that has none."""
        return [
            title if title not in ('', '_') else f'column {n + 1}'
            for n, title in enumerate(self.header)
        ]


def json_cell(x: str) -> Cell:
    """Returns the cell of a JSON value. A whole float stands for its integer."""
    text = f"({x} ->> '$')"
    is_whole = f"suffix({x}, '.0') AND strlen({x}) < 18"
    return Cell(
        text,
        f'CASE WHEN {is_whole} THEN ({x}::VARCHAR)[:-3] ELSE {text} END',
        f"({x}::VARCHAR)[1] IN ('[', '{{', 't', 'f')",
        NOT_ONE,
        json=x,
        is_number=True,
    )


def shown(line: str) -> str:
    return repr(line.strip()[:80])


def check_width(titles: list[str], width: int) -> None:
    if len(titles) != width:
        raise InputError(
            f"it has {width} column(s), and 'columns' (--columns) names {len(titles)}: "
            "name each, with '_' for one to skip"
        )
