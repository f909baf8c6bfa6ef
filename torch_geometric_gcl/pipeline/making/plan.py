"""What is settled before a training: its folder, settings, split and first weights."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl import _check, _files
from torch_geometric_gcl.models import ZOO, Model, RankingModel
from torch_geometric_gcl.pipeline import parts
from torch_geometric_gcl.pipeline.answering.run import build
from torch_geometric_gcl.pipeline.folder import RunFolder, default_folder
from torch_geometric_gcl.pipeline.making.source import Source, fingerprint, make_split
from torch_geometric_gcl.pipeline.making.warm_start import WarmStart
from torch_geometric_gcl.pipeline.settings import (
    DEFAULTS,
    GIVEN,
    Settings,
    as_saved,
    describe_origins,
    layers,
    merge,
)
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.seeding import seeded

MAY_CHANGE = ('epochs', 'patience')  # When a run is resumed.


class Plan:
    """Takes the arguments of `train`. Nothing is written before `write`."""

    def __init__(
        self,
        cls: type[Model],
        source: Source,
        given: Settings,
        out: str | Path | None,
        resume: bool,
        warm_start: str | Path | None,
        freeze: bool,
    ) -> None:
        name, given = cls.__name__, as_saved(given)
        chosen = layers(cls, source.presets, given)
        folder = (
            default_folder(name, source.label, resume)
            if out is None
            else RunFolder(out)
        )
        origin: dict[str, Any] | None = None
        if warm_start:
            origin = {'run': str(Path(warm_start).resolve()), 'freeze': freeze}
        if _check.flag('freeze', freeze) and not warm_start:
            raise ValueError("'freeze' (--freeze) goes only with a warm start")
        saved = _saved_manifest(folder, resume, name, given, chosen[DEFAULTS])
        origin = saved.get('warm_start') if saved else origin

        warm = None
        if origin and (origin['freeze'] or not folder.checkpoint.exists()):
            warm = WarmStart(origin['run'], cls)
            chosen[f"'{warm_start}'"] = warm.settings()
        if saved:  # No preset may reach it: those can have changed.
            chosen = {'the saved run': saved['settings']}
        chosen.pop(GIVEN, None)
        settings, origins = merge(cls, chosen | {GIVEN: given})
        origins = saved.get('settings_from', origins)
        graph = source.read(cls.task, settings, given)
        digest = fingerprint(graph)
        if saved.get('data_sha256', digest) != digest:
            raise ValueError(
                f"Cannot resume '{folder.path}': it was trained with other data"
            )
        if folder.data.exists():
            self.split = folder.read_split()
        elif warm:
            self.split = warm.split(graph, settings)
        else:
            self.split = make_split(cls.task, graph, settings)

        generated = ' (generated data)' if source.dataset == 'demo' else ''
        title = f"{name} on {source.label}{generated}, into '{folder.path}'"
        self.lines = [title, describe_origins(origins)]
        self.folder, self.settings, self._cls = folder, settings, cls
        self._given, self._warm, self._freeze = (
            given,
            warm,
            bool(origin and origin['freeze']),
        )
        self._manifest = {
            'model': name,
            'model_code': None if cls in ZOO.values() else f'{cls.__module__}:{name}',
            'data': source.label,
            'data_sha256': digest,
            'settings': settings,
            'settings_from': origins,
            'warm_start': origin,
        }

    def start(
        self, device: torch.device | str
    ) -> tuple[RankingModel, Task, dict[str, Tensor]]:
        """The model with its first weights, its task, and the rows to freeze."""
        model, task = build(self._cls, self.split, self.settings, device)
        if fixed := self._given.keys() - self.settings.keys():
            raise ValueError(f"{self._cls.__name__} sets '{fixed.pop()}' itself")
        warm, self._warm = self._warm, None  # The old run can then be freed.
        with seeded(self.settings['seed'], epoch=0):
            old_rows = warm.load_into(model, self.split.train) if warm else {}
        return model, task, old_rows if self._freeze else {}

    def write(self) -> None:
        """The manifest comes first: with it, a folder can be resumed."""
        self.folder.write_manifest(self._manifest)
        if not self.folder.data.exists():
            _files.save_tensors(self.split.to_dict(), self.folder.data)
        self.folder.metrics.unlink(missing_ok=True)


def _saved_manifest(
    folder: RunFolder, resume: bool, model: str, given: Settings, defaults: Settings
) -> dict[str, Any]:
    """That of the run to resume; empty for a new one."""
    if not folder.is_taken():
        return {}
    if not resume:
        raise FileExistsError(
            f"'{folder.path}' already exists: resume it (--resume), or choose "
            'another folder (--out)'
        )
    saved = folder.read_manifest()
    before = (
        as_saved(defaults) | saved['settings']
    )  # Keywords may have been added since.
    changes = [
        f'{key}={before[key]!r}'
        for key, value in given.items()
        if key not in MAY_CHANGE and not parts.same(before[key], value)
    ]
    if saved['model'] != model:
        changes = [f'the model {saved["model"]}']
    if changes:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with {', '.join(changes)}"
        )
    return saved
