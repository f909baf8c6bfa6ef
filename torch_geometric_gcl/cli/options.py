"""The arguments that several commands share."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from torch_geometric_gcl import pipeline
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data.io.rows import FORMATS
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.pipeline import parts
from torch_geometric_gcl.pipeline.settings import Settings, find_code, keywords

WORDS = {'true': True, 'false': False, 'none': None, 'null': None}
FLAGS = (  # The settings with a flag of their own.
    *('preset', 'epochs', 'seed', 'split', 'valid_ratio', 'test_ratio', 'keep_seen'),
    *('user_col', 'item_col', 'time_col', 'rating_col', 'time_format', 'encoding'),
    *('weight_col', 'event_col', 'event_weights', 'half_life', 'repeats'),
    *('min_rating', 'k_core', 'item_kinds', 'format', 'columns', 'skip_incomplete'),
    *('time_zone', 'row_order'),
)


def _reading(help: str, *flags: str) -> Any:
    return Option(*flags, help=help, rich_help_panel='Reading and splitting')


ModelName = Annotated[
    str, Argument(help=f'Auto, {", ".join(ZOO)}, or module:Class.', show_default=False)
]
RunPath = Annotated[Path, Argument(help='A run folder.', show_default=False)]
OwnModel = Annotated[
    str | None,
    Option(
        '--model', metavar='MODULE:CLASS', help="The run's class, if it is your own."
    ),
]
OwnParts = Annotated[
    list[str] | None,
    Option('--part', metavar='KEY=MODULE:CLASS(...)', help='A part that is your own.'),
]
Device = Annotated[str, Option(help='cpu, cuda, cuda:1, ...; or auto, for any GPU.')]
Out = Annotated[Path | None, Option(help='The folder.', show_default='under runs/')]
Resume = Annotated[bool, Option('--resume', help='Go on with what is in the folder.')]
Epochs = Annotated[int | None, Option(help='The most epochs to run.')]
Preset = Annotated[
    str | None,
    Option(help='fast or paper.', show_default="a dataset's own, or else fast"),
]
Seed = Annotated[int | None, Option(help='Of the split and the training.')]
Assignments = Annotated[
    list[str] | None,
    Option('--set', metavar='KEY=VALUE', help="See 'torch-gcl info MODEL'."),
]
Data = Annotated[
    str,
    Option(
        help=f'A dataset ({", ".join(DATASETS)}), a file, or a folder with train, '
        'valid and test files.'
    ),
]
RawDir = Annotated[Path | None, _reading("The dataset's files, instead of a download.")]
Title = Annotated[str | None, _reading("The column's title, if it is not found.")]
TimeFormat = Annotated[
    str | None, _reading("How times are spelled, as '%d/%m/%Y'; number; or unix.")
]
TimeZone = Annotated[str | None, _reading('That of local times, as Europe/London.')]
RowOrder = Annotated[
    bool | None, _reading('Take the order of the rows for their times.', '--row-order')
]
Format = Annotated[str | None, _reading(f"The file's form: {', '.join(FORMATS)}.")]
Columns = Annotated[
    str | None, _reading('Those of a file without a header, as user,item,_,time.')
]
SkipIncomplete = Annotated[
    bool | None, _reading('Skip rows without a user or an item.', '--skip-incomplete')
]
Force = Annotated[
    bool, Option('--force', help='Overwrite a file that is no earlier output.')
]
Encoding = Annotated[str | None, _reading('That of the file, if it is not UTF-8.')]
MinRating = Annotated[float | None, _reading('Drop the rows rated lower.')]
KCore = Annotated[int | None, _reading('Drop users and items with fewer pairs.')]
SplitKind = Annotated[str | None, _reading('random, time or leave-one-out.')]
ValidRatio = Annotated[
    float | None,
    _reading('The share of train to validate on. 0 runs exactly --epochs.'),
]
TestRatio = Annotated[float | None, _reading('The share of the log to test on.')]
KeepSeen = Annotated[
    bool | None,
    Option(
        '--keep-seen/--no-keep-seen',
        help='List items that the user has, for repeat purchases.',
        show_default=False,
    ),
]
WeightColumn = Annotated[str | None, _reading('A column of counts or seconds.')]
EventColumn = Annotated[str | None, _reading('A column with the kind of each row.')]
EventWeights = Annotated[str | None, _reading("As 'view=1,cart=3,purchase=5'.")]
HalfLife = Annotated[str | None, _reading('The age that halves a weight, as 30d.')]
Repeats = Annotated[
    str | None, _reading('Of a repeated pair: first, last, sum or error.')
]
Items = Annotated[Path | None, _reading('A table about the items.')]
ItemKinds = Annotated[
    str | None,
    _reading("As 'year=category'. The kinds: id, category, tags, number, text, label."),
]


def flags_of(arguments: dict[str, Any]) -> Settings:
    return {k: arguments[k] for k in FLAGS if arguments.get(k) is not None}


def settings_of(arguments: dict[str, Any]) -> Settings:
    """From a command's arguments: a file of settings, then --set, then the flags."""
    file = arguments.get('settings_file')
    settings = {} if file is None else disk.load_json(file, verifies=False)
    if not isinstance(settings, dict):
        raise ValueError(f"'{file}' must hold a JSON object of settings")
    settings |= map(_parse, arguments['assignments'] or [])
    functions: Any = pipeline.train, pipeline.tune, pipeline.compare
    taken = {'model', 'models', 'data'}.union(*map(keywords, functions))
    if wrong := taken.intersection(settings):
        raise ValueError(f"'{wrong.pop()}' is not a setting; see --help")
    return settings | flags_of(arguments)


def open_run(
    path: Path, model: str | None, own: list[str] | None, device: str = 'cpu'
) -> pipeline.Run:
    given = dict(map(_parse, own or []))
    return pipeline.Run.load(path, device=device, model=model, parts=given)


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition('='))
    if not equals:
        raise ValueError(f'--set takes KEY=VALUE (got {text!r})')
    key = key.replace('-', '_')
    if parts.is_part(value):
        return key, parts.make(key, value, find_code)
    try:
        return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, WORDS.get(value.lower(), value)
