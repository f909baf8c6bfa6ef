"""Rows that a caller gives without a data frame."""

from collections.abc import Mapping
from typing import Any

from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.serving.catalogue import is_collection

TITLES = 'user', 'item', 'time'  # Those of the cells of a tuple.


class Frame(dict[str, list]):
    """Holds cells by their title, and stands for a data frame."""

    @property
    def columns(self) -> list[str]:
        return [*self]


def is_records(rows: Any) -> bool:
    """Returns whether these are rows that each have the titles of their cells."""
    is_listing = isinstance(rows, list | tuple) and len(rows) > 0
    return is_listing and all(isinstance(row, Mapping) for row in rows)


def as_table(rows: Any) -> Any:
    """Takes a data frame, a dictionary of columns, or rows as dictionaries or
    tuples."""
    if hasattr(rows, 'columns'):
        return rows
    if isinstance(rows, Mapping):
        columns = {k: [*x] if is_collection(x) else [x] for k, x in rows.items()}
        if len({*map(len, columns.values())}) > 1:
            raise InputError('The columns of the rows differ in length')
        return Frame(columns)
    if not is_collection(rows):
        raise InputTypeError(
            'The rows must be a data frame, a dictionary of columns, or a list of '
            f'dictionaries or of (user, item, time) tuples (got {type(rows).__name__})'
        )
    records = [*map(_record, rows)]
    titles = dict.fromkeys(title for record in records for title in record) or TITLES
    return Frame({title: [x.get(title) for x in records] for title in titles})


def _record(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, '_asdict'):
        return row._asdict()
    if not is_collection(row) or len(row) not in (2, 3):
        raise InputError(
            f'A row must be (user, item) or (user, item, time) (got {row!r})'
        )
    return dict(zip(TITLES, row, strict=False))
