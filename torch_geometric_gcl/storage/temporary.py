"""The folder of a run that was given none."""

import os
import shutil
import weakref
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from torch_geometric_gcl.storage.folder import RunFolder

Files = dict[Path, bytes]


class TemporaryFolder(RunFolder):
    """It is deleted together with this object, or when the process ends."""

    def __init__(self) -> None:
        super().__init__(mkdtemp(prefix='torch-gcl-'))
        weakref.finalize(self, _remove, self.path, os.getpid())

    @classmethod
    def holding(cls, files: Files) -> Self:
        folder = cls()
        for name, content in files.items():
            (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.path / name).write_bytes(content)
        return folder


def files_in(folder: RunFolder) -> Files:
    found = (x for x in folder.path.rglob('*') if x.suffix in ('.json', '.pt', '.npz'))
    return {file.relative_to(folder.path): file.read_bytes() for file in found}


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked process has only borrowed it.
        shutil.rmtree(path, ignore_errors=True)
