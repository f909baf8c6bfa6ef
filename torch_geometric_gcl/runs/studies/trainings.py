"""Tuning and training one row of a comparison, or finding its finished runs."""

import copy
import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from torch_geometric_gcl._utils import own_code
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.source import FoldSource
from torch_geometric_gcl.runs.studies.search_space import Space
from torch_geometric_gcl.runs.studies.tuning import NothingToTune, tune
from torch_geometric_gcl.runs.studies.variants import SCORING, Variant
from torch_geometric_gcl.runs.training import train
from torch_geometric_gcl.settings.layers import GIVEN, LOOP
from torch_geometric_gcl.settings.parts import OwnPart
from torch_geometric_gcl.storage.folder import RunFolder

CODE = 'code_sha256'  # A run's manifest has this hash of the code that has made it.


@dataclass(frozen=True)
class Trainings:
    """Makes the runs of one fold.

    Attributes:
        suffix: What tells this fold's folders from the others'.
        base: The settings that have cut the fold, and that score it.
        decided: Those of them that the data already has.
        shared: The settings that were given for all rows.
        options: The device, and whether to show progress.
    """

    data: FoldSource
    folder: Path
    suffix: str
    base: Settings
    decided: Settings
    shared: Settings
    options: Settings

    def tuned(
        self, variant: Variant, trials: int, space: Space | None
    ) -> tuple[Variant, int]:
        """Returns the row with its best settings, and the trials that it has had."""
        if trials and not variant.runs and not variant.recommender.searches:
            name = f'{variant.stem}-tune-{trials}{self.suffix}-{_code(variant)[:8]}'
            given = self._given(variant, self.base['seed'])
            with suppress(NothingToTune), self._quietly(variant):
                options: Settings = self.options | {'resume': True, 'trials': trials}
                if space is not None:
                    own = variant.recommender.defaults()
                    options['space'] = {k: x for k, x in space.items() if k in own}
                found = tune(
                    variant.model, self.data, out=self.folder / name, **given, **options
                )
                return variant._replace(given=found.settings), found.num_trials
        return variant, 0

    def runs(self, variant: Variant, seeds: int, trials: int) -> Iterator[Run]:
        """A run that other code has made stays, and this one gets another folder."""
        data, stem = (
            copy.copy(self.data),
            variant.stem + f'-tuned-{trials}' * bool(trials),
        )
        data.stamp = {CODE: (code := _code(variant))}
        for seed in range(self.base['seed'], self.base['seed'] + seeds):
            saved = RunFolder(path := self.folder / f'{stem}-{seed}{self.suffix}')
            if saved.manifest.is_file() and saved.read_manifest().get(CODE) != code:
                path = path.with_name(f'{path.name}-{code[:8]}')
            given = self._given(variant, seed)
            _check_same_choices(RunFolder(path), given | self.decided)
            with self._quietly(variant):
                options: Settings = self.options | {'resume': True}
                run = train(variant.model, data, out=path, **given, **options)
            yield run
            if not run.fit.has_loop:
                return

    def _given(self, variant: Variant, seed: int) -> Settings:
        given = variant.given | {x: self.base[x] for x in SCORING if x in self.base}
        return {k: x for k, x in given.items() if k not in self.decided} | {
            'seed': seed
        }

    @contextmanager
    def _quietly(self, variant: Variant) -> Iterator[None]:
        """A shared setting is for the models that take it."""
        with warnings.catch_warnings():
            if not LOOP & variant.given.keys() - self.shared.keys():
                warnings.filterwarnings(
                    'ignore', '.* has no (training loop|fast recipe)'
                )
            yield


def _code(variant: Variant) -> str:
    """A part's text has its settings, and names any class of the user's within it."""
    found: list = [*variant.recommender.configured(variant.given).own_classes()]
    for text in (x for x in variant.given.values() if isinstance(x, OwnPart)):
        found.append(text.part if inspect.isfunction(text.part) else type(text.part))
        for module, name in re.findall(r'([\w.]+):(\w+)', text):
            found.append(getattr(sys.modules.get(module), name, object))
    return own_code.digest(found)


def _check_same_choices(folder: RunFolder, given: Settings) -> None:
    """Resuming would keep a setting that this call no longer gives."""
    if folder.manifest.is_file():
        saved = folder.read_manifest()
        before = saved.get('settings_from', {}).get(GIVEN, [])
        dropped = [key for key in before if key not in given]
        minutes = saved['settings'].get('minutes')
        if folder.metrics.exists() and given.get('minutes', minutes) != minutes:
            dropped.append('minutes')  # A search that has ended does not go on.
        if dropped:
            raise InputError(
                f"'{folder.path}' was trained with its own '{dropped[0]}': give that "
                'again, or choose another folder (--out)'
            )
