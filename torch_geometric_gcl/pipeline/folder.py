"""The files of a run. `docs/runs.md` describes the format."""

import os
from itertools import count
from pathlib import Path
from typing import Any

from torch_geometric_gcl import _files
from torch_geometric_gcl._version import __version__
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.protocol import FIRST_RELEASE

FORMAT = 2


class RunFolder:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.manifest = self.path / 'run.json'
        self.data = self.path / 'data.pt'
        self.checkpoint = self.path / 'checkpoint.pt'
        self.metrics = self.path / 'metrics.json'
        self.baseline = self.path / 'baseline.json'
        self.trials = self.path / 'trials.json'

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
        return _files.load_json(self.trials) if self.trials.exists() else []

    def serving(self) -> 'RunFolder':
        """The finished run within this one whose model is served, or else this one."""
        for inner in (self.winner, self.refit):
            if self.metrics.exists() and inner.metrics.exists():
                return inner.serving()
        return self

    def is_taken(self) -> bool:
        """Whether anything but an unfinished write is in the way."""
        return self.path.exists() and (
            not self.path.is_dir()
            or any(file.suffix != '.partial' for file in self.path.iterdir())
        )

    def write_manifest(self, entries: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = {'format': FORMAT, 'version': __version__, **entries}
        _files.save_json(manifest, self.manifest)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise FileNotFoundError(f"'{self.path}' is not a run: it has no run.json")
        manifest = _files.load_json(self.manifest)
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
        return manifest

    def read_split(self) -> Split:
        """Format 1 ignored the weights of edges, and had its own rules for lists."""
        split = Split.from_dict(_files.load_tensors(self.data))
        if self.read_manifest()['format'] == 1:
            split.train.protocol = FIRST_RELEASE
            for graph in (graph for graph in split if graph is not None):
                for store in graph.edge_stores:
                    store.pop('edge_weight', None)
        return split


def default_folder(model: str, data: str, resume: bool) -> RunFolder:
    """The first free one of `runs/<model>-<data>`, `...-2`, and so on; to
    resume, the last taken one."""
    stem = f'runs/{model.lower()}-{data}'
    folders = (RunFolder(stem if n == 1 else f'{stem}-{n}') for n in count(1))
    last = folder = next(folders)
    while folder.is_taken():
        last, folder = folder, next(folders)
    return last if resume else folder
