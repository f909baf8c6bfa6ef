"""The commands that need only a run's folder."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from torch_geometric_gcl import runs
from torch_geometric_gcl.cli import options as o
from torch_geometric_gcl.cli import output
from torch_geometric_gcl.cli.flags import given_flags, with_flags
from torch_geometric_gcl.cli.options import (
    Device,
    OwnModel,
    OwnParts,
    RunPath,
    open_run,
)
from torch_geometric_gcl.data import ReadConfig, SplitConfig, read_interactions
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.runs import Recommendation, ScoredItem
from torch_geometric_gcl.storage.tables import write_csv, write_lists

Item = Annotated[str, Option(help="An item's id.")]
Length = Annotated[int, Option('-k', help='Items per list.')]
Allow = Annotated[Path | None, Option(help='A file of the only items to list.')]
Deny = Annotated[Path | None, Option(help='A file of items not to list.')]
History = Annotated[
    list[str] | None,
    Option(help='An item of one user, who may be new. Repeat it, oldest first.'),
]
Where = Annotated[
    list[str] | None,
    Option(metavar='COLUMN=VALUE', help='List only such items of the item table.'),
]
Show = Annotated[list[str] | None, Option(help='A column of the item table to add.')]
Raw = Annotated[
    bool, Option('--raw', help="Put no ' before ids that look like formulas.")
]


@with_flags(SplitConfig, o.READING, only=['min_rating'])
@with_flags(ReadConfig, o.READING)
def evaluate(
    run: RunPath,
    device: Device = 'cpu',
    as_json: Annotated[bool, Option('--json', help='Print JSON.')] = False,
    measures: Annotated[
        bool, Option('--measures', help='Add recall by group, and the geometry.')
    ] = False,
    model: OwnModel = None,
    part: OwnParts = None,
    data: Annotated[
        Path | None, Option(help='A later log, to score the served lists on.')
    ] = None,
    **flags: Any,
) -> None:
    """Score a saved run again on its held-out pairs, or on a later log."""
    settings = given_flags(flags)
    if measures and data:
        raise ValueError('--measures are those of the held-out pairs, not of --data')
    loaded = open_run(run, model, part, device)
    metrics = loaded.evaluate(data, **settings)
    metrics |= {'measures': loaded.measures()} if measures else {}
    if as_json:
        print(json.dumps(metrics, indent=2))
    elif data:
        output.print_later(loaded, metrics)
    else:
        output.print_metrics(loaded, metrics)


def recommend(
    run: RunPath,
    user: Annotated[
        list[str] | None, Option(help='An id from the log. May be repeated.')
    ] = None,
    users: Annotated[Path | None, Option(help='A file of ids, one per line.')] = None,
    everyone: Annotated[bool, Option('--all', help='Every user.')] = False,
    history: History = None,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    deny_pairs: Annotated[
        Path | None, Option(help='A table of users, and items not to list for them.')
    ] = None,
    where: Where = None,
    show: Show = None,
    keep_seen: Annotated[
        bool | None,
        Option(help="List the user's own items.", show_default='as trained'),
    ] = None,
    unknown_users: Annotated[
        str | None, Option(help='error, skip or popular.', show_default='error')
    ] = None,
    skip_unknown: Annotated[
        bool, Option('--skip-unknown', help='Only warn of unknown ids.')
    ] = False,
    out: Annotated[Path | None, Option(help='A .csv or .parquet file.')] = None,
    force: o.Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print users' best new items as CSV, or save them."""
    if everyone == bool(user or users or history):
        raise ValueError('Say for whom: --user, --users or --history, or else --all')
    names = None if everyone else [*(user or []), *(_lines(users) or [])]
    options: dict[str, Any] = {'allow': _lines(allow), 'deny': _lines(deny)}
    options |= {'where': _where(where), 'keep_seen': keep_seen}
    options |= {'skip_unknown': skip_unknown, 'unknown_users': unknown_users}
    if deny_pairs is not None:
        options['deny'] = [*(options['deny'] or []), *_pairs(deny_pairs)]
    loaded = open_run(run, model, part, device)
    lines = (
        loaded.recommend(names, k, history=[*filter(None, history)], **options)
        if history
        else loaded.stream(names, k, **options)
    )
    if out is None:
        _print(loaded, Recommendation._fields, lines, show, raw)
    else:
        write_lists(loaded._shown(lines, show or []), out, raw, show or [], force)


def similar(
    run: RunPath,
    item: Item,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    show: Show = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the items most like one, with their similarity."""
    loaded = open_run(run, model, part, device)
    found = loaded.similar(
        item, k, allow=_lines(allow), deny=_lines(deny), where=_where(where)
    )
    _print(loaded, ScoredItem._fields, found, show, raw)


def explain(
    run: RunPath,
    item: Item,
    user: Annotated[str | None, Option(help='An id from the log.')] = None,
    history: History = None,
    k: Length = 5,
    show: Show = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the items of a user's history that add most to an item's score."""
    loaded = open_run(run, model, part, device)
    found = loaded.explain(item, user, k, history=history or None)
    _print(loaded, ScoredItem._fields, found, show, raw)


def report(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The page.', show_default='RUN/report.html')
    ] = None,
    force: o.Force = False,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Write one HTML page about a run."""
    page = runs.report(open_run(run, model, part), out, force=force)
    print(f"Saved '{page}'.")


def export(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The folder.', show_default='RUN/vectors')
    ] = None,
    format: Annotated[str, Option(help='parquet or numpy.')] = 'parquet',
    force: o.Force = False,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Save what serves the lists without torch, and any vectors."""
    out = out or run / 'vectors'
    open_run(run, model, part).export(out, format, force=force)
    print(f"Saved in '{out}'.")


def _lines(file: Path | None) -> list[str] | None:
    """Returns the ids of a file that has one on each line."""
    if file is None:
        return None
    try:
        lines = file.read_text('utf-8').split('\n')
    except UnicodeError as error:
        raise ValueError(f"Cannot read '{file}': {error}. Save it as UTF-8") from None
    return [*filter(None, (line.removeprefix('\ufeff').strip() for line in lines))]


def _pairs(file: Path) -> list[tuple[str, str]]:
    data = read_interactions(file)
    users, items = data.raw_ids['user'], data.raw_ids['item']
    return [(users[u], items[i]) for u, i in data[EDGE_TYPE].edge_index.T.tolist()]


def _where(conditions: list[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for condition in conditions or ():
        title, equals, value = condition.partition('=')
        if not equals:
            raise ValueError(f'--where takes COLUMN=VALUE (got {condition!r})')
        found.setdefault(title.strip(), []).append(value.strip())
    return found


def _print(
    run: runs.Run,
    header: Sequence[str],
    lines: Iterable,
    show: list[str] | None,
    raw: bool,
) -> None:
    write_csv(sys.stdout, [*header, *(show or [])], run._shown(lines, show or []), raw)
