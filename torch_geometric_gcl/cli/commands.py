import ast
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from torch_geometric_gcl import _check, pipeline
from torch_geometric_gcl.cli import output
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.pipeline.info import describe_install
from torch_geometric_gcl.pipeline.settings import keywords, resolve

app = typer.Typer(
    help='Contrastive learning for recommendation.',
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

RunPath = Annotated[Path, Argument(help='A run folder.', show_default=False)]
Device = Annotated[str, Option(help='cpu, cuda, cuda:1, ...')]
WORDS = {'true': True, 'false': False, 'none': None, 'null': None}


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition('='))
    if not equals:
        raise ValueError(f'--set takes KEY=VALUE (got {text!r})')
    key = key.replace('-', '_')
    if key in ('model', 'data', *keywords(pipeline.train)):
        raise ValueError(f"'{key}' is not a setting; see 'torch-gcl train --help'")
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, WORDS.get(value.lower(), value)


@app.command()
def train(
    model: Annotated[str, Argument(help=', '.join(ZOO), show_default=False)],
    data: Annotated[
        str,
        Option(
            help=f'A dataset ({", ".join(DATASETS)}), a CSV file, or a folder with '
            'train, valid and test files.'
        ),
    ],
    raw_dir: Annotated[
        Path | None, Option(help="The dataset's files, instead of a download.")
    ] = None,
    out: Annotated[
        Path | None, Option(help='The run folder.', show_default='new, under runs/')
    ] = None,
    epochs: Annotated[int | None, Option(help='The most epochs to run.')] = None,
    seed: Annotated[int | None, Option(help='Of the split and the training.')] = None,
    valid_ratio: Annotated[
        float | None,
        Option(help='The share of train to validate on. 0 runs exactly --epochs.'),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option('--set', metavar='KEY=VALUE', help="See 'torch-gcl info MODEL'."),
    ] = None,
    device: Device = 'cpu',
    resume: Annotated[bool, Option('--resume', help='Go on with a run.')] = False,
) -> None:
    """Train a model, and score it beside a trivial baseline."""
    settings = dict(map(_parse_setting, assignments or []))
    flags = {'epochs': epochs, 'seed': seed, 'valid_ratio': valid_ratio}
    settings |= {key: value for key, value in flags.items() if value is not None}
    run = pipeline.train(
        model, data, raw_dir=raw_dir, out=out, device=device, resume=resume, **settings
    )
    output.print_metrics(run, run.metrics)
    output.print_examples(run.recommend(run.users[:3], k=5))
    print(f"Saved in '{run.path}'.")


@app.command()
def evaluate(
    run: RunPath,
    device: Device = 'cpu',
    as_json: Annotated[bool, Option('--json', help='Print JSON.')] = False,
) -> None:
    """Score a saved run again on its held-out pairs."""
    loaded = pipeline.Run.load(run, device=device)
    if as_json:
        print(json.dumps(loaded.evaluate(), indent=2))
    else:
        output.print_metrics(loaded, loaded.evaluate())


@app.command()
def recommend(
    run: RunPath,
    user: Annotated[list[str], Option(help='An id from the log. May be repeated.')],
    k: Annotated[int, Option('-k', help='Items per user.')] = 10,
    device: Device = 'cpu',
    raw: Annotated[
        bool,
        Option(
            '--raw', help="Put no ' before ids that look like spreadsheet formulas."
        ),
    ] = False,
) -> None:
    """Print a user's best new items as CSV."""
    output.write_csv(pipeline.Run.load(run, device=device).recommend(user, k), raw)


@app.command()
def info(
    model: Annotated[str | None, Argument(help='A model, for its settings.')] = None,
    data: Annotated[str | None, Option(help='A dataset, for its preset.')] = None,
) -> None:
    """Show the versions and back ends, or a model's settings."""
    if data is not None:
        _check.lookup('dataset', data, DATASETS)
    if model is None:
        lines = [f'{key}: {value}' for key, value in describe_install().items()]
    else:
        settings = resolve(
            _check.lookup('model', model, ZOO), data and data.lower(), {}
        )
        lines = [f'{key}={json.dumps(value)}' for key, value in settings.items()]
    print(*lines, sep='\n')
