"""The SQL that each form of log is turned into."""

from typing import NamedTuple

from torch_geometric_gcl._utils.errors import InputError


class Cell(NamedTuple):
    """Holds the SQL of a column's cell as text, of the id that it stands for if that is
    spelled otherwise, and of whether it is no id, with the words for such a one.
    A typed list of floats is also there as a `vector`."""

    text: str
    id: str | None = None
    is_no_id: str | None = None
    fault: str = ''
    vector: str | None = None


class Rows(NamedTuple):
    """Says what to select from. In an adjacency list, a row may lack its second id."""

    source: str
    header: list[str]
    cells: list[Cell]
    remark: str = ''
    is_adjacency: bool = False
    has_header: bool = True
    file_header: list[str] | None = None  # Its own, if the user has named the columns.


def shown(line: str) -> str:
    return repr(line.strip()[:80])


def check_width(titles: list[str], width: int) -> None:
    if len(titles) != width:
        raise InputError(
            f"it has {width} column(s), and 'columns' (--columns) names {len(titles)}: "
            "name each, with '_' for one to skip"
        )
