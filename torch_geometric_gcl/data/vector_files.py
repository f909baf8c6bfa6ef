"""Reading the items' vectors from NumPy's files."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.further import VECTORS, with_vectors


def add_arrays(
    data: HeteroData, key: EdgeType, file: Path, name: str, logged: set
) -> tuple[HeteroData, list[str]]:
    """Returns the graph with a file's vectors, and lines that say what was read."""
    try:
        with file.open('rb') as content:
            found = np.load(content, allow_pickle=False)
            arrays = {name: found} if isinstance(found, np.ndarray) else dict(found)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"Cannot read '{file}' as arrays: {error}") from None
    given, notes = arrays.pop('ids', None), []
    if not arrays:
        raise InputError(f"'{file}' holds no matrix")
    for title, x in arrays.items():
        what = f"'{title}' in '{file}'"
        if x.ndim != 2 or x.shape[1] < 2 or x.dtype.kind not in 'biuf':
            raise InputError(f'{what} must have a row of numbers for each item')
        ids = [*map(str, range(len(x)) if given is None else given.astype(str).flat)]
        if not len(x) == len(ids) == len(set(ids)):
            raise InputError(
                f"{what} must have one distinct entry of 'ids' for each row"
            )
        lacking = logged.difference(ids)
        if lacking == logged or (lacking and given is None):
            raise InputError(
                f'{what} has no row for the item {min(lacking)[:100]!r}. Row n is the '
                "item with the id n, unless a .npz file has an array 'ids'"
            )
        if not (vectors := torch.from_numpy(x.astype(np.float32))).isfinite().all():
            raise InputError(f'{what} must be finite: give a missing vector as zeros')
        if title + VECTORS in data[key[2]]:
            raise InputError(f"Two sets of vectors are named '{title}': rename one")
        data = with_vectors(data, key, title + VECTORS, ids, vectors)
        notes.append(f'Read {len(x):,} vectors of width {x.shape[1]:,} from {what}')
    return data, notes
