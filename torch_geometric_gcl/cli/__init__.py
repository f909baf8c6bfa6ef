"""The `torch-gcl` command."""

import os
import sys
import warnings
from collections.abc import Sequence

import typer

from torch_geometric_gcl.cli import serving, training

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
    `TORCH_GCL_DEBUG` is set."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(args, prog_name='torch-gcl')
        except BAD_INPUT as error:
            if os.environ.get('TORCH_GCL_DEBUG'):
                raise
            print('error:', ' '.join(str(error).splitlines()), file=sys.stderr)
            sys.exit(1)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print('warning:', message, file=sys.stderr)
