"""The file of an exported run: a NumPy archive of plain arrays. The first is a header
in JSON, where {"array": name} stands for each of the others."""

import json
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.serving import migrate, npz

NAME, FORMAT = 'bundle.npz', 6


def write(content: dict[str, Any], file: BinaryIO) -> None:
    arrays: dict[str, Any] = {}

    def put_aside(array: Any) -> dict[str, str]:
        """Members of a blend may have the same rows, which are stored once."""
        array = np.ascontiguousarray(array)
        name = next((k for k, x in arrays.items() if _is_same(x, array)), None)
        if name is None:
            name = f'array-{len(arrays)}'
            arrays[name] = array
        return {'array': name}

    header = json.dumps({'format': FORMAT, **content}, default=put_aside).encode()
    npz.save({'header': np.frombuffer(header, np.uint8), **arrays}, file)


def read(path: Path, is_mapped: bool = False) -> dict[str, Any]:
    """Returns the content. Arrays that are mapped depend on the file for as long as
    they live."""

    def resolve(entry: dict[str, Any]) -> Any:
        name = entry.get('array')  # An item table may have a column of this title.
        is_array = (
            len(entry) == 1 and isinstance(name, str) and name.startswith('array-')
        )
        return load(name) if is_array else entry

    with path.open('rb') as file:
        try:
            arrays = npz.MappedArrays(file) if is_mapped else np.lib.npyio.NpzFile(file)
            load = cache(arrays.__getitem__)
            content = json.loads(arrays['header'].tobytes(), object_hook=resolve)
            found = int(content['format'])
        except (BadZipFile, KeyError, ValueError, EOFError) as error:
            raise InputError(f"'{path}' is damaged, or no exported run") from error
    if found > FORMAT:
        raise InputError(
            f"'{path}' has format {found}, and this release reads up to {FORMAT}: "
            'upgrade torch_geometric_gcl'
        )
    return content if found == FORMAT else migrate.upgrade(content, found)


def marks_vectors(path: Path) -> bool:
    """Returns whether the files of vectors beside a bundle name their creator."""
    return read(path)['format'] >= migrate.FIRST_WITH_MARKS


def _is_same(a: np.ndarray, b: np.ndarray) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return np.array_equal(a[:64], b[:64]) and np.array_equal(a, b)
