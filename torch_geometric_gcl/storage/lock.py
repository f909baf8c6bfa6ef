"""One writer for each folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from filelock import FileLock

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.storage.folder import LOCK, RunFolder
from torch_geometric_gcl.storage.temporary import TemporaryFolder


class BusyError(FileExistsError):
    pass


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """A kill releases it too. A new folder that has got no file is removed again."""
    if path.exists() and not path.is_dir():
        raise FileExistsError(f"'{path}' already exists, and is no folder (--out)")
    new = [*takewhile(lambda folder: not folder.exists(), (path, *path.parents))]
    file = path / LOCK
    with ExitStack() as stack:
        stack.callback(_remove, new)
        stack.enter_context(_lock(file))
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()


def _lock(file: Path) -> ExitStack:
    """The last holder removes the file, so a lock counts only on the one in place."""
    while True:
        file.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, suppress(FileNotFoundError):
            witness = stack.enter_context(file.open('ab'))
            try:
                stack.enter_context(FileLock(file, timeout=0))
            except (OSError, NotImplementedError):
                raise _refusal(file) from None
            if os.path.samestat(os.fstat(witness.fileno()), file.stat()):
                return stack.pop_all()


def _refusal(file: Path) -> OSError:
    """Tells why a lock has failed, by trying one that nobody else can hold."""
    (own := disk.partial_of(file)).touch()
    try:
        with FileLock(own, timeout=0):
            pass
    except (OSError, NotImplementedError):
        file.unlink(missing_ok=True)
        return OSError(
            f"Cannot lock '{file.parent}', since its file system has no locks: choose "
            'a folder on another one (--out), or mount it with locks'
        )
    finally:
        own.unlink(missing_ok=True)
    return BusyError(
        f"Another command is writing to '{file.parent}': wait for it, or choose "
        'another folder (--out)'
    )


def _remove(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextmanager
def locked_run_folder(
    out: str | Path | Literal[False] | None, name: str, resume: bool
) -> Iterator[RunFolder]:
    """Gives a run its folder, which is free again if it fails before its first epoch.

    By default it is the first free one of `runs/<name>`, `...-2`, and so on; to resume,
    the last that holds a run. If `out` is false, it is a temporary one.
    """
    if out is False:
        if resume:
            raise InputError("A run without a folder cannot be resumed: give an 'out'")
        yield TemporaryFolder()
        return
    with ExitStack() as stack:
        if out is None and not resume:
            folder = _first_free(name, stack)
        else:
            folder = _last_used(name) if out is None else RunFolder(out)
            if not resume:
                folder.refuse_if_taken()
            stack.enter_context(locked(folder.path))
        is_new = not (resume and folder.manifest.exists())
        try:
            yield folder
        except Exception:
            if is_new and not folder.is_taken():
                folder.clear()
            raise


def _defaults(name: str) -> Iterator[RunFolder]:
    return (RunFolder(f'runs/{name}' + f'-{n}' * (n > 1)) for n in count(1))


def _first_free(name: str, stack: ExitStack) -> RunFolder:
    """Its lock goes onto the empty `stack`."""
    free = (folder for folder in _defaults(name) if not folder.is_taken())
    while True:
        with suppress(BusyError):
            stack.enter_context(locked((folder := next(free)).path))
            if not folder.is_taken():  # A run may have ended there in the meantime.
                return folder
            stack.close()


def _last_used(name: str) -> RunFolder:
    used = [*takewhile(lambda x: x.is_taken() or x.manifest.exists(), _defaults(name))]
    return used[-1] if used else next(_defaults(name))
