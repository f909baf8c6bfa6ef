"""The rows that a warm start learns from: the old run's, and the new ones."""

import warnings
from typing import Any

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import EventLog, Fold, Split, target_edge_type
from torch_geometric_gcl.data.appending import NEW, Appended, append
from torch_geometric_gcl.data.events import INEXACT, PARTS, PINNED, TEST, TRAIN
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.forgetting import without_users
from torch_geometric_gcl.data.options import check_options
from torch_geometric_gcl.data.pieces import check_fit
from torch_geometric_gcl.recommenders import Fit, Recommender
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.runs.later import LaterRows
from torch_geometric_gcl.runs.opening import open_fit
from torch_geometric_gcl.runs.source import Data, Source, cut
from torch_geometric_gcl.serving.catalogue import name_unknown
from torch_geometric_gcl.settings.parts import OwnPart
from torch_geometric_gcl.storage.folder import RunFolder

#: These settings give a meaning to columns that the old rows may lack.
NEED_VALUES = 'weight_col', 'event_col', 'event_weights', 'target_event', 'min_rating'


def continued_fold(
    recommender: Recommender,
    source: Source,
    data: Data,
    start: WarmStart,
    old: EventLog,
    drop_missing: bool,
    forget: set[str],
) -> tuple[Fold | GivenFold, Settings, dict[str, Any] | None]:
    """Returns the fold, the settings that have made it, and the scores that the old
    run's lists had on the new rows. No row that the old run has learned is held out."""
    task, given = recommender.cls.task, recommender.given
    if isinstance(data, Split):
        if forget:
            raise InputError("'forget' (--forget) needs the log, and not a split")
        fold, settings = source.fold(task, data, recommender.settings, given)
        return _warned_of_leaks(fold, start), settings, None
    settings = recommender.settings | source.usual_settings(data, given)
    log = new = source.events(task, data, settings)
    scores = None
    if task.target == 'items':
        for part, code in PARTS.items():
            if f'{part}_ratio' not in given:
                is_cut = 'split' in given or code in new.given_parts
                settings[f'{part}_ratio'] = None if is_cut else 0
        if not drop_missing:
            check_fit(old, new)
            _check_unread(old, new, start)
        joined = append(old, new)
        log = append(old, new, drop_missing=True).log if drop_missing else joined.log
        _check_values(log, given, start)
        log = log.with_notes(_describe(log, joined, start, drop_missing))
        if settings['test_ratio'] == 0 and TEST not in new.given_parts:
            try:
                fit = _old_fit(recommender, start)
            except (
                ValueError
            ) as error:  # The old model may be code that is not at hand.
                log = log.with_notes(f'The old lists are not scored: {error}')
            else:
                later = LaterRows.of(fit, old, new, joined, settings)
                scores = later.scores(_old_rival(start))
    check_options(log, given)
    if forget:
        log = _forgotten(log, old, forget)
    is_learned = start.has_learned(log.pairs, log.context) & ~log.flag(NEW)
    log = log.with_columns(**{PINNED: is_learned & (log.part == TRAIN)})
    fold, settings = cut(task, log, settings)
    return fold, settings, scores if scores and 'later' in scores else None


def _forgotten(log: EventLog, old: EventLog, names: set[str]) -> EventLog:
    if unknown := sorted(names - {*log.ids(0), *old.ids(0)}):
        cause = name_unknown('user', unknown)
        warnings.warn(f'{cause}: there is nothing to forget', stacklevel=4)
    rest = without_users(log, names)
    return rest.with_notes(
        f'{len(names) - len(unknown):,} user(s) are forgotten, with '
        f'{len(log) - len(rest):,} row(s)'
    )


def _check_values(log: EventLog, given: Settings, start: WarmStart) -> None:
    saved = start.fit.settings
    changed = [
        key for key in NEED_VALUES if given.get(key, saved.get(key)) != saved.get(key)
    ]
    if changed and (log.flag(INEXACT) & ~log.flag(NEW)).any():
        raise InputError(
            f"'{changed[0]}' cannot reach the rows of '{start.path}', which lack the "
            'values that it needs: give the whole log with --drop-missing, or leave it '
            'out'
        )


def _check_unread(old: EventLog, new: EventLog, start: WarmStart) -> None:
    """Refuses to guess the times of old rows that could not be read."""
    cause = getattr(old.context, 'unread', {}).get('time')
    if cause and new.time is not None:
        raise InputError(
            f"The new rows have times, and those of '{start.path}' are unknown: give "
            f'the whole log with --drop-missing. {cause}'
        )


def _describe(log: EventLog, joined: Appended, start: WarmStart, drops: bool) -> str:
    fate = 'dropped' if drops else 'kept (--drop-missing drops them)'
    return (
        f"{int(log.flag(NEW).sum()):,} row(s) are new, and '{start.path}' has the "
        f'other {joined.num_shared:,} already; {joined.num_missing:,} of its rows are '
        f'not in this data, and are {fate}'
    )


def _old_fit(recommender: Recommender, start: WarmStart) -> Fit:
    """Opens the old model, with the class and the parts that this run was given."""
    saved, given = start.fit, recommender.given
    parts = {k: x for k, x in given.items() if isinstance(x, OwnPart)}
    parts = {k: x for k, x in parts.items() if saved.settings.get(k) == x}
    is_same = (saved.name, not saved.code) == (recommender.name, not recommender.code)
    classes = recommender.own_classes() if is_same else None
    return open_fit(saved, 'cpu', classes, parts)


def _old_rival(start: WarmStart) -> Settings | None:
    file = RunFolder(start.path).baseline
    return disk.load_json(file).get('cheap') if file.exists() else None


def _warned_of_leaks(fold: Fold | GivenFold, start: WarmStart) -> Fold | GivenFold:
    split = fold.view()
    key = target_edge_type(split.train)
    graphs = (x for x in (split.valid, split.test) if x is not None)
    masks = (start.has_learned(x[key].edge_label_index, split.train) for x in graphs)
    if count := sum(int(mask.sum()) for mask in masks):
        warnings.warn(
            f"'{start.path}' was trained on {count:,} of the held-out pairs, so the "
            'metrics are too high',
            stacklevel=4,
        )
    return fold
