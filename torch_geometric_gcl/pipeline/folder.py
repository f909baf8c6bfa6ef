"""The files of a run. `docs/runs.md` describes the format."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from torch_geometric_gcl import __version__
from torch_geometric_gcl._utils import checksums, disk
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.protocol import FIRST_RELEASE

FORMAT = 2
LOCK = '.lock'
PARTIAL = re.compile(r'.*\.(pt|json)(\.\w{8})?\.partial')  # What a kill leaves.


class RunFolder:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.manifest = self.path / 'run.json'
        self.checksums = self.path / checksums.NAME
        self.data = self.path / 'data.pt'
        self.checkpoint = self.path / 'checkpoint.pt'
        self.metrics = self.path / 'metrics.json'
        self.baseline = self.path / 'baseline.json'
        self.trials = self.path / 'trials.json'
        self.running_trial = self.path / 'trials' / 'running.json'

    @property
    def refit(self) -> 'RunFolder':
        return RunFolder(self.path / 'refit')

    @property
    def winner(self) -> 'RunFolder':
        """The run that Auto ends with."""
        return RunFolder(self.path / 'winner')

    def trial(self, number: int) -> Path:
        return self.path / 'trials' / f'{number:d}.pt'

    def read_trials(self) -> list[dict[str, Any]]:
        return disk.load_json(self.trials) if self.trials.exists() else []

    def serving(self) -> 'RunFolder':
        """The finished run within this one whose model is served, or else this one."""
        for inner in (self.winner, self.refit):
            if self.metrics.exists() and inner.metrics.exists():
                return inner.serving()
        return self

    def files(self) -> set[Path]:
        """All but the lock, unfinished writes, and the note of a first trial."""
        found = {*self.path.iterdir()} if self.path.is_dir() else set()
        if (trials := self.trial(1).parent).is_dir():
            found = found - {trials} | {*trials.iterdir()} - {self.running_trial}
        return {x for x in found if x.name != LOCK and not PARTIAL.fullmatch(x.name)}

    def is_taken(self) -> bool:
        """Whether it holds more than a run that has not finished an epoch."""
        unstarted = {self.checksums, self.manifest, self.data}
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
        """Of a folder that is not taken."""
        for file in (self.data, self.manifest, self.checksums):
            file.unlink(missing_ok=True)
        shutil.rmtree(self.trial(1).parent, ignore_errors=True)

    def write_manifest(self, entries: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for file in self.path.iterdir():
            if PARTIAL.fullmatch(file.name):
                file.unlink()
        manifest = {'format': FORMAT, 'version': __version__, **entries}
        if manifest['format'] > 1 and not self.checksums.exists():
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
                raise ValueError(f"'{self.manifest}' is damaged: it lacks '{key}'")
            if manifest['format'] > FORMAT:
                raise ValueError(
                    f"'{self.path}' has format {manifest['format']}, and this release "
                    f'reads up to {FORMAT}: upgrade torch_geometric_gcl'
                )
        if manifest['format'] > 1 and not self.checksums.is_file():
            raise FileNotFoundError(f"'{self.path}' has lost its {checksums.NAME}")
        return disk.load_json(self.manifest)

    def verify(self) -> None:
        """Checks the scores too, which are otherwise read only when asked for, and that
        a finished run has all its files."""
        for file in (self.metrics, self.baseline, self.trials):
            if file.exists():
                disk.load_json(file)
        if self.metrics.exists() and self.checksums.exists():
            for name in checksums.read(self.checksums):
                if '/' not in name and not (self.path / name).exists():
                    raise FileNotFoundError(f"'{self.path}' has lost its {name}")

    def read_split(self) -> Split:
        """Format 1 ignored the weights of edges, and had its own rules for lists."""
        split = Split.from_dict(disk.load_tensors(self.data))
        if self.read_manifest()['format'] == 1:
            split.train.protocol = FIRST_RELEASE
            for graph in (graph for graph in split if graph is not None):
                for store in graph.edge_stores:
                    store.pop('edge_weight', None)
        return split
