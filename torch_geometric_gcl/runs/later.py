"""Scoring the lists that a run serves on the rows that came after its own."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import EventLog, Fold, ReadConfig, SplitConfig
from torch_geometric_gcl.data.appending import NEW, Appended, append
from torch_geometric_gcl.data.cases import Cases, HeldRows, held_rows
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import PART, TEST, TRAIN
from torch_geometric_gcl.data.interactions import SEEN
from torch_geometric_gcl.data.nodes import index_of
from torch_geometric_gcl.data.relations import pair_keys
from torch_geometric_gcl.data.snapshot import Snapshot
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.recommenders.baselines import (
    counting_baseline,
    trivial_baseline,
    visit_counters,
)
from torch_geometric_gcl.runs.source import Source
from torch_geometric_gcl.runs.up_to_date import TimedLikes, up_to_date_lists
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.serving.lists import Request
from torch_geometric_gcl.tasks import RankingTask, Task
from torch_geometric_gcl.tasks.visits import TITLES

UP_TO_DATE = '{} is kept up to date: it has counted the rows before each user comes'


@dataclass(frozen=True)
class LaterRows:
    """Holds what some later rows ask of a fit.

    Attributes:
        log: The fit's rows, and the later ones as their test part.
        pairs: The targets in the fit's numbers. Unknown ids are numbered on from those.
        counts: How many rows, pairs and ids of each kind there are.
        notes: What the reader has said of the rows.
        likes: All later likes, and `visits` the same by visit, if they have times.
    """

    fit: Fit
    log: EventLog
    pairs: Tensor
    counts: dict[str, int]
    notes: list[str]
    likes: TimedLikes | None = None
    visits: HeldRows | None = None

    @classmethod
    def read(
        cls, fit: Fit, old: EventLog, data: Any, saved: Settings, given: Settings
    ) -> Self:
        """Reads a log with the run's `saved` settings, but for the `given` ones. It
        must have a target."""
        task, known = fit.task, [*ReadConfig.defaults(), 'min_rating']
        if task.target in ('ratings', 'clicks'):
            raise InputError(
                f'A later log scores lists, and {fit.recommender.name} predicts labels'
            )
        if unknown := [name for name in given if name not in known]:
            raise InputError(check.unknown('setting of the reader', unknown[0], known))
        has_type = isinstance(data, HeteroData) and task.edge_type in data.edge_types
        own: Settings = {'item_col': 'bundle'} if task.target == 'bundles' else {}
        settings = saved | own | {'review_col': None} | given
        settings['edge_type'] = task.edge_type if has_type else None
        source = Source(Path(data) if isinstance(data, str) else data)
        new = source.events(
            RankingTask, source.read(RankingTask, settings, given, old), settings
        )
        if new.given_parts:
            raise InputError('A later log is one table, without valid or test parts')
        if set(new.ids(1)).isdisjoint(items := task.split.ids(1)):
            raise InputError(
                f'The run knows no item of this log: it has ids such as {items[0]!r}, '
                f'and the log {new.ids(1)[0]!r}'
            )
        later = cls.of(fit, old, new, append(old, new), settings)
        if not later.counts['pairs']:
            raise InputError(
                'This is no later log: the run has {known_rows:,} of its rows already, '
                '{earlier_rows:,} precede the end of its own, and no other is a '
                'positive whose item is new to its user'.format(**later.counts)
            )
        if task.question is not Question.PERIOD and not later._on_cases(task):
            raise InputError(
                f'No session of this log shows {TITLES[task.question]}, which is what '
                'the run predicts'
            )
        return later

    @classmethod
    def of(
        cls,
        fit: Fit,
        old: EventLog,
        new: EventLog,
        joined: Appended,
        settings: Settings,
    ) -> Self:
        """Takes the new rows for the test part of the joined log, so that they become
        targets by the rules of any split. Rows that the old log has, or that precede
        its end, are left out."""
        task, log = fit.task, joined.log
        own = {'keep_seen': task.lists.keep_seen, 'repeats': 'first', 'half_life': None}
        config = SplitConfig.of({'min_rating': None} | settings | own)
        is_new, is_early = log.flag(NEW), torch.zeros_like(log.flag(NEW))
        is_timed = old.time is not None and new.time is not None
        if is_timed and log.clock is not Clock.ROW_ORDER:
            time, known = log.needed('time'), (~is_new).nonzero().view(-1)
            end = log.end(known[time[known].argsort(stable=True)])
            is_early = is_new & (time.double() < end)
        log = log.with_columns(**{PART: torch.where(is_new, TEST, TRAIN)})
        log = log.take(~is_early)
        fold, renumbered = Fold(log, config), partial(_renumbered, log, fit=fit)
        user, item = pairs = renumbered(targets := fold.targets(TEST))

        own_fold = Fold(new, config)
        liked = _renumbered(new, own_fold.seen(own_fold.up_to(TEST)), fit).unique(dim=1)
        store = (task.split.known or task.split.train)[task.edge_type]
        known = store.get(SEEN, store.edge_index).cpu()
        is_seen = torch.isin(pair_keys(liked), pair_keys(known)) & (
            not config.keep_seen
        )
        new_user, new_item = (pairs[n] >= len(task.split.ids(n)) for n in (0, 1))
        counts = {
            'pairs': len(user),
            'users': len(user.unique()),
            'unknown_users': len(user[new_user].unique()),
            'unknown_items': len(item[new_item].unique()),
            'pairs_of_unknown_items': int(new_item.sum()),
            'seen_pairs': int(is_seen.sum()),
            'known_rows': joined.num_shared,
            'earlier_rows': int(is_early.sum()),
        }
        later = cls(fit, log, pairs, counts, [*getattr(new.context, 'notes', ())])
        if not (is_timed and len(targets)):
            return later
        after = fold.up_to(TEST)
        visits = held_rows(log, after, targets, renumbered, config)
        return replace(later, likes=_timed_likes(log, after, fit), visits=visits)

    def ids(self, side: int) -> list[str]:
        """Returns the id of each user in the numbers of `pairs`, or of each item."""
        return _every_id(self.log, self.fit, side)

    def lists(self, users: Tensor, k: int) -> Tensor:
        """Returns the items that the fit serves to these users."""
        return torch.from_numpy(self.fit.lists().rank(users.numpy(), Request(k))[1])

    def scores(self, rival: dict[str, Any] | None = None) -> dict[str, Any]:
        """Scores the fit's lists beside the trivial baseline's, and beside those of one
        that counts rows, which may be the run's `rival`. Without any target there are
        only counts."""
        fit, task = self.fit, self.fit.task
        scores: dict[str, Any] = {'counts': self.counts, 'notes': [*self.notes]}
        pairs = self.pairs
        if task.question is not Question.PERIOD:
            if not (on_cases := self._on_cases(task)):
                return scores
            task, pairs = on_cases, on_cases.targets['known']
        if not pairs.numel():
            return scores
        if (sample := task.scored(pairs)).size(1) < pairs.size(1):
            count = task.config.scored_users
            scores['notes'].append(f'The scores go by a sample of {count:,} users')

        def score(model: RankingModel) -> dict[str, float]:
            by_novelty = task.by_novelty(model, 'known', sample)
            return task.score_lists(model, 'known', sample) | by_novelty

        trivial = trivial_baseline(fit)
        scores['later'] = score(fit.model)
        theirs = {'model': trivial.recommender.name, 'later': score(trivial.model)}
        if other := counting_baseline(fit, rival):
            name = other.recommender.name
            if self.likes is not None and task.question is Question.PERIOD:
                later = self._up_to_date(other, self.likes, sample)
                scores['notes'].append(UP_TO_DATE.format(name))
            else:
                later = score(other.model)
            settings = other.recommender.given
            theirs['cheap'] = {'model': name, 'settings': settings, 'later': later}
        for question, counter in visit_counters(fit).items():
            if own := self._on_cases(task.asking(question)):
                scores['later'] |= own.summary(fit.model, 'known')
                name, later = type(counter).__name__, own.summary(counter, 'known')
                theirs[str(question)] = {'model': name, 'later': later}
        return scores | {'baseline': theirs}

    def _on_cases(self, task: Task) -> Task | None:
        """Returns a task about visits, on the later ones. They may give no case."""
        cases = self.visits and Cases.of(
            self.visits, task.question, task.lists.keep_seen
        )
        return task.with_cases({'known': cases}) if cases else None

    def _up_to_date(
        self, baseline: Fit, likes: TimedLikes, pairs: Tensor
    ) -> dict[str, float]:
        task, (users, row) = self.fit.task, pairs[0].unique(return_inverse=True)
        ranked = up_to_date_lists(baseline, likes, users.numpy(), max(task.cutoffs))
        targets = torch.stack([row, pairs[1]])
        return task.score_ranked(users, torch.from_numpy(ranked), targets, 'known')


def _timed_likes(log: EventLog, after: Snapshot, fit: Fit) -> TimedLikes:
    is_later = log.part[after.events] == TEST
    rows, weight = after.events[is_later], after.event_weight
    user, item = _renumbered(log, rows, fit).numpy()
    time = log.needed('time')[rows].double().numpy()
    own = None if weight is None else (weight[is_later] / weight.mean()).numpy()
    return TimedLikes(user, item, time, own)


def _every_id(log: EventLog, fit: Fit, side: int) -> list[str]:
    return [*dict.fromkeys([*fit.task.split.ids(side), *log.ids(side)])]


def _renumbered(log: EventLog, rows: Tensor, fit: Fit) -> Tensor:
    """Returns the pairs in the fit's numbers. Unknown ids are numbered on from
    those."""
    places = (index_of(log.ids(n), _every_id(log, fit, n)) for n in (0, 1))
    sides = zip(places, log.pairs[:, rows], strict=True)
    return torch.stack([place[side] for place, side in sides])
