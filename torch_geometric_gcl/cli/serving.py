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
from torch_geometric_gcl.data import ReadConfig, SplitConfig
from torch_geometric_gcl.data.id_files import IdFiles
from torch_geometric_gcl.runs import Recommendation, ScoredItem, ScoredUser
from torch_geometric_gcl.storage.tables import write_csv, write_lists

Item = Annotated[str, Option(help="An item's id.")]
Length = Annotated[int, Option('-k', help='Items per list.')]
Allow = Annotated[Path | None, Option(help='A file of the only items to list.')]
Deny = Annotated[Path | None, Option(help='A file of items not to list.')]
History = Annotated[
    list[str] | None,
    Option(help='An item of one user, who may be new. Repeat it, oldest first.'),
]
Times = Annotated[
    list[str] | None, Option('--at', help='The time of each --history, in their order.')
]
KeepSeen = Annotated[
    bool | None,
    Option(help='Offer a user the items that they have.', show_default='as trained'),
]
UnknownUsers = Annotated[
    str | None, Option(help='error, skip or popular.', show_default='error')
]
SkipUnknown = Annotated[
    bool, Option('--skip-unknown', help='Only warn of unknown ids.')
]
ListFile = Annotated[Path | None, Option(help='A .csv or .parquet file.')]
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
    users: Annotated[Path | None, Option(help='A list or a table of users.')] = None,
    everyone: Annotated[bool, Option('--all', help='Every user.')] = False,
    history: History = None,
    at: Times = None,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    deny_pairs: Annotated[
        Path | None, Option(help='A table of users, and items not to list for them.')
    ] = None,
    where: Where = None,
    show: Show = None,
    at_most: Annotated[
        list[str] | None,
        Option(metavar='COLUMN=N', help='At most N items of a list share a value.'),
    ] = None,
    keep_seen: KeepSeen = None,
    only: Annotated[
        str | None, Option(help='new or again: only the items that are so to the user.')
    ] = None,
    unknown_users: UnknownUsers = None,
    skip_unknown: SkipUnknown = False,
    out: ListFile = None,
    force: o.Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print users' best new items as CSV, or save them."""
    if everyone == bool(user or users or history):
        raise ValueError('Say for whom: --user, --users or --history, or else --all')
    basket, loaded = _basket(history, at), open_run(run, model, part, device)
    files = _files(loaded)
    names = None if everyone else [*(user or []), *(files.users(users) or [])]
    options: dict[str, Any] = {'allow': files.items(allow), 'deny': files.items(deny)}
    options |= {'where': _where(where), 'keep_seen': keep_seen}
    options |= {'only': only, 'at_most': _counts(at_most)}
    options |= {'skip_unknown': skip_unknown, 'unknown_users': unknown_users}
    if deny_pairs is not None:
        options['deny'] = [*(options['deny'] or []), *files.pairs(deny_pairs)]
    lines = (
        loaded.stream(names, k, **options)
        if basket is None
        else loaded.recommend(names, k, history=basket, **options)
    )
    _put_out(loaded, lines, show, raw, out, force)


def score(
    run: RunPath,
    pairs: Annotated[Path, Option(help='A table of users and their candidates.')],
    show: Show = None,
    unknown_users: UnknownUsers = None,
    skip_unknown: SkipUnknown = False,
    out: ListFile = None,
    force: o.Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Score given pairs, and rank each user's own candidates."""
    loaded = open_run(run, model, part, device)
    given = _files(loaded).pairs(pairs)
    lines = loaded.score(given, skip_unknown=skip_unknown, unknown_users=unknown_users)
    _put_out(loaded, lines, show, raw, out, force)


def audience(
    run: RunPath,
    item: Item,
    k: Annotated[int, Option('-k', help='The number of users.')] = 10,
    keep_seen: KeepSeen = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the best users for an item."""
    found = open_run(run, model, part, device).audience(item, k, keep_seen=keep_seen)
    write_csv(sys.stdout, ScoredUser._fields, found, raw)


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
    files = _files(loaded)
    found = loaded.similar(
        item, k, allow=files.items(allow), deny=files.items(deny), where=_where(where)
    )
    _print(loaded, ScoredItem._fields, found, show, raw)


def explain(
    run: RunPath,
    item: Item,
    user: Annotated[str | None, Option(help='An id from the log.')] = None,
    history: History = None,
    at: Times = None,
    k: Length = 5,
    show: Show = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the items of a user's history that add most to an item's score."""
    loaded = open_run(run, model, part, device)
    found = loaded.explain(item, user, k, history=_basket(history, at))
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


def _files(run: runs.Run) -> IdFiles:
    return IdFiles(run.settings, run.users, run.items)


def _where(conditions: list[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for condition in conditions or ():
        title, equals, value = condition.partition('=')
        if not equals:
            raise ValueError(f'--where takes COLUMN=VALUE (got {condition!r})')
        found.setdefault(title.strip(), []).append(value.strip())
    return found


def _counts(caps: list[str] | None) -> dict[str, int]:
    found = {}
    for cap in caps or ():
        title, _, count = (part.strip() for part in cap.rpartition('='))
        if not (title and count.isdecimal()):
            raise ValueError(f'--at-most takes COLUMN=N (got {cap!r})')
        found[title] = int(count)
    return found


def _basket(history: list[str] | None, times: list[str] | None) -> list | None:
    if not times:
        return [*filter(None, history)] if history else None
    if len(times) != len(history or ()):
        raise ValueError('Give one --at for each --history')
    return [*zip(history or (), times, strict=True)]


def _put_out(
    run: runs.Run,
    lines: Iterable[Recommendation],
    show: list[str] | None,
    raw: bool,
    out: Path | None,
    force: bool,
) -> None:
    if out is None:
        _print(run, Recommendation._fields, lines, show, raw)
    else:
        write_lists(run._shown(lines, show or []), out, raw, show or [], force)


def _print(
    run: runs.Run,
    header: Sequence[str],
    lines: Iterable,
    show: list[str] | None,
    raw: bool,
) -> None:
    write_csv(sys.stdout, [*header, *(show or [])], run._shown(lines, show or []), raw)
