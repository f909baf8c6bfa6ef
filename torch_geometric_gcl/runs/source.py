"""From a name, a path, a table or a graph to the fold of a run."""

import copy
import hashlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.data import (
    EventLog,
    Fold,
    ReadConfig,
    Split,
    add_item_table,
    add_relation,
)
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import TRAIN
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.io.layouts import holds_a_log, item_table_in
from torch_geometric_gcl.data.relation_files import by_name
from torch_geometric_gcl.data.split import PUBLISHED, protocol_of
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.datasets.published import PublishedDataset
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.tasks import Task

Data: TypeAlias = HeteroData | Split
#: These only describe the data, so they are no part of its hash.
UNHASHED = {'notes', 'unread', 'has_dates', 'test_only_ids', 'protocol', 'list_policy'}

#: The margin of a recall is then below 0.007, and at a recall of 0.1 about 0.004.
SCORED_USERS = 20_000


class Source:
    """A string that is a dataset's name means the dataset, and './name' is a path. It
    is refused where it could mean both.

    Attributes:
        dataset: The name that presets go by.
        stamp: Further entries for the manifest of its run.
    """

    stamp: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        data: Any,
        raw_dir: str | Path | None = None,
        items: Any = None,
        relations: Any = None,
    ) -> None:
        name = data.lower() if isinstance(data, str) else None
        self.dataset = name if name in DATASETS else None
        self._data, self._raw_dir, self._items = data, raw_dir, items
        self._relations = by_name(relations)
        self._added = (
            'items' if items is not None else 'relations' * bool(self._relations)
        )
        self._is_table = not (self.dataset or isinstance(data, HeteroData | tuple))
        if self.dataset and raw_dir is None and holds_a_log(Path(data)):
            raise InputError(
                f"'{data}' is the name of a dataset, and of your own data here: write "
                f"'./{data}' for yours, or start from another folder for the dataset"
            )
        if raw_dir is not None and not (
            self.dataset and issubclass(DATASETS[self.dataset], PublishedDataset)
        ):
            raise InputError("'raw_dir' (--raw-dir) goes only with a published dataset")

    @classmethod
    def among(cls, data: Any, raw_dir: str | Path | None) -> 'Source':
        """Returns one of several, where `raw_dir` has a folder for each dataset."""
        name = data.lower() if isinstance(data, str) else ''
        is_published = name in DATASETS and issubclass(DATASETS[name], PublishedDataset)
        return cls(data, Path(raw_dir, name) if raw_dir and is_published else None)

    @cached_property
    def label(self) -> str:
        if self.dataset is not None:
            return self.dataset
        if not isinstance(self._data, str | os.PathLike):
            return 'table' if self._is_table else 'graph'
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
        if self._added:
            raise InputError(
                f"'{self._added}' has no effect on the split of a saved run"
            )
        return folder

    def read(
        self,
        task: type[Task],
        settings: Settings,
        given: Settings,
        old: EventLog | None = None,
    ) -> Data:
        """Refuses any of the `given` settings that this data would ignore. An item
        table and a relation are matched with the ids of an `old` log too."""
        data, items = self._read(task, settings, given), self._item_table()
        if items is None and not self._relations:
            return data
        reading = dict(ReadConfig.of(settings))
        known = [[] if old is None else old.ids(side) for side in (0, 1)]
        if items is not None:
            before = getattr(old and old.context, 'item_table', {}).get('kinds')
            options = settings | {'known_items': known[1], 'known_kinds': before}
            data = call(add_item_table, options, data, items)
        for name, relation in self._relations:
            key = settings.get('edge_type')
            data = add_relation(
                data, relation, name, edge_type=key, known_ids=known, **reading
            )
        return data

    def _item_table(self) -> Any:
        is_path = self._is_table and isinstance(self._data, str | os.PathLike)
        has_none = self._items is None and is_path
        return item_table_in(Path(self._data)) if has_none else self._items

    def _read(self, task: type[Task], settings: Settings, given: Settings) -> Data:
        data, config = self._data, ReadConfig.of(settings)
        if given.get('item_kinds') is not None and self._item_table() is None:
            raise InputError("'item_kinds' goes only with 'items' (--items)")
        if self._is_table:
            if settings.get('target_event') is not None and config.event_col is None:
                config = config.replace(event_col='event')
            return task.read(data, **dict(config))
        ignored, kind = ReadConfig.defaults(), 'a dataset or graph'
        if isinstance(data, tuple):
            ignored, kind = ignored | task.SplitConfig.defaults(), 'a split'
            if self._added:
                raise InputError(
                    f"'{self._added}' has no effect on a split: add it beforehand"
                )
        for key in given.keys() & ignored.keys() - {'edge_type', 'seed', 'protocol'}:
            if given[key] != ignored[key]:
                raise InputError(f"'{key}' has no effect on {kind}")
        if self.dataset is None:
            return Split(*data) if isinstance(data, tuple) else data
        options = {} if self._raw_dir is None else {'raw_dir': self._raw_dir}
        options |= {'task': task.name} if self.dataset == 'demo' else {}
        return DATASETS[self.dataset](**options)[0]

    def events(
        self, task: type[Task], data: HeteroData, settings: Settings
    ) -> EventLog:
        log = task.events(data, task.SplitConfig.of(settings))
        if settings.get('event_weights') is not None and 'event' not in log.columns:
            raise InputError("'event_weights' needs an 'event_col' (--event-col)")
        is_ordered = self._is_table and settings.get('row_order')
        clock = Clock.ROW_ORDER if is_ordered else log.clock
        return replace(log, is_read=self._is_table, clock=clock).in_order()

    def usual_settings(self, data: Data, given: Settings) -> Settings:
        """Published data keeps all its ratings, and a matrix may hold counts."""
        keeps_all = is_published(data) or hasattr(self._data, 'tocoo')
        return {'min_rating': None} if keeps_all and 'min_rating' not in given else {}

    def scored_users(self, data: Data) -> int | None:
        """Returns how many users a run scores by default. Published data and a given
        split are for comparisons, and so score all."""
        return None if isinstance(data, Split) or is_published(data) else SCORED_USERS

    def fold(
        self, task: type[Task], data: Data, settings: Settings, given: Settings
    ) -> tuple[Fold | GivenFold, Settings]:
        """Returns the fold, and the settings that the data has decided."""
        if isinstance(data, Split):
            train = copy.copy(data.train)
            train.protocol = settings.get('protocol') or getattr(
                train, 'protocol', None
            )
            return GivenFold({TRAIN: data._replace(train=train)}), {}
        settings = settings | self.usual_settings(data, given)
        return cut(task, self.events(task, data, settings), settings)


class FoldSource(Source):
    """Holds data that is cut already with some `settings`, for several runs to
    share."""

    def __init__(self, source: Source, fold: GivenFold, settings: Settings) -> None:
        super().__init__(fold.view())
        self.label, self.dataset = source.label, source.dataset
        self._fold, self._settings = fold, settings

    def _read(self, *_: Any) -> Data:
        return self._data

    def fold(self, *_: Any) -> tuple[GivenFold, Settings]:
        return self._fold, self._settings


def cut(
    task: type[Task], log: EventLog, settings: Settings
) -> tuple[Fold | GivenFold, Settings]:
    """Returns the fold, and the settings that have made it."""
    config = task.SplitConfig.of(settings)
    weighs = 'edge_weight' in log.columns or settings.get('half_life') is not None
    if not task.takes_weights and (weighs or 'event' in log.columns):
        message = f"Models of the task '{task.name}' do not use the weights of the rows"
        warnings.warn(message, stacklevel=3)
    fold = task.cut(log, config)
    return fold, dict(fold.config if isinstance(fold, Fold) else config)


def is_published(data: Data) -> bool:
    return protocol_of(data.train if isinstance(data, Split) else data) == PUBLISHED


def fingerprint(data: Data) -> str:
    """Returns a hash by which a resumed run knows its data again, wherever its file."""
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
