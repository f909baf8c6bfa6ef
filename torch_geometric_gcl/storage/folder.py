"""The files of a run. `docs/runs.md` describes the format."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch_geometric_gcl._utils import checksums, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.version import __version__
from torch_geometric_gcl.data import EventLog, Split
from torch_geometric_gcl.data.frozen import freeze
from torch_geometric_gcl.storage import bundle, migrate

FORMAT = 5
FIRST = ''  # The first fit lies in the run's own folder, and each later one within it.
UNFINISHED = "'{}' has not finished an epoch yet: resume it (--resume)"
LOCK = '.lock'
PARTIAL = re.compile(
    r'.*\.(pt|json|npz|lock)(\.\w{8})?\.partial'
)  # A kill leaves these.


@dataclass(frozen=True)
class SavedFit:
    """Holds the files of a fitted model. `code` names its class, if that is not the
    zoo's."""

    name: str
    code: str | None
    settings: Settings
    folder: 'RunFolder'
    checkpoint: Path

    @cached_property
    def split(self) -> Split:
        split = self.folder.read_split()
        freeze(*split)
        return split


class RunFolder:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.manifest = self.path / 'run.json'
        self.checksums = self.path / checksums.NAME
        self.events = self.path / 'events.pt'
        self.data = self.path / 'data.pt'
        self.checkpoint = self.path / 'checkpoint.pt'
        self.metrics = self.path / 'metrics.json'
        self.baseline = self.path / 'baseline.json'
        self.timing = self.path / 'timing.json'
        self.lists = self.path / 'lists.pt'
        self.bundle = self.path / bundle.NAME
        self.trials = self.path / 'trials.json'
        self.running_trial = self.path / 'trials' / 'running.json'

    def stage(self, name: str) -> 'RunFolder':
        """Returns the folder of one of the run's fits."""
        return RunFolder(
            migrate.refit_path(self.path) if name == 'refit' else self.path / name
        )

    def finished_stages(self) -> list[str]:
        """The first fit counts from its first epoch on. The last of these is served."""
        later = stages_of(self.read_manifest())[1:]
        return [FIRST, *(name for name in later if self.stage(name).metrics.exists())]

    def saved_fit(self, outer: 'RunFolder | None' = None) -> SavedFit:
        """A fit without graphs of its own has those of the `outer` folder."""
        manifest, folder = self.read_manifest(), self if self.data.exists() else outer
        if folder is None:
            raise FileNotFoundError(UNFINISHED.format(self.path))
        names = manifest['model'], manifest.get('model_code')
        return SavedFit(*names, manifest['settings'], folder, self.checkpoint)

    def forget_fit(self) -> None:
        """Deletes what was learned here, and keeps the graphs."""
        for file in (self.metrics, self.checkpoint, *self.path.glob('member-*.pt')):
            file.unlink(missing_ok=True)

    @property
    def winner(self) -> 'RunFolder':
        """Returns the folder of the model that Auto has chosen."""
        return RunFolder(self.path / 'winner')

    def trial(self, number: int) -> Path:
        return self.path / 'trials' / f'{number:d}.pt'

    def read_trials(self) -> list[dict[str, Any]]:
        return disk.load_json(self.trials) if self.trials.exists() else []

    def files(self) -> set[Path]:
        """Lists all but the lock, unfinished writes, and the note of a first trial."""
        found = {*self.path.iterdir()} if self.path.is_dir() else set()
        if (trials := self.trial(1).parent).is_dir():
            found = found - {trials} | {*trials.iterdir()} - {self.running_trial}
        return {x for x in found if x.name != LOCK and not PARTIAL.fullmatch(x.name)}

    def is_taken(self) -> bool:
        """Returns whether it holds more than a run that has not finished an epoch."""
        unstarted = {self.checksums, self.manifest, self.events, self.data}
        if self.path.is_file() or (files := self.files()) - unstarted:
            return True
        try:
            return bool(files) and not (
                {x.name for x in files}
                <= {checksums.NAME, *checksums.read(self.checksums)}
            )
        except (OSError, ValueError):  # They are someone else's files.
            return True

    def refuse_if_taken(self) -> None:
        if self.is_taken():
            raise FileExistsError(
                f"'{self.path}' already exists: resume it (--resume), or choose "
                'another folder (--out)'
            )

    def clear(self) -> None:
        """Deletes the files of a run that has finished no epoch."""
        for file in (self.data, self.events, self.manifest, self.checksums):
            file.unlink(missing_ok=True)
        shutil.rmtree(self.trial(1).parent, ignore_errors=True)

    def write_manifest(self, entries: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for file in self.path.iterdir():
            if PARTIAL.fullmatch(file.name):
                file.unlink()
        manifest = {'format': FORMAT, 'version': __version__, **entries}
        if migrate.has_checksums(manifest) and not self.checksums.exists():
            disk.save_checksums({}, self.checksums)
        disk.save_json(manifest, self.manifest)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise FileNotFoundError(f"'{self.path}' is not a run: it has no run.json")
        manifest = disk.load_json(self.manifest, verifies=False)
        kinds = {'format': int, 'model': str, 'data_sha256': str, 'settings': dict}
        for key, kind in kinds.items():
            if not isinstance(manifest, dict) or not isinstance(
                manifest.get(key), kind
            ):
                raise InputError(f"'{self.manifest}' is damaged: it lacks '{key}'")
            if manifest['format'] > FORMAT:
                raise InputError(
                    f"'{self.path}' has format {manifest['format']}, and this release "
                    f'reads up to {FORMAT}: upgrade torch_geometric_gcl'
                )
        if migrate.has_checksums(manifest) and not self.checksums.is_file():
            raise FileNotFoundError(f"'{self.path}' has lost its {checksums.NAME}")
        return migrate.upgrade_manifest(disk.load_json(self.manifest), self.path)

    def verify(self) -> None:
        """Checks the files that are otherwise read only when asked for, and that a
        finished run has all its files."""
        for file in (self.metrics, self.baseline, self.timing, self.trials):
            if file.exists():
                disk.load_json(file)
        for file in (self.lists, self.bundle):
            if file.exists():
                with file.open('rb') as content:
                    checksums.verify(file, content)
        if not (self.metrics.exists() and self.checksums.exists()):
            return
        refit = self.stage('refit')
        for name in checksums.read(self.checksums):
            file, top = self.path / name, name.partition('/')[0]
            is_spent = top == 'trials' or file.name in ('metrics.json', 'baseline.json')
            is_pending = file.parent == refit.path and not refit.metrics.exists()
            if top != 'trials' and not (self.path / top).exists():
                raise FileNotFoundError(f"'{self.path}' has lost its {top}")
            if not (is_spent or is_pending or file.exists()):
                raise FileNotFoundError(f"'{self.path}' has lost its {name}")

    def read_split(self) -> Split:
        split = Split.from_dict(disk.load_tensors(self.data))
        return migrate.upgrade_split(split, self.read_manifest(), self.data)

    def read_log(self) -> EventLog:
        if self.events.exists():
            return EventLog.from_dict(disk.load_tensors(self.events))
        return migrate.event_log(self.read_split())


def scored_by(manifest: dict[str, Any]) -> dict[str, str]:
    """Returns the fit that scores each part. Unless it is recorded, that is the
    first."""
    return manifest.get('scored_by', {'valid': FIRST, 'test': FIRST})


def stages_of(manifest: dict[str, Any]) -> list[str]:
    """Returns the fits of a run, in order."""
    is_planned = {
        'test': scored_by(manifest)['test'] == 'test',
        'refit': manifest.get('refit'),
    }
    return [FIRST, *(name for name in is_planned if is_planned[name])]
