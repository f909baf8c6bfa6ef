"""The best model without a training loop that a run has time to be compared with."""

import time
from typing import Any

import torch

from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.models.ranking.ease import inverse_size
from torch_geometric_gcl.ops.backends.library import release_spare
from torch_geometric_gcl.pipeline.making.costs import START, Costs
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords
from torch_geometric_gcl.tasks import Task

SHARE = 0.1  # Of the run's time.
# They should need no more memory than training has: no SVD, and no large matrix.
MODELS: list[tuple[str, Settings]] = [
    ('EASE', {}),
    ('GraphFilter', {'coefficients': [0, 1, -0.6], 'degree_exponent': 0.2, 'rank': 0}),
    ('ItemKNN', {}),
]
MAX_INVERSE, MAX_ITEMS = 4000, 20_000


def cheap_baseline(
    task: Task, settings: Settings, device: torch.device, seconds: float
) -> dict[str, Any] | None:
    """As `Run.baseline`, with the model's `settings`. It is chosen on validation, and
    without that it is the first that fits."""
    deadline = time.perf_counter() + SHARE * seconds
    if SHARE * seconds < 5 * START or task.name != 'ranking':
        return None
    release_spare()
    costs = Costs(task.split, settings, device)
    found: list[dict[str, Any]] = []
    if not any(costs.held_out.values()):
        return None
    too_large = {
        'EASE': inverse_size(costs.users, costs.items) > MAX_INVERSE
        or costs.items > MAX_ITEMS,
        'GraphFilter': False,
        'ItemKNN': costs.items > MAX_ITEMS,
    }
    for name, own in MODELS:
        cls = ZOO[name]
        chosen = keywords(cls) | own | {'edge_type': settings['edge_type']}
        if too_large[name]:
            continue
        if (
            time.perf_counter()
            + costs.of(name, chosen).total(sum(costs.held_out.values()))
            > deadline
        ):
            continue
        with torch.random.fork_rng([]):
            model = call(cls, chosen, task.split.train).to(device).serve()
        scores = {part: task.evaluate(model, part) for part in ('valid', 'test')}
        found.append({'model': name, 'settings': own, **scores})
        del model
        release_spare()
        if not scores['valid']:
            return found[0]
    return max(found, key=lambda entry: entry['valid'][task.monitor], default=None)
