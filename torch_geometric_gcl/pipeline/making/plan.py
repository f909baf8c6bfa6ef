"""What is settled before a training: its folder, settings, split and first weights."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check, devices, disk
from torch_geometric_gcl.data import target_edge_type
from torch_geometric_gcl.models import ZOO, Blend, Model, RankingModel
from torch_geometric_gcl.pipeline import parts
from torch_geometric_gcl.pipeline.answering.run import build
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.pipeline.folder import FORMAT, RunFolder
from torch_geometric_gcl.pipeline.making.fitting import LOOP, learns
from torch_geometric_gcl.pipeline.making.limits import check_not_overshot, check_sizes
from torch_geometric_gcl.pipeline.making.members import nested
from torch_geometric_gcl.pipeline.making.refit import whole_split
from torch_geometric_gcl.pipeline.making.sizes import settled
from torch_geometric_gcl.pipeline.making.source import Source, fingerprint, make_split
from torch_geometric_gcl.pipeline.making.warm_start import WarmStart
from torch_geometric_gcl.pipeline.settings import (
    DEFAULTS,
    GIVEN,
    SAMPLING,
    TABLE,
    Layers,
    Settings,
    as_saved,
    describe_origins,
    has_fast_recipe,
    layers,
    merge,
)
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.seeding import seeded

WARM = 'the warm start'
MAY_CHANGE = ('epochs', 'patience')  # When a run is resumed.


class Plan:
    """Takes the arguments of `train`. Nothing is written before `write`."""

    is_inner = False  # Whether another run has chosen its settings.

    def __init__(
        self,
        cls: type[Model],
        source: Source,
        given: Settings,
        out: str | Path,
        resume: bool,
        warm_start: str | Path | None,
        freeze: bool,
        refit: bool = False,
        drop_missing: bool = False,
    ) -> None:
        given = {k: v for k, v in given.items() if k != 'preset' or v}
        name, given = cls.__name__, as_saved(nested(cls, given))
        chosen = layers(cls, source.presets, given)
        folder = RunFolder(out)
        origin: dict[str, Any] | None = None
        if warm_start:
            origin = {'run': str(Path(warm_start).resolve()), 'freeze': freeze}
            origin['drop_missing'] = drop_missing
        for flag, value in (('freeze', freeze), ('drop_missing', drop_missing)):
            if check.flag(flag, value) and not warm_start:
                raise ValueError(
                    f"'{flag}' (--{flag.replace('_', '-')}) goes only with a warm start"
                )
        saved = _saved_manifest(folder, resume, cls, given, chosen[DEFAULTS])
        if not saved:
            folder.clear()
        origin = saved.get('warm_start') if saved else origin

        warm = None
        if origin and (origin['freeze'] or not folder.checkpoint.exists()):
            warm = WarmStart(origin['run'], cls)
            chosen = _after_warm_start(chosen, f"'{warm_start}'", warm)
        if saved:
            settings, origins = _resumed(cls, saved, given)
            given = {
                k: settings[k] for k in origins.get(GIVEN, ()) if cls is Auto
            } | given
        else:
            chosen.pop(GIVEN)  # It goes last.
            settings, origins = merge(cls, chosen | {GIVEN: given})
            settings = warm.with_members(settings, given) if warm else settings
        old = saved.get('settings', settings)
        self._is_stale = (
            issubclass(cls, Blend) and settings['members'] != old['members']
        )
        graph = source.read(cls.task, settings, given)
        digest = fingerprint(graph)
        if saved.get('data_sha256', digest) != digest:
            raise ValueError(
                f"Cannot resume '{folder.path}': it was trained with other data"
            )
        if folder.data.exists():
            self.split = folder.read_split()
        elif warm and origin:
            drops = origin.get('drop_missing', False)
            split = warm.log.split(cls.task, graph, settings, given, drops)
            self.split, refit = (
                warm.log.with_new_mask(split),
                refit or warm.log.needs_refit,
            )
        else:
            self.split = make_split(cls.task, graph, settings)

        if not saved:
            settings = settled(cls, settings, given, source.presets, self.split)
        key = target_edge_type(self.split.train, settings.get('edge_type'))
        if warm and not saved:
            share = float(self.split.train[key].new_mask.float().mean())
            settings |= (short := warm.shortened(settings, given, share))
            origins = {k: [x for x in v if x not in short] for k, v in origins.items()}
            origins.setdefault(WARM, []).extend(short)
            origins = {name: keys for name, keys in origins.items() if keys}
        refit = check.flag('refit', refit) or saved.get('refit', False)
        self.whole = (
            whole_split(cls.task, graph, self.split, settings) if refit else None
        )
        self.has_own_test = (
            isinstance(graph, HeteroData) and 'edge_label_index' in graph[key]
        )
        self.source, self.origin = source.as_split(self.split), origin
        generated = ' (generated data)' if source.dataset == 'demo' else ''
        title = f"{name} on {source.label}{generated}, into '{folder.path}'"
        self.lines = [title, describe_origins(origins)]
        self.folder, self.settings, self._cls = folder, settings, cls
        self.given, self._warm = given, warm
        self._freeze = bool(origin and origin['freeze'])
        self._manifest = {
            'format': saved.get('format', FORMAT),
            'model': name,
            'model_code': None if cls in ZOO.values() else f'{cls.__module__}:{name}',
            'data': source.label,
            'data_sha256': digest,
            'settings': settings,
            'settings_from': origins,
            'warm_start': origin,
            'refit': refit,
        }

    def start(
        self, device: torch.device | str
    ) -> tuple[RankingModel, Task, dict[str, Tensor]]:
        """The model with its first weights, its task, and the rows to freeze."""
        check_sizes(self.settings, self.split, device)
        self.lines += [] if self.is_inner else devices.idle_gpu(device)
        model, task = build(self._cls, self.split, self.settings, device)
        if fixed := self.given.keys() - self.settings.keys():
            raise ValueError(f"{self._cls.__name__} sets '{fixed.pop()}' itself")
        if self.folder.checkpoint.exists():  # Before the scores are given up.
            disk.load_tensors(self.folder.checkpoint)
        if not self.is_inner:
            check_not_overshot(self.folder, self.settings, task)
            self._warn_of_unused(model)
        warm, self._warm = self._warm, None  # The old run can then be freed.
        with seeded(self.settings['seed'], epoch=0):
            old_rows = (
                warm.load_into(model, self.split.train, self.settings) if warm else {}
            )
        if self._freeze and not model.is_trainable():
            raise ValueError(
                f"{self._cls.__name__} has no table of its own to 'freeze'"
            )
        return model, task, old_rows if self._freeze else {}

    def _warn_of_unused(self, model: RankingModel) -> None:
        name, loss = self._cls.__name__, getattr(model, 'ranking_loss', None)
        if not learns(model):
            unused, cause = LOOP, 'has no training loop'
        elif not getattr(loss, 'needs_negatives', True):
            unused, cause = SAMPLING, f'draws no negatives under {loss}'
        else:
            unused, cause = set(), ''
        if names := [repr(key) for key in self.given if key in unused]:
            warnings.warn(
                f'{name} {cause}, so it does not use {", ".join(names)}', stacklevel=4
            )
        if not hasattr(self.split.train, 'item_table'):
            for key in self.given.keys() & TABLE:
                warnings.warn(f"'{key}' has no effect without 'items'", stacklevel=4)
        elif not (
            isinstance(model, Blend)
            or (getattr(model, 'takes_attributes', False) and TABLE[0] in self.settings)
        ):
            self.lines.append(f'{name} does not learn from the item table')
        if (
            self.given.get('preset') == 'fast'
            and model.is_trainable()
            and not has_fast_recipe(self._cls)
        ):
            warnings.warn(
                f'{name} has no fast recipe, and takes its usual preset', stacklevel=4
            )

    def write(self) -> None:
        """The manifest comes first: with it, a folder can be resumed."""
        self.folder.metrics.unlink(missing_ok=True)
        if self._is_stale:  # The blend's; its members go on from their own.
            self.folder.checkpoint.unlink(missing_ok=True)
        self.folder.write_manifest(self._manifest)
        if not self.folder.data.exists():
            disk.save_tensors(self.split.to_dict(), self.folder.data)


def _resumed(
    cls: type[Model], saved: dict[str, Any], given: Settings
) -> tuple[Settings, dict[str, list[str]]]:
    """No preset may reach a saved run, since presets change."""
    old = saved['settings']
    settings = old | given
    if issubclass(cls, Blend):  # The saved members agree with any given, and are whole.
        longer = {k: settings[k] for k in MAY_CHANGE if settings[k] != old[k]}
        settings['members'] = {k: own | longer for k, own in old['members'].items()}
    return settings, saved.get('settings_from', {})


def _after_warm_start(chosen: Layers, name: str, warm: WarmStart) -> Layers:
    """The old run's settings stand in for a preset, unless one is asked for."""
    given = chosen[GIVEN]
    if 'preset' in given:
        chosen = {DEFAULTS: chosen[DEFAULTS]} | {name: warm.split_settings()} | chosen
    elif warm.is_same_model:
        usual = as_saved(chosen[DEFAULTS])
        unusual = {k: v for k, v in warm.settings().items() if v != usual.get(k, ...)}
        chosen = {DEFAULTS: chosen[DEFAULTS], name: unusual}
    else:
        chosen = chosen | {name: warm.settings()}
    own: Settings = {'spectral_start': 0.0}
    if warm.width and 'embedding_dim' in chosen[DEFAULTS]:
        own['embedding_dim'] = warm.width
    return chosen | {GIVEN: given, WARM: own}


def _agrees(name: str, saved: Any, given: Any) -> bool:
    if name != 'members' or not isinstance(given, dict):
        return parts.same(saved, given)
    return list(saved) == list(given) and all(
        saved[label].get(key) == value
        for label in given
        for key, value in given[label].items()
    )


def _saved_manifest(
    folder: RunFolder,
    resume: bool,
    cls: type[Model],
    given: Settings,
    defaults: Settings,
) -> dict[str, Any]:
    """That of the run to resume; empty for a new one."""
    if not resume:
        folder.refuse_if_taken()
    if not resume or not (folder.is_taken() or folder.manifest.exists()):
        return {}
    saved = folder.read_manifest()
    folder.verify()
    # Keywords may have been added since it was saved.
    before = as_saved(defaults) | saved['settings']
    free = ('minutes',) if cls is Auto else MAY_CHANGE
    changes = [
        f'{key}={before[key]!r}'
        for key, value in given.items()
        if key not in free and not _agrees(key, before[key], value)
    ]
    if saved['model'] != cls.__name__:
        changes = [f'the model {saved["model"]}']
    if changes and not folder.is_taken():  # It has no epoch to lose.
        return {}
    if changes:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with {', '.join(changes)}"
        )
    return saved
