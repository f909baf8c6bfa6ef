"""Making Auto's trials: each once, and within the budget."""

import math
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from tqdm import tqdm

from torch_geometric_gcl._utils import devices, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.memory import is_out_of_memory
from torch_geometric_gcl._utils.terminal import visible
from torch_geometric_gcl.models import GraphFilter
from torch_geometric_gcl.ops.backends.buffers import release_spare
from torch_geometric_gcl.ops.backends.guarded import cause_of
from torch_geometric_gcl.recommenders.auto.budget import Budget
from torch_geometric_gcl.recommenders.auto.candidates import (
    GROWTH,
    Candidates,
    graph_of,
)
from torch_geometric_gcl.recommenders.auto.cells import member_cells, trial_cells
from torch_geometric_gcl.recommenders.auto.record import (
    FAILED,
    NO_MEMORY,
    NO_TIME,
    TOO_SLOW,
    Record,
    Trial,
    chosen_settings,
    score_of,
)
from torch_geometric_gcl.recommenders.base import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.blend.blend import BlendRecommender
from torch_geometric_gcl.recommenders.blend.selection import select_members
from torch_geometric_gcl.recommenders.costs import Cost
from torch_geometric_gcl.tasks.top_k import TopKTask
from torch_geometric_gcl.training.checkpoint import solve


class Trials:
    """Fits and scores what the search asks for, and enters it in the record.

    Attributes:
        fits: The fit of each model's best trial, if this process has made it.
    """

    def __init__(
        self,
        candidates: Candidates,
        record: Record,
        budget: Budget,
        context: FitContext,
        left_out: set[str],
    ) -> None:
        self.candidates, self.record = candidates, record
        self.fits: dict[str, Fit] = {}
        self._budget, self._context, self._left_out = budget, context, left_out
        self._bases: dict[tuple, Tensor] = {}  # The filters of one graph share an SVD.
        self._recalls: dict[int, Tensor] = {}  # Those of each user, by trial.

    def value(self, model: str, own: Settings) -> float:
        """Returns the validation score of these settings, or -1 if they have none."""
        if model in self._left_out:
            return -1
        trial = self._find(model, own)
        if trial is None:
            trial = self._attempt(model, own, lambda: self._make(model, own))
        return score_of(trial)

    def pass_over(self, model: str, own: Settings) -> None:
        """Notes that a trial would be too slow, unless it has been made."""
        if model not in self._left_out and self._find(model, own) is None:
            self._enter(_without_score(model, own, TOO_SLOW))

    def affords(self, model: str, own: Settings) -> bool:
        """Returns whether a trial has been made, or fits in its family's budget."""
        if self._find(model, own) is not None:
            return True
        made = (x for x in self.record.of(model) if x['valid'] is not None)
        planned = [*(trial['settings'] for trial in made), own]
        work = sum(
            self.candidates.work(model, settings, planned[:n])
            for n, settings in enumerate(planned)
        )
        return self._budget.admits(model, work, self.candidates.cost(model, own))

    def blend(self, members: list[Trial], needed: Collection[str]) -> None:
        """Tries the blend of earlier trials, without those that add nothing and are
        not `needed`. The first has what is popular, which a new user needs."""
        if not any(self.record.of('Blend')) and 'Blend' not in self._left_out:
            self._attempt('Blend', {}, lambda: self._make_blend(members, needed))

    def is_as_good(self, trial: Trial, best: Trial) -> bool:
        """Returns whether the best trial leads it by no more than one standard error
        of the users' gains."""
        if best is trial or score_of(best) <= 0:
            return True
        ahead, behind = self._recall(best), self._recall(trial)
        error = (ahead - behind).std(correction=0) / len(ahead) ** 0.5
        return bool(1 - score_of(trial) / score_of(best) <= error / ahead.mean())

    def _find(self, model: str, own: Settings) -> Trial | None:
        """Returns the trial of these settings, however they are spelled."""
        wanted = self.candidates.settings(model, own)
        for trial in self.record.of(model):
            if self.candidates.settings(model, trial['settings']) == wanted:
                return trial
        return None

    def _attempt(self, model: str, own: Settings, make: Callable[[], Trial]) -> Trial:
        """Makes a trial, or notes why it has failed. The failure ends the search if
        there would be no answer at all, or if it is the device's."""
        try:
            return make()
        except (ArithmeticError, MemoryError, RuntimeError) as error:
            is_broken = isinstance(error, torch.AcceleratorError)
            device = torch.device(self._context.device)
            if not self.record.trials or is_broken or devices.is_poisoned(device):
                raise
            if is_out_of_memory(error):
                note = NO_MEMORY
            elif isinstance(error, FloatingPointError):
                note = 'diverged'
            else:
                note = FAILED + cause_of(error)
        release_spare()
        return self._enter(_without_score(model, own, note))

    def _obstacle(self, model: str, own: Settings, work: float) -> str | None:
        """Returns why a trial is not made, if there is a reason."""
        settings, costs = self.candidates.settings(model, own), self.candidates.costs
        if GROWTH * costs.items > settings.get('max_items', math.inf):
            return 'too many items'
        if self.record.best(model) is None and not self.affords(model, own):
            return TOO_SLOW
        if not costs.fits(model, settings, self._context.device):
            return NO_MEMORY
        has_time = self._has_time(work, self.candidates.cost(model, own))
        return None if has_time else NO_TIME

    def _has_time(self, work: float, cost: Cost) -> bool:
        best = self.record.best()
        return self._budget.has_time(work, cost, _summed([best]) if best else cost)

    def _make(self, model: str, own: Settings) -> Trial:
        start, split = time.perf_counter(), self.candidates.split
        earlier = [trial['settings'] for trial in self.record.of(model)]
        work = self.candidates.work(model, own, earlier)
        obstacle = self._obstacle(model, own, work) if self.record.trials else None
        if obstacle is not None:
            return self._enter(_without_score(model, own, obstacle))

        candidate = self.candidates.recommender(model, own)
        file = self.record.begin(model, own)
        context = self._context.child(file, callbacks=(), progress=False)
        with self._showing(model):
            tuned = candidate.tuned_quickly(split, context.device)
            fit = self._with_basis(tuned).fit(split, context)
            valid = self._validate(fit, self.record.next_number)
        self._keep_basis(fit)
        if valid > score_of(self.record.best(model)):
            self.fits[model] = fit
            if not fit.has_loop:
                solve(file, fit.model)
        self._budget.observe(work, time.perf_counter() - start)

        before = candidate.settings
        half_lives = {k: x for k, x in tuned.settings.items() if x != before[k]}
        trial = Trial(model=model, settings=own, valid=valid, seconds=0.0)
        trial['cost'] = self.candidates.cost(model, own)
        trial['chosen'] = fit.chosen | half_lives
        if half_lives:
            trial['half_lives'] = half_lives
        return self._finish(trial, start)

    def _make_blend(self, members: list[Trial], needed: Collection[str]) -> Trial:
        start, split = time.perf_counter(), self.candidates.split
        cost = _summed(members)
        work = 2 * cost.per_user * self.candidates.sample + 0.5 * len(members)
        if not self._has_time(work, cost):
            return self._enter(_without_score('Blend', {}, NO_TIME))
        with self._showing('Blend', len(members) + 3) as bar:
            blend = self._blend_of(members)
            fit = blend.joined([*map(self._fit_of, members)], split)
            examples = blend.collect(fit, 'valid')
            bar.update()
            stay = {0, *(n for n, x in enumerate(members) if x['model'] in needed)}
            seed, device = blend.settings['seed'], fit.model.device
            found = select_members(examples, fit.task, stay, seed, device, bar.update)
            adds = {
                x['model']: gain for x, gain in zip(members, found.gains, strict=True)
            }
            members = [members[n] for n in found.members]
            for model in adds.keys() - {trial['model'] for trial in members}:
                del self.fits[model]
            if len(members) < 2 and not self.candidates.is_by_time:
                note = f'nothing adds to {members[0]["model"]}'
                return self._enter(_without_score('Blend', {}, note) | {'adds': adds})
            examples = examples.of_members(found.members)
            fits = [*map(self._fit_of, members)]
            if len(members) < len(adds):
                blend = self._blend_of(members)
                fit = blend.joined(fits, split, fit.task)
            fit = blend.taught(fit, [member.chosen for member in fits], examples)

        own, self.fits['Blend'] = _blending(members), fit
        solve(self.record.begin('Blend', own), fit.model)
        recall_file = self.record.recall_file(self.record.next_number)
        disk.save_tensors({'recall': found.recall}, recall_file)
        trial = Trial(model='Blend', settings=own, valid=found.value, seconds=0.0)
        return self._finish(trial | {'adds': adds, 'cost': _summed(members)}, start)

    def _with_basis(self, candidate: Recommender) -> Recommender:
        """Lends a filter the SVD of an earlier one, if that has enough columns."""
        basis = self._bases.get(graph_of(candidate.settings))
        if candidate.cls is not GraphFilter or basis is None:
            return candidate
        rank = candidate.settings['rank']
        if rank > basis.size(1):
            return candidate
        return replace(candidate, solved={'filter.basis': basis[:, :rank]})

    def _keep_basis(self, fit: Fit) -> None:
        """Keeps a new SVD, and the one before it, since a climb steps back once."""
        if not isinstance(fit.model, GraphFilter):
            return
        key, basis = graph_of(fit.recommender.settings), fit.model.filter.basis
        if key not in self._bases or basis.size(1) > self._bases[key].size(1):
            self._bases = dict([*self._bases.items()][-1:]) | {key: basis}

    def _blend_of(self, members: list[Trial]) -> BlendRecommender:
        recommender = self.candidates.recommender('Blend', _blending(members))
        return cast(BlendRecommender, recommender)

    def _fit_of(self, trial: Trial) -> Fit:
        """Returns the fit of a model's best trial. It is loaded if the search has been
        resumed since."""
        model = trial['model']
        if model not in self.fits:
            candidate = self.candidates.recommender(model, chosen_settings(trial))
            file = self.record.folder.trial(trial['number'])
            split = self.candidates.split
            self.fits[model] = candidate.load(split, file, self._context.device)
        return self.fits[model]

    def _validate(self, fit: Fit, number: int) -> float:
        metrics, recall = cast(TopKTask, fit.task).validate_by_user(fit.model)
        self._recalls[number] = recall
        return metrics[fit.task.monitor]

    def _recall(self, trial: Trial) -> Tensor:
        number = trial['number']
        if self.record.recall_file(number).exists():
            return disk.load_tensors(self.record.recall_file(number))['recall']
        if number not in self._recalls:
            self._validate(self._fit_of(trial), number)
        return self._recalls[number]

    def _showing(self, model: str, steps: int = 1) -> tqdm:
        """Shows on a terminal which trial is running."""
        is_hidden = None if self._context.progress else True
        return tqdm(None, f'Trying {model}', steps, leave=False, disable=is_hidden)

    def _finish(self, trial: Trial, start: float) -> Trial:
        chosen = chosen_settings(trial)
        trial['all_settings'] = self.candidates.settings(trial['model'], chosen)
        trial['number'] = self.record.next_number
        trial['seconds'] = time.perf_counter() - start
        return self._enter(trial)

    def _enter(self, trial: Trial) -> Trial:
        self.record.add(trial)
        if self._context.progress:
            tqdm.write(visible('  '.join(trial_cells(trial))), file=sys.stderr)
            for name, gain, fate in member_cells(trial):
                tqdm.write(f'  {name} adds {gain}, and is {fate}', file=sys.stderr)
        return trial


def _without_score(model: str, own: Settings, note: str) -> Trial:
    return Trial(model=model, settings=own, valid=None, seconds=0.0, note=note)


def _blending(members: list[Trial]) -> Settings:
    return {'members': {trial['model']: chosen_settings(trial) for trial in members}}


def _summed(trials: list[Trial]) -> Cost:
    return Cost(*map(sum, zip(*(trial['cost'] for trial in trials), strict=True)))
