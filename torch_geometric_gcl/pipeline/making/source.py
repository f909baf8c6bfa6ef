"""From a name, a path, a table or a graph to the split of a run."""

import copy
import hashlib
import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, add_item_table, target_edge_type
from torch_geometric_gcl.data.protocol import (
    FIRST_RELEASE,
    PUBLISHED,
    SERVED,
    protocol_of,
)
from torch_geometric_gcl.data.weights import ROWS
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.datasets.published import PublishedDataset
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords
from torch_geometric_gcl.tasks import Task

# What only describes the data. Leaving it out keeps the hashes of older runs valid.
UNHASHED = {
    'notes',
    'unread',
    'has_dates',
    'test_only_ids',
    'protocol',
    'start_time',
    *ROWS,
}


class Source:
    """A string that is a dataset's name means the dataset; './name' is a path.
    `presets` is the name that presets go by."""

    def __init__(
        self, data: Any, raw_dir: str | Path | None = None, items: Any = None
    ) -> None:
        name = data.lower() if isinstance(data, str) else None
        self.dataset = name if name in DATASETS else None
        self._data, self._raw_dir, self.presets = data, raw_dir, self.dataset
        self._items = items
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

    def run_folder(self) -> RunFolder | None:
        """The data may be a saved run, whose split a comparison takes over."""
        if not isinstance(self._data, str | os.PathLike):
            return None
        if not (folder := RunFolder(self._data)).manifest.is_file():
            return None
        if self._items is not None:
            raise ValueError("'items' has no effect on the split of a saved run")
        return folder

    def read(
        self, task: type[Task], settings: Settings, given: Settings
    ) -> HeteroData | Split:
        """Refuses any of the `given` settings that this data would ignore."""
        data = self._read(task, settings, given)
        if self._items is None:
            if given.get('item_kinds') is not None:
                raise ValueError("'item_kinds' goes only with 'items' (--items)")
            return data
        if isinstance(data, Split):
            raise ValueError(
                "'items' has no effect on a split: add it before splitting"
            )
        return call(add_item_table, settings, data, self._items)

    def _read(
        self, task: type[Task], settings: Settings, given: Settings
    ) -> HeteroData | Split:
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
        return data._replace(train=_prepared(task, data.train, settings))
    if 'repeats' not in keywords(task.make_split):
        for name, value in (('repeats', 'sum'), ('keep_seen', True)):
            if settings.get(name) == value:
                raise ValueError(f"The task '{task.name}' cannot have {name}={value}")
    data = call(task.clean, settings, _prepared(task, data, settings))
    split = call(task.make_split, settings, data)
    if settings.get('protocol') is not None:  # A split by time would not be published.
        split.train.protocol = settings['protocol']
    return split


def _prepared(task: type[Task], data: HeteroData, settings: Settings) -> HeteroData:
    """With the protocol that is asked for, and without weights that have no use."""
    data = copy.copy(data)
    if (protocol := settings.get('protocol')) is not None:
        data.protocol = check.choice('protocol', protocol, (SERVED, PUBLISHED))
    elif protocol_of(data) == FIRST_RELEASE:
        data.protocol = SERVED
    store = data[target_edge_type(data, settings.get('edge_type'))]
    if not task.takes_weights and store.pop('edge_weight', None) is not None:
        warnings.warn(
            f"Models of the task '{task.name}' do not use the weights of the rows",
            stacklevel=3,
        )
    return data


def fingerprint(data: HeteroData | Split) -> str:
    """A hash of the data, by which a resumed run knows it again, wherever its file."""
    digest = hashlib.sha256()
    for stores in (data if isinstance(data, Split) else Split(data)).to_dict().values():
        for store in stores.values():
            for name in sorted(store.keys() - UNHASHED):
                digest.update(name.encode())
                if isinstance(value := store[name], Tensor):
                    digest.update(
                        value.contiguous().view(-1).view(torch.uint8).numpy().data
                    )
                else:
                    digest.update(repr(value).encode())
    return digest.hexdigest()
