"""The questions about visits that a split poses."""

from functools import partial

import numpy as np
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.cases import Cases, HeldRows
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.serving.lists import Request

TITLES = {Question.CLICK: 'the next click', Question.BASKET: 'the rest of a basket'}
#: Beside recall and NDCG, a run reports this metric of each.
THIRD_METRIC = {Question.CLICK: 'mrr', Question.BASKET: 'precision'}
#: A further question is learned from a sample of cases, and scored on one. It is drawn
#: among the earliest, since an export that takes in new rows is never far behind.
SAMPLE, EARLIEST = 3000, 15_000
#: A question needs so many cases, about such a share of the rows, and at least such a
#: part of the other question's share.
FEWEST, LEAST_SHARE, RARER = 100, 0.05, 0.25


def cases_in(split: Split, key: EdgeType, question: Question) -> dict[str, Cases]:
    """Returns the cases of each held-out part that has any."""
    keeps_seen = getattr(split.train, 'keep_seen', False)

    def cases(graph: HeteroData) -> Cases | None:
        rows = HeldRows.of_store(graph[key])
        return rows and Cases.of(rows, question, keeps_seen)

    found = {}
    for part, graph in (('valid', split.valid), ('test', split.test)):
        if graph is not None:
            found[part] = once(graph, (key, question), partial(cases, graph))
    return {part: own for part, own in found.items() if own}


def needed_cases(split: Split, key: EdgeType, question: Question) -> dict[str, Cases]:
    """Does what `cases_in` does for a run's main question, of which each held-out part
    must have a case."""
    found = cases_in(split, key, question)
    for part in ('valid', 'test'):
        if getattr(split, part) is not None and part not in found:
            raise InputError(
                f'No session of the {part} split shows {TITLES[question]}: raise '
                f"'{part}_ratio', or set it to 0"
            )
    return found


def posed_by(split: Split, key: EdgeType) -> list[Question]:
    """Returns the questions that many of the validation rows answer."""
    found = {
        x: cases_in(split._replace(test=None), key, x).get('valid') for x in TITLES
    }
    shares = {k: x.share for k, x in found.items() if x and len(x) >= FEWEST}
    least = max(LEAST_SHARE, RARER * max(shares.values(), default=0))
    return [question for question, share in shares.items() if share >= least]


def request_for(cases: Cases, at: np.ndarray, k: int) -> tuple[np.ndarray, Request]:
    """Returns the users of some cases, and what a visitor's page would ask for them."""
    keep_seen = cases.takes_repeats or None
    return cases.users[at], Request(k, keep_seen=keep_seen, basket=cases.given(at))
