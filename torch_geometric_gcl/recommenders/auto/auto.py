import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import PositiveFloat

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.config import Config, Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.recommenders.auto.budget import Budget
from torch_geometric_gcl.recommenders.auto.candidates import Candidates, candidate_of
from torch_geometric_gcl.recommenders.auto.record import Record
from torch_geometric_gcl.recommenders.auto.search import SIMPLEST_FIRST, search
from torch_geometric_gcl.recommenders.auto.trials import Trials
from torch_geometric_gcl.recommenders.base import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.settings.layers import GIVEN
from torch_geometric_gcl.settings.sizes import check_sizes
from torch_geometric_gcl.storage.folder import UNFINISHED, RunFolder, SavedFit
from torch_geometric_gcl.tasks import Task


class AutoConfig(Config):
    minutes: PositiveFloat = 20.0
    """A cap on the time that Auto takes. The default is 20."""
    without: Sequence[str] | str = ()
    """Models that Auto does not try, as EASE,SoftmaxGCL."""

    @property
    def left_out(self) -> set[str]:
        names = (
            self.without.split(',') if isinstance(self.without, str) else self.without
        )
        tried = {name: name for name in SIMPLEST_FIRST[1:]}
        return {check.lookup('model to leave out', x.strip(), tried) for x in names}


class Auto(Recommender):
    """Fits candidates, and returns the fit of the simplest that validates as well as
    any. After a warm start it does not search, but goes on with the model that the old
    run serves."""

    may_change, searches = ('minutes',), True
    name, code = 'Auto', None

    def defaults(self) -> Settings:
        return super().defaults() | AutoConfig.defaults() | {'skip_crawlers': True}

    def configured(
        self,
        given: Settings,
        dataset: str | None = None,
        start: WarmStart | None = None,
    ) -> Recommender:
        _ = AutoConfig.of(given).left_out
        if start is None:
            return super().configured(given, dataset)
        if start.fit.code or start.fit.name not in ZOO:
            raise InputError(
                f"Auto can go on only from a run of the zoo, not '{start.path}'"
            )
        return candidate_of(start.fit.name).configured(
            _for_a_model(given), dataset, start
        )

    def resumed(self, manifest: dict[str, Any]) -> Recommender:
        if manifest.get('warm_start') and manifest['model'] in ZOO:
            model = candidate_of(manifest['model']).configured(_for_a_model(self.given))
            return model.resumed(manifest)
        auto = super().resumed(
            manifest
        )  # The candidates get what was first given, too.
        given = {key: auto.settings[key] for key in auto.origins.get(GIVEN, ())}
        return replace(auto, given=given | self.given)

    def nearest_counts(self) -> set[int]:
        if 'MultiViewGCL' in AutoConfig.of(self.settings).left_out:
            return set()
        return candidate_of('MultiViewGCL').configured({}).nearest_counts()

    def fit(self, split: Split, context: FitContext) -> Fit:
        refuse_several('Auto')
        if split.valid is None:
            raise InputError("Auto chooses on validation: raise 'valid_ratio'")
        check_sizes(self.settings, split, context.device)
        assert context.checkpoint is not None
        folder, task = RunFolder(context.checkpoint.parent), self.task_for(split)
        context.on_ready(task, None)
        made = None
        if not folder.winner.manifest.exists():  # Once it is saved, the choice stands.
            made = self._search(task, folder, context)
        saved = folder.winner.saved_fit(folder)
        winner = replace(candidate_of(saved.name), settings=saved.settings)
        trial = saved_fit(folder).checkpoint
        if folder.winner.data.exists():  # It has been begun on graphs of its own.
            split = saved.split
        elif trial.exists() and not saved.checkpoint.exists():
            disk.copy_tensors(trial, saved.checkpoint)
        if made is None:
            own = context.child(saved.checkpoint, saves_solved=True, progress=False)
            fit = winner.fit(split, own)
        else:  # Its trial's task has lacked the test split.
            fit = replace(made, recommender=winner, task=winner.task_for(split))
            fit.task.kept_lists = made.task.kept_lists
        shutil.rmtree(folder.trial(1).parent, ignore_errors=True)
        return fit

    def _search(self, task: Task, folder: RunFolder, context: FitContext) -> Fit | None:
        """Saves the winner. It returns its fit, unless an earlier process made that."""
        config, candidates = AutoConfig.of(self.settings), Candidates(self, task)
        budget, record = Budget.of(candidates, config.minutes, context), Record(folder)
        trials = Trials(candidates, record, budget, context, config.left_out)
        winner = search(trials)
        record.save_winner(winner)
        return trials.fits.get(winner['model'])


def saved_fit(folder: RunFolder) -> SavedFit:
    """Finds the model that was fitted in a folder. Until a search has saved its winner,
    the best trial so far answers."""
    if folder.read_manifest()['model'] != Auto.name:
        return folder.saved_fit()
    scored = [trial for trial in folder.read_trials() if trial['valid'] is not None]
    if not scored:
        raise FileNotFoundError(UNFINISHED.format(folder.path))
    best = max(scored, key=lambda trial: (trial.get('wins', False), trial['valid']))
    file = folder.trial(best['number'])
    if folder.winner.manifest.exists() and not file.exists():
        return folder.winner.saved_fit(folder)
    return SavedFit(best['model'], None, best['all_settings'], folder, file)


def _for_a_model(given: Settings) -> Settings:
    return {k: v for k, v in given.items() if k not in AutoConfig.model_fields}
