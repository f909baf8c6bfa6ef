"""Making a run's fits one after another, scoring them, and saving what they leave."""

import gc
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.dealing import dealt
from torch_geometric_gcl.data.frozen import freeze
from torch_geometric_gcl.models import BUILT_IN, Blend
from torch_geometric_gcl.ops.backends.buffers import release_spare
from torch_geometric_gcl.recommenders import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.baselines import (
    simple_baseline,
    trivial_baseline,
    visit_baselines,
)
from torch_geometric_gcl.runs.bundling import save_answers
from torch_geometric_gcl.runs.job import Job
from torch_geometric_gcl.runs.opening import Fits
from torch_geometric_gcl.runs.run import Run, Scores, with_warm_scores
from torch_geometric_gcl.runs.saved_lists import save_lists
from torch_geometric_gcl.settings.layers import data_settings
from torch_geometric_gcl.storage.folder import FIRST, RunFolder, scored_by, stages_of
from torch_geometric_gcl.training.parallel import Whole, choose

MANY_EDGES = 10**6


def _no_scores() -> Scores:
    return {'valid': {}, 'test': {}}


@dataclass
class Training:
    """The first fit makes every choice on validation, and the later ones repeat them on
    more rows.

    Attributes:
        recommender: That of the next fit.
        job: Only rank 0 has it, and only that rank writes.
        parts: By setting, each part that is the user's own code.
        rival: The simple model that each fit is scored beside.
        seconds: The time that the first fit has taken.
    """

    recommender: Recommender
    job: Job | None
    folder: RunFolder
    manifest: dict[str, Any]
    context: FitContext
    parts: dict[str, Any]
    rival: Recommender | None = None
    seconds: float = 0.0
    metrics: Scores = field(default_factory=_no_scores)
    baseline: Scores = field(default_factory=lambda: {'model': None} | _no_scores())

    def run(self) -> Run:
        first, stages = self.recommender, stages_of(self.manifest)
        fits: dict[str, Fit] = {}
        for stage in stages:
            are_shards = all(fit.task.lists.is_shard for fit in fits.values())
            if self.job is not None or are_shards:
                _let_go(fits)  # The folder has them, and the memory is needed.
            fits[stage] = self._fit(stage)
            self._score(stage, fits[stage])
        last = fits[stages[-1]]
        classes = last.recommender.own_classes()
        whole = {
            stage: fit for stage, fit in fits.items() if not fit.task.lists.is_shard
        }
        opened = Fits(self.folder, self.context.device, classes, self.parts, whole)
        manifest = self.manifest | {'settings_from': first.origins}
        run = Run(opened, manifest, stages, last)
        names = data_settings(classes[0].task)
        run.settings |= {k: x for k, x in first.settings.items() if k in names}
        run.metrics, run.baseline = with_warm_scores(
            manifest, self.metrics, self.baseline
        )
        is_own = self.parts or {*classes} - {*BUILT_IN.values()}
        if not is_own:  # A run with code of the user's opens only with that code.
            save_answers(last, _way_of(last), self.folder, stages[-1])
        if self.job is not None:
            self._save_scores(run)
        if last.task.lists.is_shard:
            opened.is_in_reach = _sees_the_same(self.folder)
        return run

    def _fit(self, stage: str) -> Fit:
        """Makes one fit, and lets it decide the recommender of the next."""
        context, job, stages = self.context, self.job, stages_of(self.manifest)
        split = self._shared(None if job is None else job.split(stage))
        freeze(*split)
        begun = time.perf_counter()
        if stage == FIRST:
            self.recommender = self.recommender.tuned(split, context.device)
        own = replace(
            context,
            checkpoint=self.folder.stage(stage).checkpoint,
            callbacks=[partial(_tell, call, stage) for call in context.callbacks],
        )
        if job is not None:
            begin = partial(job.begin, stage, self.recommender, context)
            own = replace(own, on_ready=begin)
        start = time.perf_counter()
        fit = self.recommender.fit(split, own)
        if stage == FIRST:
            # A resumed fit counts with the time of its earlier epochs.
            epochs = sum(record['seconds'] for record in fit.history.epochs)
            self.seconds = max(time.perf_counter() - begun, epochs)
            self._choose_rival(fit, max(time.perf_counter() - start, epochs))
            self.recommender = fit.for_refit({'test', 'refit'} <= {*stages})
            self.metrics['best_epoch'] = fit.history.best_epoch
        if stage == 'test' and 'refit' in stages:
            self.recommender = self.recommender.learning_test(fit)
        return fit

    def _shared(self, split: Split | None) -> Split:
        """Returns the graphs of rank 0, or if they suffice, this rank's shard. A warm
        start matches the ids of all users."""
        ranks, deal = Ranks.current(), None
        if split is not None and ranks.size == 1:
            return split
        if split is not None and self.context.start is None:
            deal = self.recommender.deal_for(split)
        deal = ranks.from_first(deal)
        if deal is not None:
            return dealt(split, deal, ranks)
        return Split.from_dict(ranks.from_first(split and split.to_dict()))

    def _choose_rival(self, fit: Fit, seconds: float) -> None:
        if Ranks.current().size > 1:
            return
        has_time = fit.has_loop and not self.recommender.searches
        self.rival = simple_baseline(fit, seconds if has_time else 0)

    def _score(self, stage: str, fit: Fit) -> None:
        """Scores a fit and its baselines on the parts that are its to score."""
        parts = [part for part, by in scored_by(self.manifest).items() if by == stage]
        folder, way = self.folder.stage(stage), _way_of(fit)
        with way.scoring() if parts else nullcontext():
            fit.model.serve()
            scores = {part: fit.evaluate(part) for part in parts}
            if self.job is not None:
                save_lists(fit, parts, folder)
        fit.model.serve()
        trivial = trivial_baseline(fit)
        self.metrics |= scores
        if any(map(fit.task.is_scored_by_sample, parts)):
            self.metrics['is_sampled'] = True
        self.baseline |= {'model': trivial.recommender.name, **_scores(trivial, parts)}
        if self.rival is not None and parts:
            rival = self.rival.fit(fit.task.split, FitContext(self.context.device))
            empty = {
                'model': self.rival.name,
                'valid': {},
                'settings': self.rival.given,
            }
            self.baseline['cheap'] = self.baseline.get('cheap', empty) | _scores(
                rival, parts
            )
        for question, own in visit_baselines(fit, parts).items():
            self.baseline[question] = self.baseline.get(question, {}) | own
        if self.job is not None and stage != FIRST:
            done = _no_scores() | {'best_epoch': fit.history.best_epoch}
            disk.save_json(done | scores, folder.metrics)

    def _save_scores(self, run: Run) -> None:
        """They come last, since they say that the run is finished."""
        disk.save_json(run.baseline, self.folder.baseline)
        if not self.folder.metrics.exists():
            disk.save_json({'seconds': self.seconds}, self.folder.timing)
        disk.save_json(run.metrics, self.folder.metrics)


def _let_go(fits: dict[str, Fit]) -> None:
    """Frees the fits. A model and its scorer refer to each other, so that takes the
    garbage collector, whose pause only a large graph repays."""
    is_large = any(fit.task.num_pairs > MANY_EDGES for fit in fits.values())
    fits.clear()
    if is_large:
        gc.collect()
    release_spare()


def _sees_the_same(folder: RunFolder) -> bool:
    """Waits until rank 0 has finished a folder, and returns whether this rank sees it
    too. Another machine may have an older run at that path."""
    ranks, files = Ranks.current(), (folder.manifest, folder.metrics)
    theirs = ranks.from_first(None if ranks.rank else [x.read_bytes() for x in files])
    return theirs == [x.read_bytes() for x in files if x.is_file()]


def _way_of(fit: Fit) -> Whole:
    """A blend's members are whole again, however they were trained."""
    ranks = Ranks.current()
    is_blend = isinstance(fit.model, Blend)
    return (Whole if is_blend else choose)(fit.model, fit.task, ranks)


def _scores(fit: Fit, parts: list[str]) -> Scores:
    with fit.task.among(Ranks.current(), is_sharded=True):
        return {part: fit.evaluate(part) for part in parts}


def _tell(callback: Callable, stage: str, record: dict[str, Any]) -> None:
    callback(record | {'fit': stage} if stage else record)
