"""Opening the fits in a run's folder. No code that the folder names is ever run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models import BUILT_IN, Blend, Model
from torch_geometric_gcl.recommenders import Fit, recommender_of, saved_fit
from torch_geometric_gcl.recommenders.base import Device
from torch_geometric_gcl.settings.layers import as_saved, data_settings
from torch_geometric_gcl.settings.parts import is_part, same
from torch_geometric_gcl.storage.folder import RunFolder, SavedFit
from torch_geometric_gcl.storage.temporary import Files, TemporaryFolder, files_in
from torch_geometric_gcl.tasks import RankingTask

OwnModels = str | type[Model] | Sequence[str | type[Model]] | None


@dataclass
class Fits:
    """Opens each fit of a run once, with the `model` and `parts` of `open_fit`.

    Attributes:
        is_in_reach: Whether this process sees the folder that rank 0 has written.
    """

    folder: RunFolder
    device: Device
    model: OwnModels
    parts: Mapping[str, Any]
    opened: dict[str, Fit] = field(default_factory=dict)
    is_in_reach: bool = True

    def __call__(self, stage: str) -> Fit:
        if stage not in self.opened:
            if not self.is_in_reach:
                raise InputError(
                    f"This process cannot see '{self.folder.path}' of the first one, "
                    'and has trained on only some users: ask the run on rank 0'
                )
            saved = find_fit(self.folder, stage)
            self.opened[stage] = open_fit(saved, self.device, self.model, self.parts)
        return self.opened[stage]

    def __reduce__(self) -> tuple:
        """A pickle holds the files themselves, and so opens on any machine."""
        return _unpacked, (files_in(self.folder), self.device, self.model, self.parts)


def _unpacked(files: Files, *others: Any) -> Fits:
    return Fits(TemporaryFolder.holding(files), *others)


def find_fit(folder: RunFolder, stage: str | None = None) -> SavedFit:
    """Finds one of a run's fits, by default the one that it serves. Its settings say
    how the run has read and split its data."""
    settings = folder.read_manifest()['settings']
    own = folder.stage(folder.finished_stages()[-1] if stage is None else stage)
    folder.verify()
    own.verify()
    fit = saved_fit(own)
    names = data_settings(
        BUILT_IN[fit.name].task if fit.name in BUILT_IN else RankingTask
    )
    return replace(
        fit, settings=fit.settings | {k: settings[k] for k in names if k in settings}
    )


def open_fit(
    saved: SavedFit,
    device: Device,
    model: OwnModels,
    parts: Mapping[str, Any],
) -> Fit:
    """The user brings the `model` and the `parts` that were code of their own. For a
    blend, `model` may name its members."""
    named: list = [*model] if isinstance(model, list | tuple) else [model] * bool(model)
    classes = [recommender_of(entry).cls for entry in named]
    members = {
        cls.__name__: cls
        for cls in classes
        if 'members' in saved.settings and not issubclass(cls, Blend)
    }
    model = next((cls for cls in classes if cls.__name__ not in members), None)
    if not model and (saved.code or saved.name not in BUILT_IN):
        raise InputError(
            f"'{saved.folder.path}' holds {saved.code or saved.name}, a model of your "
            'own. Opening a run runs no code that it names, so give the class: '
            'model=..., or --model module:Class'
        )
    for name, part in (given := as_saved(dict(parts))).items():
        if not is_part(part) or not same(saved.settings.get(name), part):
            raise InputError(
                f"The run's '{name}' is {saved.settings.get(name)}, not {part}"
            )
    recommender = recommender_of(model or BUILT_IN[saved.name]).with_settings(
        saved.settings | given
    )
    if members:
        recommender = replace(recommender, classes=members)  # type: ignore[call-arg]
    return recommender.load(saved.split, saved.checkpoint, device)
