"""The arguments that commands of all kinds share. They need no torch."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunPath = Annotated[Path, Argument(help='A run folder.', show_default=False)]
OwnModel = Annotated[
    list[str] | None,
    Option(
        '--model',
        metavar='MODULE:CLASS',
        help="The run's class, or a blend's member, if it is your own.",
    ),
]
OwnParts = Annotated[
    list[str] | None,
    Option('--part', metavar='KEY=MODULE:CLASS(...)', help='A part that is your own.'),
]
Device = Annotated[str, Option(help='cpu, cuda, cuda:1, ...; or auto, for any GPU.')]
Force = Annotated[
    bool, Option('--force', help='Overwrite a file that is no earlier output.')
]
