"""Auto's trials: each is made once, within the time, and kept in the run's folder."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from torch import Tensor

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.models import ZOO, GraphFilter
from torch_geometric_gcl.recommenders.base import (
    Fit,
    FitContext,
    OutOfTime,
    Recommender,
)
from torch_geometric_gcl.recommenders.blend import BlendRecommender, adapter_of
from torch_geometric_gcl.recommenders.costs import Cost, Costs
from torch_geometric_gcl.settings.layers import TABLE
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.checkpoint import solve
from torch_geometric_gcl.transforms.attributes import table_weights

Trial = dict[str, Any]

SAMPLE = 16_000  # About so many validation pairs make every choice.
MARGIN = 1.25  # Each estimate of a time is stretched by this.
NO_TIME = 'no time'  # A resumed search may have more.


def candidate_of(name: str) -> Recommender:
    return adapter_of(check.lookup('model', name, ZOO))


def trial_cells(trial: Trial) -> list[str]:
    """Returns a trial's model, score, seconds and settings as text."""
    settings = trial['settings']
    if 'members' in settings:
        settings = dict(zip(settings['members'], settings['shares'], strict=True))
    score = trial['note'] if trial['valid'] is None else f'{trial["valid"]:.4f}'
    shown = ' '.join(f'{k}={value}'.replace(' ', '') for k, value in settings.items())
    return [trial['model'], score, f'{trial["seconds"]:.1f}s', shown]


class Trials:
    """The candidates get the settings that Auto was given, and never the test split.

    Attributes:
        table_weights: The weights of the item table that are left to the search.
    """

    def __init__(
        self, auto: Recommender, task: Task, folder: RunFolder, context: FitContext
    ) -> None:
        self.seconds = 60 * auto.settings['minutes']
        self._folder, self._context = folder, context
        self._split = task.split._replace(test=None, known=None)
        graphs = task.split._replace(train=task.graph)
        self.costs = Costs(graphs, task.edge_type, context.device)
        self.table_weights = [
            k for k in table_weights(task.split.train) if k not in auto.given
        ]
        users, pairs = self.costs.held_out['valid'], task.targets['valid'].size(1)
        self._final_users = users + (self.costs.held_out['test'] or users)
        self._users = min(
            auto.settings['valid_users'] or -(-users * SAMPLE // pairs), users
        )
        self._shared = auto.given | {'valid_users': self._users}
        self.done = [t for t in folder.read_trials() if t.get('note') != NO_TIME]
        self._bases: dict[tuple, Tensor] = {}  # The filters of one graph share an SVD.

    def best(self, model: str | None = None) -> Trial | None:
        """A tie goes to the earlier trial, which is the simpler."""
        scored = [
            t
            for t in self.done
            if t['valid'] is not None and model in (None, t['model'])
        ]
        return max(scored, key=lambda trial: trial['valid'], default=None)

    def spent(self, model: str) -> float:
        return sum(trial['seconds'] for trial in self.done if trial['model'] == model)

    def candidate(self, model: str, own: Settings) -> Recommender:
        recommender = candidate_of(model)
        given = {k: v for k, v in self._shared.items() if k in recommender.defaults()}
        return recommender.configured(given | own).sized(self._split).with_settings({})

    def settings_of(self, model: str, own: Settings) -> Settings:
        return self.candidate(model, own).settings

    def find(self, model: str, own: Settings) -> Trial:
        """Returns the trial of these settings, however they are spelled, or {}."""
        wanted = self.settings_of(model, own)
        same = (
            t
            for t in self.done
            if t['model'] == model and self.settings_of(model, t['settings']) == wanted
        )
        return next(same, {})

    def value(self, model: str, own: Settings) -> float:
        """Returns the validation score of these settings, or -1 if they have none."""
        trial = self.find(model, own) or self._make(model, own)
        return -1 if trial['valid'] is None else trial['valid']

    def skip(self, model: str, own: Settings, why: str) -> Trial:
        trial = {
            'model': model,
            'settings': own,
            'valid': None,
            'seconds': 0.0,
            'note': why,
        }
        return trial if trial in self.done else self._record(trial)

    def blend(self, members: list[Trial]) -> None:
        """Tries the blend of earlier trials, without those that get no share."""
        if self.best('Blend') is not None:
            return
        cost = _summed(members)
        if not self._has_time(2 * cost.per_user * self._users + 1, cost):
            self.skip('Blend', {}, NO_TIME)
            return
        start = time.perf_counter()
        shares = [round(x, 2) for x in self._blended(members, None).chosen['shares']]
        members = [trial for trial, share in zip(members, shares, strict=True) if share]
        if len(members) < 2:
            self.skip('Blend', {}, f'{members[0]["model"]} alone is best')
            return
        fit = self._blended(members, shares := [share for share in shares if share])
        own, cost = _blending(members, shares), _summed(members)
        solve(self._start('Blend', own), fit.model)
        valid = fit.task.validate(fit.model)[fit.task.monitor]
        self._finish(
            {'model': 'Blend', 'settings': own, 'valid': valid, 'cost': cost}, start
        )

    def save_winner(self) -> None:
        best, outer = self.best(), self._folder.read_manifest()
        assert best is not None
        entries = {'model': best['model'], 'settings': best['all_settings']}
        self._folder.winner.write_manifest(
            entries | {k: outer[k] for k in ('data', 'data_sha256')}
        )

    def _blended(self, members: list[Trial], shares: list[float] | None) -> Fit:
        blend = cast(
            BlendRecommender, self.candidate('Blend', _blending(members, shares))
        )
        fits = [
            self.candidate(t['model'], _chosen(t)).load(
                self._split, self._folder.trial(t['number']), self._context.device
            )
            for t in members
        ]
        return blend.of_fits(fits, self._split)

    def _make(self, name: str, own: Settings) -> Trial:
        candidate, start = self.candidate(name, own), time.perf_counter()
        cost, key = (
            self.costs.of(name, candidate.settings),
            tuple(map(candidate.settings.get, TABLE)),
        )
        basis = self._bases.get(key) if name == 'GraphFilter' else None
        shares_svd = basis is not None and candidate.settings['rank'] <= basis.size(1)
        work = cost.total(self._users) - cost.fit * shares_svd
        if self.done and not self._has_time(work, cost):
            return self.skip(name, own, NO_TIME)

        def watch(record: dict[str, Any]) -> None:
            """Stops a training early rather than overrun."""
            spent = Cost(record['epoch'] * record['seconds'], cost.per_user)
            if not self._has_time(record['seconds'], spent):
                raise OutOfTime

        def lend_basis(_: Task, model: Any) -> None:
            if basis is not None and shares_svd:
                model.filter.basis.copy_(basis[:, : model.filter.basis.size(1)])

        file = self._start(name, own)
        context = self._context.child(file, on_ready=lend_basis, callbacks=[watch])
        try:
            fit = candidate.fit(self._split, replace(context, progress=False))
        except OutOfTime:
            fit = candidate.load(self._split, file, context.device)
        except FloatingPointError:
            return self.skip(name, own, 'diverged')
        if isinstance(fit.model, GraphFilter) and not shares_svd:
            latest = dict([*self._bases.items()][-1:])  # A climb steps back only once.
            self._bases = latest | {key: fit.model.filter.basis}
        fitted, best = time.perf_counter(), self.best(name)
        valid = fit.task.validate(fit.model)[fit.task.monitor]
        per_user = min((time.perf_counter() - fitted) / self._users, 4 * cost.per_user)
        if not fit.has_loop and (best is None or valid > best['valid']):
            solve(file, fit.model)
        cost = Cost(max(fitted - start, cost.fit * shares_svd), per_user)
        trial = {'model': name, 'settings': own, 'valid': valid, 'cost': cost}
        return self._finish(trial | {'chosen': fit.chosen}, start)

    def _has_time(self, seconds: float, cost: Cost) -> bool:
        """Returns whether there is time for so much more work, and then to finish with
        a model of this cost, or with the best so far."""
        best, refits = self.best(), self._context.num_refits
        finishing = max(
            refits * 1.15 * fit + per_user * self._final_users
            for fit, per_user in (cost, best['cost'] if best else cost)
        )
        writing = (1 + refits) * self.costs.of('Popularity', {}).total(
            self._final_users
        )
        spent = time.perf_counter() - self._context.started
        return spent + MARGIN * (seconds + finishing + writing) < self.seconds

    def _number(self) -> int:
        return 1 + max((trial.get('number', 0) for trial in self.done), default=0)

    def _start(self, model: str, own: Settings) -> Path:
        """Returns the next trial's file, which stays if that very trial was killed."""
        file = self._folder.trial(self._number())
        file.parent.mkdir(exist_ok=True)
        running = self._folder.running_trial
        if not running.exists() or disk.load_json(running) != [model, own]:
            file.unlink(missing_ok=True)
            disk.save_json([model, own], running)
        return file

    def _finish(self, trial: Trial, start: float) -> Trial:
        trial['all_settings'] = self.settings_of(trial['model'], _chosen(trial))
        trial |= {'number': self._number(), 'seconds': time.perf_counter() - start}
        self._record(trial)
        for other in self.done:  # Only the best of each model can be needed again.
            if 'number' in other and other is not self.best(other['model']):
                self._folder.trial(other['number']).unlink(missing_ok=True)
        return trial

    def _record(self, trial: Trial) -> Trial:
        self.done.append(trial)
        disk.save_json(self.done, self._folder.trials)
        if self._context.progress:
            print(*trial_cells(trial), sep='  ', file=sys.stderr)
        return trial


def _chosen(trial: Trial) -> Settings:
    """Returns a trial's settings, with the epochs that validation has chosen."""
    return trial['settings'] | trial.get('chosen', {})


def _blending(members: list[Trial], shares: list[float] | None) -> Settings:
    return {'members': {t['model']: _chosen(t) for t in members}, 'shares': shares}


def _summed(trials: list[Trial]) -> Cost:
    return Cost(*map(sum, zip(*(trial['cost'] for trial in trials), strict=True)))
