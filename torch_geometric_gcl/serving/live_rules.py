"""The counts within visits that an exported blend goes on with as rows come."""

from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from torch_geometric_gcl.scoring import rules
from torch_geometric_gcl.scoring.base import resolved
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.neighbors import Neighbors
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.scoring.trend import decay
from torch_geometric_gcl.serving.live_trend import LiveTrend

#: By the name of a blend's counter: how it counts.
COUNTERS = {
    'SequentialRules': (rules.transitions, rules.TRANSITIONS),
    'TakenTogether': (rules.together, rules.TOGETHER),
}


def recounted(blend: Reranker, trend: LiveTrend, items: np.ndarray) -> Reranker:
    """Returns a blend whose counters have the rules that lead from some distinct items
    up to date."""

    @cache
    def visits() -> Histories:
        return _visits(trend)

    @cache
    def rules_of(name: str) -> Histories:
        count, rule = COUNTERS[name]
        rule = rule._replace(width=min(rule.width, blend.num_items))
        weights, targets = count(visits(), items, rule, blend.ties, blend.kernels)
        return Histories.of_table(targets, weights)

    def renewed(head: Reranker) -> Reranker:
        members = [*head.members]
        for place in range(len(members) - head.num_counters, len(members)):
            if (old := cast(Neighbors, members[place])).name in COUNTERS:
                neighbors = old.neighbors.with_rows(items, rules_of(old.name))
                members[place] = replace(old, neighbors=neighbors, known=None)
        heads = {k: renewed(cast(Reranker, resolved(x))) for k, x in head.heads.items()}
        return replace(head, members=members, heads=heads)

    return blend if trend.visit_gap is None else renewed(blend)


def _visits(trend: LiveTrend) -> Histories:
    """Returns all visits, whose rows weigh less with their age."""
    rows = trend.rows
    assert rows.age is not None and trend.visit_gap is not None
    is_first = np.ones(len(rows.item), bool)
    is_first[1:] = (np.diff(rows.owner) != 0) | (-np.diff(rows.age) > trend.visit_gap)
    age = (rows.age + np.float32(trend.elapsed)).clip(min=0)
    weight = decay(age, rules.HALF_LIFE * trend.period) * trend.votes[rows.owner]
    return Histories(np.append(np.flatnonzero(is_first), len(age)), rows.item, weight)
