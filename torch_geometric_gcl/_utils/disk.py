"""Writing files so that a crash leaves the old content or the new, whole."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from torch_geometric_gcl._utils import checksums
from torch_geometric_gcl._utils.errors import InputError

BLOCK = 2**25  # Bytes.
TEXTS, MANY_TEXTS = '__texts__', 1000


@contextmanager
def replacing(path: Path, is_recorded: bool = False) -> Iterator[BinaryIO]:
    """A symbolic link stays, and the file that it names is replaced. With
    `is_recorded`, a run's checksums get the file before it gets its name."""
    target = Path(os.path.realpath(path))
    partial = partial_of(target)
    try:
        with naming(path):
            with creating(partial, like=target) as file:
                yield file
                if is_recorded:
                    file.flush()
                    _record(path, file)
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def partial_of(path: Path) -> Path:
    return path.with_name(f'{path.name}.{secrets.token_hex(4)}.partial')


@contextmanager
def creating(path: Path, like: Path) -> Iterator[BinaryIO]:
    """Before its first byte, the new file has the permissions of any file `like`."""
    with path.open('x+b') as file:
        copy_access(like, path)
        yield file
        file.flush()
        os.fsync(file.fileno())


def copy_access(source: Path, path: Path) -> None:
    """Only root may give a file away, and some file systems have no modes."""
    if not source.exists():
        return
    old = source.stat()
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, 'chown') else ():
        with suppress(OSError):
            os.chown(path, *owner)
    if path.stat().st_mode != old.st_mode:
        shutil.copymode(source, path)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Says in any error of the system which file could not be written."""
    try:
        yield
    except OSError as error:
        raise OSError(f"Cannot write '{path}': {error.strerror or error}") from error


def _record(path: Path, file: BinaryIO) -> None:
    """The checksum of the file in place stays, in case it is never replaced."""
    records = [*checksums.records_of(path)]
    both = [checksums.digest(file)] if records else []
    if records and path.exists():
        with path.open('rb') as old:
            both.append(checksums.digest(old))
    for record, name in records:
        sums = checksums.read(record)
        sums[name] = both[:1] + [x for x in both[1:] if x in sums.get(name, ())]
        save_checksums(sums, record)


def save_checksums(sums: checksums.Sums, path: Path) -> None:
    with replacing(path) as file:
        file.write(checksums.encode(sums))


def save_json(value: Any, path: Path) -> None:
    with replacing(path, is_recorded=True) as file:
        file.write(json.dumps(value, indent=2).encode() + b'\n')


def load_json(path: Path, verifies: bool = True) -> Any:
    with path.open('rb') as file:
        if verifies:
            checksums.verify(path, file)
        try:
            return json.load(file)
        except ValueError as error:
            raise InputError(f"'{path}' is damaged: {error}") from None


def save_tensors(value: Any, path: Path) -> None:
    """Saves a file. One that a run records does without torch's slow checksums."""
    import torch  # The commands that only answer do without it.
    from torch.utils.serialization import config

    is_checked = config.save.compute_crc32 and not any(checksums.records_of(path))
    checking = config.patch({'save.compute_crc32': is_checked})  # type: ignore[attr-defined]
    with checking, replacing(path, is_recorded=True) as file:
        try:
            torch.save(_with_packed_texts(value), InBlocks(file))  # type: ignore[arg-type]
        except RuntimeError as error:  # How torch reports a full disk.
            if not isinstance(error.__context__, OSError):  # Or a device's fault.
                raise
            raise OSError(str(error.__context__)) from error


def load_tensors(path: Path) -> Any:
    """Loads onto the CPU, and runs no code from the file."""
    import torch

    from torch_geometric_gcl._utils.memory import is_out_of_memory
    from torch_geometric_gcl._utils.parking import parked_storage

    with path.open('rb') as file:
        is_verified = checksums.verify(path, file)
        try:
            if not is_verified:
                _check_archive(file)
            return _with_texts(torch.load(file, parked_storage, weights_only=True))
        except Exception as error:  # Each kind of damage has its own error type.
            if is_out_of_memory(error):
                raise MemoryError(
                    f"There is too little memory to load '{path}'"
                ) from error
            raise InputError(f"'{path}' is damaged, or not ours") from error


class InBlocks:
    """Writes to a file without bringing a parked tensor into memory as a whole."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.flush = file, file.flush
        self.seek, self.tell = file.seek, file.tell

    def write(self, content: memoryview) -> int:
        from torch_geometric_gcl._utils.parking import drop_pages

        for start in range(0, len(content), BLOCK):
            self._file.write(content[start : start + BLOCK])
            drop_pages()
        return len(content)


def _with_packed_texts(value: Any) -> Any:
    """Turns each long list of texts into JSON. Torch calls Python for each object that
    it saves or loads, which for millions of ids takes longer than the tensors do."""
    if type(value) is dict:
        return {key: _with_packed_texts(x) for key, x in value.items()}
    is_long = isinstance(value, list) and len(value) >= MANY_TEXTS
    is_packed = is_long and {*map(type, value)} == {str}
    return {TEXTS: json.dumps(value)} if is_packed else value


def _with_texts(value: Any) -> Any:
    if type(value) is not dict:
        return value
    if value.keys() == {TEXTS}:
        return json.loads(value[TEXTS])
    return {key: _with_texts(x) for key, x in value.items()}


def copy_tensors(source: Path, path: Path) -> None:
    """The copy is recorded as whole, so the source is verified first."""
    with source.open('rb') as original:
        checksums.verify(source, original)
        with replacing(path, is_recorded=True) as file:
            shutil.copyfileobj(original, file)


def _check_archive(file: BinaryIO) -> None:
    """Torch writes a checksum for each tensor, unless told not to, and reads none."""
    with ZipFile(file) as archive:
        if any(entry.CRC for entry in archive.infolist()) and archive.testzip():
            raise ValueError
    file.seek(0)


def cache_folder() -> Path:
    home = os.environ.get('TORCH_GCL_HOME', '~/.cache/torch_geometric_gcl')
    return Path(home).expanduser()
