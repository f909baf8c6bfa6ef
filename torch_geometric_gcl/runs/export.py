"""Writing what serves a run's lists without torch."""

import warnings
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.serving import archive
from torch_geometric_gcl.storage.outputs import check_replaceable, is_bundle, is_vectors
from torch_geometric_gcl.storage.tables import write_vectors


def export(fit: Fit, folder: Path, format: str, force: bool) -> None:
    """Takes the arguments of `Run.export`."""
    check.choice('format', format, ('parquet', 'numpy'))
    split, has_vectors, content = fit.task.split, fit.model.has_vectors, None
    suffix = '.npz' if format == 'numpy' else '.parquet'
    files = [folder / (name + suffix) for name in ('users', 'items') if has_vectors]
    check_replaceable(folder / archive.NAME, is_bundle, force)
    for file in files:
        check_replaceable(file, is_vectors, force)
    try:
        content = _as_arrays(fit.export())
    except NotImplementedError as error:
        if not has_vectors:
            raise ValueError(
                f'{error}, and it has no learned vectors to export'
            ) from None
        warnings.warn(f'{error}, so only its vectors are exported', stacklevel=3)

    folder.mkdir(parents=True, exist_ok=True)
    if content is None:
        (folder / archive.NAME).unlink(missing_ok=True)
    else:
        table = getattr(split.train, 'item_table', None)
        ids = {'users': split.ids(0), 'items': split.ids(1), 'item_table': table}
        with disk.replacing(folder / archive.NAME) as bundle:
            archive.write(ids | content, bundle)
    lists = fit.lists()
    masks = lists.is_trained | lists.policy.lists_unlearned, lists.listable
    for side, (file, mask) in enumerate(zip(files, masks, strict=False)):
        vectors = _as_arrays(fit.model.vectors()[side][: len(mask)].float())
        write_vectors([*compress(split.ids(side), mask)], vectors[mask], file)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return np.asarray(value.detach().cpu())
    if isinstance(value, dict):
        return {key: _as_arrays(entry) for key, entry in value.items()}
    return [*map(_as_arrays, value)] if isinstance(value, list) else value
