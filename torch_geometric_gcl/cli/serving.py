"""The commands that need only a run's folder."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from torch_geometric_gcl import pipeline
from torch_geometric_gcl.cli import output
from torch_geometric_gcl.cli.options import (
    Device,
    OwnModel,
    OwnParts,
    RunPath,
    open_run,
)
from torch_geometric_gcl.pipeline import Recommendation, ScoredItem
from torch_geometric_gcl.pipeline.answering.export import write_csv, write_lists

Item = Annotated[str, Option(help="An item's id.")]
Length = Annotated[int, Option('-k', help='Items per list.')]
Allow = Annotated[Path | None, Option(help='A file of the only items to list.')]
Deny = Annotated[Path | None, Option(help='A file of items not to list.')]
History = Annotated[
    list[str] | None,
    Option(help='An item of one user, who may be new. Repeat it, oldest first.'),
]
Raw = Annotated[
    bool, Option('--raw', help="Put no ' before ids that look like formulas.")
]


def evaluate(
    run: RunPath,
    device: Device = 'cpu',
    as_json: Annotated[bool, Option('--json', help='Print JSON.')] = False,
    measures: Annotated[
        bool, Option('--measures', help='Add recall by group, and the geometry.')
    ] = False,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Score a saved run again on its held-out pairs."""
    loaded = open_run(run, model, part, device)
    metrics = loaded.evaluate() | ({'measures': loaded.measures()} if measures else {})
    if as_json:
        print(json.dumps(metrics, indent=2))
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
    skip_unknown: Annotated[
        bool, Option('--skip-unknown', help='Only warn of unknown items.')
    ] = False,
    out: Annotated[Path | None, Option(help='A .csv or .parquet file.')] = None,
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
    options['skip_unknown'], loaded = skip_unknown, open_run(run, model, part, device)
    lines = (
        loaded.recommend(names, k, history=[*filter(None, history)], **options)
        if history
        else loaded.stream(names, k, **options)
    )
    if out is None:
        write_csv(sys.stdout, Recommendation._fields, lines, raw)
    else:
        write_lists(lines, out, raw)


def similar(
    run: RunPath,
    item: Item,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the items most like one, with their similarity."""
    loaded = open_run(run, model, part, device)
    found = loaded.similar(item, k, allow=_lines(allow), deny=_lines(deny))
    write_csv(sys.stdout, ScoredItem._fields, found, raw)


def explain(
    run: RunPath,
    item: Item,
    user: Annotated[str | None, Option(help='An id from the log.')] = None,
    history: History = None,
    k: Length = 5,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Print the items of a user's history that add most to an item's score."""
    found = open_run(run, model, part, device).explain(
        item, user, k, history=history or None
    )
    write_csv(sys.stdout, ScoredItem._fields, found, raw)


def report(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The page.', show_default='RUN/report.html')
    ] = None,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Write one HTML page about a run."""
    print(f"Saved '{pipeline.report(open_run(run, model, part), out)}'.")


def export(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The folder.', show_default='RUN/vectors')
    ] = None,
    format: Annotated[str, Option(help='parquet or numpy.')] = 'parquet',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    """Save the ids and vectors of all users and items."""
    open_run(run, model, part).export(out := out or run / 'vectors', format)
    print(f"Saved in '{out}'.")


def _lines(file: Path | None) -> list[str] | None:
    """The ids of a file that has one on each line."""
    if file is None:
        return None
    return [*filter(None, map(str.strip, file.read_text('utf-8-sig').split('\n')))]
