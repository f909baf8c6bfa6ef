"""The bundle that a finished run keeps, so that a command can answer without torch."""

from pathlib import Path
from typing import Any, BinaryIO, cast

from torch_geometric_gcl._utils import checksums, disk
from torch_geometric_gcl.serving import ExportedRun, archive

NAME = 'answers.npz'


def save_bundle(content: dict[str, Any], run: Path) -> None:
    with disk.replacing(run / NAME, is_recorded=True) as file:
        archive.write(content, cast(BinaryIO, disk.InBlocks(file)))


def open_bundle(run: Path, mmap: bool = False) -> ExportedRun | None:
    """Opens a run's bundle, if it has one. A run that is being trained again has given
    up its scores, and until it has new ones, its bundle is out of date."""
    path = run / NAME
    if not (path.is_file() and (run / 'metrics.json').is_file()):
        return None
    with path.open('rb') as file:
        if not checksums.verify(path, file):
            return None
    for name in ('run.json', 'metrics.json'):
        disk.load_json(run / name)
    return ExportedRun.load(path, mmap=mmap)


def is_export(path: Path) -> bool:
    if path.is_file():
        return path.suffix == '.npz'
    return (path / archive.NAME).is_file() and not (path / 'run.json').exists()
