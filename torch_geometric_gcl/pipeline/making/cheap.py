"""The best model without a training loop that a run has time to be compared with."""

import time
from typing import Any

import torch

from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.making.costs import START, Costs
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords

SHARE = 0.1  # Of the run's time.
# Nothing here may raise the run's peak memory: no large SVD, and no large inverse.
MODELS: list[tuple[str, Settings]] = [
    ('EASE', {}),
    ('GraphFilter', {'coefficients': [0, 1], 'degree_exponent': 0.2, 'rank': 64}),
    ('ItemKNN', {}),
]
MAX_INVERSE = 4000


def cheap_baseline(run: Run, seconds: float) -> dict[str, Any] | None:
    """As `Run.baseline`, with the model's `settings`. It is chosen on validation, and
    without that it is the first that fits."""
    deadline, task = time.perf_counter() + SHARE * seconds, run.task
    if SHARE * seconds < 5 * START or task.name != 'ranking':
        return None
    costs = Costs(task.split, run.settings, run.model.device)
    found: list[dict[str, Any]] = []
    if not any(costs.held_out.values()):
        return None
    for name, own in MODELS:
        cls = ZOO[name]
        settings = keywords(cls) | own | {'edge_type': run.model.edge_type}
        if name == 'EASE' and (
            min(costs.users, costs.items) > MAX_INVERSE
            or costs.items > settings['max_items']
        ):
            continue
        if (
            time.perf_counter()
            + costs.of(name, settings).total(sum(costs.held_out.values()))
            > deadline
        ):
            continue
        with torch.random.fork_rng([]):
            model = call(cls, settings, task.split.train).to(run.model.device).serve()
        scores = {part: task.evaluate(model, part) for part in ('valid', 'test')}
        found.append({'model': name, 'settings': own, **scores})
        if not scores['valid']:
            return found[0]
    return max(found, key=lambda entry: entry['valid'][task.monitor], default=None)
