"""From a name, a path or a graph to the data of a run."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data import Split
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.datasets.published import PublishedDataset
from torch_geometric_gcl.tasks import Task


class Source(NamedTuple):
    data: HeteroData | Split
    label: str
    dataset: str | None = None  # The name that presets go by.


def open_source(
    data: str | Path | HeteroData | Split, raw_dir: str | Path | None, task: type[Task]
) -> Source:
    """A string that is a dataset's name means the dataset; './name' is a path."""
    name = data.lower() if isinstance(data, str) else None
    dataset = DATASETS.get(name or '')
    if raw_dir is not None and not (dataset and issubclass(dataset, PublishedDataset)):
        raise ValueError("'raw_dir' (--raw-dir) goes only with a published dataset")
    if name and dataset:
        options = {} if raw_dir is None else {'raw_dir': raw_dir}
        options |= {'task': task.name} if name == 'demo' else {}
        return Source(dataset(**options)[0], name, name)
    if isinstance(data, HeteroData):
        return Source(data, 'graph')
    if isinstance(data, tuple):
        return Source(Split(*data), 'graph')
    if not isinstance(data, str | Path):
        raise TypeError(
            "'data' must be a dataset's name, a path, a HeteroData or a Split "
            f'(got {type(data).__name__})'
        )
    if not Path(data).exists():
        raise FileNotFoundError(
            f"'{data}' is no file, folder or dataset ({', '.join(DATASETS)})"
        )
    return Source(task.read(data), Path(data).resolve().name.split('.')[0])


def fingerprint(source: Source) -> str:
    """A hash of the data, by which a resumed run knows it again."""
    digest = hashlib.sha256()
    split = source.data if isinstance(source.data, Split) else Split(source.data)
    for stores in split.to_dict().values():
        for store in stores.values():
            for name, value in sorted(store.items()):
                digest.update(name.encode())
                if isinstance(value, Tensor):
                    digest.update(
                        value.contiguous().view(-1).view(torch.uint8).numpy().data
                    )
                else:
                    digest.update(repr(value).encode())
    return digest.hexdigest()
