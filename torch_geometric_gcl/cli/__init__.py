"""The `torch-gcl` command."""

import gc
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

import typer

from torch_geometric_gcl._utils.errors import (
    InputError,
    InputIndexError,
    InputTypeError,
)
from torch_geometric_gcl._utils.terminal import report

#: The module of each command, and its help. A module is imported only for its commands.
COMMANDS = {
    'train': ('training', 'Train a model, and score it beside a trivial baseline.'),
    'evaluate': (
        'saved_runs',
        "Score a run on its held-out pairs or on a later log, or anyone's lists.",
    ),
    'recommend': ('answering', "Print users' best new items as CSV, or save them."),
    'score': ('answering', "Score given pairs, and rank each user's own candidates."),
    'audience': ('answering', 'Print the best users for an item, or for many.'),
    'similar': ('answering', 'Print the items most like one, or like each of many.'),
    'explain': (
        'answering',
        "Print the items of a user's history that add most to an item's score.",
    ),
    'report': ('saved_runs', 'Write one HTML page about a run.'),
    'export': (
        'saved_runs',
        'Save what serves the lists without torch, and any vectors.',
    ),
    'tune': ('training', "Search for a model's best settings, on validation only."),
    'compare': (
        'training',
        'Train several models with several seeds on one split, and print a table.',
    ),
    'info': ('training', "Show the versions and back ends, or a model's settings."),
}
# An idle thread of OpenMP sleeps after so many turns. By default it spins for far
# longer, and on a busy machine takes the core from the thread that it waits for.
SPINS = '1000'
BAD_INPUT = (
    InputError,
    InputTypeError,
    InputIndexError,
    OSError,
    FloatingPointError,
    ImportError,
    MemoryError,
)


def main(args: Sequence[str] | None = None) -> None:
    """Runs a command. Bad input ends in one line and exit status 1, unless
    `TORCH_GCL_DEBUG` is set. A fault in our code or the user's shows its traceback."""
    importing = _sparing_collections() if args is None else nullcontext()
    args = sys.argv[1:] if args is None else args
    if 'OMP_WAIT_POLICY' not in os.environ:
        os.environ.setdefault('GOMP_SPINCOUNT', SPINS)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            with importing:
                app = _app(args[0] if args else None)
            app(args, prog_name='torch-gcl')
        except BAD_INPUT as error:
            if os.environ.get('TORCH_GCL_DEBUG') or _is_in_own_code(error):
                raise
            _complain('error:', [' '.join(str(error).splitlines())])
            sys.exit(1)


@contextmanager
def _sparing_collections() -> Iterator[None]:
    """Keeps the garbage collector from walking the million objects that the imports
    make, now and later. That is for a process of our own, and spares it seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _app(chosen: str | None) -> typer.Typer:
    """Returns the program with the chosen command. Of the others, it only has the names
    and the help."""
    app = typer.Typer(
        help='Contrastive learning for recommendation.',
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name, (module, text) in COMMANDS.items():
        if name == chosen:
            command = getattr(import_module(f'{__name__}.{module}'), name)
            app.command(name, help=text)(command)
        else:
            app.command(name, help=text)(_not_chosen)
    return app


def _not_chosen() -> None:
    raise InputError("The command must come first: see 'torch-gcl --help'")


def _is_in_own_code(error: Exception) -> bool:
    """It is no such fault if their code has only passed on a value that we refuse."""
    from torch_geometric_gcl._utils.own_code import PACKAGE, is_own

    frames = traceback.extract_tb(error.__traceback__)
    is_refusal = Path(frames[-1].filename).resolve() == PACKAGE / '_utils' / 'check.py'
    return any(is_own(frame.filename) for frame in frames) and not is_refusal


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _complain('warning:', str(message).splitlines())


def _complain(kind: str, lines: list[str]) -> None:
    report(' '.join([kind, *lines]))
