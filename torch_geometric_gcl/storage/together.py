"""Replacing several files of a folder, so that all are old or all are new."""

import ctypes
import glob
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from torch_geometric_gcl._utils import disk

Writer = Callable[[BinaryIO], None]
Files = Mapping[Path, Path | None]  # For each path, the file that is to take its place.


def replace_together(
    folder: Path, writers: Mapping[str, Writer], obsolete: Sequence[str]
) -> None:
    """Writes these files by name, and removes the `obsolete` ones. The caller holds the
    folder's lock. A reader never misses the first file, nor finds an old file beside a
    new one."""
    folder = folder.resolve()
    places = {name: Path(os.path.realpath(folder / name)) for name in writers}
    places |= {name: folder / name for name in obsolete}
    for path in (folder, *places.values()):
        remove_partials(path)
    first = next(iter(places.values()))
    with ExitStack() as stack:
        new: dict[Path, Path | None] = dict.fromkeys(places.values())
        for name, write in writers.items():
            new[path := places[name]] = partial = _scratch(path, stack)
            like = path if path.exists() else first
            with disk.naming(folder / name), disk.creating(partial, like) as file:
                write(file)
        with disk.naming(folder):
            old = {path: _backup(path, stack) for path in new}
            twin = _stand_in(folder, new)
            try:
                _put_in_place(new, folder, twin or folder)
            except BaseException:
                _put_in_place(old, folder, twin or folder)
                _come_back(folder, twin)
                raise
            _come_back(folder, twin)


def _put_in_place(files: Files, folder: Path, moved: Path) -> None:
    """Gives each path the content of its source, or removes it if it has none. What
    was in the `folder` is now in `moved`."""

    def now(path: Path) -> Path:
        return moved / path.name if path.parent == folder else path

    for n, (path, source) in enumerate(files.items()):
        if n or source is None:
            now(path).unlink(missing_ok=True)
    for path, source in files.items():
        if source is not None:
            now(source).replace(now(path))


def _backup(path: Path, stack: ExitStack) -> Path | None:
    if not os.path.lexists(path):
        return None
    try:
        os.link(path, copy := _scratch(path, stack), follow_symlinks=False)
    except (OSError, NotImplementedError):  # The file system has no hard links.
        shutil.copy2(path, copy, follow_symlinks=False)
    return copy


def _stand_in(folder: Path, files: Files) -> Path | None:
    """Puts a twin with the new files in the folder's place, so that a kill leaves a
    whole one there. It returns where the folder is now, or None if it has stayed."""
    if not folder.name or any(path.parent != folder for path in files):
        return None
    twin = disk.partial_of(folder)
    entries = {path: path for path in folder.iterdir() if path.suffix != '.partial'}
    with suppress(OSError):
        twin.mkdir(0o700)
        for path, source in {**entries, **files}.items():
            if source is not None:  # This fails for a subfolder.
                os.link(source, twin / path.name, follow_symlinks=False)
        disk.copy_access(folder, twin)
        if _exchange(folder, twin):
            return twin
    shutil.rmtree(twin, ignore_errors=True)
    return None


def _come_back(folder: Path, twin: Path | None) -> None:
    """The folder gets its place again, since a process or a container may hold it."""
    if twin is not None and _exchange(folder, twin):
        shutil.rmtree(twin, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps the names of two folders in one step, and returns whether it could."""
    names = os.fsencode(first), os.fsencode(second)
    here, exchange = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE or RENAME_SWAP.
    with suppress(AttributeError):
        if sys.platform == 'linux':
            swap = ctypes.CDLL(None).renameat2
            return swap(here, names[0], here, names[1], exchange) == 0
        if sys.platform == 'darwin':
            return ctypes.CDLL(None).renamex_np(*names, exchange) == 0
    return False


def _scratch(path: Path, stack: ExitStack) -> Path:
    """Returns a name beside the path, whose file is removed in the end."""
    stack.callback((partial := disk.partial_of(path)).unlink, missing_ok=True)
    return partial


def remove_partials(path: Path) -> None:
    """Removes what a killed writer of this file or folder has left."""
    with suppress(OSError):
        for left in path.parent.glob(
            f'{glob.escape(path.name)}.{"[0-9a-f]" * 8}.partial'
        ):
            shutil.rmtree(left) if left.is_dir() else left.unlink()
