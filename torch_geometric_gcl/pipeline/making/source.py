"""From a name, a path, a table or a graph to the split of a run."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data import Split
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.datasets.published import PublishedDataset
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords
from torch_geometric_gcl.tasks import Task


class Source:
    """A string that is a dataset's name means the dataset; './name' is a path.
    `presets` is the name that presets go by."""

    def __init__(self, data: Any, raw_dir: str | Path | None = None) -> None:
        name = data.lower() if isinstance(data, str) else None
        self.dataset = name if name in DATASETS else None
        self._data, self._raw_dir, self.presets = data, raw_dir, self.dataset
        if raw_dir is not None and not (
            self.dataset and issubclass(DATASETS[self.dataset], PublishedDataset)
        ):
            raise ValueError("'raw_dir' (--raw-dir) goes only with a published dataset")

    def as_split(self, split: Split) -> 'Source':
        """The same data, read and split already."""
        source = Source(split)
        source.label, source.presets = self.label, self.presets
        return source

    @cached_property
    def label(self) -> str:
        if self.dataset is not None:
            return self.dataset
        if not isinstance(self._data, str | os.PathLike):
            return 'graph' if isinstance(self._data, HeteroData | tuple) else 'table'
        if not Path(self._data).exists():
            raise FileNotFoundError(
                f"'{self._data}' is no file, folder or dataset ({', '.join(DATASETS)})"
            )
        return Path(self._data).resolve().name.split('.')[0]

    def read(
        self, task: type[Task], settings: Settings, given: Settings
    ) -> HeteroData | Split:
        """Refuses any of the `given` settings that this data would ignore."""
        data = self._data
        if self.label and not (self.dataset or isinstance(data, HeteroData | tuple)):
            return call(task.read, settings, data)
        skipped = [task.read, task.clean] if isinstance(data, tuple) else [task.read]
        for part in skipped:
            for key, default in keywords(part).items():
                if key != 'edge_type' and given.get(key, default) != default:
                    kind = (
                        'a split' if isinstance(data, tuple) else 'a dataset or graph'
                    )
                    raise ValueError(f"'{key}' has no effect on {kind}")
        if self.dataset is None:
            return Split(*data) if isinstance(data, tuple) else data
        options = {} if self._raw_dir is None else {'raw_dir': self._raw_dir}
        options |= {'task': task.name} if self.dataset == 'demo' else {}
        return DATASETS[self.dataset](**options)[0]


def make_split(task: type[Task], data: HeteroData | Split, settings: Settings) -> Split:
    if isinstance(data, Split):
        return data
    return call(task.make_split, settings, call(task.clean, settings, data))


def fingerprint(data: HeteroData | Split) -> str:
    """A hash of the data, by which a resumed run knows it again, wherever its file."""
    digest = hashlib.sha256()
    for stores in (data if isinstance(data, Split) else Split(data)).to_dict().values():
        for store in stores.values():
            for name in sorted(store.keys() - {'notes', 'unread'}):
                digest.update(name.encode())
                if isinstance(value := store[name], Tensor):
                    digest.update(
                        value.contiguous().view(-1).view(torch.uint8).numpy().data
                    )
                else:
                    digest.update(repr(value).encode())
    return digest.hexdigest()
