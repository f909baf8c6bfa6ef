"""From a name, a path, a table or a graph to the fold of a run."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import (
    EventLog,
    Fold,
    ReadConfig,
    Split,
    target_edge_type,
)
from torch_geometric_gcl.data.account import (
    unused_attributes,
    unused_files,
    with_found_time,
)
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import TRAIN
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.io.layouts import holds_a_log
from torch_geometric_gcl.data.io.log import is_split
from torch_geometric_gcl.data.options import check_options
from torch_geometric_gcl.data.ordering import in_order
from torch_geometric_gcl.data.pieces import schema_for_pieces, spelled_as
from torch_geometric_gcl.data.relation_files import by_name
from torch_geometric_gcl.data.split import PUBLISHED, protocol_of
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.datasets import DATASETS, LOGS, NAMES, log_file
from torch_geometric_gcl.runs.side_input import SideInput, is_path
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.tasks import Task

Data: TypeAlias = EventLog | HeteroData | Split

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
        self._data, self._raw_dir = data, raw_dir
        self._side = SideInput(items, by_name(relations))
        self._is_table = not (self.dataset or isinstance(data, HeteroData | tuple))
        self._log = name if name in LOGS else None
        if name in NAMES and raw_dir is None and holds_a_log(Path(data)):
            raise InputError(
                f"'{data}' is the name of a dataset, and of your own data here: write "
                f"'./{data}' for yours, or start from another folder for the dataset"
            )
        if raw_dir is not None and not _has_files(name):
            raise InputError("'raw_dir' (--raw-dir) goes only with a published dataset")

    @classmethod
    def among(cls, data: Any, raw_dir: str | Path | None) -> 'Source':
        """Returns one of several, where `raw_dir` has a folder for each dataset."""
        name = data.lower() if isinstance(data, str) else ''
        return cls(data, Path(raw_dir, name) if raw_dir and _has_files(name) else None)

    @cached_property
    def label(self) -> str:
        if name := self.dataset or self._log:
            return name
        if not is_path(self._data):
            return 'table' if self._is_table else 'graph'
        if not Path(self._data).exists():
            raise FileNotFoundError(
                f"'{self._data}' is no file, folder or dataset ({', '.join(NAMES)})"
            )
        return Path(self._data).resolve().name.split('.')[0]

    def run_folder(self) -> RunFolder | None:
        """The data may be a saved run, whose split a comparison takes over."""
        if not is_path(self._data):
            return None
        if not (folder := RunFolder(self._data)).manifest.is_file():
            return None
        if self._side.option:
            raise InputError(
                f"'{self._side.option}' has no effect on the split of a saved run"
            )
        return folder

    def read(
        self,
        task: type[Task],
        settings: Settings,
        given: Settings,
        old: EventLog | None = None,
    ) -> Data:
        """Returns the data with any item table and relations. A table gives its rows,
        and goes on with any `old` log. A `given` setting that it would ignore is
        refused."""
        return self._read(task, settings, given, old, task.takes_graph)

    def read_graph(
        self,
        task: type[Task],
        settings: Settings,
        given: Settings,
        old: EventLog | None,
    ) -> Data:
        """Does what `read` does, but returns a table as its graph."""
        return self._read(task, settings, given, old, as_graph=True)

    def _read(
        self,
        task: type[Task],
        settings: Settings,
        given: Settings,
        old: EventLog | None,
        as_graph: bool,
    ) -> Data:
        if not self._is_table:
            return self._side.added_to(self._given(task, given), settings, given, old)
        config, side = ReadConfig.of(settings), self._side
        if settings.get('target_event') is not None and config.event_col is None:
            config = config.replace(event_col='event')
        schema = None if old is None else schema_for_pieces(old)
        table = log_file(self._log, self._raw_dir) if self._log else self._data
        found = task.read(table, config, schema)
        if is_split(table, config.format):
            folder = Path(table)
            side = side.with_folder(folder, task.target == 'items' and not as_graph)
            found.notes.extend(unused_files(folder, [*found.files, *side.files]))
        if as_graph:
            return side.added_to(found.graph(), settings, given, old)
        log = found.events() if old is None else spelled_as(old, found.events())
        return log.with_context(side.added_to(log.context, settings, given, old))

    def _given(self, task: type[Task], given: Settings) -> HeteroData | Split:
        """Returns a dataset, a graph or a split."""
        data = self._data
        ignored, kind = ReadConfig.defaults(), 'a dataset or graph'
        if isinstance(data, tuple):
            ignored, kind = ignored | task.SplitConfig.defaults(), 'a split'
            if self._side.option:
                raise InputError(
                    f"'{self._side.option}' has no effect on a split: add it beforehand"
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
        self, task: type[Task], data: EventLog | HeteroData, settings: Settings
    ) -> EventLog:
        """Returns the rows of the data, in their order."""
        log = (
            data if isinstance(data, EventLog) else self._of_graph(task, data, settings)
        )
        if settings.get('event_weights') is not None and 'event' not in log.columns:
            raise InputError("'event_weights' needs an 'event_col' (--event-col)")
        return in_order(log).dated()

    def _of_graph(
        self, task: type[Task], data: HeteroData, settings: Settings
    ) -> EventLog:
        log = task.events(data, task.SplitConfig.of(settings))
        if self._is_table:
            return replace(
                log, is_read=True, clock=Clock(log.schema.clock or log.clock)
            )
        if self.dataset is not None:
            return log
        log = with_found_time(log)
        return log.with_notes(*unused_attributes(log))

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
            data = task.of_graphs(data, settings.get('edge_type'))
            train = copy.copy(data.train)
            train.protocol = settings.get('protocol') or getattr(
                train, 'protocol', None
            )
            return GivenFold({TRAIN: data._replace(train=_dated(train, settings))}), {}
        settings = settings | self.usual_settings(data, given)
        log = self.events(task, data, settings)
        check_options(log, given)
        return cut(task, log, settings)


class FoldSource(Source):
    """Holds data that is cut already with some `settings`, for several runs to
    share."""

    def __init__(self, source: Source, fold: GivenFold, settings: Settings) -> None:
        super().__init__(fold.view())
        self.label, self.dataset = source.label, source.dataset
        self._fold, self._settings = fold, settings

    def _read(self, *_: Any, **__: Any) -> Data:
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


def _has_files(name: str | None) -> bool:
    """Returns whether it names data that is downloaded."""
    return name in NAMES and name != 'demo'


def is_published(data: Data) -> bool:
    if isinstance(data, EventLog):
        return protocol_of(data.context) == PUBLISHED
    return protocol_of(data.train if isinstance(data, Split) else data) == PUBLISHED


def _dated(train: HeteroData, settings: Settings) -> HeteroData:
    """Records in a given training graph which of its rows are in the future today."""
    key = target_edge_type(train, settings.get('edge_type'))
    if has_times(train, key):
        rows = Timeline.of(train, key)
        schema = replace(
            Schema.of(train), future_from=rows.clock.future_from(rows.time)
        )
        train.log_schema = schema.to_dict()
    return train
