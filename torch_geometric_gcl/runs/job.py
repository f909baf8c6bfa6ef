"""What is settled before a training: its settings, its fold and its fits."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.spilling import spilling
from torch_geometric_gcl.data import EventLog, Fold, Split
from torch_geometric_gcl.data.events import TRAIN
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.recommenders import FitContext, Recommender
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.runs.continuation import continued_fold
from torch_geometric_gcl.runs.fingerprint import fingerprint
from torch_geometric_gcl.runs.opening import find_fit
from torch_geometric_gcl.runs.source import Data, Source, cut
from torch_geometric_gcl.runs.stages import (
    LEARNED,
    Announcer,
    is_refitted,
    scoring_stages,
)
from torch_geometric_gcl.settings.layers import as_saved
from torch_geometric_gcl.storage import migrate
from torch_geometric_gcl.storage.folder import FIRST, FORMAT, RunFolder
from torch_geometric_gcl.tasks import Task

#: A later fit is made anew if a resumed run has come to choose these otherwise.
CHOICES = 'epochs', 'patience', 'members', 'shares', 'popularity_weight'

LARGE = 10**7  # A log of more rows is read again for each fit, and not held.


class Job:
    """Takes the arguments of `train`, and writes nothing before `begin`.

    Attributes:
        recommender: The recommender of the first fit, with all its settings.
        start: The fit that a warm start begins from.
        manifest: The content of `run.json`.
    """

    def __init__(
        self,
        recommender: Recommender,
        source: Source,
        given: Settings,
        folder: RunFolder,
        resume: bool,
        origin: dict[str, Any] | None,
        refit: bool | None,
        forget: set[str],
    ) -> None:
        self.folder, self._source, self._forget = folder, source, forget
        self._fold: Fold | GivenFold | None = None
        self._announcer = Announcer(source, folder.path)
        self._saved = saved = self._resume(recommender, given) if resume else {}
        self._origin = origin = saved.get('warm_start') if saved else origin
        if saved:
            self._check_forgotten((origin or {}).get('forgets', 0))
        self.start = _warm_start(origin, recommender) if origin else None
        if not saved:
            folder.refuse_if_taken()
            folder.clear()
            self.recommender = recommender.configured(given, source.dataset, self.start)

        data, old = self._read()
        as_read = migrate.as_it_was_read(data, saved, folder.data) if saved else data
        digest = fingerprint(as_read)
        if saved.get('data_sha256', digest) != digest:
            raise InputError(
                f"Cannot resume '{folder.path}': it was trained with other data"
            )
        with _spilling_for(data):
            is_cut = folder.data.exists()
            fold = self._load_cut(data) if is_cut else self._cut(data, old)

        scored_by = saved.get('scored_by') or scoring_stages(
            self.recommender, fold, data
        )
        if refit is None and saved:
            refit = saved.get('refit', False)
        else:
            refit = is_refitted(fold, data, scored_by, refit)
        self.manifest = {
            'format': saved.get('format', FORMAT),
            'data': source.label,
            'data_sha256': digest,
            'warm_start': origin,
            'scored_by': scored_by,
            'refit': refit,
            **source.stamp,
        }

    def split(self, stage: str) -> Split:
        """Returns the graphs of a fit, and keeps them until it begins."""
        self._unsaved = self._split(stage)
        return self._unsaved

    def _split(self, stage: str) -> Split:
        """Those that were saved come first."""
        if stage == FIRST:
            split, has_test = self._first, self.manifest['scored_by']['test'] == FIRST
            del self._first
            return split if has_test else split._replace(test=None)
        if (folder := self.folder.stage(stage)).data.exists():
            return folder.read_split()
        self._fold = fold = self._fold or self._saved_fold()
        with (
            _spilling_for(fold.log),
            warnings.catch_warnings(action='ignore'),  # The first fit has given them.
        ):
            return self._view(fold, LEARNED[stage])

    def begin(
        self,
        stage: str,
        recommender: Recommender,
        context: FitContext,
        task: Task,
        model: RankingModel | None,
    ) -> None:
        """Announces a fit and writes its manifest, with which it can be resumed."""
        folder, settings = self.folder.stage(stage), recommender.settings
        split = self._unsaved
        del self._unsaved  # A rank that trains on its shard needs them no longer.
        before = folder.read_manifest() if folder.manifest.exists() else {}
        if folder.checkpoint.exists():  # It must be whole before anything is given up.
            disk.load_tensors(folder.checkpoint)
        old = before.get('settings', settings)
        has_changed = any(old.get(key) != settings.get(key) for key in CHOICES)
        if stage == FIRST:
            manifest = self.manifest
            if has_changed:
                recommender.reopen(folder.checkpoint, old, task)
            has_changed |= before.get('refit', False) != manifest['refit']
        else:
            manifest = {k: self.manifest[k] for k in ('data', 'data_sha256')}
            manifest['format'] = before.get('format', FORMAT)
        if has_changed or not before:
            self.folder.metrics.unlink(missing_ok=True)
        if has_changed and stage != FIRST:
            folder.forget_fit()
        if context.progress:
            self._announcer.announce(
                stage, recommender, context.device, split.train, task, model
            )

        names = {'model': recommender.name, 'model_code': recommender.code}
        own = {'settings': settings, 'settings_from': recommender.origins}
        folder.write_manifest(names | manifest | own)
        if not folder.data.exists():
            if stage == FIRST and self._fold and self._fold.log is not None:
                disk.save_tensors(self._fold.log.to_dict(), folder.events)
            disk.save_tensors(recommender.to_save(split, task).to_dict(), folder.data)
        is_large = isinstance(self._fold, Fold) and len(self._fold.log) > LARGE
        if is_large and self.folder.events.exists():
            self._fold = None  # A training has better uses for its memory.

    def _resume(self, recommender: Recommender, given: Settings) -> dict[str, Any]:
        """Returns the saved manifest, or {} for a new run."""
        folder = self.folder
        if not (folder.is_taken() or folder.manifest.exists()):
            return {}
        saved, asked = folder.read_manifest(), recommender.configured(given)
        for stage in folder.finished_stages():
            folder.stage(stage).verify()
        try:
            self.recommender = asked.resumed(saved)
        except ValueError as error:
            if not folder.is_taken():  # It has no epoch to lose.
                return {}
            raise InputError(f"Cannot resume '{folder.path}': {error}") from None
        return saved

    def _check_forgotten(self, count: int) -> None:
        """No file says who a run has forgotten, only how many."""
        if self.folder.data.exists():
            ids = self.folder.read_log().ids(0) if self._forget else ()
            agrees = self._forget.isdisjoint(ids)
        else:
            agrees = len(self._forget) == count
        if not agrees:
            raise InputError(
                f"Cannot resume '{self.folder.path}': it was begun with other users to "
                "'forget' (--forget)"
            )

    def _read(self) -> tuple[Data, EventLog | None]:
        """Returns the data, and the log that a warm start appends it to."""
        old, recommender = None, self.recommender
        if self.start is not None:
            is_cut = self.folder.data.exists()
            old = (self.folder if is_cut else RunFolder(self.start.path)).read_log()
        task, settings = recommender.cls.task, recommender.settings
        is_by_graph = self._saved and migrate.hashes_graph(self._saved)
        read = self._source.read_graph if is_by_graph else self._source.read
        return read(task, settings, recommender.given, old), old

    def _cut(self, data: Data, old: EventLog | None) -> Fold | GivenFold:
        """Cuts the data, and works out the settings that have waited for it."""
        asked = self.recommender
        if self._origin and self.start and old is not None:
            if self._saved:  # A resumed run has decided everything.
                asked = replace(asked, given=asked.settings)
            drops = self._origin.get('drop_missing', False)
            fold, decided, self._origin['scores'] = continued_fold(
                asked, self._source, data, self.start, old, drops, self._forget
            )
        else:
            task = asked.cls.task
            fold, decided = self._source.fold(task, data, asked.settings, asked.given)
        self._fold = fold
        self._first = self._view(fold, TRAIN)
        if not self._saved:
            if 'scored_users' in asked.settings.keys() - asked.given.keys():
                usual = self._source.scored_users(data)
                decided = decided | {
                    'scored_users': asked.settings['scored_users'] or usual
                }
            asked = replace(asked, settings=asked.settings | as_saved(decided))
            self.recommender = asked.sized(self._first, self.start)
        return fold

    def _load_cut(self, data: Data) -> Fold | GivenFold:
        self._fold, self._first = self._saved_fold(data), self.folder.read_split()
        return self._fold

    def _saved_fold(self, data: Data | None = None) -> Fold | GivenFold:
        task, settings = self.recommender.cls.task, self.recommender.settings
        with warnings.catch_warnings(action='ignore'):
            if self.folder.events.exists() and not isinstance(data, Split):
                return cut(task, self.folder.read_log(), settings)[0]
            fold = GivenFold({TRAIN: self.folder.read_split()})
            if data is not None and (isinstance(data, Split) or fold.has_labels):
                return self._source.fold(task, data, settings, settings)[0]
        return fold

    def _view(self, fold: Fold | GivenFold, learned: int) -> Split:
        split = fold.view(learned)
        return self.start.marked(split) if self.start else split


def _spilling_for(data: Data | None) -> AbstractContextManager:
    return spilling(len(data) if isinstance(data, EventLog) else 0)


def _warm_start(origin: dict[str, Any], recommender: Recommender) -> WarmStart:
    """A task that is cut anew starts from the fit that has not learned held-out
    rows."""
    if not (task := recommender.cls.task).takes_warm_start:
        raise InputError(f'{recommender.name} cannot take a warm start')
    stage = None if task.target == 'items' else FIRST
    find = cache(lambda: find_fit(RunFolder(origin['run']), stage))
    return WarmStart(origin['run'], find, origin['freeze'])
