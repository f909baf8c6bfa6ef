"""The commands that open a run's model."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from torch_geometric_gcl import runs
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.terminal import say
from torch_geometric_gcl.cli import options as o
from torch_geometric_gcl.cli import output
from torch_geometric_gcl.cli.arguments import Device, Force, OwnModel, OwnParts, RunPath
from torch_geometric_gcl.cli.flags import given_flags, with_flags
from torch_geometric_gcl.cli.options import open_run
from torch_geometric_gcl.data import ReadConfig, SplitConfig


@with_flags(SplitConfig, o.READING, only=['min_rating'])
@with_flags(ReadConfig, o.READING)
def evaluate(
    run: Annotated[Path | None, Argument(help='A run folder.')] = None,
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
    lists: Annotated[
        Path | None,
        Option(help="A table of user, rank and item, to score beside any run's lists."),
    ] = None,
    **flags: Any,
) -> None:
    settings = given_flags(flags)
    if (lists and not data) or not (run or lists):
        raise InputError('Give a run, or --lists with the later rows as --data')
    if measures and data:
        raise InputError('--measures are those of the held-out pairs, not of --data')
    loaded = open_run(run, model, part, device) if run else None
    if lists or loaded is None:
        scores = runs.evaluate(lists, data, run=loaded, **settings)
        if as_json:
            print(json.dumps(scores, indent=2))
        else:
            output.print_lists(scores)
        return
    metrics = loaded.evaluate(data, **settings)
    metrics |= {'measures': loaded.measures()} if measures else {}
    if as_json:
        print(json.dumps(metrics, indent=2))
    elif data:
        output.print_later(loaded, metrics)
    else:
        output.print_metrics(loaded, metrics)


def report(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The page.', show_default='RUN/report.html')
    ] = None,
    force: Force = False,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    page = runs.report(open_run(run, model, part), out, force=force)
    say(f"Saved '{page}'.")


def export(
    run: RunPath,
    out: Annotated[
        Path | None, Option(help='The folder.', show_default='RUN/vectors')
    ] = None,
    format: Annotated[str, Option(help='parquet or numpy.')] = 'parquet',
    force: Force = False,
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    out = out or run / 'vectors'
    open_run(run, model, part).export(out, format, force=force)
    say(f"Saved in '{out}'.")
