"""The database that a user's tables are read in, and the errors that name them."""

import csv
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.memory import capacity
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.sql import connect, literal
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io import formats, values
from torch_geometric_gcl.data.io.files import EmptyError
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.rows import Rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_SHARE = 0.5  # Beyond this share of the memory, the database spills to the disk.


class Database(NamedTuple):
    """Holds a connection, and the folder for its copies of files and for its spill."""

    db: 'DuckDBPyConnection'
    scratch: Path

    @contextmanager
    def opened(self, log: Any, wanted: Wanted, reading: ReadConfig) -> Iterator[Rows]:
        """Gives the rows of a table. Any fault of the table within this context becomes
        one error that names it."""
        import duckdb

        label = label_of(log)
        faults = (
            duckdb.Error,
            ValueError,
            EOFError,
            csv.Error,
            zlib.error,
            lzma.LZMAError,
        )
        with TemporaryDirectory(dir=self.scratch) as scratch:
            try:
                yield formats.open_rows(self.db, log, wanted, reading, Path(scratch))
            except EmptyError as error:
                raise EmptyError(f'Cannot read {label}: {error}') from None
            except OSError as error:
                cause = f"{error} (it is unpacked to '{self.scratch}' first)"
            except faults as error:
                copy = re.escape(scratch) + r'.(text|part-\d+)'
                cause = re.sub(copy, lambda _: str(log), cause_of(error))
            else:
                return
        raise InputError(f'Cannot read {label}: {cause}')


@contextmanager
def open_database(time_zone: str | None = None) -> Iterator[Database]:
    with (
        TemporaryDirectory() as scratch,
        connect(Path(scratch), _place_in(Path(scratch))) as db,
    ):
        db.execute(f"SET memory_limit = '{int(MEMORY_SHARE * capacity('cpu'))}B'")
        if time_zone not in (None, 'UTC'):
            query = "FROM pg_timezone_names() WHERE name = ? AND contains(name, '/')"
            if not db.execute(f'SELECT 1 {query}', [str(time_zone)]).fetchall():
                raise InputError(
                    "'time_zone' (--time-zone) must be a name such as 'Europe/London' "
                    f'(got {time_zone!r})'
                )
        db.execute(f'SET TimeZone = {literal(time_zone or "UTC")}')
        yield Database(db, Path(scratch))


def _place_in(scratch: Path) -> Path | str:
    """The first of several ranks is to need no more memory than the others. It keeps
    the tables in a file, where they are compressed."""
    return scratch / 'tables.db' if Ranks.current().size > 1 else ':memory:'


def label_of(log: Any) -> str:
    return f"'{log}'" if isinstance(log, Path) else f'the {type(log).__name__}'


def cause_of(error: Exception) -> str:
    """Returns what an error says, without DuckDB's advice, which names options that our
    users do not have."""
    if isinstance(error, InputError):
        return str(error)
    cause = ' '.join(re.split(r'\n\s*(Possible|LINE )', str(error))[0].split())
    cause = cause if len(cause) < 500 else f'{cause[:300]} ... {cause[-150:]}'
    counts = re.search(r'Columns: (\d+) Found: (\d+)$', cause)
    is_short = counts and int(counts[2]) < int(counts[1])
    return f'{cause}. {values.SKIP}' if is_short else cause
