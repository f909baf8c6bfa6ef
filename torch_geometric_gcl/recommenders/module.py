"""The adapter that makes a recommender of any model in the zoo's form."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Self

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import devices, disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl._utils.parking import drop_pages
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.cases import question_of
from torch_geometric_gcl.data.dealing import Deal
from torch_geometric_gcl.models import BuyAgain, RankingModel
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.ops.backends.buffers import release_spare
from torch_geometric_gcl.recommenders.base import Device, Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.half_lives import (
    AGE,
    HISTORY,
    choose_half_lives,
    read_latest,
)
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.settings.layers import (
    LOOP,
    SAMPLING,
    TABLE,
    WARM,
    has_fast_recipe,
    with_parts,
)
from torch_geometric_gcl.settings.sizes import by_size, check_sizes
from torch_geometric_gcl.storage.folder import UNFINISHED
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import History, Trainer
from torch_geometric_gcl.training.checkpoint import load_best
from torch_geometric_gcl.training.seeding import seeded


class ModuleRecommender(Recommender):
    """Builds a module on the training graph, and hands it to the one trainer."""

    def sized(self, split: Split, start: WarmStart | None = None) -> Self:
        settings = by_size(self.settings, split.train)
        if settings.get('keep_seen') and 'self_weight' in settings.keys() - self.given:
            settings['self_weight'] = settings['self_weight'] or 1.0
        if start is None or not (short := start.shortened(self, settings, split)):
            return replace(self, settings=settings)
        origins = {k: [x for x in v if x not in short] for k, v in self.origins.items()}
        origins[WARM] = [*origins.get(WARM, ()), *short]
        origins = {name: keys for name, keys in origins.items() if keys}
        return replace(self, settings=settings | short, origins=origins)

    def deal_for(self, split: Split) -> Deal | None:
        """The weights by age, the choice of a half-life, an item table and the cases of
        visits go by the rows of all users."""
        settings, train = self.settings, split.train
        needs_all = (
            settings.get(AGE)
            or settings.get(HISTORY) == 'auto'
            or hasattr(train, 'item_table')
            or question_of(train) is not Question.PERIOD
        )
        if needs_all or not self.cls.takes_shard(settings):
            return None
        has_times = bool(settings.get(HISTORY)) or self.cls.task.name == 'timed'
        return Deal(target_edge_type(train, settings['edge_type']), has_times)

    def tuned(self, split: Split, device: Device) -> Self:
        chosen, solved = choose_half_lives(self, split, device)
        return replace(self, settings=self.settings | chosen, solved=solved)

    def build(self, split: Split, device: Device) -> Fit:
        check_sizes(self.settings, split, device := devices.available(device))
        task = self.task_for(split)
        with seeded(self.settings['seed'], epoch=0):
            model = self._construct(
                task.graph if self.cls.takes_attributes else split.train
            )
        if (rows := self.settings.get(HISTORY)) not in (None, 'auto'):
            read_latest(model, rows)
        if fixed := self.given.keys() - self.settings.keys():
            raise InputError(f"{self.name} sets '{fixed.pop()}' itself")
        drop_pages()
        return Fit(self, model.to(device), task)

    def fit(self, split: Split, context: FitContext) -> Fit:
        fit, trainer = self.build(split, context.device), Trainer.of(self.settings)
        model, task, file = fit.model, fit.task, context.checkpoint
        trainer.check(model, task)
        self._warn_of_unused(model, task)
        for name, known in self.solved.items():
            model.get_buffer(name).copy_(known)
        frozen, start = {}, context.start
        if start is not None and (start.freeze or not (file and file.exists())):
            with seeded(self.settings['seed'], epoch=0):
                frozen = start.load_into(model, task)
        context.on_ready(task, model)
        history = trainer.fit(
            model,
            task,
            checkpoint=file if context.saves_solved or model.is_trainable() else None,
            progress=context.progress,
            callbacks=context.callbacks,
            frozen=Ranks.current().from_first(frozen),
            serve=True,
        )
        release_spare()
        return _finished(fit, history)

    def load(self, split: Split, checkpoint: Path, device: Device) -> Fit:
        fit = self.build(split, device)
        if checkpoint.exists():
            return _finished(fit, load_best(checkpoint, fit.model))
        if fit.model.is_trainable():
            raise FileNotFoundError(UNFINISHED.format(checkpoint.parent))
        return _finished(fit, History())

    def reopen(self, checkpoint: Path, before: Settings, task: Task) -> None:
        """A resumed run cannot give the result of one that would have stopped
        sooner."""
        now = self.settings
        lower = [f'{k}={before[k]}' for k in self.may_change if now[k] < before[k]]
        if not lower or not checkpoint.exists():
            return
        records = disk.load_tensors(checkpoint)['history']['epochs']
        trainer, history = Trainer.of(now), History()
        for record in records:
            if trainer.is_done(history):
                raise InputError(
                    f"'{checkpoint.parent}' was trained with {', '.join(lower)} and "
                    f'has run {len(records)} epochs, where these settings stop after '
                    f'{len(history.epochs)}: choose another folder (--out)'
                )
            history.add(record, task.monitor, task.maximize)

    def _construct(self, graph: HeteroData) -> RankingModel:
        """A subclass may pass `**kwargs` on, but fix some of its parent's keywords.
        Only the call tells which, and those then leave the settings."""
        try:
            return call(self.cls, with_parts(self.settings), graph)
        except TypeError as error:
            fixed = re.search(
                r"multiple values for keyword argument '(\w+)'", str(error)
            )
            if not fixed or fixed[1] not in self.settings:
                raise
        del self.settings[fixed[1]]
        return self._construct(graph)

    def _warn_of_unused(self, model: RankingModel, task: Task) -> None:
        unused, cause, loss = set(), '', getattr(model, 'ranking_loss', None)
        if not model.is_trainable():
            unused, cause = LOOP, 'has no training loop'
        elif self.cls.task.unused:
            unused, cause = {*self.cls.task.unused}, 'draws no batches'
        elif not getattr(loss, 'needs_negatives', True):
            unused, cause = SAMPLING, f'draws no negatives under {loss}'
        messages = []
        if names := ', '.join(repr(key) for key in self.given if key in unused):
            messages.append(f'{self.name} {cause}, so it does not use {names}')
        if not hasattr(task.split.train, 'item_table'):
            idle = self.given.keys() & TABLE
            messages += (f"'{key}' has no effect without 'items'" for key in idle)
        if isinstance(model, BuyAgain) and not task.lists.offers_seen:
            messages.append(
                'BuyAgain lists only what is popular now, unless lists keep the items '
                'that their user has (--keep-seen)'
            )
        is_ageless = not (model.takes_attributes or isinstance(model, TimedModel))
        if is_ageless and self.given.get(AGE):
            messages.append(f"{self.name} does not use '{AGE}'")
        is_fast = self.given.get('preset') == 'fast' and model.is_trainable()
        if is_fast and not has_fast_recipe(self.cls):
            messages.append(
                f'{self.name} has no fast recipe, and takes its usual preset'
            )
        for message in messages:
            warnings.warn(message, stacklevel=5)


def _finished(fit: Fit, history: History) -> Fit:
    fit.model.serve()
    chosen = {'epochs': history.best_epoch} if history.best_epoch else {}
    return replace(fit, history=history, chosen=chosen | fit.model.calibrated())
