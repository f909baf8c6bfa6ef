"""A blend fits each of its members, and then learns its weights on validation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

import torch

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.terminal import report
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import Blend, RankingModel
from torch_geometric_gcl.models.blend.blend import learned_weights
from torch_geometric_gcl.recommenders.base import (
    Device,
    Fit,
    FitContext,
    Recommender,
    without_choices,
)
from torch_geometric_gcl.recommenders.blend.examples import USERS, Examples
from torch_geometric_gcl.recommenders.blend.learning import Learned, learn
from torch_geometric_gcl.recommenders.blend.members import Classes, by_label, class_of
from torch_geometric_gcl.recommenders.blend.shares import choose_shares
from torch_geometric_gcl.recommenders.module import ModuleRecommender
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.storage import migrate
from torch_geometric_gcl.storage.folder import UNFINISHED, RunFolder
from torch_geometric_gcl.tasks import Task, visits
from torch_geometric_gcl.tasks.top_k import TopKTask
from torch_geometric_gcl.training import Trainer
from torch_geometric_gcl.training.checkpoint import load_best, solve


@dataclass(frozen=True)
class BlendFit(Fit):
    """Holds also the validation examples that the weights were just learned from."""

    examples: Examples | None = None


@dataclass(frozen=True)
class BlendRecommender(Recommender):
    """Its setting `members` has the settings of each member by label, with its `model`.
    A member also takes those of the blend's given settings that it knows.

    Attributes:
        classes: The members that are the user's own code.
        learned: What an earlier fit has learned, which this one takes over.
        examples: What that was learned from, if the test part is to join it.
        learns_weights: If not, validation chooses fixed shares.
    """

    classes: Classes = field(default_factory=dict)
    learned: Learned | None = None
    examples: Examples | None = None
    learns_weights: bool = True

    def own_classes(self) -> list[type[RankingModel]]:
        return [self.cls, *self.classes.values()]

    def configured(
        self,
        given: Settings,
        dataset: str | None = None,
        start: WarmStart | None = None,
    ) -> Recommender:
        if start is not None and start.fit.name != self.name:
            raise InputError(
                f"'{start.path}' is no blend, so Blend cannot start from it"
            )
        old = {} if start is None else start.fit.settings['members']
        dotted = {k: v for k, v in given.items() if '.' in k}
        given = {k: v for k, v in given.items() if k not in dotted}
        members = {k: {'model': x['model']} for k, x in old.items()}
        classes: Classes = {}
        if 'members' in given or not old:
            members, classes = by_label(
                given.get('members', self.defaults()['members'])
            )
        for key, value in dotted.items():
            label, _, name = key.rpartition('.')
            check.lookup('member', label, members)[name] = value
        named = {'members': members} if dotted or 'members' in given else {}
        blend = cast(
            BlendRecommender, super().configured(given | named, dataset, start)
        )
        own = {'members': blend.given.get('members', members)}
        keeps_shares = _models(members) == _models(old) and 'shares' not in given
        if start is not None and keeps_shares and not learned_weights(start.state):
            own['shares'] = start.state['shares'].tolist()
        return replace(blend, settings=blend.settings | own, classes=classes)

    def sized(self, split: Split, start: WarmStart | None = None) -> Self:
        is_mixed = self.settings['shares'] or self._taken_over(start)
        if split.valid is None and not is_mixed:
            message = "Without validation or 'shares', the members count alike"
            warnings.warn(message, stacklevel=2)
        members = {}
        for label, own in self.settings['members'].items():
            member = ModuleRecommender(class_of(own['model'], self.classes))
            given = {k: v for k, v in self.given.items() if k in member.defaults()}
            given |= {k: v for k, v in own.items() if k != 'model'}
            old = start and start.member(label, member.name)
            made = member.configured(given, self.dataset, old).sized(split, old)
            members[label] = {'model': own['model']} | made.settings
        return replace(self, settings=self.settings | {'members': members})

    def tuned(self, split: Split, device: Device) -> Self:
        members = {
            k: x.tuned(split, device).settings for k, x in self._members().items()
        }
        return replace(self, settings=self.settings | {'members': members})

    def resumed(self, manifest: dict[str, Any]) -> Recommender:
        blend = cast(BlendRecommender, super().resumed(manifest))
        old = manifest['settings']
        now = blend.settings
        longer = {k: now[k] for k in self.may_change if now[k] != old[k]}
        members = {label: own | longer for label, own in old['members'].items()}
        learns = migrate.learns_weights(manifest)
        return replace(
            blend, settings=now | {'members': members}, learns_weights=learns
        )

    def reopen(self, checkpoint: Path, before: Settings, task: Task) -> None:
        """The members go on from their own checkpoints, and the blend is made anew."""
        for n, (label, member) in enumerate(self._members().items()):
            member.reopen(_member_file(checkpoint, n), before['members'][label], task)
        RunFolder(checkpoint.parent).metrics.unlink(missing_ok=True)
        checkpoint.unlink(missing_ok=True)

    def build(self, split: Split, device: Device) -> Fit:
        fits = [member.build(split, device) for member in self._members().values()]
        for fit in fits:
            Trainer.of(fit.recommender.settings).check(fit.model, fit.task)
        return self.joined(fits, split)

    def fit(self, split: Split, context: FitContext) -> Fit:
        ranks = Ranks.current()
        if (start := context.start) and start.freeze:
            raise InputError("Blend has no table of its own to 'freeze'")
        built = self.build(split, context.device)
        context.on_ready(built.task, None)
        if (file := context.checkpoint) and file.exists() and ranks.size == 1:
            return self._loaded(built, file)
        task, fits = built.task, []
        del built
        for n, (label, member) in enumerate(self._members().items()):
            if context.progress:
                report(f'Fitting {member.name}')
            own = file and _member_file(file, n)
            old = start and start.member(label, member.name)
            fits.append(member.fit(split, context.child(own, start=old)))
        fit, learned = self.joined(fits, split, task), self._taken_over(start)
        chosen, examples = [member.chosen for member in fits], None
        is_open = self.settings['shares'] is None and not learned and ranks.rank == 0
        if is_open and split.valid is not None:
            if self.learns_weights:
                examples = self.collect(fit, 'valid')
            else:
                choose_shares(cast(Blend, fit.model), task)
        if examples is None:
            fit = self.finished(fit, chosen, learned)
        else:
            fit = self.taught(fit, chosen, examples)
        solve(None if ranks.rank else file, fit.model)
        if ranks.size > 1:  # The first rank alone has learned the weights.
            blend = cast(Blend, fit.model)
            learned = ranks.from_first(Learned(dict(blend.weights), blend.shares.cpu()))
            fit = self.finished(fit, chosen, learned) if ranks.rank else fit
        if context.progress:
            shares = zip(self._members(), cast(Blend, fit.model).shares, strict=True)
            report('Shares: ' + ', '.join(f'{k} {x:.2f}' for k, x in shares))
        return fit

    def load(self, split: Split, checkpoint: Path, device: Device) -> Fit:
        if not checkpoint.exists():
            raise FileNotFoundError(UNFINISHED.format(checkpoint.parent))
        return self._loaded(self.build(split, device), checkpoint)

    def repeating(self, fit: Fit, will_learn_test: bool) -> Self:
        blend, same = cast(Blend, fit.model), super().repeating(fit, will_learn_test)
        if not blend.weights:
            return same
        examples = None
        if will_learn_test and 'valid' in fit.task.targets:
            examples = fit.examples if isinstance(fit, BlendFit) else None
            examples = examples or self.collect(fit, 'valid').with_hits()
        learned = Learned(blend.weights, blend.shares)
        return replace(same, learned=learned, examples=examples)

    def learning_test(self, fit: Fit) -> Self:
        if self.examples is None:
            return self
        examples = self.collect(fit, 'test')
        examples.hand_lists_to(cast(TopKTask, fit.task), 'test', cast(Blend, fit.model))
        periods = self.examples, examples.with_hits()
        del examples
        learned = learn(periods, self.settings['seed'], fit.model.device)
        weights = cast(Blend, fit.model).weights | learned.weights
        return replace(self, learned=learned._replace(weights=weights), examples=None)

    def nearest_counts(self) -> set[int]:
        return {k for x in self._members().values() for k in x.nearest_counts()}

    def joined(
        self, members: Sequence[Fit], split: Split, task: Task | None = None
    ) -> Fit:
        """Blends members that are fitted already, with no weights yet."""
        settings = self.settings | {'members': [fit.model for fit in members]}
        model = call(self.cls, settings, split.train).to(members[0].model.device)
        return Fit(self, model, task or self.task_for(split))

    def collect(self, fit: Fit, part: str) -> Examples:
        """Returns the examples of a held-out part. A new blend reads the rows' times
        only if that part follows them, since random holes say nothing of those."""
        blend, task = cast(Blend, fit.model), cast(TopKTask, fit.task)
        if not blend.weights:
            reads_times = task.is_by_time or self.settings['split'] == 'leave-one-out'
            blend.set_weights(_marks(reads_times))
        count = task.config.valid_users or USERS
        return Examples.collect(blend.serve(), task, part, count)

    def taught(self, fit: Fit, chosen: list[Settings], examples: Examples) -> Fit:
        """Does what `finished` does, with the weights that validation examples give.
        It also learns each further question that those rows pose."""
        blend, task = cast(Blend, fit.model), cast(TopKTask, fit.task)
        seed, with_hits = self.settings['seed'], examples.with_hits()
        learned = learn([with_hits], seed, blend.device)
        weights, found = dict(learned.weights), {task: examples}
        for question in task.posed_questions():
            blend.set_weights(weights | blend.named_for(question, _marks(True)))
            own = task.asking(question)
            found[own] = Examples.collect(blend.serve(), own, 'valid', visits.SAMPLE)
            weights |= blend.named_for(
                question, learn([found[own]], seed, blend.device).weights
            )
        fit = self.finished(fit, chosen, learned._replace(weights=weights))
        for own, asked in found.items():
            asked.hand_lists_to(own, 'valid', blend)
        return BlendFit(
            self, fit.model, fit.task, chosen=fit.chosen, examples=with_hits
        )

    def finished(
        self, fit: Fit, chosen: list[Settings], learned: Learned | None = None
    ) -> Fit:
        """Gives a blend its weights, and notes what its members have `chosen`."""
        blend = cast(Blend, fit.model)
        if learned is not None:
            blend.set_weights(learned.weights)
            blend.shares.copy_(learned.shares)
        own = zip(self.settings['members'].items(), chosen, blend.each(), strict=True)
        members = {k: old | new | model.calibrated() for (k, old), new, model in own}
        shares = None if blend.weights else blend.shares.tolist()
        blend.serve()
        return replace(
            fit,
            chosen={'members': members, 'shares': self.settings['shares'] or shares},
        )

    def _taken_over(self, start: WarmStart | None) -> Learned | None:
        """A warm start with the same members keeps the old weights."""
        if self.settings['shares'] is not None:
            return None
        if self.learned is None and start is not None:
            same = _models(self.settings['members']) == _models(
                start.fit.settings['members']
            )
            if same and (weights := learned_weights(start.state)):
                return Learned(weights, start.state['shares'])
        return self.learned

    def _loaded(self, fit: Fit, checkpoint: Path) -> Fit:
        load_best(checkpoint, fit.model)
        files = (_member_file(checkpoint, n) for n in range(len(self._members())))
        epochs = (
            x.exists() and disk.load_tensors(x)['history']['best_epoch'] for x in files
        )
        return self.finished(fit, [{'epochs': n} if n else {} for n in epochs])

    def _members(self) -> dict[str, ModuleRecommender]:
        return {
            label: ModuleRecommender(class_of(own['model'], self.classes), dict(own))
            for label, own in self.settings['members'].items()
        }

    def _agrees(self, name: str, saved: Any, given: Any) -> bool:
        if name != 'members':
            return super()._agrees(name, saved, given)
        return _models(saved) == _models(given) and all(
            k == 'model' or saved[label].get(k) == x
            for label in given
            for k, x in without_choices(given[label]).items()
        )


def adapter_of(cls: type[RankingModel]) -> Recommender:
    """Returns the recommender for a model's class, without settings."""
    return BlendRecommender(cls) if issubclass(cls, Blend) else ModuleRecommender(cls)


def _marks(reads_times: bool) -> dict[str, torch.Tensor]:
    """Returns the weights of a blend that is about to learn the others."""
    return {
        'reads_times': torch.tensor(reads_times),
        'is_calibrated': torch.tensor(True),
    }


def _models(members: dict[str, Settings]) -> list[tuple[str, str]]:
    """A script's module is '__main__' only at times, so a class goes by its name."""
    return [(label, x['model'].rpartition(':')[2]) for label, x in members.items()]


def _member_file(checkpoint: Path, place: int) -> Path:
    return checkpoint.with_name(f'member-{place + 1}.pt')
