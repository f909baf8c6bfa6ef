"""Tables for people, and CSV for programs."""

import csv
import re
import sys
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from torch_geometric_gcl.pipeline import Recommendation, Run

# What a spreadsheet would run as a formula. A signed number is harmless.
FORMULA = re.compile(r'(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])')


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _visible(text: str) -> str:
    """Keeps control characters in an id from reaching the terminal."""
    return text if text.isprintable() else repr(text)


def print_metrics(run: Run, metrics: dict[str, Any]) -> None:
    parts = [part for part in ('valid', 'test') if metrics[part]]
    if not parts:
        print('No pairs were held out, so there are no metrics.')
        return
    name, epoch = type(run.model).__name__, metrics['best_epoch']
    table = Table('', box=box.SIMPLE, title=f'Epoch {epoch}' if epoch else None)
    columns = []
    for part in parts:
        table.add_column(f'{part}\n{name}', justify='right', style='bold')
        table.add_column(f'{part}\n{run.baseline["model"]}', justify='right')
        columns += [metrics[part], run.baseline[part]]
    for metric in columns[0]:
        table.add_row(metric, *(f'{column[metric]:.4f}' for column in columns))
    _console().print(table)


def print_examples(lines: Iterable[Recommendation]) -> None:
    table = Table('user', 'recommended items', box=box.SIMPLE)
    for user, group in groupby(lines, key=lambda line: line.user):
        table.add_row(_visible(user), ', '.join(_visible(line.item) for line in group))
    _console().print(table)


def write_csv(lines: Iterable[Recommendation], raw: bool) -> None:
    def cell(text: str) -> str:
        return f"'{text}" if FORMULA.match(text) and not raw else text

    writer = csv.writer(sys.stdout, lineterminator='\n')
    writer.writerow(Recommendation._fields)
    for user, rank, item, score in lines:
        writer.writerow([cell(user), rank, cell(item), f'{score:.6g}'])
