"""What Auto tries, and blends. No choice here looks at the clock."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.recommenders.auto.record import Trial, score_of
from torch_geometric_gcl.recommenders.auto.trials import Trials
from torch_geometric_gcl.scoring.questions import Question

Ladder = tuple[str, Sequence[float]]  # A setting, and its values in rising order.


class Family(NamedTuple):
    starts: list[Settings]
    ladders: list[Ladder]


FAMILIES = {
    'SoftmaxGCL': Family(
        [{}],
        [
            ('num_steps', (6, 12, 20)),
            ('learning_rate', (0.02, 0.04, 0.07, 0.12)),
            ('temperature', (0.07, 0.09, 0.12, 0.15, 0.2, 0.26, 0.34)),
            ('first_layer', (0, 1)),
            ('item_exponent', (0.2, 0.4, 0.6, 0.8, 1.0)),
            ('num_layers', (1, 2, 3, 4)),
        ],
    ),
    'EASE': Family(
        [{}],
        [
            ('l2_weight', (1.0, 5.0, 20.0, 80.0, 320.0, 1280.0)),
            ('item_exponent', (0.0, 0.1, 0.2, 0.3, 0.4)),
            ('dropout', (0.0, 0.25, 0.5, 0.7, 0.85)),
        ],
    ),
    'GraphFilter': Family(
        [  # Three need no SVD. BSPM's, ChebyCF's and one for a small graph follow.
            {'coefficients': [0, 1, -0.6], 'degree_exponent': 0.2, 'rank': 0},
            {'coefficients': [0, 1, -0.6], 'degree_exponent': 0.4, 'rank': 0},
            {'rank': 0},
            {
                'coefficients': [0, 1, -0.6],
                'low_rank_coefficients': [0.5, -0.6],
                'low_rank_exponent': 0.5,
                'degree_exponent': 0.0,
            },
            {},
            {
                'rank': 32,
                'low_rank_weight': 0.5,
                'degree_exponent': 0.2,
                'flatness': 1.0,
            },
        ],
        [
            ('degree_exponent', (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)),
            ('low_rank_weight', (0.05, 0.2, 0.5, 1.0, 2.0)),
            ('rank', (8, 16, 32, 64, 128, 256, 512)),
            ('flatness', (1.0, 1.5, 3.0, 8.0)),
        ],
    ),
    'ItemKNN': Family(
        [{}],
        [('num_similar', (20, 50, 100, 200, 500)), ('shrinkage', (0.0, 10.0, 50.0))],
    ),
}
ONE_LIST = 'Popularity', 'Trending'
SIMPLEST_FIRST: tuple[str, ...] = (
    *(*ONE_LIST, 'BuyAgain', 'ItemKNN', 'SequentialRules'),
    *('EASE', 'GraphFilter', 'SoftmaxGCL', 'MultiViewGCL', 'HistoryGCL', 'Blend'),
)
# In a blend for the next period, a longer training and wider vectors add little.
IN_A_BLEND = {'popularity_weight': 0.0, 'num_steps': 4, 'group_size': 256}
WIDE, NARROW, FEW_NODES = 128, 64, 40_000  # A graph of more nodes gets narrow vectors.
TABLE_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
# How to begin with the item table. A filter often wants its common attributes too.
WITH_TABLE: dict[str, list[Settings]] = {
    'attribute_weight': [
        {'attribute_weight': 1.0},
        {'attribute_weight': 3.0, 'attribute_exponent': 0.0},
    ],
    'text_weight': [{'text_weight': 1.0}],
}
# Below these shares of the best score, a family is not tuned, gets no further start,
# and is not blended.
RIVAL, HOPE, MEMBER = 0.93, 0.8, 0.7
APART = 1.1  # A value that is closer to the present one is not worth a trial.


def search(trials: Trials) -> Trial:
    """Returns the winner."""
    trials.value('Popularity', {})
    is_for_visits = trials.candidates.question is not Question.PERIOD
    if is_for_visits:
        members, needed = _for_visits(trials), set()
    elif trials.candidates.is_by_time:
        # The vectors stay for similar items, and to list any new ones.
        members, needed = _for_the_next_period(trials), {'SoftmaxGCL'}
    else:
        members, needed = _for_holes(trials), set()
    if len(members) > 1 or (members and is_for_visits):
        trials.blend(members, needed)
    names, blend = SIMPLEST_FIRST, trials.record.best('Blend')
    if blend and trials.candidates.poses_further_questions:
        return blend  # No other model has learned those.
    if blend and trials.candidates.is_by_time:
        # One period's luck flatters a single signal, so a blend goes first. One list
        # for all users is a single draw of that luck, and so is no rival at all. Nor
        # is a model that knows no similar items.
        names = ('Blend', *(x for x in names if x not in (*ONE_LIST, 'BuyAgain')))
    rivals = _best_of_each(trials, names)
    best = max(rivals, key=score_of)
    return next(x for x in rivals if trials.is_as_good(x, best))


def _best_of_each(trials: Trials, models: Iterable[str]) -> list[Trial]:
    """Returns the best trial of each of these models that has a score."""
    return [*filter(None, map(trials.record.best, models))]


def _for_the_next_period(trials: Trials) -> list[Trial]:
    """Returns the members of a blend. What one scores alone says little of what it adds
    to the others, so each is tried, and none is tuned beyond its half-life."""
    costs = trials.candidates.costs
    width = WIDE if costs.users + costs.items <= FEW_NODES else NARROW
    starts: dict[str, Settings] = {
        'Trending': {},
        **({'BuyAgain': {}} if trials.candidates.offers_seen else {}),
        'SequentialRules': {},
        'EASE': {},
        'SoftmaxGCL': IN_A_BLEND | {'embedding_dim': width},
    }
    if trials.candidates.has_new_items:  # Only the table can get them listed.
        starts['SoftmaxGCL'] |= dict.fromkeys(trials.candidates.table_weights, 1.0)
    if trials.candidates.has_relations:
        unset = dict.fromkeys(trials.candidates.table_weights, 0.0)
        starts['MultiViewGCL'] = unset | starts['SoftmaxGCL']
    work = {name: trials.candidates.work(name, own, []) for name, own in starts.items()}
    for name, own in starts.items():
        if name == 'EASE' and work[name] > sum(work.values()) - work[name]:
            trials.pass_over(name, own)  # It adds too little to double a blend's cost.
        elif name in FAMILIES:
            _start(trials, name, [own])
        else:
            trials.value(name, own)
    return _best_of_each(trials, starts)


def _for_visits(trials: Trials) -> list[Trial]:
    """Returns the members of a blend for anonymous visitors."""
    names = 'Trending', 'SequentialRules', 'HistoryGCL'
    for name in names:
        trials.value(name, {})
    return _best_of_each(trials, names)


def _for_holes(trials: Trials) -> list[Trial]:
    """Tries each family once, and the close ones again and again. Returns the members
    of a blend."""
    starts = {name: _start(trials, name, x.starts) for name, x in FAMILIES.items()}
    if trials.candidates.leaves_one_out:
        trials.value('SequentialRules', {})
    for name in reversed(FAMILIES):
        if _is_near(trials, name, RIVAL):
            _climb(trials, name, starts[name])
    if trials.candidates.has_relations:
        plain = trials.record.best('SoftmaxGCL')
        trials.value(
            'MultiViewGCL', plain['settings'] if plain else starts['SoftmaxGCL']
        )
    names = (*FAMILIES, 'SequentialRules', 'MultiViewGCL')
    names = tuple(x for x in names if _is_near(trials, x, MEMBER))
    if 'EASE' in names or 'GraphFilter' in names:  # They read co-occurrences better.
        names = tuple(x for x in names if x != 'ItemKNN')
    best = sorted(_best_of_each(trials, names), key=score_of, reverse=True)
    return [*_best_of_each(trials, ['Popularity']), *best[:3]]


def _is_near(trials: Trials, model: str, share: float) -> bool:
    own, best = trials.record.best(model), trials.record.best()
    return own is not None and score_of(own) >= share * score_of(best)


def _start(trials: Trials, model: str, starts: list[Settings]) -> Settings:
    """Returns the best of a family's starts. A weight of the item table is 0, unless
    more gains. Each is tried at least once, whatever the budget."""
    unset = dict.fromkeys(trials.candidates.table_weights, 0.0)
    value = partial(trials.value, model)
    own, *others = (unset | x for x in starts)
    if value(own) < 0:
        return own
    for other in others:
        if _is_near(trials, model, HOPE) and trials.affords(model, other):
            own = max(own, other, key=value)
    for name in trials.candidates.table_weights:
        for place, change in enumerate(WITH_TABLE[name]):
            if not place or trials.affords(model, own | change):
                own = max(own, own | change, key=value)
    return own


def _climb(trials: Trials, model: str, own: Settings) -> None:
    """Moves one setting at a time while that gains, until the family's budget is
    spent. If any is left, it goes round once more."""
    table = [
        (name, TABLE_WEIGHTS) for name in trials.candidates.table_weights if own[name]
    ]
    best = trials.value(model, own)
    for name, values in [*table, *FAMILIES[model].ladders] * 2:
        is_idle = name == 'low_rank_weight' and own.get('rank') == 0
        if (
            is_idle
            or name in ZOO[model].unused_settings(own)
            or name in trials.candidates.fixed
        ):
            continue
        now = trials.candidates.settings(model, own)[name]
        for rungs in (
            [x for x in values if x > now * APART],
            [x for x in values[::-1] if x < now / APART],
        ):
            before = best
            for rung in rungs:
                if not trials.affords(model, tried := own | {name: rung}):
                    return
                if (value := trials.value(model, tried)) <= best:
                    break
                best, own = value, tried
            if best > before:
                break
