"""Opening DuckDB, and putting text into a query."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(
    scratch: Path | None = None, file: Path | str = ':memory:'
) -> 'DuckDBPyConnection':
    """Opens a database with as many threads as torch has. It spills into `scratch`, or
    else nowhere."""
    import duckdb

    spill = '' if scratch is None else str(scratch / 'spill')
    db = duckdb.connect(file, config={'threads': _threads(), 'temp_directory': spill})
    db.execute('SET enable_progress_bar = false')
    return db


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _threads() -> int:
    """Returns torch's threads. A command that has not imported it goes by the variable
    that torch would read."""
    if 'torch' in sys.modules:
        return sys.modules['torch'].get_num_threads()
    given = os.environ.get('OMP_NUM_THREADS', '')
    return max(int(given), 1) if given.isdigit() else os.cpu_count() or 1
