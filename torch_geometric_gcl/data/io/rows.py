"""What the user says about a log, and what each form of log is turned into."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch_geometric_gcl._utils import check

ENCODING = 'utf-8-sig'  # With or without a byte order mark.
FORMATS = ('csv', 'tsv', 'adjacency', 'json', 'jsonl', 'parquet', 'movielens')


@dataclass(frozen=True)
class Reading:
    """The readers' keywords of the same names."""

    encoding: str = ENCODING
    format: str | None = None
    columns: Sequence[str] | str | None = None
    skip_incomplete: bool = False
    time_format: str | None = None
    time_zone: str | None = None
    row_order: bool = False

    def __post_init__(self) -> None:
        check.flag('skip_incomplete', self.skip_incomplete)
        check.flag('row_order', self.row_order)
        if self.format is not None:
            check.choice('format', self.format, FORMATS)
        if self.format == 'adjacency' and self.columns is not None:
            raise ValueError("An adjacency list has no 'columns' (--columns)")

    @property
    def titles(self) -> list[str] | None:
        names = self.columns
        names = names.split(',') if isinstance(names, str) else names
        return None if names is None else [str(name).strip() for name in names]


class Cell(NamedTuple):
    """The SQL of a column's cell as text, of the id that it stands for if that is
    spelled otherwise, and of whether it is no id, with the words for such a one."""

    text: str
    id: str | None = None
    is_no_id: str | None = None
    fault: str = ''


class Rows(NamedTuple):
    """What to select from. In an adjacency list, a row may lack its second id."""

    source: str
    header: list[str]
    cells: list[Cell]
    remark: str = ''
    is_adjacency: bool = False
    has_header: bool = True
    file_header: list[str] | None = None  # Its own, if the user has named the columns.


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def shown(line: str) -> str:
    return repr(line.strip()[:80])


def check_width(titles: list[str], width: int) -> None:
    if len(titles) != width:
        raise ValueError(
            f"it has {width} column(s), and 'columns' (--columns) names {len(titles)}: "
            "name each, with '_' for one to skip"
        )
