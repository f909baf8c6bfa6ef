"""Auto's trials: each is made once, within the time, and kept in the run's folder."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl.data import target_edge_type
from torch_geometric_gcl.models import ZOO, Blend, GraphFilter, RankingModel
from torch_geometric_gcl.pipeline.answering.run import build, learning_graph
from torch_geometric_gcl.pipeline.answering.scores import trial_cells
from torch_geometric_gcl.pipeline.making.costs import Cost, Costs
from torch_geometric_gcl.pipeline.making.fitting import choose_shares, fit
from torch_geometric_gcl.pipeline.making.members import given_to
from torch_geometric_gcl.pipeline.making.plan import Plan
from torch_geometric_gcl.pipeline.making.sizes import settled
from torch_geometric_gcl.pipeline.settings import TABLE, Settings, resolve
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.checkpoint import load_best, solve
from torch_geometric_gcl.transforms.attributes import table_weights

Trial = dict[str, Any]

SAMPLE = 16_000  # About so many validation pairs make every choice.
MARGIN = 1.25  # On each estimate of a time.
NO_TIME = 'no time'  # A resumed search may have more.


class OutOfTime(Exception):
    pass


class Trials:
    """`num_fits` is how often the winner will be fitted again, and `parts` are those
    that it will be scored on. The test split is not here."""

    def __init__(
        self,
        plan: Plan,
        device: torch.device | str,
        started: float,
        num_fits: int,
        parts: list[str],
        progress: bool,
    ) -> None:
        self.seconds = 60 * check.positive('minutes', plan.settings['minutes'])
        self._deadline, self._num_fits = started + self.seconds, num_fits
        self._folder, self._device, self._progress = plan.folder, device, progress
        self._split = plan.split._replace(test=None, known=None)
        graph = learning_graph(GraphFilter, plan.split.train, plan.settings)
        self.costs = Costs(plan.split._replace(train=graph), plan.settings, device)
        #: The weights of the item table that are left to the search.
        self.table_weights = [
            k for k in table_weights(plan.split.train) if k not in plan.given
        ]
        self._final_users = sum(self.costs.held_out[part] for part in parts)
        key = target_edge_type(plan.split.train, plan.settings['edge_type'])
        assert plan.split.valid is not None
        pairs = plan.split.valid[key].edge_label_index.size(1)
        users = self.costs.held_out['valid']
        self._users = min(
            plan.settings['valid_users'] or -(-users * SAMPLE // pairs), users
        )
        self._shared = plan.given | {'valid_users': self._users}
        self.done: list[Trial] = [
            t for t in plan.folder.read_trials() if t.get('note') != NO_TIME
        ]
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

    def all_settings(self, model: str, own: Settings) -> Settings:
        cls, given = given_to({'model': model} | own, self._shared)
        return settled(cls, resolve(cls, None, given), given, None, self._split)

    def find(self, model: str, own: Settings) -> Trial:
        """The trial of these settings, however they are spelled, or an empty one."""
        wanted = self.all_settings(model, own)
        same = (
            t
            for t in self.done
            if t['model'] == model and self.all_settings(model, t['settings']) == wanted
        )
        return next(same, {})

    def value(self, model: str, own: Settings) -> float:
        """The validation score of these settings, or -1 if they have none."""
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
        start, (blend, task) = time.perf_counter(), self._blended(members, None)
        choose_shares(blend, task)
        shares = [round(share, 2) for share in blend.shares.tolist()]
        members = [trial for trial, share in zip(members, shares, strict=True) if share]
        if len(members) < 2:
            self.skip('Blend', {}, f'{members[0]["model"]} alone is best')
            return
        shares = [share for share in shares if share]
        blend, task = self._blended(members, shares)
        own, cost = self._blending(members, shares), _summed(members)
        solve(self._start('Blend', own), blend)
        valid = task.validate(blend.serve())[task.monitor]
        self._finish(
            {'model': 'Blend', 'settings': own, 'valid': valid, 'cost': cost}, start
        )

    @staticmethod
    def chosen(trial: Trial) -> Settings:
        """With the epochs that validation has chosen."""
        return trial['settings'] | trial.get('chosen', {})

    def _blending(self, members: list[Trial], shares: list[float] | None) -> Settings:
        return {
            'members': {t['model']: self.chosen(t) for t in members},
            'shares': shares,
        }

    def _blended(
        self, members: list[Trial], shares: list[float] | None
    ) -> tuple[Blend, Task]:
        own = self._blending(members, shares)
        blend, task = build(
            Blend, self._split, self.all_settings('Blend', own), self._device
        )
        assert isinstance(blend, Blend)
        for member, trial in zip(blend.members, members, strict=True):
            load_best(self._folder.trial(trial['number']), member)  # type: ignore[arg-type]
        return blend, task

    def _make(self, name: str, own: Settings) -> Trial:
        settings, start = self.all_settings(name, own), time.perf_counter()
        cost = self.costs.of(name, settings)
        shares_svd = name == 'GraphFilter' and settings['rank'] <= self._basis(
            settings
        ).size(1)
        if self.done and not self._has_time(
            cost.total(self._users) - cost.fit * shares_svd, cost
        ):
            return self.skip(name, own, NO_TIME)
        model, task = build(ZOO[name], self._split, settings, self._device)
        file, chosen = self._start(name, own), {}
        if model.is_trainable():
            try:
                chosen = {'epochs': self._train(model, task, settings, file, cost)}
            except FloatingPointError:
                return self.skip(name, own, 'diverged')
        else:
            self._solve(model, settings)
        fitted, best = time.perf_counter(), self.best(name)
        valid = task.validate(model.serve())[task.monitor]
        per_user = (time.perf_counter() - fitted) / self._users
        if not model.is_trainable() and (best is None or valid > best['valid']):
            solve(file, model)
        cost = Cost(
            max(fitted - start, cost.fit * shares_svd), min(per_user, 4 * cost.per_user)
        )
        trial = {
            'model': name,
            'settings': own,
            'valid': valid,
            'cost': cost,
            'chosen': chosen,
        }
        return self._finish(trial, start)

    def _train(
        self,
        model: RankingModel,
        task: Task,
        settings: Settings,
        file: Path,
        cost: Cost,
    ) -> int:
        """Returns the best epoch. It stops early rather than overrun."""

        def watch(record: dict[str, Any]) -> None:
            spent = Cost(record['epoch'] * record['seconds'], cost.per_user)
            if not self._has_time(record['seconds'], spent):
                raise OutOfTime

        with suppress(OutOfTime):
            fit(model, task, settings, file, progress=False, callbacks=[watch])
        return load_best(file, model).best_epoch

    def _basis(self, settings: Settings) -> Tensor:
        return self._bases.get(tuple(map(settings.get, TABLE)), torch.empty(0, 0))

    def _solve(self, model: RankingModel, settings: Settings) -> None:
        known = self._basis(settings)
        basis = model.filter.basis if isinstance(model, GraphFilter) else None
        if basis is not None and 0 < basis.size(1) <= known.size(1):
            basis.copy_(known[:, : basis.size(1)])
        model.solve()
        if basis is not None and basis.size(1) > known.size(1):
            latest = dict([*self._bases.items()][-1:])  # A climb steps back only once.
            self._bases = latest | {tuple(map(settings.get, TABLE)): basis}

    def _has_time(self, seconds: float, cost: Cost) -> bool:
        """For so much more work, and then for finishing with a model of this cost, or
        with the best so far."""
        best = self.best()
        finishing = max(
            self._num_fits * 1.15 * fit + per_user * self._final_users
            for fit, per_user in (cost, best['cost'] if best else cost)
        )
        writing = (1 + self._num_fits) * self.costs.of('Popularity', {}).total(
            self._final_users
        )
        return (
            time.perf_counter() + MARGIN * (seconds + finishing + writing)
            < self._deadline
        )

    def _number(self) -> int:
        return 1 + max((trial.get('number', 0) for trial in self.done), default=0)

    def _start(self, model: str, own: Settings) -> Path:
        """The file for the next trial's state, kept if that very trial was killed."""
        file = self._folder.trial(self._number())
        file.parent.mkdir(exist_ok=True)
        running = self._folder.running_trial
        if not running.exists() or disk.load_json(running) != [model, own]:
            file.unlink(missing_ok=True)
            disk.save_json([model, own], running)
        return file

    def _finish(self, trial: Trial, start: float) -> Trial:
        trial['all_settings'] = self.all_settings(trial['model'], self.chosen(trial))
        trial |= {'number': self._number(), 'seconds': time.perf_counter() - start}
        self._record(trial)
        for other in self.done:  # Only the best of each model can be needed again.
            if 'number' in other and other is not self.best(other['model']):
                self._folder.trial(other['number']).unlink(missing_ok=True)
        return trial

    def _record(self, trial: Trial) -> Trial:
        self.done.append(trial)
        disk.save_json(self.done, self._folder.trials)
        if self._progress:
            print(*trial_cells(trial), sep='  ', file=sys.stderr)
        return trial


def _summed(trials: list[Trial]) -> Cost:
    return Cost(*map(sum, zip(*(trial['cost'] for trial in trials), strict=True)))
