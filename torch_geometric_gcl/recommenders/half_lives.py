"""Choosing on validation the half-lives that are set to 'auto'."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from torch_geometric_gcl._utils.climb import climb
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.models.timed.sequential_rules import USUAL_HISTORY
from torch_geometric_gcl.recommenders.base import Device, Fit, FitContext, Recommender
from torch_geometric_gcl.scoring.readings import Reading

AGE, HISTORY = 'age_half_life', 'history_half_life'
AGES = tuple(4 * 3.0**n for n in range(-7, 2))  # In the periods of the log.
HISTORIES = 0.25, 1.0, USUAL_HISTORY, 16.0, 64.0, None  # In rows.
USERS, PAIRS = 4000, 16_000  # The choice goes by a sample of at most so many of each.


def choose_half_lives(
    recommender: Recommender, split: Split, device: Device
) -> tuple[Settings, dict[str, Tensor]]:
    """Returns a value for each, and what a model without a loop has solved at those. A
    model that only counts rows is built once, and any other is fitted at each age. Rows
    that 'half_life' has weighed decay no further."""
    settings = recommender.settings
    if 'auto' not in (settings.get(AGE), settings.get(HISTORY)):
        return {}, {}
    key = target_edge_type(split.train, settings['edge_type'])
    rows = Timeline.of(split.train, key)
    ages = [*(rows.clock.spell_span(x * rows.period) for x in AGES), None]
    usual = getattr(recommender.cls, 'usual_half_life', 4.0)
    start = min(range(len(AGES)), key=lambda n: abs(AGES[n] / usual - 1))
    ladders: dict[str, Any] = {AGE: (ages, start), HISTORY: (HISTORIES, 2)}
    if settings.get('half_life') is not None:
        ladders[AGE] = [None], 0
    ladders = {name: x for name, x in ladders.items() if settings[name] == 'auto'}
    chosen = {name: rungs[start] for name, (rungs, start) in ladders.items()}
    if split.valid is None:
        return chosen, {}

    held_out = split.valid[key].edge_label_index[0]
    enough = math.ceil(len(held_out.unique()) * PAIRS / len(held_out))
    sampled = {'valid_users': settings['valid_users'] or min(USERS, enough)}
    fits: dict[Any, Fit] = {}  # Only the latest is kept, by its age.

    def fit_at(own: Settings) -> Fit:
        if own[AGE] not in fits:
            fit = fits.popitem()[1] if fits else None
            if fit is not None and isinstance(fit.model, TimedModel):
                fit.model.set_half_life(own[AGE])
            else:
                candidate = recommender.with_settings(own | sampled)
                fit = candidate.fit(split._replace(test=None), FitContext(device))
            fits[own[AGE]] = fit
        return fits[own[AGE]]

    def value(name: str, rung: Any) -> float:
        fit = fit_at(own := settings | chosen | {name: rung})
        if HISTORY in ladders:
            read_latest(fit.model, own[HISTORY])
        return fit.task.validation_score(fit.model)

    for name, (rungs, start) in ladders.items():
        chosen[name] = climb(partial(value, name), rungs, start)
    last = fits.get((settings | chosen)[AGE])
    return chosen, {} if last is None or last.has_loop else last.model.state_dict()


def read_latest(model: RankingModel, half_life: float | None) -> None:
    """Lets a model answer from each user's items, whose weight so many later rows
    halve."""
    if not model.takes_histories:
        raise InputError(
            f"{type(model).__name__} cannot score a history, as '{HISTORY}' asks"
        )
    if half_life is None and not isinstance(model, TimedModel):
        model.reading = None
    else:
        model.reading = replace(model.reading or Reading(), rows=half_life)
