"""The record by which a run knows its own files, and that they are whole."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from torch_geometric_gcl._utils.errors import InputError

NAME = 'checksums.json'
INNER = (
    'test',
    'refit',
    'winner',
    'trials',
)  # Their files are in the outer record too.

Sums = dict[str, list[str]]


def records_of(path: Path) -> Iterator[tuple[Path, str]]:
    """Returns each record that covers a file, and the file's name in it."""
    for folder in path.parents:
        if (folder / NAME).is_file():
            yield folder / NAME, path.relative_to(folder).as_posix()
        if folder.name not in INNER:
            return


def digest(file: BinaryIO) -> str:
    file.seek(0)
    found = hashlib.file_digest(file, 'sha256').hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return found


def encode(sums: Sums) -> bytes:
    own = hashlib.sha256(json.dumps(sums).encode()).hexdigest()
    return json.dumps({'files': sums, 'sha256': own}, indent=2).encode() + b'\n'


def read(record: Path) -> Sums:
    content = record.read_bytes()
    try:
        if encode(sums := json.loads(content)['files']) == content:
            return sums
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"'{record}' is damaged")


def verify(path: Path, file: BinaryIO) -> bool:
    """Returns whether a record covers the open file. It raises if the two disagree."""
    known = [(record, read(record).get(name, ())) for record, name in records_of(path)]
    found = known and digest(file)
    for record, sums in known:
        if found not in sums:
            raise InputError(
                f"'{path}' is damaged, or not ours: it is not the file that '{record}' "
                'lists, so it was changed, or comes from another run'
            )
    return bool(known)
