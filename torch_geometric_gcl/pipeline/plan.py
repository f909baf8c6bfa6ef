"""What is settled before a training: its folder, settings, split and first weights."""

from pathlib import Path
from typing import Any

from torch import Tensor

from torch_geometric_gcl import _check, _files
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.folder import RunFolder, default_folder
from torch_geometric_gcl.pipeline.run import Run
from torch_geometric_gcl.pipeline.settings import Settings, as_saved, resolve
from torch_geometric_gcl.pipeline.source import Source, fingerprint, make_split
from torch_geometric_gcl.pipeline.warm_start import WarmStart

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
        settings = resolve(cls, source.dataset, given)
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
        saved = _saved_manifest(folder, resume, name, given)
        origin = saved.get('warm_start') if saved else origin

        warm = None
        if origin and (origin['freeze'] or not folder.checkpoint.exists()):
            same = RunFolder(origin['run']).read_manifest()['model'] == name
            warm = WarmStart(Run.load(origin['run'], model=cls if same else None), cls)
            settings |= warm.settings()
        settings |= saved.get('settings', {}) | given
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
        self.title = f"{name} on {source.label}{generated}, into '{folder.path}'"
        self.folder, self.settings = folder, settings
        self._warm, self._freeze = warm, bool(origin and origin['freeze'])
        self._manifest = name, source.label, digest, settings, origin

    def start(self, model: Model) -> dict[str, Tensor]:
        """Gives `model` the weights of any warm start. Returns the rows to freeze."""
        warm, self._warm = self._warm, None  # The old run can then be freed.
        old_rows = warm.load_into(model, self.split.train) if warm else {}
        return old_rows if self._freeze else {}

    def write(self) -> None:
        """The manifest comes first: with it, a folder can be resumed."""
        self.folder.write_manifest(*self._manifest)
        if not self.folder.data.exists():
            _files.save_tensors(self.split.to_dict(), self.folder.data)
        self.folder.metrics.unlink(missing_ok=True)


def _saved_manifest(
    folder: RunFolder, resume: bool, model: str, given: Settings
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
    changes = [
        f'{key}={saved["settings"].get(key)!r}'
        for key, value in given.items()
        if key not in MAY_CHANGE and saved['settings'].get(key) != value
    ]
    if saved['model'] != model:
        changes = [f'the model {saved["model"]}']
    if changes:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with {', '.join(changes)}"
        )
    return saved
