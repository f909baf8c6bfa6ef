"""A blend fits each of its members, and then chooses their shares on validation."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import ZOO, Blend, RankingModel
from torch_geometric_gcl.ops.dense_ranking import BLOCK
from torch_geometric_gcl.recommenders.base import Device, Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.module import ModuleRecommender
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.storage.folder import UNFINISHED, RunFolder
from torch_geometric_gcl.tasks import RankingTask, Task
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.training import Trainer
from torch_geometric_gcl.training.checkpoint import load_best, solve


class BlendRecommender(Recommender):
    """Its setting `members` has the settings of each member by label, with its `model`.
    A member also takes those of the blend's given settings that it knows."""

    def configured(
        self,
        given: Settings,
        dataset: str | None = None,
        start: WarmStart | None = None,
    ) -> Recommender:
        if start is not None and start.fit.name != self.name:
            raise ValueError(
                f"'{start.path}' is no blend, so Blend cannot start from it"
            )
        old = {} if start is None else start.fit.settings['members']
        dotted = {k: v for k, v in given.items() if '.' in k}
        given = {k: v for k, v in given.items() if k not in dotted}
        usual = {k: {'model': x['model']} for k, x in old.items()}
        members = _by_label(given.get('members', usual or self.defaults()['members']))
        for key, value in dotted.items():
            label, _, name = key.rpartition('.')
            check.lookup('member', label, members)[name] = value
        named = {'members': members} if dotted or 'members' in given else {}
        blend = super().configured(given | named, dataset, start)
        own = {'members': blend.given.get('members', members)}
        if start is not None and list(members) == list(old) and 'shares' not in given:
            own['shares'] = start.state['shares'].tolist()
        return replace(blend, settings=blend.settings | own)

    def sized(self, split: Split, start: WarmStart | None = None) -> Self:
        if split.valid is None and self.settings['shares'] is None:
            message = "Without validation or 'shares', the members count alike"
            warnings.warn(message, stacklevel=2)
        members = {}
        for label, own in self.settings['members'].items():
            member = ModuleRecommender(ZOO[own['model']])
            given = {k: v for k, v in self.given.items() if k in member.defaults()}
            given |= {k: v for k, v in own.items() if k != 'model'}
            old = start and start.member(label, member.name)
            made = member.configured(given, self.dataset, old).sized(split, old)
            members[label] = {'model': member.name} | made.settings
        return replace(self, settings=self.settings | {'members': members})

    def resumed(self, manifest: dict[str, Any]) -> Recommender:
        blend, old = super().resumed(manifest), manifest['settings']
        now = blend.settings
        longer = {k: now[k] for k in self.may_change if now[k] != old[k]}
        members = {label: own | longer for label, own in old['members'].items()}
        return replace(blend, settings=now | {'members': members})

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
        return self._joined(fits, split)

    def fit(self, split: Split, context: FitContext) -> Fit:
        refuse_several('Blend')
        if (start := context.start) and start.freeze:
            raise ValueError("Blend has no table of its own to 'freeze'")
        context.on_ready(self.build(split, context.device).task, None)
        if (file := context.checkpoint) and file.exists():
            return self.load(split, file, context.device)
        fits = []
        for n, (label, member) in enumerate(self._members().items()):
            if context.progress:
                print(f'Fitting {member.name}', file=sys.stderr)
            own, old = (
                file and _member_file(file, n),
                start and start.member(label, member.name),
            )
            fits.append(member.fit(split, context.child(own, start=old)))
        fit = self.of_fits(fits, split)
        solve(file, fit.model)
        if context.progress:
            shares = zip(self.settings['members'], fit.chosen['shares'], strict=True)
            print(
                'Shares:', ', '.join(f'{k} {x:.2f}' for k, x in shares), file=sys.stderr
            )
        return fit

    def of_fits(self, members: Sequence[Fit], split: Split) -> Fit:
        """Blends members that are fitted already."""
        fit = self._joined(members, split)
        if self.settings['shares'] is None and split.valid is not None:
            choose_shares(cast(Blend, fit.model), fit.task)
        return self._finished(fit, [member.chosen for member in members])

    def load(self, split: Split, checkpoint: Path, device: Device) -> Fit:
        if not checkpoint.exists():
            raise FileNotFoundError(UNFINISHED.format(checkpoint.parent))
        load_best(checkpoint, (fit := self.build(split, device)).model)
        files = (_member_file(checkpoint, n) for n in range(len(self._members())))
        epochs = (
            x.exists() and disk.load_tensors(x)['history']['best_epoch'] for x in files
        )
        return self._finished(fit, [{'epochs': n} if n else {} for n in epochs])

    def _members(self) -> dict[str, ModuleRecommender]:
        return {
            label: ModuleRecommender(
                check.lookup('model', own['model'], ZOO), dict(own)
            )
            for label, own in self.settings['members'].items()
        }

    def _joined(self, members: Sequence[Fit], split: Split) -> Fit:
        settings = self.settings | {'members': [fit.model for fit in members]}
        model = call(self.cls, settings, split.train).to(members[0].model.device)
        return Fit(self, model, self.task_for(split))

    def _finished(self, fit: Fit, chosen: list[Settings]) -> Fit:
        blend = cast(Blend, fit.model)
        own = zip(self.settings['members'].items(), chosen, blend._each(), strict=True)
        members = {k: old | new | model.calibrated() for (k, old), new, model in own}
        shares = self.settings['shares'] or blend.shares.tolist()
        fit.model.serve()
        return replace(fit, chosen={'members': members, 'shares': shares})

    def _agrees(self, name: str, saved: Any, given: Any) -> bool:
        if name != 'members':
            return super()._agrees(name, saved, given)
        return list(saved) == list(given) and all(
            saved[label].get(k) == x for label in given for k, x in given[label].items()
        )


def adapter_of(cls: type[RankingModel]) -> Recommender:
    """Returns the recommender for a model's class, without settings."""
    return BlendRecommender(cls) if issubclass(cls, Blend) else ModuleRecommender(cls)


def _by_label(listed: Any) -> dict[str, Settings]:
    """Takes a list of names, or a dictionary from names or labels to settings."""
    is_listing = isinstance(listed, list | tuple | Mapping) and len(listed) > 1
    if not is_listing or not all(isinstance(name, str) for name in listed):
        raise ValueError(
            f"'members' must list two or more models of the zoo (got {listed!r})"
        )
    members = {}
    for label in listed:
        own = dict(listed[label]) if isinstance(listed, Mapping) else {}
        model = check.lookup('model', str(own.get('model', label)), ZOO)
        if model.task.name != RankingTask.name or model is Blend:
            raise ValueError(
                f'{model.__name__} cannot be a member: it is no plain ranking model'
            )
        if (label := label if 'model' in own else model.__name__) in members:
            raise ValueError(
                f"'{label}' is listed twice: give each a label and a 'model'"
            )
        members[label] = own | {'model': model.__name__}
    return members


def _member_file(checkpoint: Path, place: int) -> Path:
    return checkpoint.with_name(f'member-{place + 1}.pt')


def choose_shares(blend: Blend, task: Task) -> None:
    """Takes the best on validation, in tenths, or beyond three members in quarters."""
    count, lists = len(blend.members), _ShortLists(blend.serve())
    steps = 10 if count <= 3 else 4
    grid = [x for x in product(range(steps + 1), repeat=count) if sum(x) == steps]

    def value(tenths: tuple[int, ...]) -> float:
        blend.shares.copy_(torch.tensor(tenths) / steps)
        return task.validation_score(cast(RankingModule, lists))

    value(max(sorted(grid, key=max), key=value))  # A tie goes to the more even mix.


class _ShortLists:
    """Ranks a blend's short lists by its current shares. It scores them only once, for
    the users that each validation asks about."""

    def __init__(self, blend: Blend) -> None:
        self._blend, self._kept = blend, cast(list[Tensor], [])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._blend, name)

    def recommend(
        self, users: Tensor, k: int, *, exclude: ops.CSR, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if not self._kept:
            blocks = (
                self._blend.standardized(at, exclude) for at in users.split(BLOCK)
            )
            items, scores = zip(*blocks, strict=True)
            index = torch.cat(items)
            if candidates is not None:
                index = index.where(candidates[index], -1)
            self._kept = [index, torch.cat(scores, dim=1)]
        index, z = self._kept
        mixed = torch.tensordot(self._blend.shares, z, 1).masked_fill(
            index < 0, -torch.inf
        )
        best, at = mixed.topk(min(k, index.size(1)))
        padding = 0, k - best.size(1)
        return F.pad(best, padding, value=-torch.inf), F.pad(
            index.gather(1, at), padding, value=-1
        )
