"""The `torch-gcl` command."""

import os
import sys
import traceback
import warnings
from collections.abc import Sequence

import typer

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.own_code import is_own
from torch_geometric_gcl.cli import serving, training
from torch_geometric_gcl.storage.tables import visible

app = typer.Typer(
    help='Contrastive learning for recommendation.',
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (
    training.train,
    serving.evaluate,
    serving.recommend,
    serving.score,
    serving.audience,
    serving.similar,
    serving.explain,
    serving.report,
    serving.export,
    training.tune,
    training.compare,
    training.info,
):
    app.command()(command)

BAD_INPUT = (
    ValueError,
    TypeError,
    IndexError,
    OSError,
    FloatingPointError,
    ImportError,
    MemoryError,
)


def main(args: Sequence[str] | None = None) -> None:
    """Runs a command. Bad input ends in one line and exit status 1, unless
    `TORCH_GCL_DEBUG` is set. A fault in the user's own code shows its traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(args, prog_name='torch-gcl')
        except BAD_INPUT as error:
            if os.environ.get('TORCH_GCL_DEBUG') or _is_in_own_code(error):
                raise
            print('error:', visible(' '.join(str(error).splitlines())), file=sys.stderr)
            sys.exit(1)


def _is_in_own_code(error: Exception) -> bool:
    """It is no such fault if their code has only passed on a value that we refuse."""
    frames = traceback.extract_tb(error.__traceback__)
    is_refusal = frames[-1].filename == check.__file__
    return any(is_own(frame.filename) for frame in frames) and not is_refusal


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print('warning:', *map(visible, str(message).splitlines()), file=sys.stderr)
