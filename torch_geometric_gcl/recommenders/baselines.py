"""The models without a training loop that a run is scored beside."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.data.timeline import has_times
from torch_geometric_gcl.models import ZOO, Blend, GlobalMean, Popularity, RankingModel
from torch_geometric_gcl.models.blend.blend import TASKS
from torch_geometric_gcl.models.ranking.ease import inverse_size
from torch_geometric_gcl.ops.backends.buffers import release_spare
from torch_geometric_gcl.recommenders.base import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.costs import START, Costs
from torch_geometric_gcl.recommenders.half_lives import AGE
from torch_geometric_gcl.recommenders.module import ModuleRecommender
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.tasks import TaskConfig
from torch_geometric_gcl.tasks.knowledge import OF_PAIRS

SHARE = 0.1  # The baseline may take this share of the run's time.
ON_DEVICE = (
    100  # However quick a run on a GPU is, it counts as so many seconds of a core.
)
# They should need no more memory than training has: no SVD, and no large matrix.
MODELS: dict[str, Settings] = {
    'EASE': {},
    'GraphFilter': {'coefficients': [0, 1, -0.6], 'degree_exponent': 0.2, 'rank': 0},
    'ItemKNN': {},
}
TIMED = 'BuyAgain', 'Trending'  # The first is of use only if lists may hold seen items.
FOR_VISITS = {Question.CLICK: 'SequentialRules', Question.BASKET: 'TakenTogether'}
MAX_INVERSE, MAX_ITEMS = 4000, 20_000


def trivial_baseline(fit: Fit) -> Fit:
    """Returns the model that tells no two users apart, on the same task."""
    cls = GlobalMean if fit.task.target == 'ratings' else Popularity
    model = cls(fit.task.split.train, edge_type=fit.task.edge_type)
    return Fit(ModuleRecommender(cls), model.to(fit.model.device).serve(), fit.task)


def simple_baseline(fit: Fit, seconds: float) -> Recommender | None:
    """Returns the model that validates best, with what is particular to it as `given`.
    Without validation, it is the first. On a split by time, what is popular now and
    what a user takes again are always tried."""
    task, found = fit.task, list[tuple[float, Recommender]]()
    if not task.targets:
        return None
    if seconds and fit.model.device.type != 'cpu':
        seconds = max(seconds, ON_DEVICE)
    counting = dict.fromkeys(_counting(fit) if task.is_by_time else (), Settings())
    for name, own in chain(counting.items(), _affordable(fit, SHARE * seconds)):
        rival = _baseline_of(fit, name, own)
        rival = rival.tuned_quickly(task.split, fit.model.device)
        own = own | {AGE: rival.settings[AGE]} if name in TIMED else own
        if task.split.valid is None:
            return replace(rival, given=own, solved={})
        tried = rival.fit(task.split, FitContext(fit.model.device))
        rival = replace(rival, given=own, solved={})
        found.append((tried.task.validation_score(tried.model), rival))
        del tried
        release_spare()
    return max(found, key=lambda entry: entry[0])[1] if found else None


def visit_baselines(fit: Fit, parts: Sequence[str]) -> dict[str, Settings]:
    """Scores the counts that fit each further question of a blend, on some parts."""
    found = {}
    for question, model in visit_counters(fit).items():
        task = fit.task.asking(question)
        scores = {part: task.summary(model, part) for part in parts}
        found[str(question)] = {'model': type(model).__name__, **scores}
    return found


def visit_counters(fit: Fit) -> dict[Question, RankingModel]:
    """Returns the simple baseline for each further question of a blend."""
    if not isinstance(blend := fit.model, Blend):
        return {}
    return {x: blend.counters.needed_for(x)[0] for x in blend.questions}


def counting_baseline(fit: Fit, saved: Settings | None) -> Fit | None:
    """Makes a baseline that only counts a fit's rows, if the run goes by time. It is
    the run's `saved` one, unless that does more."""
    names = _counting(fit)
    is_by_time = fit.recommender.settings.get('split') == 'time' or fit.task.is_by_time
    if not (
        names and is_by_time and has_times(fit.task.split.train, fit.task.edge_type)
    ):
        return None
    if not saved or saved['model'] not in names:
        saved = {'model': names[0], 'settings': {}}
    rival = _baseline_of(fit, saved['model'], saved['settings'])
    rival = rival.tuned_quickly(fit.task.split._replace(valid=None), fit.model.device)
    built = replace(rival, given=saved['settings']).build(
        fit.task.split, fit.model.device
    )
    built.model.serve()
    return built


def _baseline_of(fit: Fit, name: str, own: Settings) -> Recommender:
    """Returns a model of the zoo that is scored as the fit is."""
    settings = fit.recommender.settings
    shared = dict(TaskConfig.of(settings).replace(batch_size=None))
    shared |= {'attribute_weight': 0, 'text_weight': 0}
    names = 'valid_users', 'half_life'
    shared |= {name: settings.get(name) for name in names if name in settings}
    return ModuleRecommender(ZOO[name]).configured(own).with_settings(shared)


def _counting(fit: Fit) -> list[str]:
    """Returns the models that only count timed rows, and suit a fit's lists."""
    task = fit.task
    names: tuple[str, ...] = TIMED if task.lists.offers_seen else TIMED[1:]
    if task.question is not Question.PERIOD:
        names = (FOR_VISITS[task.question],)
    return [x for x in names if task.name in TASKS and x != fit.recommender.name]


def _affordable(fit: Fit, seconds: float) -> Iterator[tuple[str, Settings]]:
    """Yields the models that can still be fitted and scored within some seconds."""
    task, deadline = fit.task, time.perf_counter() + seconds
    if seconds < 5 * START or task.name not in OF_PAIRS:
        return
    release_spare()
    costs = Costs(task.split, task.edge_type)
    is_large = costs.items > MAX_ITEMS
    too_large = {
        'EASE': is_large or inverse_size(costs.users, costs.items) > MAX_INVERSE,
        'ItemKNN': is_large,
    }
    for name, own in MODELS.items():
        cost = costs.of(name, _baseline_of(fit, name, own).settings)
        needed = cost.total(sum(costs.held_out.values()))
        if not too_large.get(name) and time.perf_counter() + needed <= deadline:
            yield name, own
