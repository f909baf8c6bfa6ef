"""The models without a training loop that a run is scored beside."""

import time

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.models import ZOO, GlobalMean, Popularity
from torch_geometric_gcl.models.ranking.ease import inverse_size
from torch_geometric_gcl.ops.backends.library import release_spare
from torch_geometric_gcl.recommenders.base import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.costs import START, Costs
from torch_geometric_gcl.recommenders.module import ModuleRecommender
from torch_geometric_gcl.tasks import TaskConfig

SHARE = 0.1  # The baseline may take this share of the run's time.
# They should need no more memory than training has: no SVD, and no large matrix.
MODELS: dict[str, Settings] = {
    'EASE': {},
    'GraphFilter': {'coefficients': [0, 1, -0.6], 'degree_exponent': 0.2, 'rank': 0},
    'ItemKNN': {},
}
MAX_INVERSE, MAX_ITEMS = 4000, 20_000


def trivial_baseline(fit: Fit) -> Fit:
    """Returns the model that tells no two users apart, on the same task."""
    cls = GlobalMean if fit.task.target == 'ratings' else Popularity
    model = cls(fit.task.split.train, edge_type=fit.task.edge_type)
    return Fit(ModuleRecommender(cls), model.to(fit.model.device).serve(), fit.task)


def closed_form_baseline(fit: Fit, seconds: float) -> Recommender | None:
    """Returns the model that validates best of those that can be fitted in a share of
    the run's `seconds`. Without validation, it is the first that can."""
    task, deadline = fit.task, time.perf_counter() + SHARE * seconds
    if SHARE * seconds < 5 * START or task.name != 'ranking':
        return None
    release_spare()
    costs = Costs(task.split, task.edge_type)
    shared = dict(TaskConfig.of(fit.recommender.settings).replace(batch_size=None))
    shared |= {'attribute_weight': 0, 'text_weight': 0}
    shared['valid_users'] = fit.recommender.settings.get('valid_users')
    if not any(costs.held_out.values()):
        return None
    is_large = costs.items > MAX_ITEMS
    too_large = {
        'EASE': is_large or inverse_size(costs.users, costs.items) > MAX_INVERSE,
        'ItemKNN': is_large,
    }
    found: list[tuple[float, Recommender]] = []
    for name, own in MODELS.items():
        rival = ModuleRecommender(ZOO[name]).configured(own).with_settings(shared)
        cost = costs.of(name, rival.settings).total(sum(costs.held_out.values()))
        if too_large.get(name) or time.perf_counter() + cost > deadline:
            continue
        if task.split.valid is None:
            return rival
        tried = rival.fit(task.split, FitContext(fit.model.device))
        found.append((tried.task.validation_score(tried.model), rival))
        del tried
        release_spare()
    return max(found, key=lambda entry: entry[0])[1] if found else None
