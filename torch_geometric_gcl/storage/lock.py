"""One writer for each folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from torch_geometric_gcl.storage.folder import LOCK, RunFolder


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
        # The last holder removes the file, so a lock counts only on the one in place.
        while True:
            path.mkdir(parents=True, exist_ok=True)
            try:
                witness = stack.enter_context(file.open('ab'))
                stack.enter_context(FileLock(file, timeout=0))
                if os.path.samestat(os.fstat(witness.fileno()), file.stat()):
                    break
            except FileNotFoundError:
                pass
            except Timeout:
                raise BusyError(
                    f"Another command is writing to '{path}': wait for it, or choose "
                    'another folder (--out)'
                ) from None
            stack.close()
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()
                for folder in new:
                    folder.rmdir()


@contextmanager
def locked_run_folder(
    out: str | Path | None, name: str, resume: bool
) -> Iterator[RunFolder]:
    """Gives a run its folder, which is free again if it fails before its first epoch.

    By default it is the first free one of `runs/<name>`, `...-2`, and so on; to resume,
    the last that holds a run.
    """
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
