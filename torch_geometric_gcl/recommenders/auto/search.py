"""What Auto tries, in order: the closed-form models, a contrastive one, their blend."""

from collections.abc import Sequence
from functools import partial

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.models import EASE, ZOO
from torch_geometric_gcl.recommenders.auto.trials import Trials
from torch_geometric_gcl.settings.sizes import LARGE

Ladder = tuple[str, Sequence[float]]  # A setting, and its values in rising order.

FILTER: list[Ladder] = [
    ('degree_exponent', (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)),
    ('low_rank_weight', (0.05, 0.2, 0.5, 1.0, 2.0)),
    ('rank', (8, 16, 32, 64, 128, 256, 512)),
    ('flatness', (1.0, 1.5, 3.0, 8.0)),
]
# A small graph wants a far lower rank. The last start is BSPM's filter.
STARTS: list[Settings] = [
    {},
    {'rank': 32, 'low_rank_weight': 0.5, 'degree_exponent': 0.2, 'flatness': 1.0},
    {
        'coefficients': [0, 1, -0.6],
        'low_rank_coefficients': [0.5, -0.6],
        'low_rank_exponent': 0.5,
        'degree_exponent': 0.0,
    },
]
NEIGHBOURS: list[Ladder] = [
    ('num_similar', (20, 50, 100, 200, 500)),
    ('shrinkage', (0.0, 10.0, 50.0)),
]
LINEAR: list[Ladder] = [
    ('l2_weight', (1.0, 5.0, 20.0, 80.0, 320.0, 1280.0)),
    ('item_exponent', (0.0, 0.1, 0.2, 0.3, 0.4)),
    ('dropout', (0.0, 0.25, 0.5, 0.7, 0.85)),
]
TABLE_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
# How to begin with the item table. A filter often wants its common attributes too.
WITH_TABLE: dict[str, list[Settings]] = {
    'attribute_weight': [
        {'attribute_weight': 1.0},
        {'attribute_weight': 3.0, 'attribute_exponent': 0.0},
    ],
    'text_weight': [{'text_weight': 1.0}],
}
LINEAR_SHARE = 0.04  # EASE may take this share of the time.
RIVAL = 0.93  # A model below this share of the best score is not tuned.


def search(trials: Trials) -> None:
    trials.value('Popularity', {})
    _climb(trials, 'GraphFilter', FILTER, 0.2, STARTS)
    # Its time grows with a cube, and must not crowd out the contrastive model.
    is_slow = trials.costs.of('EASE', {}).fit > LINEAR_SHARE * trials.seconds
    if not is_slow:
        _linear(trials)
    if (
        not trials.best('GraphFilter')
        or trials.costs.of('ItemKNN', {'num_similar': 100}).fit < 2
    ):
        _climb(trials, 'ItemKNN', NEIGHBOURS, 0.01)
    _contrastive(trials)
    if is_slow:
        _linear(trials, once=True)

    found = (
        trials.best(name) for name in ('GraphFilter', 'EASE', 'ItemKNN', 'XSimGCL')
    )
    members = sorted((t for t in found if t), key=lambda trial: -trial['valid'])[:3]
    if len(members) > 1:
        trials.blend(members)


def _linear(trials: Trials, once: bool = False) -> None:
    if trials.costs.items > keywords(EASE)['max_items']:
        trials.skip('EASE', {}, 'too many items')
    elif once:  # The blend needs the rest of the time.
        trials.value('EASE', dict.fromkeys(trials.table_weights, 0.0))
    else:
        _climb(trials, 'EASE', LINEAR, LINEAR_SHARE)


def _contrastive(trials: Trials) -> None:
    """Small logs differ most in what they need, and have time for a few trainings."""
    table = {name: float(_helps(trials, name)) for name in trials.table_weights}
    if trials.costs.pairs >= LARGE:
        trials.value('XSimGCL', table)
        return
    recipe = trials.settings_of('XSimGCL', {})
    weight = recipe['contrast_weight']
    gentle = {  # For a very sparse log.
        'learning_rate': round(0.3 * recipe['learning_rate'], 5),
        'num_layers': 4,
        'temperature': 0.2,
        'contrast_weight': round(2 * weight, 4),
    }
    weights = [round(weight * factor, 4) for factor in (0.16, 0.4, 1, 2, 4)]
    share, starts = 0.3 if any(table.values()) else 0.15, [table, table | gentle]
    _climb(trials, 'XSimGCL', [('contrast_weight', weights)], share, starts)


def _helps(trials: Trials, name: str) -> bool:
    """Returns whether earlier trials have clearly gained from this part of the
    table."""
    scores = {
        used: max(
            (
                trial['valid'] or 0
                for trial in trials.done
                if bool(trial['settings'].get(name)) == used
            ),
            default=0,
        )
        for used in (False, True)
    }
    return scores[True] > 1.01 * scores[False]


def _climb(
    trials: Trials,
    model: str,
    ladders: list[Ladder],
    share: float,
    starts: Sequence[Settings] = ({},),
) -> None:
    """Moves one setting at a time while that gains, until the model has taken its
    `share` of the time. Where trials are quick, it goes round once more. A weight of
    the item table is 0 unless a start sets it, or more gains."""
    unset = dict.fromkeys(trials.table_weights, 0.0)
    own = max((unset | x for x in starts), key=partial(trials.value, model))
    if model != 'XSimGCL':  # It is too slow to try both ways.
        for name in trials.table_weights:
            rivals = [own, *(own | change for change in WITH_TABLE[name])]
            own = max(rivals, key=partial(trials.value, model))
    ladders = [*((name, TABLE_WEIGHTS) for name in unset if own[name]), *ladders]
    best, leader = trials.value(model, own), trials.best()
    seconds = trials.find(model, own)['seconds']
    if best < 0 or (leader and best < RIVAL * leader['valid'] and seconds > 2):
        return
    for name, values in ladders * (2 if seconds < 2 else 1):
        if name in ZOO[model].unused_settings(own):
            continue
        now = trials.settings_of(model, own)[name]
        for rungs in (
            [x for x in values if x > now],
            [x for x in values[::-1] if x < now],
        ):
            before = best
            for rung in rungs:
                is_new = not trials.find(model, tried := own | {name: rung})
                if is_new and trials.spent(model) + seconds > share * trials.seconds:
                    return
                if (value := trials.value(model, tried)) <= best:
                    break
                best, own = value, tried
            if best > before:
                break
