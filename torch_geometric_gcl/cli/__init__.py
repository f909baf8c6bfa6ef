"""The `torch-gcl` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from torch_geometric_gcl.cli.commands import app

BAD_INPUT = (
    ValueError,
    TypeError,
    IndexError,
    OSError,
    FloatingPointError,
    ImportError,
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
