"""Auto's trials: each is made once, within the budget, and kept in the run's folder."""

import sys
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from torch import Tensor
from tqdm import tqdm

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.memory import headroom, is_out_of_memory
from torch_geometric_gcl.models import ZOO, GraphFilter
from torch_geometric_gcl.ops.backends.guarded import cause_of
from torch_geometric_gcl.ops.backends.library import release_spare
from torch_geometric_gcl.recommenders.auto.budget import Budget
from torch_geometric_gcl.recommenders.auto.cells import member_cells, trial_cells
from torch_geometric_gcl.recommenders.base import (
    Fit,
    FitContext,
    Recommender,
)
from torch_geometric_gcl.recommenders.blend.blend import BlendRecommender, adapter_of
from torch_geometric_gcl.recommenders.blend.examples import USERS
from torch_geometric_gcl.recommenders.blend.learning import learn
from torch_geometric_gcl.recommenders.blend.selection import select_members
from torch_geometric_gcl.recommenders.costs import START, Cost, Costs
from torch_geometric_gcl.settings.layers import TABLE
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.tasks.top_k import TopKTask
from torch_geometric_gcl.training.checkpoint import solve
from torch_geometric_gcl.transforms.attributes import table_weights

Trial = dict[str, Any]

SAMPLE = 16_000  # About so many validation pairs make every choice.
NO_TIME, NO_MEMORY = 'no time', 'no memory'  # A resumed search may have more.


def candidate_of(name: str) -> Recommender:
    return adapter_of(check.lookup('model', name, ZOO))


class Trials:
    """The candidates get the settings that Auto was given, and never the test split.

    Attributes:
        fixed: The names of those settings.
        table_weights: The weights of the item table that are left to the search.
        is_by_time: Whether the held-out rows follow all other rows.
        leaves_one_out: Whether they only follow their own users' rows.
        has_new_items: Whether the item table describes any that has no training row.
        has_relations: Whether the graph has any beside the target, or any vectors.
        offers_seen: Whether a list may hold items that its user has rows of.
    """

    def __init__(
        self,
        auto: Recommender,
        task: Task,
        folder: RunFolder,
        context: FitContext,
        left_out: set[str],
    ) -> None:
        self._folder, self._context, self._left_out = folder, context, left_out
        kind, settings = auto.settings['split'], auto.settings
        self.is_by_time, self.offers_seen = task.is_by_time, task.lists.offers_seen
        self.leaves_one_out = kind == 'leave-one-out'
        self._split = task.split._replace(test=None, known=None)
        in_graph = task.graph[task.edge_type].edge_index[1].cpu()
        self.has_new_items = bool((task.lists.item_count[in_graph] == 0).any())
        self._costs = Costs(task.split._replace(train=task.graph), task.edge_type)
        self.has_relations = self._costs.views > 0
        self.fixed = auto.given.keys()
        weights = table_weights(task.split.train)
        self.table_weights = [k for k in weights if k not in self.fixed]
        users, pairs = self._costs.held_out['valid'], task.targets['valid'].size(1)
        usual = USERS if self.is_by_time else -(-users * SAMPLE // pairs)
        self._users = min(settings['valid_users'] or usual, users)
        self._settings: dict[str, Settings] = {}
        self._shared = auto.given | {'valid_users': self._users, 'split': kind}
        self._budget = Budget(
            self._cost('SoftmaxGCL', {}),
            self._users,
            task.num_users,
            users + (self._costs.held_out['test'] or users),
            self._cost('Popularity', {}),
            60 * auto.settings['minutes'],
            context,
        )
        saved = folder.read_trials()
        self.done = [t for t in saved if t.get('note') not in (NO_TIME, NO_MEMORY)]
        self._bases: dict[tuple, Tensor] = {}  # The filters of one graph share an SVD.
        self._recalls: dict[int, Tensor] = {}  # Those of each user, by trial.

    def best(self, model: str | None = None) -> Trial:
        """Returns {} if none has a score. A tie goes to the earlier trial."""
        scored = (t for t in self._of(model) if t['valid'] is not None)
        return max(scored, key=lambda trial: trial['valid'], default={})

    def is_as_good(self, trial: Trial) -> bool:
        """Returns whether the best trial leads it by no more than one standard error
        of the users' gains."""
        if (best := self.best()) is trial or best['valid'] <= 0:
            return True
        ahead, behind = self._recall(best), self._recall(trial)
        error = (ahead - behind).std(correction=0) / len(ahead) ** 0.5
        return 1 - trial['valid'] / best['valid'] <= error / ahead.mean()

    def affords(self, model: str, own: Settings) -> bool:
        """Returns whether a trial has been made, or fits in its family's budget."""
        if self.find(model, own):
            return True
        earlier = [t['settings'] for t in self._of(model) if t['valid'] is not None]
        planned = [*earlier, own]
        work = sum(self._work(model, x, planned[:n]) for n, x in enumerate(planned))
        return self._budget.admits(model, work, self._cost(model, own))

    def candidate(self, model: str, own: Settings) -> Recommender:
        recommender = candidate_of(model)
        given = {k: v for k, v in self._shared.items() if k in recommender.defaults()}
        return recommender.configured(given | own).sized(self._split).with_settings({})

    def settings_of(self, model: str, own: Settings) -> Settings:
        if (key := repr((model, own))) not in self._settings:
            self._settings[key] = self.candidate(model, own).settings
        return self._settings[key]

    def find(self, model: str, own: Settings) -> Trial:
        """Returns the trial of these settings, however they are spelled, or {}."""
        wanted = self.settings_of(model, own)
        same = (
            t
            for t in self._of(model)
            if self.settings_of(model, t['settings']) == wanted
        )
        return next(same, {})

    def value(self, model: str, own: Settings) -> float:
        """Returns the validation score of these settings, or -1 if they have none."""
        if model in self._left_out:
            return -1
        trial = self.find(model, own) or self._attempt(model, own, self._make)
        return -1 if trial['valid'] is None else trial['valid']

    def skip(self, model: str, own: Settings, why: str, **more: Any) -> Trial:
        trial = {
            'model': model,
            'settings': own,
            'valid': None,
            'seconds': 0.0,
            'note': why,
            **more,
        }
        return trial if trial in self.done else self._record(trial)

    def blend(self, members: list[Trial], needed: Collection[str]) -> None:
        """Tries the blend of earlier trials, without those that add nothing and are
        not `needed`. The first has what is popular, which a new user needs."""
        if not self._of('Blend') and 'Blend' not in self._left_out:
            self._attempt('Blend', {}, lambda *_: self._make_blend(members, needed))

    def save_winner(self, winner: Trial) -> None:
        for trial in self.done:
            trial.pop('wins', None)
        winner['wins'], outer = True, self._folder.read_manifest()
        disk.save_json(self.done, self._folder.trials)
        entries = {'model': winner['model'], 'settings': winner['all_settings']}
        self._folder.winner.write_manifest(
            entries | {k: outer[k] for k in ('data', 'data_sha256')}
        )

    def _of(self, model: str | None) -> list[Trial]:
        return [trial for trial in self.done if model in (None, trial['model'])]

    def _cost(self, model: str, own: Settings) -> Cost:
        return self._costs.of(model, self.settings_of(model, own))

    def _work(self, model: str, own: Settings, earlier: list[Settings]) -> float:
        """A filter needs no SVD if an earlier one has had that of the same graph."""
        cost, now = self._cost(model, own), self.settings_of(model, own)
        is_solved = model == 'GraphFilter' and any(
            _graph_of(old) == _graph_of(now) and old['rank'] >= now['rank']
            for old in (self.settings_of(model, x) for x in earlier)
        )
        return cost._replace(fit=START if is_solved else cost.fit).total(self._users)

    def _has_time(self, work: float, cost: Cost) -> bool:
        return self._budget.has_time(work, cost, self.best().get('cost', cost))

    def _attempt(self, model: str, own: Settings, make: Callable[..., Trial]) -> Trial:
        """A trial that fails is noted, unless there would then be no answer at all."""
        try:
            return make(model, own)
        except (ArithmeticError, MemoryError, RuntimeError) as error:
            if not self.done:
                raise
            note = f'failed: {cause_of(error)}'
            note = 'diverged' if isinstance(error, FloatingPointError) else note
            note = NO_MEMORY if is_out_of_memory(error) else note
        release_spare()
        return self.skip(model, own, note)

    def _obstacle(self, name: str, own: Settings, work: float) -> str | None:
        settings, device = self.settings_of(name, own), self._context.device
        if self._costs.items > settings.get('max_items', self._costs.items):
            return 'too many items'
        if not self.best(name) and not self.affords(name, own):
            return 'too slow'
        if self._costs.least_bytes(name, settings) > headroom(device):
            return NO_MEMORY
        return None if self._has_time(work, self._cost(name, own)) else NO_TIME

    def _make(self, name: str, own: Settings) -> Trial:
        candidate, start = self.candidate(name, own), time.perf_counter()
        cost, key = self._cost(name, own), _graph_of(candidate.settings)
        work = self._work(name, own, [t['settings'] for t in self._of(name)])
        if self.done and (obstacle := self._obstacle(name, own, work)):
            return self.skip(name, own, obstacle)
        basis = self._bases.get(key) if name == 'GraphFilter' else None
        shares_svd = basis is not None and candidate.settings['rank'] <= basis.size(1)

        def lend_basis(_: Task, model: Any) -> None:
            if basis is not None and shares_svd:
                model.filter.basis.copy_(basis[:, : model.filter.basis.size(1)])

        file = self._start(name, own)
        context = self._context.child(file, on_ready=lend_basis, callbacks=())
        with self._showing(name):
            tuned = candidate.tuned(self._split, context.device)
            fit = tuned.fit(self._split, replace(context, progress=False))
            valid, best = self._validate(fit), self.best(name)
        before = candidate.settings
        half_lives = {k: x for k, x in tuned.settings.items() if x != before[k]}
        if isinstance(fit.model, GraphFilter) and not shares_svd:
            latest = dict([*self._bases.items()][-1:])  # A climb steps back only once.
            self._bases = latest | {key: fit.model.filter.basis}
        if not fit.has_loop and (not best or valid > best['valid']):
            solve(file, fit.model)
        self._budget.observe(work, time.perf_counter() - start)
        trial = {'model': name, 'settings': own, 'valid': valid, 'cost': cost}
        trial |= {'half_lives': half_lives} if half_lives else {}
        return self._finish(trial | {'chosen': fit.chosen | half_lives}, start)

    def _make_blend(self, members: list[Trial], needed: Collection[str]) -> Trial:
        cost, start = _summed(members), time.perf_counter()
        if not self._has_time(4 * cost.per_user * self._users + 2 * len(members), cost):
            return self.skip('Blend', {}, NO_TIME)
        with self._showing('Blend', len(members) + 3) as bar:
            fits, blend = [self._load(trial) for trial in members], self._blend(members)
            fit, seed = blend.joined(fits, self._split), blend.settings['seed']
            examples = blend.collect(fit, 'valid')
            bar.update()
            stay = {0, *(n for n, x in enumerate(members) if x['model'] in needed)}
            found = select_members(examples, fit.task, stay, seed, bar.update)
            adds = {t['model']: x for t, x in zip(members, found.gains, strict=True)}
            members = [members[n] for n in found.members]
            fits = [fits[n] for n in found.members]
            if len(members) < 2 and not self.is_by_time:
                why = f'nothing adds to {members[0]["model"]}'
                return self.skip('Blend', {}, why, adds=adds)
            learned = learn([examples.of_members(found.members)], seed)
        fit = (blend := self._blend(members)).joined(fits, self._split, fit.task)
        fit = blend.finished(fit, [member.chosen for member in fits], learned)
        solve(file := self._start('Blend', own := _blending(members)), fit.model)
        disk.save_tensors({'recall': found.recall}, _recall_file(file))
        trial = {'model': 'Blend', 'settings': own, 'valid': found.value, 'adds': adds}
        return self._finish(trial | {'cost': _summed(members)}, start)

    def _blend(self, members: list[Trial]) -> BlendRecommender:
        return cast(BlendRecommender, self.candidate('Blend', _blending(members)))

    def _showing(self, model: str, steps: int = 1) -> tqdm:
        """Shows on a terminal which trial is running."""
        is_hidden = None if self._context.progress else True
        return tqdm(None, f'Trying {model}', steps, leave=False, disable=is_hidden)

    def _load(self, trial: Trial) -> Fit:
        candidate = self.candidate(trial['model'], _chosen(trial))
        file = self._folder.trial(trial['number'])
        return candidate.load(self._split, file, self._context.device)

    def _validate(self, fit: Fit, number: int | None = None) -> float:
        metrics, recall = cast(TopKTask, fit.task).validate_by_user(fit.model)
        self._recalls[number or self._number()] = recall
        return metrics[fit.task.monitor]

    def _recall(self, trial: Trial) -> Tensor:
        if (file := _recall_file(self._folder.trial(trial['number']))).exists():
            return disk.load_tensors(file)['recall']
        if trial['number'] not in self._recalls:  # The search has been resumed since.
            self._validate(self._load(trial), trial['number'])
        return self._recalls[trial['number']]

    def _number(self) -> int:
        return 1 + max((trial.get('number', 0) for trial in self.done), default=0)

    def _start(self, model: str, own: Settings) -> Path:
        """Returns the next trial's file, which stays if that very trial was killed."""
        file = self._folder.trial(self._number())
        file.parent.mkdir(exist_ok=True)
        running = self._folder.running_trial
        if not running.exists() or disk.load_json(running) != [model, own]:
            for stale in (file, _recall_file(file)):
                stale.unlink(missing_ok=True)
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
            tqdm.write('  '.join(trial_cells(trial)), file=sys.stderr)
            for name, gain, fate in member_cells(trial):
                tqdm.write(f'  {name} adds {gain}, and is {fate}', file=sys.stderr)
        return trial


def _chosen(trial: Trial) -> Settings:
    """Returns a trial's settings, with the epochs that validation has chosen."""
    return trial['settings'] | trial.get('chosen', {})


def _graph_of(settings: Settings) -> tuple:
    return tuple(map(settings.get, TABLE))


def _blending(members: list[Trial]) -> Settings:
    return {'members': {trial['model']: _chosen(trial) for trial in members}}


def _recall_file(trial: Path) -> Path:
    """A blend's recalls are of weights that are not kept, so they are saved."""
    return trial.with_name(f'{trial.stem}-recall.pt')


def _summed(trials: list[Trial]) -> Cost:
    return Cost(*map(sum, zip(*(trial['cost'] for trial in trials), strict=True)))
