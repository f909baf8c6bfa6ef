"""The commands that train."""

from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Exit, Option

from torch_geometric_gcl import runs
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.terminal import report, say
from torch_geometric_gcl.cli import options as o
from torch_geometric_gcl.cli import output
from torch_geometric_gcl.cli.arguments import Device, Force, OwnParts
from torch_geometric_gcl.cli.flags import given_flags, with_flags
from torch_geometric_gcl.cli.install import check_devices, describe_install
from torch_geometric_gcl.cli.variants import variants
from torch_geometric_gcl.data.config import Format
from torch_geometric_gcl.data.id_files import IdFiles
from torch_geometric_gcl.datasets import NAMES
from torch_geometric_gcl.recommenders import recommender_of
from torch_geometric_gcl.recommenders.auto.auto import AutoConfig
from torch_geometric_gcl.runs.studies.comparison_table import FORMATS
from torch_geometric_gcl.settings.layers import RunConfig, describe_origins
from torch_geometric_gcl.storage.bundle import open_bundle
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.storage.outputs import check_replaceable, is_plot
from torch_geometric_gcl.training import TensorBoard


@o.training_flags()
@with_flags(AutoConfig)
def train(
    model: o.ModelName,
    data: o.Data,
    out: o.Out = None,
    assignments: o.Assignments = None,
    device: Device = 'cpu',
    resume: o.Resume = False,
    settings_file: Annotated[
        Path | None, Option('--settings', help="A JSON file, as tune's best.json.")
    ] = None,
    warm_start: Annotated[
        Path | None, Option(help='A run to go on from. The data may be only new rows.')
    ] = None,
    freeze: Annotated[
        bool, Option('--freeze', help="Keep the rows of that run's ids as they are.")
    ] = False,
    drop_missing: Annotated[
        bool,
        Option('--drop-missing', help="Drop that run's rows that the data lacks."),
    ] = False,
    forget: Annotated[
        list[str] | None, Option(help='A user for it to forget. May be repeated.')
    ] = None,
    forget_users: Annotated[
        Path | None, Option(help='A list or a table of such users.')
    ] = None,
    refit: Annotated[
        bool | None,
        Option(help='After scoring, fit on all rows.', show_default='on your own log'),
    ] = None,
    tensorboard: Annotated[Path | None, Option(help='A folder to log to.')] = None,
    raw_dir: o.RawDir = None,
    items: o.Items = None,
    relation: o.Relations = None,
    **flags: Any,
) -> None:
    settings = o.settings_of(assignments, flags, settings_file)
    run = runs.train(
        model,
        data,
        raw_dir=raw_dir,
        items=items,
        relations=relation,
        out=out,
        device=device,
        resume=resume,
        warm_start=warm_start,
        freeze=freeze,
        drop_missing=drop_missing,
        forget=[*(forget or ()), *_users_in(forget_users, warm_start)],
        refit=refit,
        callbacks=[TensorBoard(tensorboard)] if tensorboard else [],
        **settings,
    )
    ranks = Ranks.current()
    if ranks.rank == 0:
        output.print_trials(run)
        output.print_metrics(run, run.metrics)
        # After a training on shards, the run would have to load all its graphs.
        bundle = open_bundle(run.path, mmap=True) if ranks.size > 1 else None
        output.print_examples(bundle or run)
        say(f"Saved in '{run.path}'.")


@o.training_flags()
def tune(
    model: o.ModelName,
    data: o.Data,
    trials: Annotated[int, Option(help='How many to reach.')] = 30,
    minutes: Annotated[float | None, Option(help='The time budget.')] = None,
    space: o.Space = None,
    out: o.Out = None,
    assignments: o.Assignments = None,
    device: Device = 'cpu',
    resume: o.Resume = False,
    raw_dir: o.RawDir = None,
    items: o.Items = None,
    relation: o.Relations = None,
    **flags: Any,
) -> None:
    settings = o.settings_of(assignments, flags)
    result = runs.tune(
        model,
        data,
        trials=trials,
        space=o.space_of(space),
        minutes=minutes,
        raw_dir=raw_dir,
        items=items,
        relations=relation,
        out=out,
        device=device,
        resume=resume,
        **settings,
    )
    print(
        f'Best of {result.num_trials} trial(s): valid {result.metric} '
        f'{result.value:.4f}; untuned {result.start:.4f}'
    )
    output.print_settings(result.settings)
    say(f"To train with these, pass --settings '{result.path / 'best.json'}'.")


@o.training_flags('format')
def compare(
    models: Annotated[
        list[str],
        Argument(
            help='Models or run folders, each as NAME or LABEL=NAME. To set for one '
            'alone: --set LABEL.KEY=VALUE.'
        ),
    ],
    data: Annotated[
        list[str], Option(help='A dataset, a file, a folder or a run. May be repeated.')
    ],
    seeds: Annotated[int, Option(help='Trainings of each model.')] = 3,
    metrics: Annotated[
        str | None, Option(help='The columns, as recall@20,ndcg@20,gain,seconds.')
    ] = None,
    baseline: Annotated[
        list[str] | None, Option(help='A row that the gain is over. May be repeated.')
    ] = None,
    trials: Annotated[int, Option(help='Trials of tuning for each row first.')] = 0,
    space: o.Space = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar='KEY=A,B,...', help='Values to try. May be given twice.'),
    ] = None,
    folds: Annotated[int | None, Option(help='Rolling folds in time.')] = None,
    form: Annotated[
        str,
        Option(
            '--format',
            help=f"The table's: {', '.join(FORMATS)}. Any other is the data's.",
        ),
    ] = 'markdown',
    noise: Annotated[
        list[float] | None,
        Option(help='Also train with this share of random pairs. May be repeated.'),
    ] = None,
    plot: Annotated[
        Path | None, Option(help='An image of the scores over the grid or the noise.')
    ] = None,
    force: Force = False,
    out: o.Out = None,
    assignments: o.Assignments = None,
    device: Device = 'cpu',
    raw_dir: o.RawDir = None,
    items: o.Items = None,
    relation: o.Relations = None,
    own_models: Annotated[
        list[str] | None,
        Option('--model', metavar='MODULE:CLASS', help='Your class of a saved run.'),
    ] = None,
    part: OwnParts = None,
    **flags: Any,
) -> None:
    settings = o.settings_of(assignments, flags)
    if (
        check.choice('format', form, dict.fromkeys([*FORMATS, *get_args(Format)]))
        not in FORMATS
    ):
        settings['format'], form = form, 'markdown'
    if plot is not None:
        check.extra('matplotlib', 'plot')
        check_replaceable(plot, is_plot, force)
        if not (noise or grid):
            raise InputError('--plot needs a --noise or a --grid')
    rows = variants(models, settings, own_models or [], part or [], device)
    result = runs.compare(
        rows,
        data,
        seeds=seeds,
        metrics=metrics or (),
        baselines=baseline or (),
        trials=trials,
        space=o.space_of(space),
        grid=o.grid_of(grid or []),
        folds=folds,
        noise_ratios=noise or (),
        raw_dir=raw_dir,
        items=items,
        relations=relation,
        out=out,
        device=device,
        **settings,
    )
    print(result.table(form), end='')
    if plot is not None:
        result.plot(plot, force=force)


@with_flags(RunConfig, only=['preset'])
def info(
    model: Annotated[str | None, Argument(help='A model, for its settings.')] = None,
    data: Annotated[str | None, Option(help='A dataset, for its preset.')] = None,
    checks: Annotated[
        bool, Option('--check', help='Run every op on each device, and print a table.')
    ] = False,
    **flags: Any,
) -> None:
    if data is not None:
        check.lookup('dataset', data, dict.fromkeys(NAMES))
    if checks and model is not None:
        raise InputError('--check tries the ops, and takes no model')
    if model is None:
        print(*(f'{k}: {value}' for k, value in describe_install().items()), sep='\n')
        if checks and not output.print_checks(check_devices()):
            raise Exit(1)
    else:
        found = recommender_of(model).configured(
            given_flags(flags), data and data.lower()
        )
        report(describe_origins(found.origins))
        output.print_settings(found.settings)


def _users_in(file: Path | None, run: Path | None) -> list[str]:
    """Reads a file of the users of an earlier run."""
    if file is None:
        return []
    if run is None:
        raise InputError('--forget-users goes only with a warm start')
    folder = RunFolder(run)
    log, settings = folder.read_log(), folder.read_manifest()['settings']
    return IdFiles(log.schema.with_settings(settings), log.ids(0), ()).users(file)
