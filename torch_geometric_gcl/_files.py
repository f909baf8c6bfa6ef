"""Writing files so that a crash leaves the old content or the new, whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f'{path.name}.partial')
    try:
        with partial.open('wb') as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(f"Cannot write '{path}': {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def save_json(value: Any, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b'\n')


def load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"'{path}' is damaged: {error}") from None


def save_tensors(value: Any, path: Path) -> None:
    with replacing(path) as file:
        try:
            torch.save(value, file)
        except RuntimeError as error:  # How torch reports a full disk.
            raise OSError(str(error.__context__)) from error


def load_tensors(path: Path) -> Any:
    """Loads onto the CPU, and runs no code from the file."""
    with path.open('rb') as file:
        try:
            return torch.load(file, map_location='cpu', weights_only=True)
        except Exception as error:  # Each kind of damage has its own error type.
            raise ValueError(f"'{path}' is damaged, or not ours") from error


def cache_folder() -> Path:
    home = os.environ.get('TORCH_GCL_HOME', '~/.cache/torch_geometric_gcl')
    return Path(home).expanduser()
