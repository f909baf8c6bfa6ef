"""Tables for people."""

import json
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from torch_geometric_gcl._utils.terminal import say, visible
from torch_geometric_gcl.data.split import PROTOCOLS
from torch_geometric_gcl.metrics.ranking import MARGIN
from torch_geometric_gcl.ops.checks import Check
from torch_geometric_gcl.runs import Run
from torch_geometric_gcl.runs.reports.scores import (
    example_lists,
    member_table,
    remarks,
    score_table,
    trial_table,
    verdict,
)
from torch_geometric_gcl.serving.answers import Answers

UNCUT = 200  # Columns. A table of scores takes what it needs, and cuts no name.
LATER = (
    'The served lists are scored on {pairs:,} pairs of {users:,} users.\n'
    '{unknown_users:,} unknown user(s) get the most popular items.\n'
    '{unknown_items:,} unknown item(s), in {pairs_of_unknown_items:,} pairs, count as '
    'missed.\n'
    '{seen_pairs:,} further pair(s) were in the run already, and are left out.\n'
    'So are {known_rows:,} row(s) that the run has, and {earlier_rows:,} from before '
    'its end.'
)


def _console(width: int | None = None) -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=width)


def _scores(run: Run, metrics: dict[str, Any]) -> Table:
    header, rows = score_table(run, metrics)
    epoch = metrics.get('best_epoch')
    table = Table('', box=box.SIMPLE, title=f'Epoch {epoch}' if epoch else None)
    for title in header[1:]:
        is_ours = title.endswith(f'\n{run._outline.model}')
        table.add_column(title, justify='right', style='bold' if is_ours else '')
    for row in rows:
        table.add_row(*row)
    return table


def print_later(run: Run, metrics: dict[str, Any]) -> None:
    say(*metrics['notes'])
    _console(UNCUT).print(_scores(run, metrics))
    print(LATER.format(**metrics['counts']))


def print_lists(scores: dict[str, float]) -> None:
    """Prints what `evaluate` returns: the lists' scores, any run's, and the gains."""

    def cell(name: str) -> str:
        margin = scores.get(name.replace('@', f'{MARGIN}@'))
        figure = f'{scores[name]:.4f}' if name in scores else ''
        return figure if margin is None else f'{figure} ± {margin:.4f}'

    has_run = any(name.startswith('run_') for name in scores)
    titles = ('lists', 'run', 'gain') if has_run else ('lists',)
    table = Table('', *titles, box=box.SIMPLE)
    for name in scores:
        if not any(word in name for word in ('run_', '_gain', MARGIN)):
            names = name, f'run_{name}', name.replace('@', '_gain@')
            table.add_row(name, *map(cell, names[: len(titles)]))
    _console(UNCUT).print(table)
    print('A figure after ± is half the 95% interval over the users.')


def print_metrics(run: Run, metrics: dict[str, Any]) -> None:
    table = _scores(run, metrics)
    _console(UNCUT).print(table if table.row_count else verdict(run)[1])
    if table.row_count:
        protocol = run._outline.protocol
        print(f"Protocol '{protocol}': {PROTOCOLS[protocol]}.")
    for line in remarks(run):
        say(line)
    for name, value in metrics.get('measures', {}).items():
        print(f'{name} {value:.4f}')


def print_trials(run: Run) -> None:
    header, rows = trial_table(run)
    table = Table(*header, box=box.SIMPLE, title='What Auto tried')
    for row in rows:
        table.add_row(
            *map(visible, row),
            style='bold' if row[0] == run._outline.model else '',
        )
    if rows:
        _console().print(table)
    if (members := member_table(run))[1]:
        table = Table(*members[0], box=box.SIMPLE, title='The members of the blend')
        for row in members[1]:
            table.add_row(*map(visible, row))
        _console().print(table)


def print_examples(run: Answers) -> None:
    table = Table('user', 'recommended items', box=box.SIMPLE)
    for user, items in example_lists(run, 3):
        table.add_row(visible(user), ', '.join(map(visible, items)))
    _console().print(table)


def print_settings(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        print(f'{key}={json.dumps(value)}')


def print_checks(checks: Iterable[tuple[str, Check]]) -> bool:
    """Prints the checks as Markdown, a line at a time. Returns whether all have
    passed."""
    print('\n| Device | Op | Error | Allowed | Result |\n|---|---|---|---|---|')
    passed = True
    for device, check in checks:
        figures = f'{check.error:.1e}', f'{check.allowed:.0e}'
        cells = device, check.name, *figures, check.verdict.replace('|', '/')
        print('|', ' | '.join(cells), '|', flush=True)
        passed &= check.passes
    return passed
