"""The arguments that the commands which train share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from torch_geometric_gcl import runs
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.cli.flags import given_flags, literal, with_flags
from torch_geometric_gcl.data import ReadConfig, SplitConfig
from torch_geometric_gcl.datasets import NAMES
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.settings import parts
from torch_geometric_gcl.settings.layers import RunConfig
from torch_geometric_gcl.training import Trainer

READING, SPLITTING = 'Reading', 'Splitting'
ModelName = Annotated[
    str, Argument(help=f'Auto, {", ".join(ZOO)}, or module:Class.', show_default=False)
]
Out = Annotated[Path | None, Option(help='The folder.', show_default='under runs/')]
Resume = Annotated[bool, Option('--resume', help='Go on with what is in the folder.')]
Assignments = Annotated[
    list[str] | None,
    Option('--set', metavar='KEY=VALUE', help="See 'torch-gcl info MODEL'."),
]
Space = Annotated[
    list[str] | None,
    Option(metavar='KEY=LOW..HIGH', help='What to search, also as KEY=A,B,...'),
]
Data = Annotated[
    str,
    Option(
        help=f'A dataset ({", ".join(NAMES)}), a file, or a folder with train, '
        'valid and test files.'
    ),
]
RawDir = Annotated[
    Path | None,
    Option(help="The dataset's files, instead of a download.", rich_help_panel=READING),
]
Items = Annotated[
    Path | None, Option(help='A table about the items.', rich_help_panel=READING)
]
Relations = Annotated[
    list[Path] | None,
    Option(
        help="A table such as user,friend, or a .npy file of the items' vectors. May "
        'be repeated.',
        rich_help_panel=READING,
    ),
]


def training_flags(*without: str) -> Callable[[Callable], Callable]:
    """Gives a command the flags of the reader, the split and the training."""

    def decorate(command: Callable) -> Callable:
        command = with_flags(RunConfig)(with_flags(Trainer, only=['epochs'])(command))
        command = with_flags(ReadConfig, READING, without=without)(command)
        return with_flags(SplitConfig, SPLITTING)(command)

    return decorate


def settings_of(
    assignments: list[str] | None, flags: Settings, file: Path | None = None
) -> Settings:
    """Takes a file of settings, then --set, and then the flags."""
    settings = {} if file is None else disk.load_json(file, verifies=False)
    if not isinstance(settings, dict):
        raise InputError(f"'{file}' must hold a JSON object of settings")
    settings |= map(_parse, assignments or [])
    functions: Any = runs.train, runs.tune, runs.compare
    taken = {'model', 'models', 'data'}.union(*map(keywords, functions))
    if wrong := taken.intersection(settings):
        raise InputError(f"'{wrong.pop()}' is not a setting; see --help")
    return settings | given_flags(flags)


def grid_of(assignments: list[str]) -> dict[str, list]:
    """Reads each KEY=A,B,... A comma within brackets belongs to its value."""
    grid = {}
    for key, _, values in (text.partition('=') for text in assignments):
        found = re.findall(r'(?:\(.*?\)|\[.*?\]|[^,])+', values)
        grid[key.strip().replace('-', '_')] = [_parse(f'{key}={x}')[1] for x in found]
    return grid


def space_of(assignments: list[str] | None) -> dict[str, list | tuple] | None:
    """Reads each KEY=A,B,... as choices, and each KEY=LOW..HIGH as bounds."""
    space: dict[str, list | tuple] = {}
    for text in assignments or []:
        [(key, values)] = grid_of([text.replace('..', ',')]).items()
        space[key] = tuple(values) if '..' in text else values
    return space or None


def open_run(
    path: Path,
    model: list[str] | str | None,
    own: list[str] | None,
    device: str = 'cpu',
) -> runs.Run:
    given = dict(map(_parse, own or []))
    return runs.Run.load(path, device=device, model=model, parts=given)


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition('='))
    if not equals:
        raise InputError(f'--set takes KEY=VALUE (got {text!r})')
    key = key.replace('-', '_')
    is_part = parts.is_part(value)
    return key, parts.make(key, value, parts.find_code) if is_part else literal(value)
